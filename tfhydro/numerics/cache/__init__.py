"""The cache of compiled kernels, which lets a process start where an earlier one left off."""
