"""Small batched routines that compile well under XLA. They know no physics."""
