"""Newton's method for the parameters of the correlated states, and for their slope in ln L.

With O = ∂ ln ψ and Q = ∂E_loc, it solves cov(O + tQ, E_loc + Q δθ) = 0 within the states, with
the thermal cost's force added. That minimises F plus t times the variance of E_loc. The estimate
has no noise for an exact state (Nightingale and Melik-Alaverdian, PRL 87, 043401 (2001)).
"""

from typing import NamedTuple

import numpy as np

from tfhydro.networks.correlated import Correlated
from tfhydro.physics.system import System
from tfhydro.units import fermi_energy
from tfhydro.variational import thermal
from tfhydro.variational.paths import PATHS, STRIDE, Course, Traced

PROBES = 4
"""On each path."""
_NUDGE = 1e-3
_STEADYING = 0.3  # t, in time steps: only what is too fast for the paths follows the variance
_FADED = 0.25
"""Of the Fermi energy. One frequency for each mode cannot tell what a warm backflow gains from what
its dilation costs, and the states would collapse. So from about this kT on the dilation is priced
at more than any overlap can cost, and the backflow fades. Paths find its gain instead."""
_RIDGE, _LEAST_STIFFNESS = 3e-4, 2e-3  # of the Hessian's diagonal; in Ha/rs² for each electron
_LARGEST_CHANGE, _LARGEST_RESPONSE = 0.01, 1.0
"""The variance of ln ψ for each electron, from a step and from a unit of ln L. The latter is
usually 0.3. When hot, noise can leave the Hessian nearly singular, and the noise of an undamped
response would drown P."""
_OUTLIER = 10.0  # medians
_FIRST_STEP, _ACCEPTANCE = 0.1, 0.8
_RELAXATIONS = 3.0
_SLOW_MODES = 7


class Relaxed(NamedTuple):
    """The correlated states of one state point."""

    theta: np.ndarray
    slope: np.ndarray
    """∂θ/∂ ln L, in scaled coordinates."""
    overlapping: np.ndarray
    """[terms, size]: from θ to the part of U that a unitary map would not have."""
    force: np.ndarray
    parts: np.ndarray
    """[terms, ·]: that part, as its slowest modes and the rest."""
    tau: float
    settling: int
    """As in `Course`."""
    misfit: float = 0.0
    """The variance in kT² by which the flow misses its surface."""


