"""The thermodynamic quantities that follow from a free energy and its derivatives."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import constants

from tfhydro.results.statistics import Estimate
from tfhydro.units import GPA, KB, NUCLEAR_MASS

STATE_QUANTITIES = {
    "F": ("Ha/atom", "free energy"),
    "E": ("Ha/atom", "energy"),
    "P": ("GPa", "pressure"),
    "S": ("kB/atom", "entropy"),
    "Cv": ("kB/atom", "heat capacity at constant volume"),
    "sound_speed": ("km/s", "adiabatic sound speed"),
    "gruneisen": ("", "V ∂P/∂E at constant volume"),
}
EXTENSION = "extension"
"""The source of a state that is not computed, where a table needs stable values all the same."""
KM_PER_S = constants.alpha * constants.c / 1e3
"""The atomic unit of speed."""

COMPLEX_STEP = 1e-30
"""A number z + i COMPLEX_STEP dz carries its derivative dz through any formula, to rounding."""


def quantities(jets: Any, x: Any, y: Any, isotope: str) -> dict[str, Any]:
    """Each of `STATE_QUANTITIES` from F's jets, [6, ...], at x = ln V and y = ln T."""
    F, Fx, Fy, Fxx, Fxy, Fyy = jets
    kT, heat = KB * np.exp(y), Fy - Fyy
    with np.errstate(invalid="ignore"):
        speed = np.sqrt((Fxx - Fx + Fxy**2 / heat) / (NUCLEAR_MASS[isotope] + 1))
    return {
        "F": F,
        "E": F - Fy,
        "P": -Fx * np.exp(-x) * GPA,
        "S": -Fy / kT,
        "Cv": heat / kT,
        "sound_speed": speed * KM_PER_S,
        "gruneisen": -Fxy / heat,
    }


@dataclass(frozen=True, kw_only=True)
class State:
    """One state, or arrays of them, per atom in Ha, GPa, kB and km/s; `rho` is in g/cm³.

    Each error is the whole `budget` in quadrature, at this density and temperature. Where F and S
    lack a constant, their errors are NaN. `source` names what rules the state, and `inside` is
    false where the table gave none.
    """

    rs: Any
    rho: Any
    T: Any
    isotope: str
    source: Any
    inside: Any
    F: Estimate
    E: Estimate
    P: Estimate
    S: Estimate
    Cv: Estimate
    sound_speed: Estimate
    gruneisen: Estimate
    warnings: tuple[str, ...]
    _budget: Callable[[], dict[str, dict[str, Any]]] = field(repr=False, compare=False)

    @functools.cached_property
    def budget(self) -> dict[str, dict[str, Any]]:
        """The error that each cause gives each quantity, as in `budget["cell_size"]["P"]`."""
        return self._budget()

    def to_dict(self) -> dict[str, Any]:
        """Numbers or arrays by name. Each estimate is {"value", "error"}."""
        place = {name: getattr(self, name) for name in ("rs", "rho", "T", "isotope", "source")}
        estimates = {name: getattr(self, name)._asdict() for name in STATE_QUANTITIES}
        return place | estimates | {"budget": self.budget, "warnings": list(self.warnings)}
