"""The equation of state of warm dense hydrogen from a variational free energy.

Units are hartree, bohr, kelvin and GPa. Names are imported on first use, so importing the
package neither imports TensorFlow nor changes its state.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfhydro.analysis.results import Result
    from tfhydro.analysis.samples import Samples
    from tfhydro.config.config import Config
    from tfhydro.errors import InputError, RunError, TfhydroWarning
    from tfhydro.runs.callbacks import Track, Validate
    from tfhydro.runs.loading import load
    from tfhydro.runs.model import Model
    from tfhydro.runs.state_log import StateLog, read_states
    from tfhydro.runs.trainer import Trainer
    from tfhydro.tools.benchmark import bench
    from tfhydro.tools.comparison import compare_devices
    from tfhydro.tools.mean_field import scf
    from tfhydro.tools.planning import plan
    from tfhydro.tools.scanning import scan
    from tfhydro.tools.settling import settle

__version__ = "0.1.0"

__all__ = [
    "Config",
    "InputError",
    "Model",
    "Result",
    "RunError",
    "Samples",
    "StateLog",
    "TfhydroWarning",
    "Track",
    "Trainer",
    "Validate",
    "bench",
    "compare_devices",
    "load",
    "plan",
    "read_states",
    "scan",
    "scf",
    "settle",
]

_HOMES = {
    "analysis.results": ["Result"],
    "analysis.samples": ["Samples"],
    "errors": ["InputError", "RunError", "TfhydroWarning"],
    "tools.benchmark": ["bench"],
    "tools.comparison": ["compare_devices"],
    "runs.callbacks": ["Track", "Validate"],
    "config.config": ["Config"],
    "runs.model": ["Model"],
    "tools.planning": ["plan"],
    "tools.scanning": ["scan"],
    "tools.mean_field": ["scf"],
    "tools.settling": ["settle"],
    "runs.state_log": ["StateLog", "read_states"],
    "runs.trainer": ["Trainer"],
    "runs.loading": ["load"],
}


def __getattr__(name: str) -> Any:
    if name in ("analysis", "devices", "optim", "units"):
        return importlib.import_module(f"tfhydro.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tfhydro.{home}"), name)
    raise AttributeError(f"module 'tfhydro' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
