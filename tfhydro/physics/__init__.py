"""The cell and its Coulomb energies."""
