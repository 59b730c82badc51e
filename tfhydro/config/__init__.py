"""Options, their limits, and the JAX program's names for them. Needs no TensorFlow."""
