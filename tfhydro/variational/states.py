"""What is kept of each correlated state's paths."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from tfhydro.variational.paths import PATHS, STRIDE, Course, Traced
from tfhydro.variational.relaxing import Relaxed, as_complex, log_ratios, within

STRETCH = 0.003
"""By this share of its side, the cell is probed larger and smaller."""
_FEWEST_STRIDES, _LENGTH, _LONGEST_LAG = 12, 3, 2  # the last two in times to settle


class States(NamedTuple):
    """One row for each state, in Ha per cell."""

    label: np.ndarray
    """[N]: equal for states that are the same."""
    log_p: np.ndarray
    """[N, 2]: of the nuclei and of the occupations."""
    nuclei: np.ndarray
    """[N, 1 + spares, ·]: the surface plus kT ln p(s), and any features, of its own nuclei and of
    further ones at its twist."""
    controls: np.ndarray
    """[N, ·], of zero mean."""
    failed: np.ndarray
    energy: np.ndarray
    slope: np.ndarray
    """[N, PATHS] each: the means of E_loc and of its slope in ln L."""
    lagged: np.ndarray
    """[N, 2, lags]: the correlation in time of the residual's real and imaginary parts."""
    moments: np.ndarray
    """[N, 5, parts, parts]: those of `thermal.cost`."""
    acceptance: np.ndarray


def measuring(relaxed: Relaxed) -> tuple[Course, int]:
    """For paths that also probe a larger and a smaller cell, and their strides."""
    theta = relaxed.theta + np.outer([0, STRETCH, -STRETCH], relaxed.slope)
    strides = max(_FEWEST_STRIDES, _LENGTH * int(relaxed.settling))
    return Course(theta, relaxed.force, relaxed.tau, relaxed.settling), strides


def along_paths(traced: Traced, relaxed: Relaxed) -> dict[str, np.ndarray]:
    """The fields of `States` from `energy` on."""
    steps, probes, at = traced.steps, traced.probes, np.s_[:, :, STRIDE - 1 :: STRIDE]
    energy = as_complex(steps.kinetic) + steps.coulomb + steps.added
    sides = 1 + np.array([STRETCH, -STRETCH])
    scaled = probes.kinetic[..., 1:, 0] / sides**2 + steps.coulomb[at][..., None] / sides
    difference = np.array([0.5, -0.5]) / STRETCH
    # The scaled cell has its electrons elsewhere, and another Jastrow factor to pay for.
    shifts = (
        log_ratios(probes.log) @ difference,
        traced.spread.terms @ relaxed.overlapping @ relaxed.slope,
    )
    pulay = sum(
        2 * within(shift[..., None], value[at][..., None])[:, 0]
        for shift, value in zip(shifts, (energy, steps.force), strict=True)
    )
    parts = traced.spread.terms @ relaxed.parts
    apart = parts - parts.mean(axis=1, keepdims=True)
    skew = np.einsum("scmi,scmj,scm->sij", apart, apart, apart.sum(axis=-1), optimize=True)
    skew *= PATHS / ((PATHS - 1) * (PATHS - 2) * parts.shape[2])
    moments = []
    for terms, stiffness in traced.spread, traced.plain:
        covariance = within(terms @ relaxed.parts, terms @ relaxed.parts)
        moments += [(covariance + covariance.mT) / 2, relaxed.parts.T @ stiffness @ relaxed.parts]
    residual = np.stack([energy.real + steps.force, energy.imag], axis=1)
    return {
        "energy": energy.real.mean(axis=2),
        "slope": (scaled @ difference).mean(axis=2) + pulay,
        "lagged": _lagged(residual, steps.moved, _LONGEST_LAG * STRIDE * int(relaxed.settling)),
        "moments": np.stack([*moments, skew], axis=1),
        "acceptance": steps.moved.mean(axis=(1, 2)),
    }


def _lagged(x: np.ndarray, moved: np.ndarray, lags: int) -> np.ndarray:
    """The autocorrelation of [N, ·, PATHS, steps], without the lags over which a path stood still.

    Each step is measured from the paths' mean, so the state's own mean is not needed.
    """
    apart, steps = x - x.mean(axis=2, keepdims=True), x.shape[-1]
    both = signal.fftconvolve(apart, apart[..., ::-1], axes=-1)[..., steps - 1 : steps - 1 + lags]
    both = both.sum(axis=2) / (PATHS - 1)
    squares, place = (x - x.mean(axis=(2, 3), keepdims=True)) ** 2, moved.cumsum(axis=2)[:, None]
    for j in range(1, lags):
        both[..., j] -= (squares[..., j:] * (place[..., j:] == place[..., :-j])).mean(2).sum(-1)
    return both / (steps - np.arange(lags))
