"""Fitting the liquid's potential to the surface, on nuclei that the liquid itself draws."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import optimize, special

from tfhydro.sampling.liquid import Liquid
from tfhydro.variational.evaluation import Evaluation
from tfhydro.variational.guide import nuclei_alone
from tfhydro.variational.pipeline import Flats, Pipeline
from tfhydro.variational.records import Record
from tfhydro.variational.rounds import DIFFUSING, as_counters

_NUCLEI, _FEWEST_FITS, _MOST_FITS = 256, 2, 6
_SURPRISING = 1.5  # the misfit of new nuclei, over that which the fit expects
_RIDGES = np.geomspace(1e-2, 1e3, 11)[:, None]
_FIRST_STEP, _ACCEPTANCE = 0.9, 0.8  # the step is in a nucleus's thermal amplitude
_BOUND = 1.4  # From this rs on, bonds set that amplitude.


class Fitted(NamedTuple):
    """The attributes of a `Liquid`, and how well it does."""

    coefficients: np.ndarray
    step: float
    log_z: float = 0.0
    log_z_error: float = 0.0
    misfit: float = np.inf
    drift: float = 0.0
    """What ln p still rose over the second half of the chains, in standard errors."""

    def assign(self, liquid: Liquid) -> None:
        for name in ("coefficients", "step", "log_z"):
            getattr(liquid, name).assign(getattr(self, name))


def through(pipeline: Pipeline, liquid: Liquid) -> Pipeline:
    """The pipeline with its nuclei from the liquid."""
    sampling = dataclasses.replace(pipeline.sampling, nuclei=liquid)
    return dataclasses.replace(pipeline, flow=liquid, sampling=sampling)


def misfits(log_weights: np.ndarray, group: int) -> np.ndarray:
    """Their variance in each group of nuclei, which share a twist."""
    return np.asarray(log_weights.reshape(-1, group).var(axis=1, ddof=1))


def regression(terms: np.ndarray, surface: np.ndarray, group: int) -> tuple[np.ndarray, float]:
    """The coefficients, of which the first is one, and the misfit to expect of new nuclei.

    The ridge is chosen by generalised cross-validation.
    """
    both = np.c_[surface - terms[:, 0], terms[:, 1:]].reshape(-1, group, terms.shape[1])
    y, x = np.split(np.concatenate(both - both.mean(axis=1, keepdims=True)), [1], axis=1)
    scale, free = x.std(axis=0).clip(1e-3), len(y) - len(both)
    left, sizes, right = np.linalg.svd(x / scale, full_matrices=False)
    pulls, shares = y[:, 0] @ left, sizes**2 / (sizes**2 + _RIDGES)
    squares = ((y[:, 0] - shares * pulls @ left.T) ** 2).sum(axis=1)
    expected = squares * free / (free - shares.sum(axis=1)) ** 2
    best = pulls * sizes / (sizes**2 + _RIDGES[expected.argmin()]) @ right / scale
    return np.r_[1, best], float(expected.min())


def bennett(forward: np.ndarray, backward: np.ndarray) -> tuple[float, float]:
    """ln ∫q and its error, from ln q - ln p on equally many samples of p and of q.

    Bennett, J. Comput. Phys. 22, 245 (1976).
    """

    def shares(log_z: float) -> np.ndarray:
        return special.expit([forward - log_z, log_z - backward])

    ends = np.median(forward) - 1e3, np.median(forward) + 1e3
    log_z = optimize.brentq(lambda x: np.subtract(*shares(x).sum(axis=1)), *ends)
    found = shares(log_z)
    slope = (found * (1 - found)).sum()
    return log_z, float(np.sqrt(found.var(axis=1).sum() * len(forward)) / slope)


class _Survey(Evaluation):
    """Of nuclei alone. A record's kinetic term is the surface."""

    def batches(self, flats: Flats) -> Callable[..., Any]:
        return partial(nuclei_alone, self.pipeline, flats, scored=())

    def nuclei(self, attempt: int) -> Record:
        chains = self.pipeline.sampling.fresh(self.walkers, 1, 0)
        counters, firsts = as_counters([0, DIFFUSING, 0, attempt]), range(0, _NUCLEI, self.walkers)
        rounds = [self.measure(counters, chains, first) for first in firsts]
        return tf.nest.map_structure(lambda *x: np.concatenate(x), *rounds)


def fit_liquid(source: Evaluation, liquid: Liquid) -> Fitted:
    """From the flow of `source`. It fits again until the liquid finds nothing unexpected."""
    pipeline, group = source.pipeline, source.group
    flow = _Survey(pipeline, source.walkers, source.guard, (), group)
    melt = dataclasses.replace(flow, pipeline=through(pipeline, liquid))
    system, flats = pipeline.hamiltonian.system, pipeline.flats()
    beta = 1 / system.kT

    def on(function: Callable[..., Any], nuclei: np.ndarray) -> Any:
        found = pipeline.stage("liquid", "flow", function, tf.constant(nuclei))
        return tf.nest.map_structure(np.asarray, found)

    start = last = flow.nuclei(1)
    step = _FIRST_STEP * (min(system.rs, _BOUND) ** 3 / beta) ** 0.5 / system.n**0.25
    terms, surface = np.zeros((0, liquid.potential.size)), np.zeros(0)
    for fits in range(1, _MOST_FITS + 1):
        new, sound = on(liquid.potential, last.nuclei), _sound(last, group)
        terms, surface = np.r_[terms, new[sound]], np.r_[surface, beta * last.terms.kinetic[sound]]
        coefficients, expected = regression(terms, surface, group)
        Fitted(coefficients, step).assign(liquid)
        last = melt.nuclei(1 + fits)
        weights = beta * last.terms.kinetic + last.terms.log_p_nuclei
        found = float(misfits(weights[_sound(last, group)], group).mean())
        acceptance = float(last.nuclear_moves.acceptance.mean())
        if fits >= _FEWEST_FITS and found < _SURPRISING * expected and acceptance > _ACCEPTANCE / 2:
            break
        step *= ((1 - _ACCEPTANCE) / max(1 - acceptance, 0.05)) ** 0.5
    forward = -on(liquid.potential, start.nuclei) @ coefficients - start.terms.log_p_nuclei
    backward = last.terms.log_p_nuclei - on(partial(liquid.flow_log_p, flats["flow"]), last.nuclei)
    drift = last.nuclear_moves.drift
    drift = drift.mean() / drift.std() * len(drift) ** 0.5
    return Fitted(coefficients, float(liquid.step), *bennett(forward, backward), found, drift)


def _sound(record: Record, group: int) -> np.ndarray:
    """The samples of those groups whose values are all finite."""
    return np.repeat(~record.troubles.not_finite.reshape(-1, group).any(axis=1), group)
