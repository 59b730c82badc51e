"""Direct and Markov samplers for nuclei and electrons."""