def within(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each state's covariance [N, A, B] of a and b, [N, PATHS, probes, ·], without bias.

    The state's mean of one is taken from the other paths.
    """
    means = b.mean(axis=2, keepdims=True)
    centred = b - (means.sum(axis=1, keepdims=True) - means) / (PATHS - 1)
    a = a - a.mean(axis=(1, 2), keepdims=True)
    a, centred = (x.reshape(len(x), -1, x.shape[-1]) for x in (a, centred))
    return (a.conj().mT @ centred).real / a.shape[1]


def as_complex(parts: np.ndarray) -> np.ndarray:
    return parts[..., 0] + 1j * parts[..., 1]


def log_ratios(logs: np.ndarray) -> np.ndarray:
    """ln ψ at each further θ less that at the first, from `Probes.log`."""
    change = logs[..., 1:, :] - logs[..., :1, :]
    return change[..., 0] + 1j * ((change[..., 1] + np.pi) % (2 * np.pi) - np.pi)


def limited_solution(
    matrix: np.ndarray, metric: np.ndarray, vector: np.ndarray, limit: float
) -> np.ndarray:
    """Solves (matrix + λ metric) x = vector, with λ rising until x·metric·x < `limit`."""
    for damping in np.geomspace(0.03, 300, 20):
        x = np.linalg.lstsq(matrix + damping * metric, vector, rcond=1e-13)[0]
        if x @ metric @ x < limit:
            break
    return x


class Relaxation:
    """Takes the paths of its `course`, and improves on it.

    Attributes:
        found: the best so far.
    """

    def __init__(self, psi: Correlated, system: System) -> None:
        self.cusps, self.free, self.system = psi.cusps, psi.cusps == 0, system
        self._fading = (system.kT / (_FADED * fermi_energy(system.rs))) ** 2
        scale = 0.7 * min(system.rs, 2.0) if system.nuclei else system.rs  # An atom does not grow.
        tau, nothing = _FIRST_STEP * scale**2 / system.n ** (1 / 3), np.zeros(psi.terms)
        overlapping = np.eye(psi.terms, psi.size)
        self.found = Relaxed(psi.cusps, psi.cusps, overlapping, nothing, nothing[:, None], tau, 3)
        self._sums: dict[str, np.ndarray] = {}

    def course(self) -> Course:
        """It tries a nudge of each parameter that moves the nodes."""
        theta, force = self.found.theta, self.found.force
        nudged = theta + _NUDGE * np.eye(len(theta))[len(force) :]
        return Course(np.vstack([theta, nudged]), force, self.found.tau, self.found.settling)

    def improve(self, traced: Traced, memory: float) -> None:
        """One step. Earlier paths count by `memory`."""
        theta, terms = self.found.theta, len(self.found.force)
        n, beta = self.system.n, 1 / self.system.kT
        new = self._moments(traced)
        self._sums = sums = {k: x + memory * self._sums.get(k, 0) for k, x in new.items()}
        count, t = sums["count"], _STEADYING * self.found.tau
        found = thermal.modes(sums["ff"] / count, sums["stiffness"] / count)
        fitted = found.shapes @ found.shapes.T
        overlapping = np.c_[np.eye(terms), -0.5 * fitted @ sums["fJ"][:, 1:] / count]
        u = theta[:terms] - 0.5 * fitted @ sums["fJ"][:, 0] / count
        rates = thermal.rates_of(found.shapes, sums["gg"], sums["plain_stiffness"])
        pricing = found.shapes * thermal.price(rates, beta)[0] @ found.shares

        def on_force(moments: dict) -> np.ndarray:
            return overlapping.T @ moments["ff"] + t * moments["Qf"]

        hessian = sums["OQ"] + t * sums["QQ"] + on_force(sums) @ pricing @ overlapping
        gradient = new["OE"][:, 0] + t * new["QE"][:, 0] + on_force(new) @ pricing @ u
        dilating = overlapping - np.eye(terms, len(theta))
        again = 2 / beta * self._fading * dilating.T @ sums["ff"] @ dilating
        hessian, gradient = hessian + again, gradient + again @ theta * new["count"] / count
        by_size = sums["OE"][:, 1] + t * sums["QE"][:, 1] + hessian @ self.cusps
        least = _LEAST_STIFFNESS * n * count / self.system.rs**2
        steady = np.diag(_RIDGE * np.diag(sums["OQ"] + t * sums["QQ"]).clip(0) + least)

        def solve(vector: np.ndarray, largest: float) -> np.ndarray:
            change, free = np.zeros(len(theta)), np.ix_(self.free, self.free)
            stiff, overlap = (hessian + steady)[free], found.rates[0] * sums["OO"][free]
            limit = largest * n * count * found.rates[0]
            change[self.free] = -limited_solution(stiff, overlap, vector[self.free], limit)
            return change

        change = solve(gradient, _LARGEST_CHANGE)
        u += overlapping @ change
        amounts, acceptance = found.shares @ u, float(np.nanmean(traced.steps.moved))
        slow = (found.shapes * amounts)[:, :_SLOW_MODES]
        tau = self.found.tau * ((1 - _ACCEPTANCE) / max(1 - acceptance, 0.05)) ** 0.5
        time = amounts @ amounts / (amounts**2 @ found.rates)
        self.found = Relaxed(
            theta=theta + change,
            slope=self.cusps + solve(by_size, _LARGEST_RESPONSE),
            overlapping=overlapping,
            force=pricing @ u,
            parts=np.c_[slow, u - slow.sum(axis=1)],
            tau=tau,
            settling=int(
                np.clip(np.ceil(_RELAXATIONS * time / (tau * _ACCEPTANCE * STRIDE)), 2, 16)
            ),
        )

    def _moments(self, traced: Traced) -> dict[str, np.ndarray]:
        """Covariances, summed over the states. J is the dilation, and E also its slope in ln L."""
        steps, probes = traced.steps, traced.probes
        coulomb, added = (x[:, :, STRIDE - 1 :: STRIDE] for x in (steps.coulomb, steps.added))
        kinetic, f = as_complex(probes.kinetic), traced.spread.terms
        K = kinetic[..., 0]
        E = np.stack([K + coulomb + added, -2 * K - coulomb], axis=-1)
        O = np.concatenate([f, log_ratios(probes.log) / _NUDGE], axis=-1)  # noqa: E741
        nodal = (kinetic[..., 1:] - K[..., None]) / _NUDGE
        Q = np.concatenate([as_complex(probes.pulls), nodal], axis=-1)
        J = probes.dilation
        J = np.concatenate([J[..., :1], (J[..., 1:] - J[..., :1]) / _NUDGE], axis=-1)
        # Beside a node Q has no finite variance, so such probes are scaled back.
        size = np.abs(nodal / (np.median(np.abs(nodal), axis=(0, 1, 2)) + 1e-300)).mean(axis=-1)
        shrink = np.minimum(1, _OUTLIER / size.clip(1))[..., None]
        O[..., f.shape[-1] :] *= np.sqrt(shrink)
        Q[..., f.shape[-1] :] *= shrink
        finite = np.isfinite(np.concatenate([E, O, Q], axis=-1)).all(axis=(1, 2, 3))
        named = {"f": f, "O": O, "Q": Q, "E": E, "J": J, "g": traced.plain.terms}
        pairs = "ff", "gg", "fJ", "OO", "OQ", "OE", "QQ", "QE", "Qf"
        sums = {x: within(*(named[name][finite] for name in x)).sum(axis=0) for x in pairs}
        sums["ff"] = (sums["ff"] + sums["ff"].T) / 2
        for name, spread in ("stiffness", traced.spread), ("plain_stiffness", traced.plain):
            sums[name] = spread.stiffness[finite].sum(axis=0)
        return sums | {"count": finite.sum()}
