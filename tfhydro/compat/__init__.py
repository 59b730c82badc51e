"""The option names, configs and checkpoints of the JAX program (fermiflow/Hugoniot)."""
