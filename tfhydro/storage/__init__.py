"""Weights files and checkpoints, ours and the JAX program's. Nothing here needs TensorFlow."""
