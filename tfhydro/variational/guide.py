"""The surface that guides the flow: its features in a batch, and batches of nuclei alone on it."""

from collections.abc import Collection

import tensorflow as tf

from tfhydro.networks.surface import shapes
from tfhydro.numerics.noise import fold
from tfhydro.orbitals.levels import Orbitals
from tfhydro.variational.chains import Chains
from tfhydro.variational.pipeline import Batch, Estimator, Flats, Keys, Nuclear, Pipeline, Sampled
from tfhydro.variational.records import per_sample

_SPARES = 18  # a stream of noise


def _features(pipeline: Pipeline, nuclear: Nuclear) -> tf.Tensor:
    """[W, ·], in the order of the surface's coefficients."""

    def features(s: tf.Tensor, orbitals: Orbitals) -> tf.Tensor:
        free, *terms = pipeline.orbitals.terms(orbitals)
        own = tf.stack([free + pipeline.hamiltonian.coulomb.energy(s), *terms], axis=1)
        return tf.concat([own, shapes(s, pipeline.orbitals.basis.L)], axis=1)

    light = nuclear.orbitals._replace(coefficients=())
    return pipeline.stage("features", "orbitals", features, nuclear.draw.positions, light)


FEATURES = Estimator("features", lambda pipeline, sampled: _features(pipeline, sampled.nuclear))


def with_spares(spares: int, pipeline: Pipeline, sampled: Sampled) -> tuple[tf.Tensor, tf.Tensor]:
    """An estimator, for each walker's nuclei and for some more at its twist.

    It gives the surface plus kT ln p, then ln p and the features, [W, 1 + spares, ·], and how many
    of the spares failed.
    """
    system, walkers = pipeline.hamiltonian.system, sampled.keys.samples.shape[0]
    failed = tf.zeros([walkers], tf.float64)
    if not system.moving:
        return failed[:, None, None], failed

    def rows(nuclear: Nuclear) -> tf.Tensor:
        features, log_p = _features(pipeline, nuclear), nuclear.density.log_p
        first = tf.stack([pipeline.surface(features) + system.kT * log_p, log_p], axis=1)
        return tf.reshape(tf.concat([first, features], 1), [walkers, -1, 2 + features.shape[1]])

    found = [rows(sampled.nuclear)]
    if spares:
        samples = fold(fold(sampled.keys.samples, _SPARES)[:, None], tf.range(spares))
        keys = Keys(tf.reshape(samples, [-1]), tf.repeat(sampled.keys.twists, spares))
        chains = tf.nest.map_structure(tf.constant, pipeline.sampling.fresh(walkers * spares, 1, 0))
        nuclear = pipeline.nuclear(sampled.flats, keys, chains, False)
        found.append(rows(nuclear))
        failures = per_sample(nuclear.record(), walkers * spares).failures()
        failed = tf.reduce_sum(tf.reshape(failures, [walkers, spares]), axis=1)
    return tf.concat(found, axis=1), failed


def nuclei_alone(
    pipeline: Pipeline, flats: Flats, keys: Keys, chains: Chains, scored: Collection[str]
) -> Batch:
    """A batch with no electrons, whose free energy is the surface."""
    nuclear = pipeline.nuclear(flats, keys, chains, "flow" in scored)
    record = nuclear.record(pipeline.surface(_features(pipeline, nuclear)))
    return Batch(per_sample(record, record.twist.shape[0]), {"flow": nuclear.density.scores}, {})
