"""Logs, thermodynamics, structure, the Hugoniot and plots. Nothing here needs TensorFlow."""

from tfhydro.analysis.logs import read_log

__all__ = ["read_log"]
