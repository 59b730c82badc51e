"""What the rows of a cell lack of the bulk: the correlation to add, and each systematic error.

An error is an unknown smooth function of x = ln V and y = ln T that is added to F. It is a sum of
*modes*, each one independent way to be wrong by one standard error. A mode moves a row's F, its
E = F − ∂F/∂y and its PV = −∂F/∂x, so the modes of a cause are an array [rows, 3, modes] in Ha.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import linalg

from tfhydro.analysis.rows import finite_size
from tfhydro.analysis.rows.observations import places, square_root, terms
from tfhydro.analysis.rows.row import Row
from tfhydro.units import KB, NUCLEAR_MASS

LENGTHS = (3.0, 2.5)
"""In x and y, over which an error changes by its own size. The first is a Coulomb energy's."""
CORRECTED_ERROR = 0.0015
"""Ha/atom: what a row's corrected F may still lack of its cell's exact one."""
TYPICAL_TERM = 0.017
"""Ha/atom: the root mean square of the measured second-order shifts of F."""
_TERM_DETAIL, _DETAIL_LENGTHS, _TERM_SCATTER = 0.006, (0.8, 1.25), 0.0005
"""Ha/atom: how much of the term changes over these lengths, and from one model to the next. These
are the widest under which the shipped rows' shifts are about as likely as they can be."""
_TERM_LEFT = 0.5
"""The share of the term that it leaves in the exact tests that have nodes."""
_PLASMON_LEFT, _SHELL_LEFT = 0.25, 0.5
"""The shares of these by which the size correction may be wrong. The first is the most that the
corrected rows of two cell sizes show where shells are damped (docs/validation.md)."""
_SHELLS_FADE = 1.3
"""The rs at which nuclei damp the shells at the twist ¼. Those rows show 0.7 of the free electrons'
effect at rs = 1, and none from 1.4."""
_COLD_GAP, _HOT_GAP = 0.007, 0.017
"""Ha/atom: by how much E exceeds that of Tenti et al. among molecules, and PIMC's when hot."""
_WARM_GAP = 0.0025
"""Ha/atom: by how much PV falls short of Tenti et al.'s and Cozza et al.'s at 15000 K."""
_USUAL_CELL, _LARGEST_CELL = 14, 256


class Budget(NamedTuple):
    """`correlation` is the best estimate of what the measured F, E and PV lack, [rows, 3]."""

    correlation: np.ndarray
    parts: dict[str, np.ndarray]


def waves(x: np.ndarray, y: np.ndarray, lengths: Sequence[float] = LENGTHS) -> np.ndarray:
    """Waves and their slopes in x and y, [3, points, ·]. Short lengths take more of them.

    With independent unit weights they sum to a Gaussian process of unit size and these lengths.
    """
    nodes, weights = hermegauss(count := 5 if lengths[0] > 2 else 9)
    kx, ky = np.repeat(nodes, count) / lengths[0], np.tile(nodes, count) / lengths[1]
    size = np.sqrt(np.outer(weights, weights).ravel() / np.pi)
    phase = np.outer(x, kx) + np.outer(y, ky) + np.pi / 4
    return size * np.array([np.cos(phase), -kx * np.sin(phase), -ky * np.sin(phase)])


def smooth_modes(rows: Sequence[Row], size: np.ndarray, lengths: Sequence[float]) -> np.ndarray:
    """The modes of `waves` times an envelope, whose own F, E and PV are `size`, [rows or 1, 3]."""
    wave, along_x, along_y = waves(*places(rows), lengths)
    F, E, PV = size.T[..., None]
    return np.stack([F * wave, E * wave - F * along_y, PV * wave - F * along_x], axis=1)


def _cell(row: Row) -> int:
    """The even n that the row's size errors are those of."""
    return 2 * math.ceil(min(row.n or _USUAL_CELL, _LARGEST_CELL) / 2)


def _by_cell(rows: Sequence[Row], modes: np.ndarray, length: float) -> np.ndarray:
    """The modes once they also change with ln n, by their own size over `length`."""
    sizes, index = np.unique(np.log([_cell(row) for row in rows]), return_inverse=True)
    root = square_root(np.exp(-0.5 * ((sizes[:, None] - sizes) / length) ** 2))
    return np.reshape(modes[..., None] * root[index, None, None], (len(rows), 3, -1))


def _constant(size: float) -> np.ndarray:
    return np.array([[size, size, 0]])


