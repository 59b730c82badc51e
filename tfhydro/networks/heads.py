"""The lean displacement: radial and gated heads with no neural streams, in closed form.

Particle j moves by Σ_i v_ij Σ_h G_h R_h(r_ij), where G is 1, one of j's gates, or i's first gate.
All heads and gates share one geometry and one set of exponentials. Pair jets are
[B, F, 1 + 3, i, j] and particle jets [B, F, 1 + 3n, j], whose tangents run over xyz and then over
the particles. So the last axis is always a long one, which XLA vectorises.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfhydro.networks import jets
from tfhydro.networks.equivariant import Displacement, Equivariant
from tfhydro.networks.network import Weights, dtype_of
from tfhydro.networks.pairs import HEAD_RANGES, Counts, Geometry, RadialHead
from tfhydro.numerics.fusion import barrier
from tfhydro.physics.cell import minimum_image


@dataclass(frozen=True, eq=False)
class Heads(Equivariant):
    """What an `Equivariant` with the same heads does when the output of its streams is zero."""

    def size(self) -> int:
        return self.kinds * len(HEAD_RANGES) * sum(self._heads.values())

    def initial(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return self._closed_heads()

    def targets(self, pairs: tf.Tensor) -> list[tf.Tensor]:
        """[..., i, j] for moving j, once for the heads and once for any gates."""
        return [pairs[..., self.fixed :]] * len(self._heads)

    def pair_vectors(self, d: tf.Tensor) -> list[tf.Tensor]:
        """`separations` as [B, 3, 1, 1, pairs], with an axis to broadcast over heads or gates."""
        vectors = barrier(tf.reshape(d[..., self.fixed :], [d.shape[0], 3, 1, 1, -1]))
        return [vectors] * len(self._heads)

    def pair_functions(self, w: Weights, y: tf.Tensor) -> list:
        """All heads, and then what any gates count."""
        dtype, distinct = dtype_of(w), self.targets(1 - np.eye(sum(self.groups)))[0]
        d = self.pair_vectors(tf.cast(minimum_image(self.separations(y), self.L), dtype))[0]
        g = Geometry(d, tf.cast(self.L, dtype), distinct.ravel())
        decays = barrier(tf.exp(g.r[:, 0, 0] * (-1 / HEAD_RANGES[:, None])))
        of_kind = (self._kinds() == np.arange(self.kinds)[:, None, None]) * distinct
        terms = decays[:, None] * of_kind.reshape(self.kinds, 1, -1)
        terms = barrier(tf.reshape(terms, [y.shape[0], -1, distinct.size]))
        strengths = tf.concat([w[name] for name in self._heads], axis=1)
        strengths = tf.reshape(strengths, [strengths.shape[0], -1, terms.shape[1]])
        rates = np.tile(1 / HEAD_RANGES, self.kinds)
        moments = [((strengths * rates**k) @ terms)[:, None, None] for k in range(4)]
        heads = RadialHead.of_moments(g, moments)
        if not self.gating:
            return [heads]
        ranges = np.array([gate.sigma for gate in self.gating])
        rows = [list(HEAD_RANGES).index(sigma) for sigma in ranges]
        slopes = [gate.weights(self.groups).repeat(self.groups)[:, None] for gate in self.gating]
        counted = tf.stack([decays[:, row] for row in rows], axis=1)
        counted *= (np.array(slopes) * distinct).reshape(len(rows), -1)
        return [heads, Counts(g, barrier(counted)[:, None, None], 1 / ranges[:, None])]

    def displace(self, w: Weights, y: tf.Tensor, jacobian: bool) -> Displacement:
        """Like `streams`, but it adds the heads up before it takes their Jacobian."""
        heads, *counts = self.pair_functions(w, y)
        if not counts:
            return self.streams(w, [heads.at(jacobian)])
        levels = self._levels(counts[0].at(jacobian), jets.tanh, biased=True)
        whole = heads.mixed(lambda chain: self._mix(chain, levels))
        return self._result(self._product(whole.at(jacobian), heads.at(False), levels))

    def streams(
        self,
        w: Weights,
        pairs: list[tf.Tensor],
        activation: Callable[[tf.Tensor], tf.Tensor] = jets.tanh,
        multiply: Callable[..., tf.Tensor] = operator.call,
        biased: bool = True,
    ) -> Displacement:
        if not self.gating:
            return self._result(self._summed(pairs[0]))

        def product(heads: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
            return self._product(self._mix(heads, levels), heads[:, :, :1], levels)

        return self._result(multiply(product, pairs[0], self._levels(pairs[1], activation, biased)))

    def _by_particle(self, x: tf.Tensor) -> tf.Tensor:
        """[..., pairs] as [..., i, j]."""
        return tf.reshape(x, [*x.shape[:-1], sum(self.groups), -1])

    def _levels(self, counts: tf.Tensor, activation: Callable, biased: bool) -> tf.Tensor:
        """The particle jets of the plain head's factor, which is 1, and of the gates."""
        total = self._summed(tf.transpose(counts[:, 0], [0, 2, 1, 3])[:, :, :, None])
        one = jets.value_row(total) * biased
        gates = activation(total + one * np.array([g.offset for g in self.gating])[:, None, None])
        return barrier(tf.concat([tf.zeros_like(gates[:, :1]) + one, gates], axis=1))

    def _mix(self, heads: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
        """Σ G_h heads[B, ·, ·, h, pairs] at fixed gates, [B, ·, ·, 1, pairs]."""
        *own, others = tf.unstack(self._by_particle(heads), axis=3)
        values = tf.unstack(levels[:, :, 0], axis=1)
        total = others * tf.pad(values[1], [[0, 0], [self.fixed, 0]])[:, None, None, :, None]
        for head, value in zip(own, values, strict=True):
            total += head * value[:, None, None, None]
        return barrier(tf.reshape(total, [*heads.shape[:3], 1, -1]))

    def _summed(self, pairs: tf.Tensor) -> tf.Tensor:
        """The particle jet of Σ_i of a pair jet [B, F, ·, 1, pairs]."""
        pairs = self._by_particle(pairs[:, :, :, 0])
        total = barrier(tf.reduce_sum(pairs, axis=3))
        if pairs.shape[2] == 1:
            return total
        tangents = pairs[:, :, 1:, self.fixed :] - total[:, :, 1:, None] * np.eye(total.shape[3])
        tangents = tf.reshape(barrier(tangents), [*total.shape[:2], -1, total.shape[3]])
        return tf.concat([total[:, :, :1], tangents], axis=2)

    def _product(self, mixed: tf.Tensor, values: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
        """The displacement's jet: that at fixed gates, and what the gates' tangents add."""
        jet = self._summed(mixed)
        if jet.shape[2] == 1:
            return jet
        values, tangents = self._by_particle(values[:, :, 0]), levels[:, 1:, 1:]
        own = barrier(tf.reduce_sum(barrier(values[:, :, 1:-1]), axis=3))
        added = barrier(tangents[:, :1]) @ barrier(values[:, :, -1, self.fixed :])
        for gate in range(len(self.gating)):
            added += tangents[:, gate, None] * own[:, :, gate, None]
        return barrier(jet + tf.pad(barrier(added), [[0, 0], [0, 0], [1, 0], [0, 0]]))

    @staticmethod
    def _result(jet: tf.Tensor) -> Displacement:
        batch, _, rows, n = jet.shape
        value = tf.reshape(tf.linalg.matrix_transpose(jet[:, :, 0]), [batch, -1])
        if rows == 1:
            return Displacement(value, None)
        tangent = tf.transpose(tf.reshape(jet[:, :, 1:], [batch, 3, 3, n, n]), [0, 3, 2, 4, 1])
        return Displacement(value, barrier(tf.reshape(tangent, [batch, 3 * n, 3 * n])))
