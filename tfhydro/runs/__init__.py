"""Configs, models, training, evaluation and what they store."""
