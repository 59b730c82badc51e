"""Logs, thermodynamics, structure, the Hugoniot and plots. Nothing here needs TensorFlow."""

from tfhydro.analysis.equation_of_state import eos
from tfhydro.analysis.export import write_table
from tfhydro.analysis.history import read_history
from tfhydro.analysis.paths import isentrope
from tfhydro.analysis.samples import read_samples, write_samples
from tfhydro.analysis.shock import hugoniot
from tfhydro.analysis.structure import molecular_fraction, pair_correlation, structure_factor
from tfhydro.analysis.surface import EquationOfState
from tfhydro.formats.logs import read_log

__all__ = [
    "EquationOfState",
    "eos",
    "hugoniot",
    "isentrope",
    "molecular_fraction",
    "pair_correlation",
    "read_history",
    "read_log",
    "read_samples",
    "structure_factor",
    "write_samples",
    "write_table",
]
