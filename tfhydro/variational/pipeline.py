"""One batch of the method: nuclei, orbitals, occupations, electrons, local free energy."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import tensorflow as tf

from tfhydro.devices.batching import map_chunks
from tfhydro.models.flow import Density
from tfhydro.models.local_energy import local_kinetic
from tfhydro.models.slater import Determinant
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.noise import fold, uniform
from tfhydro.orbitals.levels import Orbitals
from tfhydro.physics.cell import wrap
from tfhydro.physics.ewald import Ewald
from tfhydro.runs import parts
from tfhydro.sampling.protocol import Draw
from tfhydro.variational.chains import Chains
from tfhydro.variational.records import Record

if TYPE_CHECKING:
    from tfhydro.runs.model import Model

STAGES = {
    "nuclei": "flow",
    "nuclear_density": "flow",
    "orbitals": "orbitals",
    "occupations": "occupations",
    "occupation_density": "occupations",
    "electrons": "wavefunction",
    "local_energy": "wavefunction",
}
"""Each stage's block. Nothing waits for the two densities, so they overlap with other blocks."""

_NUCLEI, _TWIST, _OCCUPATIONS, _ELECTRONS, _PROBE = range(5)  # streams of noise


class Keys(NamedTuple):
    """Noise keys [W] of some nuclear samples, and of their twists."""

    samples: tf.Tensor
    twists: tf.Tensor


class Batch(NamedTuple):
    """A replica's samples."""

    record: Record
    scores: dict[str, tf.Tensor]
    """By block: [W, P] for the flow, [B, P] for occupations, [B, C, P] for the wavefunction."""
    imaginary: tf.Tensor
    """Im E_loc, [B, C - 1]."""
    witnesses: dict[str, tf.Tensor]
    """A tensor that each block computed."""