def _second_order(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
    """The smooth term that the measured ones imply, and its modes.

    The prior is a constant and some detail. It is fixed, so one term fewer only widens the errors.
    """
    level = np.tile(_constant(TYPICAL_TERM), (len(rows), 1))[..., None]
    detail = smooth_modes(rows, _constant(_TERM_DETAIL), _DETAIL_LENGTHS)
    prior = _by_cell(rows, np.dstack([level, detail]), length=1.5)
    data = terms(rows)
    known = np.isfinite(data.values)
    unstated = TYPICAL_TERM**2 * np.eye(3)
    noise = np.where(np.isnan(data.covariance), unstated, data.covariance)
    root = square_root(noise)
    whiten = np.linalg.inv(np.linalg.cholesky(root @ root.mT + _TERM_SCATTER**2 * np.eye(3)))
    design = np.concatenate(whiten @ (prior * known[..., None]))
    values = (whiten @ np.nan_to_num(data.values)[..., None]).ravel()
    spread = linalg.inv(linalg.cholesky(np.eye(design.shape[1]) + design.T @ design))
    term = prior @ (spread @ (spread.T @ (design.T @ values)))
    left = _TERM_LEFT * max(TYPICAL_TERM, np.sqrt(np.mean(term[:, 0] ** 2)))
    return term, np.dstack([prior @ spread, smooth_modes(rows, _constant(left), LENGTHS)])


def _correlation(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
    """A row with corrected values takes no term, and its small error is independent of the other
    rows' wide one. Its shifts still tell those rows how large their term is."""
    term, wide = _second_order(rows)
    small = smooth_modes(rows, _constant(CORRECTED_ERROR), LENGTHS)
    takes = np.array([[row.corrected is None] for row in rows])
    return term * takes, np.dstack([wide * takes[..., None], small * ~takes[..., None]])


def _cell_size(rows: Sequence[Row]) -> np.ndarray:
    """What the size correction may leave, and all of it for a row that does not have it."""

    def modes(size: Callable[[Row, float, float], float]) -> np.ndarray:
        found = [
            finite_size.with_derivatives(functools.partial(size, row), row.rs, KB * row.T)
            for row in rows
        ]
        return smooth_modes(rows, np.array(found), LENGTHS)

    def plasmon(row: Row, rs: float, kT: float) -> float:
        return _PLASMON_LEFT * finite_size.plasmon(_cell(row), rs, kT)

    def shell(row: Row, rs: float, kT: float) -> float:
        # An unknown twist may be Γ, and then nothing of its effect has been taken off.
        twist, share = (row.twist, _SHELL_LEFT) if row.twist else ((0.0, 0.0, 0.0), 1.0)
        return share * finite_size.shell(_cell(row), rs, kT, twist, row.is_gas) / _cell(row)

    def unscattered(row: Row, rs: float, kT: float) -> float:
        """The rest of the free electrons' shell effect, which dense nuclei damp only in part."""
        at = _cell(row), rs, kT, row.twist or (0.0, 0.0, 0.0)
        free, taken = (finite_size.shell(*at, is_gas) for is_gas in (True, row.is_gas))
        return math.exp(-((rs / _SHELLS_FADE) ** 4)) * (free - taken) / _cell(row)

    def whole(row: Row) -> np.ndarray:
        shift = {} if row.finite_size else finite_size.shifts(replace(row, n=_cell(row)))
        return np.array([shift.get(name, 0) for name in "FEP"]) * row.to_energies

    parts = [modes(plasmon), smooth_modes(rows, np.array([whole(row) for row in rows]), LENGTHS)]
    parts += [modes(shell), modes(unscattered)] if rows[0].is_variational else []
    return _by_cell(rows, np.dstack(parts), length=1.0)


def _basis(rows: Sequence[Row]) -> np.ndarray:
    """0.001 Ha + 0.01 kT covers what a doubled basis does to F (docs/validation.md).

    Its effect on E when hot gives the length in y.
    """
    size = [[0.001 + 0.01 * KB * row.T, 0.001, 0] for row in rows]
    return smooth_modes(rows, np.array(size), (LENGTHS[0], 1.0))


def _quantum_nuclei(rows: Sequence[Row]) -> np.ndarray:
    """Wigner and Kirkwood's ΔF = ⟨∇²U⟩ / 24 M kT, with ∇²U = 3/rs³ as among uniform electrons."""
    mass = [math.inf if row.fixed_nuclei else NUCLEAR_MASS[row.isotope or "D"] for row in rows]
    shift = np.array([3 / row.rs**3 / (24 * KB * row.T) for row in rows]) / mass
    return np.outer(shift, [1, 2, 1])[..., None]


def _unexplained(rows: Sequence[Row]) -> np.ndarray:
    """Steps that cover those gaps: in E below the molecules' break-up, in PV above it, and in E
    where the coupling is under 2. They are set from the references. Every kind of row has the same,
    so they move no value."""

    def step(size: float, side: int, coldness: float) -> float:
        return size * 0.1 * float(np.logaddexp(0, side * (coldness - 1) / 0.1)) / coldness

    def cold(rs: float, kT: float) -> float:
        return step(_COLD_GAP, 1, KB * 9000 * (rs / 1.9) ** 2 / kT)

    def warm(rs: float, kT: float) -> float:
        return _WARM_GAP * 3 * math.log(rs / 1.9) / (1 + (KB * 12000 / kT) ** 6)

    def hot(rs: float, kT: float) -> float:
        return step(_HOT_GAP, -1, KB * 1.6e5 / rs / kT)

    steps = cold, warm, hot
    found = [[finite_size.with_derivatives(F, row.rs, KB * row.T) for F in steps] for row in rows]
    return np.array(found).mT


def budget(rows: Sequence[Row]) -> Budget:
    """For rows that are all ours, or all not. Of another method, only a stated n says anything."""
    correlation, parts = np.zeros((len(rows), 3)), {}
    if rows[0].is_variational:
        correlation, parts["second_order"] = _correlation(rows)
        parts |= {"cell_size": _cell_size(rows), "basis": _basis(rows)}
        parts |= {"quantum_nuclei": _quantum_nuclei(rows), "unexplained": _unexplained(rows)}
    elif all(row.n and math.isfinite(row.n) for row in rows):
        parts["cell_size"] = _cell_size(rows)
    parts = {cause: x[..., np.abs(x).max(axis=(0, 1)) > 0] for cause, x in parts.items()}
    return Budget(correlation, parts)
