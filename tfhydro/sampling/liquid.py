"""Nuclei that start from the flow, and move on until they follow a classical potential."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfhydro.networks.flow import Density, Flow
from tfhydro.networks.liquid import Classical
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.noise import fold
from tfhydro.sampling.markov import Markov
from tfhydro.sampling.protocol import Draw

_MOVES, _LEAPFROGS = 12, 12
_LARGEST_KICK = 3.0
"""In thermal momenta. With the full force, a chain that starts in a core would reject every move.
Metropolis's test keeps the distribution exact with any force."""


@dataclass(eq=False)
class _Chain(Markov):
    potential: Classical

    @compiled
    def log_density(self, flat: tf.Tensor, given: tf.Tensor, x: tf.Tensor) -> tuple:
        """No force on a nucleus is larger than that `given`."""
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = -tf.linalg.matvec(self.potential(x), flat)
        force = tape.gradient(value, x)
        return value, force / tf.maximum(tf.norm(force, axis=2, keepdims=True) / given, 1)


class Liquid:
    """Stands in for a pipeline's flow and its sampler. Each sample has a chain of its own.

    Attributes:
        coefficients, log_z: ln p is minus the sum of the potential's terms, less `log_z`.
        step: of the leapfrogs, in bohr.
    """

    def __init__(self, flow: Flow, potential: Classical) -> None:
        self.flow, self.flat, self.potential = flow, flow.flat, potential
        self._chain = _Chain("hmc", _MOVES, _LEAPFROGS, potential)
        self.coefficients, self.log_z, self.step = (
            tf.Variable(np.zeros(shape), trainable=False) for shape in (potential.size, (), ())
        )

    def __call__(
        self, flat: tf.Tensor, given: tuple, walkers: tf.Tensor, width: tf.Tensor, keys: tf.Tensor
    ) -> Draw:
        start = self.flow.draw(flat, keys).positions
        most = _LARGEST_KICK / self.step
        moved = self._chain(self.coefficients, most, start, self.step, fold(keys, -2))
        return moved._replace(unsolved=tf.cast(tf.equal(moved.acceptance, 0), tf.float64))

    def density(self, flat: tf.Tensor, source: tf.Tensor, scores: bool) -> Density:
        unlimited = tf.constant(np.inf, tf.float64)
        value, gradient = self._chain.log_density(self.coefficients, unlimited, source)
        nothing = tf.zeros([*value.shape, 0], tf.float64)
        return Density(
            value - self.log_z, gradient, nothing, tf.zeros_like(value, tf.bool), nothing
        )

    def flow_log_p(self, flat: tf.Tensor, nuclei: tf.Tensor) -> tf.Tensor:
        """The flow's ln p at any nuclei, which is -∞ where it cannot be inverted."""
        _, source, solved = self.flow.at(flat, nuclei)
        return tf.where(solved, self.flow.density(flat, source, False).log_p, -np.inf)
