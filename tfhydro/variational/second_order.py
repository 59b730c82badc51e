"""F, E and P of the correlated states, with what those still miss to second order.

A *state* is one set of nuclei, occupations and twist. Its free energy is the mean of E_loc, plus
the thermal cost of its Jastrow factor, less what paths gain from the scatter of E_loc. The states'
probabilities then relax to those free energies. docs/method.md has the derivation.
"""

from typing import Any, cast

import numpy as np

from tfhydro.errors import RunError, warn
from tfhydro.physics.system import System
from tfhydro.results.result import SecondOrder
from tfhydro.results.statistics import Estimate, covering, estimate, less_controls
from tfhydro.results.thermodynamics import ideal_free_energy, volume_per_atom
from tfhydro.units import GPA
from tfhydro.variational import thermal
from tfhydro.variational.paths import PATHS
from tfhydro.variational.reweighting import Reweighting
from tfhydro.variational.states import States

GROUP = 8
"""States that share a twist. They are compared only with each other, so groups are independent."""
_BLOCKS = 32  # of groups, which the jackknife leaves out in turn
_LARGEST_WITHIN, _LARGEST_BETWEEN = 0.008, 0.25  # per atom, in Ha and in kT
_LARGEST_TAIL, _FEWEST_GROUPS = 0.0005, 12


def _gains(lagged: np.ndarray, tau: float, acceptance: float, beta: float) -> np.ndarray:
    """What each lag gains, and ∂(β gain)/∂β: [N, parts, 2, lags].

    Much of the variance lies at nodes and nuclei, and is gone within one step. So the time for
    which a path stands still counts at the geometric mean of lags 0 and 1.
    """
    lags, (variance, following) = np.arange(lagged.shape[-1]), lagged.mean(axis=0).T[:2]
    weights = thermal.lag_weights(len(lags), tau * acceptance, beta)
    lasting = np.sqrt(np.clip(following / (acceptance * variance + np.finfo(float).tiny), 0, 1))
    gains = lagged[:, :, None] * weights
    gains[..., 0] = (lagged[..., 0] * lasting)[..., None] * (weights @ (1 - acceptance) ** lags)
    return gains


def _costs(moments: np.ndarray, beta: float) -> np.ndarray:
    """[N, 2]: each state's share in `thermal.cost`, which is taken at the mean moments."""
    mean, nudge = moments.mean(axis=0), 1e-4
    centre = thermal.cost(mean, beta)
    scale = np.sqrt(np.outer(np.diag(mean[0]), np.diag(mean[0])).clip(0))
    rows = np.tile(centre, (len(moments), 1))
    for kind, i, j in zip(*np.nonzero(np.triu(np.ones_like(mean)) * scale), strict=True):
        moved = mean.copy()
        moved[kind, i, j] = moved[kind, j, i] = mean[kind, i, j] + nudge * scale[i, j]
        slope = (thermal.cost(moved, beta) - centre) / (nudge * scale[i, j])
        rows += np.outer(moments[:, kind, i, j] - mean[kind, i, j], slope)
    return rows


