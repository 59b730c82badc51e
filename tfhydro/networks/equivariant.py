"""A permutation- and translation-equivariant displacement of particles on the torus.

A pair stream sees only d_ij, and a particle stream is fed by its means over each group. The
Jacobian travels forward with the values, in jets: three tangents per pair, [B, i, 1 + 3, j, F], and
dense ones only per particle, [B, j, 1 + 3n, F].
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks import gates, jets
from tfhydro.networks.network import Weights, dense_layers, dtype_of, linear, product
from tfhydro.networks.pairs import HEAD_RANGES, Features, RadialHead
from tfhydro.numerics.derivatives import hand_derivative
from tfhydro.numerics.forms import Part
from tfhydro.numerics.fusion import barrier
from tfhydro.physics.cell import minimum_image


class Sizes(NamedTuple):
    """Layers, the widths of the particle and pair streams, and the number of harmonics."""

    depth: int
    particle: int
    pair: int
    harmonics: int


class Displacement(NamedTuple):
    """Its value [B, 3n], and its derivative [B, 3n, 3n] with one row per coordinate of x."""

    value: tf.Tensor
    tangent: tf.Tensor | None

    def applied_to(self, x: tf.Tensor) -> tf.Tensor:
        """The moved positions [B, n, 3], in float64."""
        return x + tf.reshape(tf.cast(self.value, tf.float64), x.shape)


@dataclass(frozen=True, eq=False)
class Equivariant(Part):
    """Moves every particle but the first `fixed`, which form one group if there are any.

    The first `idle` particles (none, or the fixed ones) feed the streams but have none of their
    own, so j counts from there. The network's output is in units of rs·bohr.

    A radial head is added to it, with a row of strengths for each of the last `kinds` of these
    kinds of pair: fixed-moving, different groups, same group. `gating` adds more such heads, which
    `gates` describes.
    """

    groups: tuple[int, ...]
    fixed: int
    idle: int
    sizes: Sizes
    L: tf.Tensor
    rs: tf.Tensor
    kinds: int
    gating: tuple[gates.Gate, ...] = ()

    features: ClassVar[type[Features]] = Features

    @property
    def _heads(self) -> dict[str, int]:
        """The weights of the radial heads, and how many heads each of them holds."""
        counts = {"radial": bool(self.kinds), "gated/radial": bool(self.gating) * gates.HEADS}
        return {name: int(count) for name, count in counts.items() if count}

    @property
    def _streamed(self) -> tuple[int, ...]:
        """The groups that have a particle stream."""
        return self.groups[1:] if self.idle else self.groups

    def layers(self) -> dict[str, tuple[int, int]]:
        """Inputs and outputs of each layer of the two streams."""
        depth, h1, h2, harmonics = self.sizes
        features, groups = self.features.count(harmonics), len(self.groups)
        later = h1 * (1 + len(self._streamed)) + groups * h2
        shapes = {f"particle{i}": (later if i else groups * features, h1) for i in range(depth)}
        return shapes | {f"pair{i}": (h2 if i else features, h2) for i in range(depth - 1)}

    def size(self) -> int:
        """The number of weights."""
        streams = sum((inputs + 1) * outputs for inputs, outputs in self.layers().values())
        radial = self.kinds * len(HEAD_RANGES) * sum(self._heads.values())
        return streams + 3 * self.sizes.particle + radial

    def initial(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Fresh weights: the identity map."""
        arrays = dense_layers(rng, self.layers(), lambda inputs: inputs**-0.5)
        emphasis = 2 * Features.emphasis(self.sizes.harmonics, radial=2.0)
        for name in ("particle0/w", "pair0/w"):
            arrays[name] *= np.resize(emphasis, len(arrays[name]))[:, None]
        arrays["head/w"] = np.zeros((self.sizes.particle, 3))
        return arrays | self._closed_heads()

    def _closed_heads(self) -> dict[str, np.ndarray]:
        width = len(HEAD_RANGES)
        return {name: np.zeros((count * self.kinds, width)) for name, count in self._heads.items()}

    def _kinds(self) -> np.ndarray:
        """Each pair's row in a head's strengths, [i, moving j]."""
        group = np.repeat(np.arange(len(self.groups)), self.groups)[:, None]
        kind = self.kinds - 2 + (group == group[self.fixed :].T)
        kind[: self.fixed] = 0
        return kind

    def separations(self, y: tf.Tensor) -> tf.Tensor:
        """y_i - y_j, [B, 3, i, j], for vectors y [B, m, 3] of all particles."""
        y = tf.transpose(y, [0, 2, 1])
        return y[..., None] - y[:, :, None]

    def targets(self, pairs: tf.Tensor) -> list[tf.Tensor]:
        """[..., i, j] as each pair function needs it: for j with a stream, then for moving j."""
        join = np.concatenate if isinstance(pairs, np.ndarray) else tf.concat
        heads = [join([pairs[..., self.fixed :]] * count, -1) for count in self._heads.values()]
        return [pairs[..., self.idle :], *heads]

    def pair_vectors(self, d: tf.Tensor) -> list[tf.Tensor]:
        """`separations` for each pair function, [B, 3, 1, pairs]."""
        return [barrier(tf.reshape(x, [d.shape[0], 3, 1, -1])) for x in self.targets(d)]

    def pair_functions(self, w: Weights, y: tf.Tensor) -> list[Features | RadialHead]:
        """The features of particles at y [B, m, 3], and the radial heads if there are any."""
        dtype, distinct = dtype_of(w), self.targets(1 - np.eye(sum(self.groups)))
        d = self.pair_vectors(tf.cast(minimum_image(self.separations(y), self.L), dtype))
        L = tf.cast(self.L, dtype)
        functions: list = [self.features(d[0], L, distinct[0], self.sizes.harmonics)]
        for (name, count), vectors, present in zip(
            self._heads.items(), d[1:], distinct[1:], strict=True
        ):
            row = np.hstack([self._kinds() + self.kinds * head for head in range(count)])
            choice = np.eye(w[name].shape[1])[:, row.ravel()] * present.ravel()
            strengths = tf.matmul(w[name], tf.constant(choice, dtype), transpose_a=True)
            functions.append(RadialHead.of_strengths(vectors, L, present, strengths))
        return functions

    def displace(self, w: Weights, y: tf.Tensor, jacobian: bool) -> Displacement:
        """`streams` for particles at y [B, m, 3]."""
        return self.streams(w, [f.at(jacobian) for f in self.pair_functions(w, y)])

    def streams(
        self,
        w: Weights,
        pairs: list[tf.Tensor],
        activation: Callable[[tf.Tensor], tf.Tensor] = jets.tanh,
        multiply: Callable[..., tf.Tensor] = operator.call,
        biased: bool = True,
    ) -> Displacement:
        """The displacement, from the jets of the pair functions.

        `multiply(product, a, b)` takes a product of two jets. Everything but that, `activation`
        and the biases is linear, so the same code carries a directional derivative when given the
        first two linearised.
        """

        def activate(x: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
            if biased:
                x += tf.reshape(b, [b.shape[0], *[1] * (len(x.shape) - 2), -1]) * jets.value_row(x)
            return activation(x)

        h1, h2, depth = None, pairs[0], self.sizes.depth
        for i in range(depth):
            first = 0 if i < depth - 1 else self.fixed - self.idle  # Only these are moved.
            combined = self._combine(h1, h2, w[f"particle{i}/w"], first)
            update = activate(combined, w[f"particle{i}/b"])
            h1 = update if h1 is None else barrier(update + h1[:, first:])
            if i < depth - 1:
                update = activate(linear(h2, w[f"pair{i}/w"]), w[f"pair{i}/b"])
                h2 = barrier(update + h2) if i else update
        jet = linear(h1, w["head/w"] * tf.cast(self.rs, h2.dtype))
        if self.kinds:
            jet += self._head(tf.reshape(pairs[1], [*pairs[1].shape[:3], sum(self.groups), -1]))
        if own := self.gating:
            slopes = tf.constant(gates.slopes(own, self.groups, pairs[0].shape[-1]), jet.dtype)
            counts = self._combine(None, pairs[0], slopes, self.fixed - self.idle)
            levels = activate(counts, tf.constant([[gate.offset for gate in own]], jet.dtype))
            jet += multiply(self._gated_heads, pairs[2], levels)
        rows = tf.transpose(barrier(jet), [0, 2, 1, 3])
        rows = tf.reshape(rows, [jet.shape[0], jet.shape[2], -1])
        return Displacement(rows[:, 0], rows[:, 1:] if jet.shape[2] > 1 else None)

    def _head(self, radial: tf.Tensor) -> tf.Tensor:
        """The particle jet of pair displacements [B, 3, ·, i, j], summed over i."""
        total = tf.transpose(tf.reduce_sum(radial, axis=3), [0, 3, 2, 1])
        others = tf.transpose(radial[:, :, 1:, self.fixed :], [0, 4, 3, 2, 1])
        return self._dense(total, others, self.fixed)

    def _gated_heads(self, heads: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
        """The particle jet of the gated heads, by the product rule."""
        heads = tf.reshape(heads, [*heads.shape[:3], sum(self.groups), gates.HEADS, -1])
        jet = self._head(gates.at_fixed_gates(heads, levels))
        return barrier(jet + gates.through_gates(heads, levels)) if jet.shape[2] > 1 else jet

    def _dense(self, total: tf.Tensor, others: tf.Tensor | None, first: int) -> tf.Tensor:
        """The particle jet of a sum over pairs, for j from `first` on.

        `total` [B, j, 1 + 3, F] is the sum's pair jet, whose tangents belong to j itself with a
        minus sign. `others` [B, j, k, 3, F] holds the tangents of its terms for moving k.
        """
        if total.shape[2] == 1:
            return total
        itself = np.eye(sum(self.groups))[first:, self.fixed :]
        batch, count, _, width = total.shape

        @hand_derivative
        def assemble(total: tf.Tensor, others: tf.Tensor) -> tuple:
            tangents = barrier(others - total[:, :, None, 1:] * itself[..., None, None])
            tangents = tf.reshape(tangents, [batch, count, -1, width])

            def backward(up: tf.Tensor) -> tuple:
                spread = tf.reshape(up[:, :, 1:], others.shape)
                diagonal = np.arange(count) * itself.shape[1] + itself.argmax(axis=1)
                own = tf.gather(tf.reshape(spread, [batch, -1, 3, width]), diagonal, axis=1)
                own *= -itself.sum(axis=1)[:, None, None]
                return barrier(tf.concat([up[:, :, :1], own], axis=2)), spread

            return barrier(tf.concat([barrier(total[:, :, :1]), tangents], axis=2)), backward

        return assemble(barrier(total), others)

    @staticmethod
    def _means(x: tf.Tensor, groups: tuple[int, ...]) -> tf.Tensor:
        """[B, m, ...] → [B, groups, ...]."""
        weights = np.repeat(np.diag(1 / np.array(groups)), groups, axis=1)
        means = tf.constant(weights, x.dtype) @ tf.reshape(x, [*x.shape[:2], -1])
        return tf.reshape(means, [x.shape[0], len(groups), *x.shape[2:]])

    def _combine(self, h1: tf.Tensor | None, h2: tf.Tensor, w: tf.Tensor, first: int) -> tf.Tensor:
        """A particle layer's weights times its input: own h1, mean h1 and mean h2 of each group."""
        count, batch = len(self.groups), h2.shape[0]
        width = 0 if h1 is None else h1.shape[-1]
        w_own, w_pooled, w_pairs = tf.split(w, [width, -1, count * h2.shape[-1]], axis=1)
        means = tf.transpose(self._means(h2, self.groups)[:, :, :, first:], [0, 3, 2, 1, 4])
        summed = linear(tf.reshape(means, [*means.shape[:3], -1]), w_pairs)
        others = None
        if h2.shape[2] > 1:
            moving = self.groups[1:] if self.fixed else self.groups  # These are equal in size.
            w_groups = tf.reshape(w_pairs, [w.shape[0], count, -1, w.shape[2]])[:, -len(moving) :]
            tangents = h2[:, self.fixed :, 1:, first:]
            rows = tf.reshape(tangents, [batch, len(moving), -1, h2.shape[-1]])
            others = tf.reshape(product(rows, w_groups / moving[0]), [*tangents.shape[:-1], -1])
            others = tf.transpose(others, [0, 3, 1, 2, 4])
        total = self._dense(summed, others, self.idle + first)
        if h1 is None:
            return total
        pooled = tf.transpose(self._means(h1, self._streamed), [0, 2, 1, 3])
        pooled = tf.reshape(pooled, [batch, 1, h1.shape[2], -1])
        return total + barrier(linear(pooled, w_pooled)) + barrier(linear(h1[:, first:], w_own))
