"""One batch of the method: nuclei, orbitals, occupations, electrons, local free energy."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from tfhydro.devices.batching import Chunks, map_chunks
from tfhydro.devices.layout import Layout
from tfhydro.networks.flow import Density
from tfhydro.networks.local_energy import Kinetic
from tfhydro.networks.network import Network
from tfhydro.networks.occupations import Occupancy, Occupations
from tfhydro.networks.slater import Determinant, determinants
from tfhydro.networks.surface import Surface
from tfhydro.networks.wavefunction import Wavefunction
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.noise import fold, uniform
from tfhydro.orbitals.levels import MeanField, Orbitals
from tfhydro.physics.cell import wrap
from tfhydro.physics.hamiltonian import Hamiltonian
from tfhydro.physics.twists import Twists
from tfhydro.results.thermodynamics import Terms
from tfhydro.sampling.protocol import Draw
from tfhydro.variational.chains import Chains, Sampling
from tfhydro.variational.records import Moves, Record, Troubles, per_sample

_NUCLEI, _TWIST, _OCCUPATIONS, _ELECTRONS, _PROBE = range(5)  # streams of noise

Flats = Mapping[str, tf.Tensor]
"""Each network's flat weights, by the name of its block."""


class Keys(NamedTuple):
    """Noise keys [W] of some nuclear samples, and of their twists."""

    samples: tf.Tensor
    twists: tf.Tensor


class Batch(NamedTuple):
    """A replica's samples."""

    record: Record
    scores: dict[str, tf.Tensor]
    """By block: [W, P] for the flow, [B, P] for occupations, [B, C, P] for the wavefunction."""
    witnesses: dict[str, tf.Tensor]
    """A tensor that each block computed."""


class Nuclear(NamedTuple):
    """What the draws of one walker share, [W, ...]."""

    draw: Draw
    density: Density
    twist: tf.Tensor
    orbitals: Orbitals

    def record(self, free: tf.Tensor | float = 0.0) -> Record:
        """Theirs without electrons, whose `free` energy stands in for the kinetic term."""
        s, log_p = self.draw.positions, self.density.log_p
        zero = tf.zeros_like(log_p)
        return Record(
            terms=Terms(zero + free, zero, zero, zero, zero, log_p, zero),
            imaginary=zero,
            strain=self.density.strain,
            troubles=Troubles._make([zero] * len(Troubles._fields))._replace(
                folded_flow=self.density.folded,
                unsolved=self.draw.unsolved,
                not_orthonormal=~self.orbitals.orthonormal,
                unconverged_scf=~self.orbitals.converged,
                not_finite=~tf.math.is_finite(log_p + free),
            ),
            nuclei=s,
            electrons=s[:, :0],
            occupations=s[:, :0, 0],
            twist=self.twist,
            nuclear_moves=Moves(self.draw.acceptance, self.draw.drift),
            electron_moves=Moves(zero + math.nan, zero),
            readings={},
        )


class Sampled(NamedTuple):
    """What the stages found for a batch. The fields after `nuclear` are [B, ...]."""

    flats: Flats
    keys: Keys
    nuclear: Nuclear
    k: tf.Tensor
    occupancy: Occupancy
    phi: Determinant
    electrons: tf.Tensor
    kinetic: Kinetic


class Estimator(NamedTuple):
    """One more thing to measure on each batch, which the record keeps in `readings[name]`.

    `measure` returns a nest of real tensors, with a row for each walker or for each sample. It
    runs its kernels through `Pipeline.stage`, which places them and takes them in chunks.
    """

    name: str
    measure: Callable[["Pipeline", Sampled], Any]


