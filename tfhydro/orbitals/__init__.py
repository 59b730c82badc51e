"""Orthonormal mean-field orbitals, one set per configuration of nuclei."""
