"""The method: a batch's stages, the training step and evaluation. It sees no Config or file."""