@compiled
def make_keys(counters: tf.Tensor, indices: tf.Tensor, group: int) -> Keys:
    """Keys from `counters` (the seed, the step, ...) and each sample's index in the whole batch.

    Each `group` of consecutive samples shares a twist.
    """
    key = tf.zeros([], tf.int64)
    for counter in tf.unstack(counters):
        key = fold(key, counter)
    return Keys(fold(key, indices), fold(fold(key, indices // group), _TWIST))


def _stream(keys: tf.Tensor, stream: int, draws: int = 1) -> tf.Tensor:
    return tf.reshape(fold(fold(keys, stream)[:, None], tf.range(draws)), [-1])


@compiled
def _noise(keys: tf.Tensor, draws: int, n: int) -> tuple[tf.Tensor, ...]:
    """Keys for the nuclei, the occupations and the electrons, and the Laplacian's probe."""
    later = (_stream(keys, stream, draws) for stream in (_OCCUPATIONS, _ELECTRONS))
    probe = tf.sign(uniform(_stream(keys, _PROBE, draws), [n, 3]) - 0.5)
    return _stream(keys, _NUCLEI), *later, probe


@dataclass
class Pipeline:
    """The parts of a model, and how their kernels are placed and batched.

    Attributes:
        flow: a `Flow`, or what stands in for one: `FixedNuclei` or a `Liquid`.
        guided: whether the surface can stand for the nuclei's free energy.
        probed: whether the Laplacian is estimated along one random direction.
        chunks: the samples that each block takes at once.
    """

    hamiltonian: Hamiltonian
    twists: Twists
    flow: Any
    orbitals: MeanField
    surface: Surface
    guided: bool
    occupations: Occupations
    wavefunction: Wavefunction
    sampling: Sampling
    probed: bool
    layout: Layout
    chunks: dict[str, Chunks]

    def networks(self) -> dict[str, Network]:
        """The three networks by the names of their blocks."""
        return {name: getattr(self, name) for name in ("flow", "occupations", "wavefunction")}

    def flats(self) -> dict[str, tf.Tensor]:
        """Each block's flat weights, on its device, as values that no tape follows."""
        flats = {}
        for block, network in self.networks().items():
            with self.layout.on(block):
                flats[block] = tf.stop_gradient(network.flat())
        return flats

    def stage(self, name: str, block: str, function: Callable[..., Any], *inputs: Any) -> Any:
        """`function` over the samples of `inputs`, on the device of `block` and in its chunks."""
        scope = f"stage_{name}_on_{block}"  # An out-of-memory error gives its node's scope.

        def named(*chunk: Any) -> Any:
            with tf.name_scope(scope):
                return function(*chunk)

        with self.layout.on(block), tf.name_scope(scope):
            return map_chunks(named, inputs, self.chunks[block])

    def __call__(
        self,
        flats: Flats,
        keys: Keys,
        chains: Chains,
        scored: Collection[str],
        estimators: Sequence[Estimator] = (),
    ) -> Batch:
        """Samples for these keys and walkers, with the scores of the blocks in `scored`.

        No stage waits for the two densities, so they overlap with other blocks.
        """
        system, count = self.hamiltonian.system, chains.electrons.shape[0]
        _, for_k, for_electrons, probe = _noise(keys.samples, chains.draws, system.n)
        nuclear = self.nuclear(flats, keys, chains, "flow" in scored)
        nuclei, density, twist, orbitals = nuclear
        levels = per_sample(orbitals.levels, count)
        sample = partial(self.occupations.sample, flats["occupations"])
        k = self.stage("occupations", "occupations", sample, levels, for_k)
        occupancy = self.occupancy(flats, levels, k, "occupations" in scored)
        with self.layout.on("orbitals"):
            phi = determinants(nuclei.positions, twist, orbitals.coefficients, k)
        electrons = self.electrons(flats, phi, chains, for_electrons)
        x, probes = electrons.positions, [probe] if self.probed else []
        kinetic, energies = self.local_energy(flats, phi, x, "wavefunction" in scored, *probes)

        own = per_sample(nuclear.record(), count)
        log_p = own.terms.log_p_nuclei
        terms = energies._replace(log_p_nuclei=log_p, log_p_occupations=occupancy.log_p)
        sampled = Sampled(flats, keys, nuclear, k, occupancy, phi, x, kinetic)
        record = own._replace(
            terms=terms,
            imaginary=tf.reduce_sum(kinetic.energy[:, 1:], axis=1),
            troubles=own.troubles._replace(
                folded_backflow=kinetic.folded,
                unsolved=own.troubles.unsolved + electrons.unsolved,
                breaches=electrons.breaches,
                not_finite=~tf.math.is_finite(tf.add_n(terms)),
                tail=tf.reduce_mean(tf.cast(k >= self._tail(), tf.float64), axis=1),
            ),
            electrons=wrap(x, system.L),
            occupations=k,
            electron_moves=Moves(electrons.acceptance, electrons.drift),
            readings={name: measure(self, sampled) for name, measure in estimators},
        )
        found: dict[str, Any] = {"flow": density, "occupations": occupancy, "wavefunction": kinetic}
        witnesses = {
            "flow": density.log_p,
            "orbitals": orbitals.energy,
            "occupations": occupancy.log_p,
            "wavefunction": terms.vee,
        }
        scores = {block: found[block].scores for block in scored}
        return Batch(per_sample(record, count), scores, witnesses)

    def nuclear(self, flats: Flats, keys: Keys, chains: Chains, scores: bool) -> Nuclear:
        """The stages that draw the nuclei and find their orbitals."""
        for_nuclei, *_ = _noise(keys.samples, chains.draws, self.hamiltonian.system.n)
        width = chains.widths[0]

        def draw(walkers: tf.Tensor, keys: tf.Tensor) -> Draw:
            return self.sampling.nuclei(flats["flow"], (), walkers, width, keys)

        nuclei = self.stage("nuclei", "flow", draw, chains.nuclei, for_nuclei)
        density = self.nuclear_density(flats, nuclei.source, scores)
        # Positions are wrapped into the cell, so that saved samples give the same orbitals.
        s, twist = wrap(nuclei.positions, self.hamiltonian.system.L), self.twists(keys.twists)
        orbitals = self.stage("orbitals", "orbitals", self.orbitals, s, twist)
        return Nuclear(nuclei._replace(positions=s), density, twist, orbitals)

    def nuclear_density(self, flats: Flats, source: tf.Tensor, scores: bool) -> Density:
        """The stage that gives ln p(s), for the flow's `source` of each sample."""
        density = partial(self.flow.density, flats["flow"])
        return self.stage("nuclear_density", "flow", lambda x: density(x, scores), source)

    def occupancy(self, flats: Flats, levels: tf.Tensor, k: tf.Tensor, scores: bool) -> Occupancy:
        """The stage that gives ln p(k|s)."""
        at = partial(self.occupations.density, flats["occupations"])
        return self.stage("occupation_density", "occupations", lambda *x: at(*x, scores), levels, k)

    def electrons(self, flats: Flats, phi: Determinant, chains: Chains, keys: tf.Tensor) -> Draw:
        """The stage that draws the electrons of each state."""
        flat, width = flats["wavefunction"], chains.widths[1]

        def draw(phi: Determinant, walkers: tf.Tensor, keys: tf.Tensor) -> Draw:
            return self.sampling.electrons(flat, phi, walkers, width, keys)

        return self.stage("electrons", "wavefunction", draw, phi, chains.electrons, keys)

    def local_energy(
        self, flats: Flats, phi: Determinant, x: tf.Tensor, scores: bool, *probe: tf.Tensor
    ) -> tuple[Kinetic, Terms]:
        """The stage that gives the terms of E_loc. It is exact unless a `probe` is given.

        Only the update needs Im E_loc, so that comes with the `scores`.
        """

        def energies(phi: Determinant, x: tf.Tensor, probe: tf.Tensor | None = None) -> tuple:
            flat = flats["wavefunction"]
            kinetic = self.wavefunction.kinetic(flat, phi, x, probe, scores, scores)
            return kinetic, self.hamiltonian.coulomb(phi.nuclei, x)

        kinetic, coulomb = self.stage("local_energy", "wavefunction", energies, phi, x, *probe)
        with self.layout.on("wavefunction"):
            added = self.hamiltonian.added(phi.nuclei, wrap(x, self.hamiltonian.system.L))
        (vpp, vep, vee), zero = coulomb, tf.zeros_like(added)
        return kinetic, Terms(kinetic.energy[:, 0], vpp, vep, vee, added, zero, zero)

    def _tail(self) -> int:
        """Where the top tenth of the levels begins, of those that the plane waves reach."""
        count, basis = self.orbitals.count, self.orbitals.basis
        return max(math.floor(0.9 * min(count, len(basis.waves) or count)), basis.n // 2)
