"""Fresh samples from frozen weights, and averages with honest error bars."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfhydro.errors import InputError, RunError
from tfhydro.optim import Peers
from tfhydro.physics.hamiltonian import Hamiltonian
from tfhydro.results.result import Result
from tfhydro.results.samples import Samples
from tfhydro.results.statistics import covering, estimate, independent, less_controls
from tfhydro.results.thermodynamics import Terms, summarise
from tfhydro.variational.chains import Chains
from tfhydro.variational.controls import CONTROLS
from tfhydro.variational.pipeline import Estimator, Flats, Pipeline
from tfhydro.variational.records import Record, to_numpy, warn_of
from tfhydro.variational.reweighting import one_of_each
from tfhydro.variational.rounds import MEASURING, THERMALISING, as_counters, own_share

Observable = Callable[[Samples], Any]
"""From B samples to an array [B, ...]."""
Progress = Callable[[int, int], None] | None
"""Hears how many samples are done, and of how many."""
Guard = Callable[[Callable[[], Any], Callable[[], None]], Any]
"""Runs a call. After changing the pipeline's chunks it calls the second function, and retries."""


@dataclasses.dataclass(eq=False)
class Evaluation:
    """Draws rounds of at most `walkers` nuclear samples from a pipeline's present weights.

    Attributes:
        estimators: what else is measured on each round.
        group: how many consecutive nuclear samples share a twist.
        scored: the blocks whose kernels training has compiled with scores. To use those is quicker
            than to compile others.
    """

    pipeline: Pipeline
    walkers: int
    guard: Guard
    estimators: Sequence[Estimator] = (CONTROLS,)
    group: int = 1
    scored: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._retrace()

    def _retrace(self) -> None:
        self._traced = tf.function(self._round, autograph=False)

    def batches(self, flats: Flats) -> Callable[..., Any]:
        """The function from keys and walkers to a batch."""
        return partial(self.pipeline, flats, scored=self.scored, estimators=self.estimators)

    def _round(self, counters: tf.Tensor, chains: Chains, first: tf.Tensor) -> tuple:
        compute = self.batches(self.pipeline.flats())

        def replica(peers: Peers) -> tuple:
            batch = own_share(compute, counters, chains, peers, group=self.group, first=first)
            return batch.record, batch.witnesses

        records, witnesses = zip(*self.pipeline.layout.run_all(replica), strict=True)
        return records[0], witnesses

    def measure(self, counters: np.ndarray, chains: Chains, first: int = 0) -> Record:
        """One round of samples, numbered from `first`."""
        arguments = counters, chains, np.array(first, np.int32)
        record, witnesses = self.guard(lambda: self._traced(*arguments), self._retrace)
        self.pipeline.layout.observe(witnesses)
        return to_numpy(record)

    def thermalised(self, chains: Chains, seed: int, rounds: int) -> Chains:
        """Walkers and widths after some discarded rounds."""
        for i in range(rounds):
            record = self.measure(as_counters([seed, THERMALISING, i, 0]), chains)
            chains = self.pipeline.sampling.after(chains, record, adapt=True)
        return chains

    def rounds(
        self, count: int, seed: int, draws: int, progress: Progress = None
    ) -> Iterator[tuple[Record, np.ndarray]]:
        """`count` samples round by round, each with the label of its independent group.

        That group is a nuclear sample with its `draws`, or the whole history of a Markov walker.
        """
        sampling, needed = self.pipeline.sampling, math.ceil(count / draws)
        walkers = min(needed, self.walkers, sampling.most_walkers)
        walkers += -walkers % math.lcm(self.pipeline.layout.replicas, self.group)
        chains = sampling.fresh(walkers, draws, seed)
        chains = self.thermalised(chains, seed, sampling.thermal_rounds(fresh=True))
        for i, done in enumerate(range(0, count, walkers * draws)):
            counter, first = sampling.numbering(i, walkers)
            record = self.measure(as_counters([seed, MEASURING, counter, 0]), chains, first)
            before, chains = chains, sampling.after(chains, record, adapt=False)
            if not i:
                sampling.check_length(before, chains)
            size = min(walkers * draws, count - done)
            yield record.rows(slice(size)), first + np.arange(size) // draws
            if progress:
                progress(done + size, count)

    def joined(self, rounds: list[tuple[Record, np.ndarray]]) -> tuple[Record, np.ndarray]:
        """The rounds as one, with warnings of their troubles."""
        record, groups = tf.nest.map_structure(lambda *x: np.concatenate(x), *rounds)
        self.pipeline.sampling.check(record)
        warn_of(record.diagnostics())
        return record, groups

    def sample(
        self, count: int, seed: int, draws: int, progress: Progress, moved: Estimator | None = None
    ) -> Samples:
        """Snapshots, each with nuclei of its own, and with `draws` above one their energies.

        `moved` reads other electrons for each state, and its energy. Of each `group` of states one
        is then drawn, by the weight that this energy gives it.
        """
        source = dataclasses.replace(self, estimators=[moved]) if moved else self
        rounds = source.rounds(count * self.group * draws, seed, draws, progress)
        record, groups = self.joined(list(rounds))
        kT, chosen = self.pipeline.hamiltonian.system.kT, np.arange(0, len(groups), draws)
        if moved:
            (x, energy), terms = record.readings[moved.name], record.terms
            free = energy / kT + terms.log_p_nuclei + terms.log_p_occupations
            chosen = chosen[one_of_each(free[chosen].reshape(count, self.group), seed)]
            record = record._replace(electrons=x)
        samples = dataclasses.replace(self._samples(record.rows(chosen), groups[chosen]), seed=seed)
        if draws == 1:
            return samples
        terms = record.rows((chosen[:, None] + np.arange(draws)).ravel()).terms
        local = {"free_energy": terms.energy + kT * terms.log_p_occupations, "energy": terms.energy}
        energies = {name: estimate(x.reshape(count, draws).T) for name, x in local.items()}
        return dataclasses.replace(samples, energies=energies)

    def evaluate(
        self,
        count: int,
        seed: int,
        draws: int,
        observables: Mapping[str, Observable],
        controlled: bool,
        progress: Progress,
    ) -> Result:
        """Averages over `count` samples, of which `draws` share their nuclei."""
        rounds, observed = [], []
        for record, groups in self.rounds(count, seed, draws, progress):
            rounds.append((record, groups))
            samples = self._samples(record, groups)
            observed.append({k: _observe(k, f, samples) for k, f in observables.items()})
        record, groups = self.joined(rounds)
        finite = record.troubles.not_finite == 0
        terms, groups = np.stack(record.terms, axis=1)[finite], groups[finite]
        if len(np.unique(groups)) < 2:
            raise RunError("the local energies are not finite; the weights cannot be used")
        if controlled:
            terms = less_controls(terms, record.readings[CONTROLS.name][finite], groups)

        def rows(values: np.ndarray) -> np.ndarray:
            return covering(independent(values, groups))

        joined = {name: np.concatenate([each[name] for each in observed]) for name in observables}
        means = {name: estimate(rows(values[finite])) for name, values in joined.items()}
        return summary(self.pipeline.hamiltonian, Terms(*rows(terms).T), record, observables=means)

    def _samples(self, record: Record, groups: np.ndarray) -> Samples:
        """Copies, which a user's function may change."""
        system = self.pipeline.hamiltonian.system
        return Samples(
            np.array(record.nuclei),
            record.occupations.astype(int),
            np.array(record.electrons),
            system.L,
            np.array(groups),
            twist=np.array(record.twist),
            T=system.T,
            isotope=system.isotope,
        )


def _observe(name: str, observable: Observable, samples: Samples) -> np.ndarray:
    values, count = np.asarray(observable(samples)), len(samples.chain)
    if values.shape[:1] != (count,) or values.dtype.kind not in "biufc":
        raise InputError(
            f"the observable {name!r} must return numbers for each sample, [{count}, ...], "
            f"not {values.dtype} of shape {values.shape}"
        )
    return values


def summary(hamiltonian: Hamiltonian, terms: Terms, record: Record, **others: Any) -> Result:
    """The result of independent `terms`, with the counts of the record that they came from."""
    system = hamiltonian.system
    return summarise(
        terms,
        n=system.n,
        rs=system.rs,
        T=system.T,
        isotope=system.isotope,
        twist=system.twist,
        fixed_nuclei=not system.moving,
        samples=len(record.twist),
        failed_samples=int(np.count_nonzero(record.failures())),
        diagnostics=record.diagnostics(),
        system=hamiltonian.name,
        V_added=None if hamiltonian.potential is None else estimate(terms.added / system.n),
        **others,
    )