class _Groups:
    """Compares the states of each group, in values [groups, GROUP]. Equal ones do not differ."""

    def __init__(self, states: States) -> None:
        label = _grouped(states.label)
        distinct = label[:, :, None] != label[:, None]
        self._centre = (np.eye(GROUP) * distinct.sum(axis=2, keepdims=True) - distinct) / GROUP
        known = np.c_[states.log_p, states.nuclei[:, 0, 0]]
        self._known = np.concatenate(self._centre @ _grouped(known))

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """What ln p and the surface explain of their differences, [groups, GROUP, 1]."""
        fitted = self._known @ np.linalg.lstsq(self._known, values.ravel(), rcond=1e-8)[0]
        return np.reshape(fitted, (-1, GROUP, 1))

    def covariance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of values [groups, GROUP, PATHS], without the noise that one path gives to both."""
        shared = ((a - a.mean(axis=2, keepdims=True)) * b).sum(axis=2) / (PATHS * (PATHS - 1))
        products = np.einsum("gi,gij,gj->g", a.mean(axis=2), self._centre, b.mean(axis=2))
        return (products - np.einsum("gii,gi->g", self._centre, shared)) / (GROUP - 1)


def _grouped(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x) // GROUP, GROUP, *x.shape[1:])


def _relaxed(states: States, own: np.ndarray, system: System) -> np.ndarray:
    """Independent rows of F, E, ∂F/∂ ln L and the part of F that lies between the states.

    `own` [N, 3] is what each state adds to the first three beyond its means of E_loc.
    """
    beta, over, log_p = 1 / system.kT, _Groups(states), states.log_p.sum(axis=1, keepdims=True)
    measured = states.energy + log_p / beta, states.energy, states.slope
    means = np.mean(measured, axis=2).T + own
    plain = _grouped(less_controls(means, states.controls, np.arange(len(means)))).mean(axis=1)
    free, *_ = values = [_grouped(x) + over.smooth(y) for x, y in zip(measured, own.T, strict=True)]
    first = -beta * np.transpose([over.covariance(free, x) for x in values]) * [0.5, 1, 1]
    noise = beta**2 * free.var(axis=2, ddof=1).mean() / PATHS
    nuclei = _grouped(states.nuclei * np.r_[beta, np.ones(states.nuclei.shape[2] - 1)])
    twists = len(nuclei) if system.twist == "average" else 1
    fitted = beta * np.stack(values, axis=2).mean(axis=3)
    further = Reweighting(nuclei, fitted, _grouped(states.controls), noise, twists)

    def of(groups: np.ndarray) -> np.ndarray:
        between = first[groups].mean(axis=0) + further(groups) / beta
        return np.r_[plain[groups].mean(axis=0) + between, between[0]]

    blocks = np.arange(len(plain)) % _BLOCKS
    without = np.array([of(blocks != block) for block in np.unique(blocks)])
    return np.asarray(of(blocks >= 0) - (len(without) - 1) * (without - without.mean(axis=0)))


def second_order(states: States, tau: float, system: System, log_z_error: float = 0) -> SecondOrder:
    """From whole groups of states, whose paths had the time step `tau`.

    `log_z_error` is common to all their ln p. Failed states are counted.
    Only a group with a value that is not finite is left out.
    """
    total = np.column_stack([x.reshape(len(x), -1) for x in states]).sum(axis=1)
    finite, beta, n = np.isfinite(total), 1 / system.kT, system.n
    failed = int(np.count_nonzero((states.failed > 0) | ~finite))
    kept = np.repeat(finite.reshape(-1, GROUP).all(axis=1), GROUP)
    if kept.sum() < 2 * GROUP:
        raise RunError("the local energies are not finite, so there is no correction")
    states = States(*(x[kept] for x in states))
    acceptance, lags = float(states.acceptance.mean()), states.lagged.shape[-1]
    by_lag = _gains(states.lagged, tau, acceptance, beta)

    gain, gain_slope = by_lag.sum(axis=(1, 3)).T
    cost, cost_slope = _costs(states.moments, beta).T
    # A rate falls as 1/L², and the residual is taken to fall as a Coulomb energy does.
    own = np.c_[cost - gain, cost_slope - gain_slope, 2 * (gain_slope - gain - cost_slope)]
    relaxed = _relaxed(states, own, system)
    within, phase = -by_lag[:, :, 0].sum(axis=2).T
    parts = {"thermal": cost, "within": within, "phase": phase, "between": relaxed[:, 3]}
    rows = relaxed[:, :3] / [n, n, -3 * n]
    ideal = np.zeros(3)
    if system.moving:
        nuclei = ideal_free_energy(n, system.rs, system.T, system.isotope)
        ideal = np.array([nuclei + 3 * np.log(system.L) / beta, 1.5 / beta, 1 / beta])
    rows = covering((rows + ideal) * [1, 1, GPA / volume_per_atom(system.rs)]).T
    covariance = np.cov(rows) / rows.shape[1] + np.diag([(log_z_error / beta / n) ** 2, 0, 0])
    errors = np.sqrt(np.diag(covariance))
    corrected = dict(
        zip("FEP", map(Estimate, rows.mean(axis=1).tolist(), errors.tolist()), strict=True)
    )
    # Few groups would make up a combination of the three that has no error.
    known = rows.shape[1] >= _FEWEST_GROUPS and np.ptp(rows, axis=1).all()
    pairs = zip(*np.triu_indices(3, 1), strict=True)
    correlations = (float(covariance[i, j] / errors[i] / errors[j]) for i, j in pairs)
    result = SecondOrder(
        **dict[str, Any](corrected),  # A Result that takes this term makes them its shifts.
        corrected=corrected,
        correlations=cast(Any, tuple(correlations)) if known else None,
        failed_states=failed,
        parts={name: estimate(covering(x / n)) for name, x in parts.items()},
        states=len(states.failed),
        acceptance=acceptance,
    )
    late = by_lag[:, :, 0, lags // 2 :].sum(axis=(1, 2))
    _warn_of(result, estimate(covering(-late / n)), system.kT)
    return result


def _warn_of(result: SecondOrder, late: Estimate, kT: float) -> None:
    """`late` is what the later half of the lags adds to the shift of F."""

    def exceeds(shift: Estimate, limit: float) -> bool:
        return bool(-shift.value > limit + 2 * shift.error)

    if exceeds(result.parts["within"], _LARGEST_WITHIN):
        warn("the correlated states are too poor to trust their correction; use orbital mixed")
    if exceeds(result.parts["between"], _LARGEST_BETWEEN * kT):
        warn("the correction is too large to trust; train the model at this rs and T")
    if exceeds(late, _LARGEST_TAIL):
        warn("the paths are too short for the slowest motions, so the corrected F is too high")
    if result.failed_states:
        warn(f"{result.failed_states} states of the correction had samples that failed")
