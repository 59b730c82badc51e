"""The shock Hugoniot of an equation of state."""

import itertools
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from tfhydro.analysis.equation_of_state import eos, sizes_text
from tfhydro.analysis.reading import Columns
from tfhydro.analysis.results import plain
from tfhydro.analysis.sources import Sources
from tfhydro.analysis.table import Row, atomic_mass, rs_of_volume
from tfhydro.analysis.thermodynamics import volume_per_atom
from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.units import EV, GPA

__all__ = ["Hugoniot", "Point", "Unbracketed", "hugoniot"]

DEUTERIUM_RHO0 = 0.171
"""g/cm³, as in Militzer and Ceperley, PRL 85, 1890 (2000)."""
DEUTERIUM_E0 = -15.886 / EV
"""Ha/atom, from the same paper. It includes the molecule's zero-point energy."""


class Point(NamedTuple):
    """Where an isotherm meets the Hugoniot. Errors are NaN if the table gives none."""

    T: float
    compression: float
    compression_error: float
    P: float
    P_error: float
    E: float
    E_error: float
    rs: float
    rho: float


class Unbracketed(NamedTuple):
    """An isotherm whose densities all lie on one side of the Hugoniot."""

    T: float
    rs_min: float
    rs_max: float
    add_rs: float
    """NaN if no compression can meet the jump condition."""

    def __str__(self) -> str:
        span = f"{self.rs_min:.4g}" + (f" to {self.rs_max:.4g}" * (self.rs_max > self.rs_min))
        advice = f"add rs = {self.add_rs:g}"
        if math.isnan(self.add_rs):
            advice = "E is not above E0, or P is not positive: check their units and zero"
        return f"T = {self.T:.7g} K: rs = {span} does not bracket the Hugoniot; {advice}"


