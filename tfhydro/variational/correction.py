"""The correction of a model: its correlated states relax, and are then measured in rounds."""

import dataclasses
import math
import time
from collections.abc import MutableMapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.errors import warn
from tfhydro.networks.correlated import Correlated
from tfhydro.networks.liquid import Classical
from tfhydro.physics.ewald import Ewald
from tfhydro.physics.hamiltonian import Hamiltonian
from tfhydro.results.result import SecondOrder
from tfhydro.sampling.direct import DirectElectrons, DirectNuclei
from tfhydro.sampling.liquid import Liquid
from tfhydro.variational.chains import Sampling
from tfhydro.variational.evaluation import Evaluation, Guard, Progress
from tfhydro.variational.guide import with_spares
from tfhydro.variational.liquid_fit import Fitted, fit_liquid, misfits, through
from tfhydro.variational.paths import STRIDE, Course, settled, trace
from tfhydro.variational.pipeline import Estimator, Pipeline
from tfhydro.variational.records import Record
from tfhydro.variational.relaxing import PROBES, Relaxation, Relaxed
from tfhydro.variational.rounds import DIFFUSING, as_counters
from tfhydro.variational.second_order import GROUP, second_order
from tfhydro.variational.states import States, along_paths, measuring

Shelf = MutableMapping[str, dict[str, Any]]
"""Keeps named sets of arrays for one set of weights, so that finished work is never repeated."""

_STEPS = ((16, 0.0), (16, 0.0), (16, 0.3), (32, 0.7), (32, 1.0))
"""Of the relaxation: the states of each, and how much the earlier ones still count."""
_FEWEST_ELECTRONS = 8  # A smaller cell takes more states.
_EWALD_DECAY = 3.0  # for an error under 2e-5 Ha per particle
_LARGEST_MISFIT = 2.5  # in kT²; below it, the flow's misfit costs less than the paths' noise
_UNSEEN_MISFIT = 0.01  # Snapshots are not reweighted, and this much hardly shows in S(k).
_CANDIDATES, _LARGEST_NOISE, _NOISE = 4, 4.0, 0.003
"""A snapshot is one of so many states, where the variance of their weights from a path is under so
many kT². That variance is about so many Ha² for each electron."""
_MOST_SPARES = 4
_DRIFTING = 4.0  # standard errors
_SAVE_SECONDS = 30.0
_SURPRISE = Estimator("surprise", lambda _, sampled: sampled.occupancy.surprise)


class Drawing(NamedTuple):
    """A `pipeline` that draws the states' nuclei. The rest is as in `Fitted`."""

    pipeline: Pipeline
    misfit: float
    log_z_error: float

    @property
    def spares(self) -> int:
        """Further nuclei to draw for each state."""
        return int(np.clip(self.misfit - 1, 0, _MOST_SPARES))


