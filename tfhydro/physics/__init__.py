"""What is simulated: the system, its Hamiltonian, and the periodic cell."""