@compiled
def make_keys(counters: tf.Tensor, indices: tf.Tensor, group: int) -> Keys:
    """Keys from `counters` (the seed, the step, ...) and each sample's index in the whole batch.

    Each `group` of consecutive samples shares a twist.
    """
    key = tf.zeros([], tf.int64)
    for counter in tf.unstack(counters):
        key = fold(key, counter)
    return Keys(fold(key, indices), fold(fold(key, indices // group), _TWIST))


@compiled
def _stream(keys: tf.Tensor, stream: int, draws: int = 1) -> tf.Tensor:
    return tf.reshape(fold(fold(keys, stream)[:, None], tf.range(draws)), [-1])


class Pipeline:
    """Places and batches the kernels. `chunks` gives the samples that each block takes at once."""

    def __init__(self, model: "Model") -> None:
        self.model, self.config = model, model.config
        self.L = model.orbitals.basis.L
        self.ewald = Ewald(self.L, self.config.kappa, self.config.Gmax)
        self.nuclei, self.electrons = parts.samplers(self.config, model.flow, model.wavefunction)

    def stage(self, name: str, function: Callable[..., Any], *inputs: Any) -> Any:
        """`function` over the samples of `inputs`, on its block's device."""
        block = STAGES[name]

        def named(*chunk: Any) -> Any:
            return function(*chunk)

        # An out-of-memory error gives the name of the function or of the scope.
        named.__name__ = f"stage_{name}"
        with self.model.layout.on(block), tf.name_scope(named.__name__):
            return map_chunks(named, inputs, self.model.chunks[block])

    def __call__(
        self, flats: Mapping[str, tf.Tensor], keys: Keys, chains: Chains, scored: Collection[str]
    ) -> Batch:
        """Samples for these keys and walkers, with the scores of the blocks in `scored`."""
        draws, occupations = (
            chains.electrons.shape[0] // chains.nuclei.shape[0],
            self.model.occupations,
        )

        def repeat(x: tf.Tensor) -> tf.Tensor:
            return x if draws == 1 else tf.repeat(x, draws, axis=0)

        nuclei, density = self._nuclei(flats, keys, chains, "flow" in scored)
        twist = self._twists(keys.twists)
        orbitals = self.stage("orbitals", self.model.orbitals, nuclei.positions, twist)

        flat, levels = flats["occupations"], repeat(orbitals.levels)
        k = self.stage(
            "occupations",
            lambda *part: occupations.sample(flat, *part),
            levels,
            _stream(keys.samples, _OCCUPATIONS, draws),
        )
        log_p, occupation_scores = self.stage(
            "occupation_density",
            lambda *part: occupations.log_prob(flat, *part, "occupations" in scored),
            levels,
            k,
        )

        with self.model.layout.on("orbitals"):
            state = Determinant(repeat(nuclei.positions), repeat(twist), occupied(orbitals, k))
        backflow, width = flats["wavefunction"], chains.widths[1]
        electrons = self.stage(
            "electrons",
            lambda state, walkers, keys: self.electrons(backflow, state, walkers, width, keys),
            state,
            chains.electrons,
            _stream(keys.samples, _ELECTRONS, draws),
        )
        kinetic, coulomb = self.stage(
            "local_energy",
            lambda *part: self.local_energy(backflow, *part, "wavefunction" in scored),
            state,
            electrons.positions,
            _stream(keys.samples, _PROBE, draws),
        )

        record = Record(
            values=_columns(kinetic.energy[:, 0], *coulomb, repeat(density.log_p), log_p),
            troubles=_columns(
                repeat(density.folded),
                kinetic.folded,
                repeat(nuclei.unsolved) + electrons.unsolved,
                repeat(~orbitals.converged),
                electrons.breaches,
                tf.reduce_mean(tf.cast(k >= self._tail(), tf.float64), axis=1),
            ),
            nuclei=wrap(state.nuclei, self.L),
            electrons=wrap(electrons.positions, self.L),
            occupations=tf.cast(k, tf.float64),
            acceptance=_columns(repeat(nuclei.acceptance), electrons.acceptance),
            drift=_columns(repeat(nuclei.drift), electrons.drift),
        )
        names = ("flow", "occupations", "wavefunction", "orbitals")
        scores = (density.scores, occupation_scores, kinetic.scores)
        witnesses = (density.log_p, log_p, coulomb.vee, orbitals.energy)
        return Batch(
            record,
            {name: rows for name, rows in zip(names, scores, strict=False) if name in scored},
            kinetic.energy[:, 1:],
            dict(zip(names, witnesses, strict=True)),
        )

    def mean_field(
        self, flats: Mapping[str, tf.Tensor], keys: Keys, chains: Chains, scored: Collection[str]
    ) -> Batch:
        """Nuclei on the mean-field surface, whose free energy stands in the kinetic column."""
        nuclei, density = self._nuclei(flats, keys, chains, "flow" in scored)
        orbitals, vpp = self.stage(
            "orbitals",
            lambda s, twist: (self.model.orbitals.surface(s, twist), self._repulsion(s)),
            nuclei.positions,
            self._twists(keys.twists),
        )
        zero = tf.zeros_like(vpp)
        record = Record(
            values=_columns(orbitals.free_energy, vpp, zero, zero, density.log_p, zero),
            troubles=_columns(
                density.folded, zero, nuclei.unsolved, ~orbitals.converged, zero, zero
            ),
            nuclei=wrap(nuclei.positions, self.L),
            electrons=nuclei.positions[:, :0],
            occupations=zero[:, None][:, :0],
            acceptance=_columns(nuclei.acceptance, zero + math.nan),
            drift=_columns(nuclei.drift, zero),
        )
        return Batch(record, {"flow": density.scores}, record.occupations, {})

    @compiled
    def local_energy(
        self, flat: tf.Tensor, state: Determinant, x: tf.Tensor, keys: tf.Tensor, scores: bool
    ) -> tuple:
        """The kinetic energy with its scores, and the three Coulomb energies."""
        probe = (
            None if self.config.laplacian == "exact" else tf.sign(uniform(keys, x.shape[1:]) - 0.5)
        )
        kinetic = local_kinetic(self.model.wavefunction, flat, state, x, probe, scores)
        return kinetic, self.ewald(state.nuclei, x)

    @compiled
    def _repulsion(self, nuclei: tf.Tensor) -> tf.Tensor:
        return self.ewald.energy(nuclei)

    @compiled
    def _twists(self, keys: tf.Tensor) -> tf.Tensor:
        if self.config.twist_average:
            return uniform(keys, [3]) - 0.5
        twist = tf.constant(self.config.twist_shift, tf.float64)
        return tf.broadcast_to(twist - tf.round(twist), [keys.shape[0], 3])

    def _nuclei(
        self, flats: Mapping[str, tf.Tensor], keys: Keys, chains: Chains, scores: bool
    ) -> tuple[Draw, Density]:
        if self.config.nuclei is not None:
            with self.model.layout.on("flow"):
                zero = tf.zeros(keys.samples.shape, tf.float64)
                s = zero[:, None, None] + self.config.nuclei
                return Draw(s, s, zero, zero, zero + 1, zero), Density(zero, s, zero, zero > 0)
        flat, width = flats["flow"], chains.widths[0]
        nuclei = self.stage(
            "nuclei",
            lambda walkers, keys: self.nuclei(flat, (), walkers, width, keys),
            chains.nuclei,
            _stream(keys.samples, _NUCLEI),
        )
        density = self.stage(
            "nuclear_density", lambda x: self.model.flow.density(flat, x, scores), nuclei.source
        )
        return nuclei, density

    def _tail(self) -> int:
        """Where the top tenth of the levels begins, of those that the plane waves reach."""
        count, waves = self.model.orbitals.count, len(self.model.orbitals.basis.waves)
        return max(math.floor(0.9 * min(count, waves or count)), self.config.n // 2)


def occupied(orbitals: Orbitals, k: tf.Tensor) -> tf.Tensor:
    """`Determinant.coefficients` for occupations [W × draws, n] of W sets of orbitals."""
    walkers, size = orbitals.coefficients.shape[:2]
    chosen = tf.reshape(k, [walkers, -1])
    columns = tf.gather(orbitals.coefficients, chosen, axis=2, batch_dims=1)
    columns = tf.transpose(tf.reshape(columns, [walkers, size, -1, k.shape[1] // 2]), [0, 2, 1, 3])
    return tf.reshape(columns, [k.shape[0], 2, size, -1])


def _columns(*columns: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.cast(column, tf.float64) for column in columns], axis=1)