class Correction:
    """Takes the nuclei, orbitals and occupations of a pipeline, and always draws them directly."""

    def __init__(self, pipeline: Pipeline, guard: Guard) -> None:
        self.system = system = pipeline.hamiltonian.system
        quick = Ewald(system.L, decay=_EWALD_DECAY)
        self.pipeline = dataclasses.replace(
            pipeline,
            hamiltonian=Hamiltonian(system, quick, pipeline.hamiltonian.potential),
            sampling=Sampling(DirectNuclei(pipeline.flow), DirectElectrons(pipeline.wavefunction)),
            probed=True,
        )
        precision = pipeline.wavefunction.precision
        self.psi = Correlated(pipeline.orbitals.basis, system.rs, system.nuclei, precision)
        # A round holds whole groups, and enough to fill each replica's chunks.
        groups = math.ceil(math.prod(pipeline.chunks["wavefunction"]) / GROUP)
        self.size, self.guard = GROUP * groups * pipeline.layout.replicas, guard
        self._liquid: Liquid | None = None
        self._graphs: dict[tuple, tuple[Evaluation, Course]] = {}

    def relaxed(self, shelf: Shelf) -> Relaxed:
        """From the cusps alone. The noise is always the same, so the weights fix the result."""
        if "relaxed" not in shelf:
            relaxation, more = Relaxation(self.psi, self.system), _FEWEST_ELECTRONS // self.system.n
            variances: list[float] = []
            for step, (count, memory) in enumerate(_STEPS, 1):
                asked = self.pipeline, relaxation.course(), PROBES, 0, [0, DIFFUSING, step, 0]
                firsts = range(0, count * max(more, 1), self.size)
                readings = _joined([self._round(*asked, first).readings for first in firsts])
                relaxation.improve(readings["paths"], memory)
                variances.extend(misfits(readings["nuclei"][0][:, 0, 0] / self.system.kT, GROUP))
            shelf["relaxed"] = relaxation.found._replace(misfit=np.median(variances))._asdict()
        return Relaxed(**shelf["relaxed"])

    def nuclei(self, pipeline: Pipeline, shelf: Shelf, allowed: float = _LARGEST_MISFIT) -> Drawing:
        """Those of this pipeline's flow, or past an `allowed` misfit the liquid's, if better."""
        flow = Drawing(pipeline, float(self.relaxed(shelf).misfit), 0)
        if flow.misfit <= allowed or not pipeline.guided:
            return flow
        if self._liquid is None:
            with pipeline.layout.on("flow"):
                self._liquid = Liquid(pipeline.flow, Classical(self.system, self.psi.precision))
        if "liquid" not in shelf:
            source = Evaluation(self.pipeline, self.size, self.guard, (), GROUP)
            shelf["liquid"] = fit_liquid(source, self._liquid)._asdict()
        fitted = Fitted(**shelf["liquid"])
        if not fitted.misfit < flow.misfit:
            return flow
        if abs(fitted.drift) > _DRIFTING:
            warn("the nuclei of the correction have not settled, and may be freezing")
        fitted.assign(self._liquid)
        return Drawing(through(pipeline, self._liquid), fitted.misfit, float(fitted.log_z_error))

    def sampling(self, evaluation: Evaluation, shelf: Shelf) -> tuple[Evaluation, Estimator]:
        """With the correction's nuclei, and what moves electrons into their correlated state."""
        course = measuring(self.relaxed(shelf))[0]
        pipeline = self.nuclei(evaluation.pipeline, shelf, _UNSEEN_MISFIT).pipeline
        telling = _NOISE * self.system.n < _LARGEST_NOISE * self.system.kT**2
        group = _CANDIDATES if telling else 1
        moved = Estimator("settled", partial(settled, self.psi, course))
        return dataclasses.replace(evaluation, pipeline=pipeline, scored=(), group=group), moved

    def second_order(
        self, count: int, seed: int, minutes: float | None, shelf: Shelf, progress: Progress
    ) -> SecondOrder:
        """From `count` states, or as many as `minutes` allow, and from two groups at least."""
        deadline, name = time.monotonic() + 60 * (minutes or math.inf), f"seed{seed}"
        relaxed, rounds = self.relaxed(shelf), [States(**shelf[name])] if name in shelf else []
        nuclei = self.nuclei(self.pipeline, shelf)
        done = kept = sum(len(each.failed) for each in rounds)
        total, pace, saved = GROUP * math.ceil(max(count / GROUP, 2)), 0.0, time.monotonic()
        try:
            while done < total:
                began = time.monotonic()
                if self.pipeline.layout.any(began + pace > deadline) and done >= 2 * GROUP:
                    break
                rounds.append(self._states(relaxed, nuclei, seed, done))
                pace, done = (time.monotonic() - began) * (done > kept), done + self.size
                if time.monotonic() > saved + _SAVE_SECONDS:
                    shelf[name], saved = _joined(rounds)._asdict(), time.monotonic()
                if progress:
                    progress(min(done, total), total)
        finally:
            if done > kept:
                shelf[name] = _joined(rounds)._asdict()
        states = States(*(x[:total] for x in _joined(rounds)))
        return second_order(states, float(relaxed.tau), self.system, nuclei.log_z_error)

    def trial(self) -> np.ndarray:
        """E_loc in Ha/atom, [GROUP, PATHS], on paths so short that any device gives the same."""
        course = Relaxation(self.psi, self.system).course()._replace(settling=0)
        record = self._round(self.pipeline, course, PROBES, 0, [0, DIFFUSING, 1, 0], 0)
        steps = record.readings["paths"].steps
        energy = (steps.kinetic[..., 0] + steps.coulomb)[:GROUP, :, :STRIDE]
        return np.asarray(energy.mean(axis=2) / self.system.n)

    def _states(self, relaxed: Relaxed, source: Drawing, seed: int, first: int) -> States:
        asked = source.pipeline, *measuring(relaxed), source.spares, [seed, DIFFUSING, 0, 0]
        record = self._round(*asked, first)
        traced, terms = record.readings["paths"], record.terms
        nuclei, failed = record.readings["nuclei"]
        frozen = (traced.steps.moved == 0).all(axis=2).sum(axis=1)
        label = np.c_[record.nuclei.reshape(self.size, -1), record.occupations]
        return States(
            label=(label * np.sqrt(np.arange(label.shape[1]) + math.pi)).sum(axis=1),
            log_p=np.c_[terms.log_p_nuclei, terms.log_p_occupations],
            nuclei=nuclei,
            controls=record.readings[_SURPRISE.name],
            failed=record.failures() + traced.unsolved + failed + frozen,
            **along_paths(traced, relaxed),
        )

    def _round(
        self,
        pipeline: Pipeline,
        course: Course,
        strides: int,
        spares: int,
        counters: list[int],
        first: int,
    ) -> Record:
        """A graph holds its course in variables, and so serves every course of that shape."""
        if (shape := (id(pipeline.flow), len(course.theta), strides, spares)) not in self._graphs:
            held = Course(*(tf.Variable(np.asarray(x), trainable=False) for x in course))
            estimators = [Estimator("paths", partial(trace, self.psi, held, strides)), _SURPRISE]
            estimators.append(Estimator("nuclei", partial(with_spares, spares)))
            evaluation = Evaluation(pipeline, self.size, self.guard, estimators, GROUP)
            self._graphs[shape] = evaluation, held
        evaluation, held = self._graphs[shape]
        for variable, value in zip(held, course, strict=True):
            variable.assign(value)
        chains = self.pipeline.sampling.fresh(self.size, 1, 0)
        return evaluation.measure(as_counters(counters), chains, first)


def _joined(rounds: list[Any]) -> Any:
    return tf.nest.map_structure(lambda *x: np.concatenate(x), *rounds)
