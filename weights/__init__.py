"""Trained models that ship with the package; index.csv describes them."""
