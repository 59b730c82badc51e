"""From one periodic cell to the thermodynamic limit: a shift of F, and its derivatives.

The shift is the sum of three terms, none of them fitted:

- the long waves that the cell lacks, in the random-phase approximation;
- the cost of fixing the number of each kind of particle, as in the ideal gases;
- the shell effect of free electrons at the cell's twist, as far as it survives.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tfhydro.analysis.rows.fermi_gas import fixed_number_cost, shell_effect
from tfhydro.analysis.rows.row import Row
from tfhydro.analysis.rows.screening import missing_free_energy, missing_nuclear_energies
from tfhydro.errors import InputError
from tfhydro.results.result import Twist
from tfhydro.results.statistics import Estimate
from tfhydro.units import KB

_QUIET_TWIST = (0.25, 0.25, 0.25)
"""Here the phases of all paths that wind once round the cell cancel."""
_STEP = 0.005


def stirling_remainder(row: Row) -> float:
    """ln(n!)/n − (ln n − 1): what the ideal nuclei of an uncorrected cell lack in S."""
    if row.fixed_nuclei or row.n is None or row.finite_size:
        return 0.0
    return math.lgamma(row.n + 1) / row.n - math.log(row.n) + 1


@functools.lru_cache(4096)
def shell(n: int, rs: float, kT: float, twist: Twist | None, is_gas: bool) -> float:
    """For the cell. The electron gas has all of the free electrons' shell effect.

    Among nuclei, scattering damps the paths that wind round the cell more than once. Only these
    are left at the twist ¼, so hydrogen has no effect there or in the average over twists, and
    elsewhere it has the free electrons' difference from the twist ¼.
    """
    if twist is None or (twist in ("average", _QUIET_TWIST) and not is_gas):
        return 0.0
    if twist == "average":
        grid = (np.arange(6) + 0.5) / 12
        twists = list(itertools.combinations_with_replacement(grid, 3))
        copies = [len(set(itertools.permutations(twist))) for twist in twists]
        return float(np.average([shell_effect(n, rs, kT, t) for t in twists], weights=copies))
    own = shell_effect(n, rs, kT, twist)
    return own if is_gas else own - shell_effect(n, rs, kT, _QUIET_TWIST)


def plasmon(n: float, rs: float, kT: float) -> float:
    """The energy per atom of the one oscillator at the plasma frequency that a cell lacks."""
    frequency = math.sqrt(3 / rs**3)
    return frequency / (2 * n * math.tanh(frequency / (2 * kT)))


def with_derivatives(F: Callable[[float, float], float], rs: float, kT: float) -> np.ndarray:
    """(F, E, PV) from F(rs, kT), by central differences."""
    up, down = math.exp(_STEP), math.exp(-_STEP)
    hot, cold = F(rs, kT * up), F(rs, kT * down)
    large, small = F(rs * up ** (1 / 3), kT), F(rs * down ** (1 / 3), kT)
    value = (hot + cold + large + small) / 4
    return np.array([value, value - (hot - cold) / (2 * _STEP), (small - large) / (2 * _STEP)])


@functools.lru_cache(4096)
def _excess(
    n: int, rs: float, kT: float, twist: Twist | None, is_gas: bool, moving: bool
) -> tuple[float, ...]:
    """The shifts of F_excess, E, PV, Vpp and Vep."""

    def shift(rs: float, kT: float) -> float:
        electrons = fixed_number_cost(n, rs, kT) + shell(n, rs, kT, twist, is_gas)
        return (missing_free_energy(n, rs, kT, moving) - electrons) / n

    nuclear = missing_nuclear_energies(n, rs, kT) / n if moving else np.zeros(2)
    return (*with_derivatives(shift, rs, kT).tolist(), *nuclear.tolist())


def shifts(row: Row) -> dict[str, float]:
    """The bulk's values less the cell's, per atom in Ha, GPa and kB."""
    if row.n == math.inf:
        return {}
    if row.n is None or row.n % 2:
        given = "no n" if row.n is None else f"n = {row.n:g}"
        raise InputError(f"{row.origin} gives {given}, and the size correction needs an even one")
    kT, moving = KB * row.T, not row.fixed_nuclei
    excess, E, PV, Vpp, Vep = _excess(int(row.n), row.rs, kT, row.twist, row.is_gas, moving)
    F = excess - kT * stirling_remainder(replace(row, finite_size=None))
    K = 3 * PV - E  # By the virial theorem.
    found = {"F": F, "F_excess": excess, "E": E, "P": PV / float(row.to_energies[2])}
    return found | {"S": (E - F) / kT, "K": K, "Vpp": Vpp, "Vep": Vep, "Vee": E - K - Vpp - Vep}


def shifted(row: Row, by: dict[str, float], sign: int = 1) -> dict[str, Estimate]:
    """The row's values with these shifts added, or taken off."""
    return {k: Estimate(v + sign * by.get(k, 0), error) for k, (v, error) in row.values.items()}


def moved(row: Row, by: dict[str, float], sign: int = 1) -> Row:
    """The row with shifts that its values and its corrected ones share."""
    term = row.second_order
    if term and (own := term.corrected):
        F, E, P = (
            Estimate(value + sign * by.get(name, 0), error)
            for name, (value, error) in zip("FEP", own[:3], strict=True)
        )
        term = term._replace(corrected=own._replace(F=F, E=E, P=P))
    return replace(row, values=shifted(row, by, sign), second_order=term)


def in_bulk(row: Row) -> Row:
    """The row in the thermodynamic limit. The occupations' entropy stays the cell's."""
    if row.finite_size in ("rpa", "other"):
        return row
    row = in_cell(row)
    method = row.method or (None if row.is_variational or row.fixed_nuclei else "other")
    return replace(moved(row, shifts(row)), finite_size="rpa", method=method)


def in_cell(row: Row) -> Row:
    """The cell's own values again."""
    if row.finite_size in (None, "other") or row.n == math.inf:
        return row
    if row.finite_size == "plasmon" and row.n:
        E = plasmon(row.n, row.rs, KB * row.T)
        made = {"E": E, "K": E / 2, "Vee": E / 2, "P": E / 2 / float(row.to_energies[2])}
    else:
        made = shifts(row)
    return replace(moved(row, made, -1), finite_size=None)