@dataclass(frozen=True)
class Hugoniot:
    """The points in order of T, and the initial state in g/cm³, Ha/atom and GPa."""

    points: tuple[Point, ...]
    unbracketed: tuple[Unbracketed, ...]
    isotope: str
    rho0: float
    E0: float
    P0: float

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for NaN."""

        def record(item: Point | Unbracketed) -> dict[str, Any]:
            return {name: plain(value) for name, value in item._asdict().items()}

        return {
            "points": [record(point) for point in self.points],
            "unbracketed": [record(gap) | {"message": str(gap)} for gap in self.unbracketed],
            **{name: getattr(self, name) for name in ("isotope", "rho0", "E0", "P0")},
        }


class _Start(NamedTuple):
    """The unshocked state: bohr³, Ha and Ha/bohr³ per atom, and g/cm³."""

    V: float
    E: float
    P: float
    rho: float

    def mismatch(self, V: float, E: float, PV: float) -> float:
        """E − E₀ + ½ (P + P₀)(V − V₀), which rises with V through the Hugoniot."""
        return E - self.E + 0.5 * (PV / V + self.P) * (V - self.V)


def hugoniot(
    table: Sources,
    *,
    rho0: float | None = None,
    E0: float | None = None,
    P0: float = 0.0,
    isotope: str | None = None,
    n: float | None = None,
    select: Mapping[str, str] | None = None,
    columns: Columns | None = None,
    finite_size: bool = False,
) -> Hugoniot:
    """Solves E − E₀ + ½ (P + P₀)(V − V₀) = 0 on each isotherm, with E and PV linear in ln V.

    `table` is what `eos` returns or takes. The initial state is in g/cm³, Ha/atom and GPa, and is
    liquid deuterium unless given. Errors are propagated to first order with the E-P covariance.
    Nothing is extrapolated: an isotherm with no root inside it is listed in `unbracketed`.
    """
    table = eos(
        table, isotope=isotope, n=n, select=select, columns=columns, finite_size=finite_size
    )
    rows = _one_size(list(table))
    if rows[0].fixed_nuclei:
        raise InputError(f"{rows[0].origin} has fixed nuclei, so it is not an equation of state")
    isotope = next((row.isotope for row in rows if row.isotope), "D")
    if isotope == "H" and (rho0 is None or E0 is None):
        raise InputError(
            "hydrogen needs its own initial state: give --rho0 and --E0, or use --isotope D"
        )
    rho0 = DEUTERIUM_RHO0 if rho0 is None else rho0
    E0 = DEUTERIUM_E0 if E0 is None else E0
    if not (0 < rho0 < math.inf and math.isfinite(E0) and 0 <= P0 < math.inf):
        raise InputError(f"need finite rho0 > 0, E0 and P0 >= 0, not {rho0:g}, {E0:g} and {P0:g}")
    start = _Start(atomic_mass(isotope) / rho0, E0, P0 / GPA, rho0)
    found = [
        _solve(list(isotherm), start)
        for _, isotherm in itertools.groupby(rows, key=lambda row: row.state[0])
    ]
    points = tuple(item for item in found if isinstance(item, Point))
    gaps = tuple(item for item in found if isinstance(item, Unbracketed))
    return Hugoniot(points, gaps, isotope, rho0, E0, P0)


def _one_size(rows: list[Row]) -> list[Row]:
    """The only size, or the extrapolation if it covers every state point."""
    if len({row.n for row in rows}) == 1:
        return rows
    limit = [row for row in rows if row.n == math.inf]
    if {row.state for row in limit} != {row.state for row in rows}:
        raise InputError(f"cannot mix n = {sizes_text(rows)} in one curve: choose one with --n")
    warnings.warn("using the extrapolation to n = inf; see --n", TfhydroWarning, stacklevel=3)
    return limit


def _knot(row: Row) -> np.ndarray:
    """(ln V, E, PV) in atomic units."""
    V = volume_per_atom(row.rs)
    return np.array([math.log(V), row.values["E"].value, row.values["P"].value * V / GPA])


def _solve(isotherm: list[Row], start: _Start) -> Point | Unbracketed:
    """`isotherm` ascends in rs."""
    for a, b in itertools.pairwise(isotherm):
        if a.state == b.state:
            raise InputError(
                f"two results at rs = {a.rs:g}, T = {a.T:g} K ({a.origin}; {b.origin}): "
                "keep one, or choose rows with --select COLUMN=VALUE"
            )
    knots = [_knot(row) for row in isotherm]
    above = [start.mismatch(math.exp(x), E, PV) > 0 for x, E, PV in knots]
    crossings = [i for i in range(len(knots) - 1) if above[i] != above[i + 1]]
    if not crossings:
        add_rs = _rs_to_add(knots[0] if above[0] else knots[-1], start)
        return Unbracketed(isotherm[0].T, isotherm[0].rs, isotherm[-1].rs, add_rs)
    i = crossings[(len(crossings) - 1) // 2]
    if len(crossings) > 1:
        warnings.warn(
            f"T = {isotherm[0].T:g} K crosses the Hugoniot {len(crossings)} times: using the "
            f"crossing between rs = {isotherm[i].rs:g} and {isotherm[i + 1].rs:g}",
            TfhydroWarning,
            stacklevel=2,
        )
    return _root(isotherm[i], isotherm[i + 1], start)


def _rs_to_add(nearest: np.ndarray, start: _Start) -> float:
    """3% past the root that constant E and PV would give, and so past the nearest density."""
    x, E, PV = nearest
    if E <= start.E or PV <= 0:
        return math.nan
    root = brentq(lambda V: start.mismatch(V, E, PV), 1e-300, start.V, maxiter=2000)
    return float(f"{rs_of_volume(root) * (0.97 if root < math.exp(x) else 1.03):.3g}")


def _root(a: Row, b: Row, start: _Start) -> Point:
    first, step = _knot(a), _knot(b) - _knot(a)

    def mismatch(t: float) -> float:
        x, E, PV = (1 - t) * first + t * _knot(b)
        return start.mismatch(math.exp(x), E, PV)

    t = brentq(mismatch, 0.0, 1.0, xtol=1e-14)
    x, E, PV = first + t * step
    V = math.exp(x)
    _, dE_dx, dPV_dx = step / step[0]

    # The root x = ln V moves with the interpolated (E, PV) by −∂H/∂(E, PV) ÷ dH/dx.
    direct = np.array([1.0, 0.5 * (1 - start.V / V)])
    slope = direct @ [dE_dx, dPV_dx] + 0.5 * (PV * start.V / V + start.P * V)
    dx = -direct / slope
    jacobian = np.stack(
        [
            -start.V / V * dx,
            (np.array([0.0, 1.0]) + (dPV_dx - PV) * dx) * GPA / V,
            np.array([1.0, 0.0]) + dE_dx * dx,
        ]
    )
    covariance = (1 - t) ** 2 * _covariance(a) + t**2 * _covariance(b)
    errors = np.sqrt(np.maximum(np.diag(jacobian @ covariance @ jacobian.T), 0)).tolist()
    compression = start.V / V
    return Point(
        T=a.T,
        compression=compression,
        compression_error=errors[0],
        P=float(PV / V * GPA),
        P_error=errors[1],
        E=float(E),
        E_error=errors[2],
        rs=rs_of_volume(V),
        rho=compression * start.rho,
    )


def _covariance(row: Row) -> np.ndarray:
    """Of (E, PV), in Ha²."""
    E, P = row.values["E"], row.values["P"]
    scale = np.array([1.0, volume_per_atom(row.rs) / GPA])
    return np.array([[E.error**2, row.cov_EP], [row.cov_EP, P.error**2]]) * np.outer(scale, scale)
