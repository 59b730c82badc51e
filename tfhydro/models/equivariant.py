"""A permutation- and translation-equivariant displacement of particles on the torus.

A pair stream sees only d_ij, and a particle stream is fed by its means over each group. The
Jacobian travels forward with the values: three tangents per pair, and dense ones only per particle,
[B, k, a, j, F] = ∂h_j/∂x_ka.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.models.network import Weights, dense_layer, linear
from tfhydro.models.pairs import HEAD_RANGES, Dual, Features, RadialHead
from tfhydro.physics.cell import minimum_image

Activation = Callable[[Dual], Dual]


class Sizes(NamedTuple):
    """Layers, the widths of the particle and pair streams, and the number of harmonics."""

    depth: int
    particle: int
    pair: int
    harmonics: int


def tanh(x: Dual) -> Dual:
    """tanh, with the chain rule. The value is a tensor of its own, so it has its own cotangent."""
    h = tf.tanh(x.value)
    return Dual(tf.identity(h), None if x.tangent is None else (1 - h * h) * x.tangent)


def _add(x: Dual, y: Dual) -> Dual:
    return Dual(x.value + y.value, None if x.tangent is None else x.tangent + y.tangent)


def _linear(x: Dual, w: tf.Tensor, b: tf.Tensor | None = None) -> Dual:
    return Dual(linear(x.value, w, b), None if x.tangent is None else linear(x.tangent, w))


@dataclass(frozen=True)
class Equivariant:
    """Moves every particle but the first `fixed`, which form one group if there are any.

    The network's output is in units of rs·bohr. Unless `classic`, a radial head is added to it,
    with one row of strengths for each kind of pair: fixed-moving, different groups, same group.
    """

    groups: tuple[int, ...]
    fixed: int
    sizes: Sizes
    L: float
    rs: float
    classic: bool
    radial_gain: float = 1.0

    def layers(self) -> dict[str, tuple[int, int]]:
        """Inputs and outputs of each layer of the two streams."""
        depth, h1, h2, harmonics = self.sizes
        features, groups = Features.count(harmonics, self.classic), len(self.groups)
        later = h1 + groups * (h1 + h2)
        shapes = {f"particle{i}": (later if i else groups * features, h1) for i in range(depth)}
        return shapes | {f"pair{i}": (h2 if i else features, h2) for i in range(depth - 1)}

    def size(self) -> int:
        """The number of weights."""
        streams = sum((inputs + 1) * outputs for inputs, outputs in self.layers().values())
        radial = 0 if self.classic else (3 if self.fixed else 1) * len(HEAD_RANGES)
        return streams + 3 * self.sizes.particle + radial

    def initial(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Fresh weights: the identity map, or close to it if classic."""
        arrays, h1 = {}, self.sizes.particle
        for name, (inputs, outputs) in self.layers().items():
            arrays |= dense_layer(
                rng, name, inputs, outputs, 0.01 if self.classic else inputs**-0.5
            )
        if self.classic:
            return arrays | {"head/w": 0.01 * rng.normal(size=(h1, 3))}
        radial = np.zeros((3 if self.fixed else 1, len(HEAD_RANGES)))
        return arrays | {"head/w": np.zeros((h1, 3)), "radial": radial}

    def separations(self, y: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        """d_ij, [B, i, 1, j, 3], for all particles [B, m, 3]."""
        return tf.cast(minimum_image(y[:, :, None, None] - y[:, None, None], self.L), dtype)

    def pair_functions(self, w: Weights, d: tf.Tensor) -> list[Features | RadialHead]:
        """The features, and the radial head if there is one. `targets` cuts pairs to fit each."""
        distinct = 1 - np.eye(sum(self.groups))
        features = Features(d, self.L, distinct, self.sizes.harmonics, self.classic)
        if self.classic:
            return [features]
        group = np.repeat(np.arange(len(self.groups)), self.groups)[:, None]
        kind = np.where(group == 0, 0, 1 + (group == group[self.fixed :].T))
        choice = np.eye(w["radial"].shape[1])[kind.ravel()] * self.radial_gain
        strengths = tf.constant(choice, d.dtype) @ w["radial"]
        strengths = tf.reshape(strengths, [-1, len(kind), 1, kind.shape[1], len(HEAD_RANGES)])
        moved = self.targets(d)[1]
        return [features, RadialHead(moved, self.L, distinct[:, self.fixed :], strengths)]

    def targets(self, pairs: tf.Tensor) -> list[tf.Tensor]:
        """A pair tensor as each pair function sees it: whole, then for moving j alone."""
        return [pairs] if self.classic else [pairs, pairs[:, :, :, self.fixed :]]

    def displace(self, w: Weights, y: tf.Tensor, jacobian: bool) -> Dual:
        """`streams` for particles at y [B, m, 3]."""
        d = self.separations(y, w["head/w"].dtype)
        return self.streams(w, [f.at(jacobian) for f in self.pair_functions(w, d)])

    def streams(
        self, w: Weights, pairs: list[Dual], activation: Activation = tanh, biased: bool = True
    ) -> Dual:
        """The displacement [B, 3n] and its derivative [B, 3n, 3n], one row per coordinate of x.

        Everything but `activation` and the biases is linear, so the same code carries a
        directional derivative when given the linearised activation.
        """
        h1, h2, depth = None, pairs[0], self.sizes.depth
        for i in range(depth):
            first = 0 if i < depth - 1 else self.fixed  # Fixed particles need no last layer.
            b = w[f"particle{i}/b"] if biased else None
            update = activation(self._combine(h1, h2, w[f"particle{i}/w"], b, first))
            h1 = update if h1 is None else _add(update, _from(h1, first))
            if i < depth - 1:
                b = w[f"pair{i}/b"] if biased else None
                update = activation(_linear(h2, w[f"pair{i}/w"], b))
                h2 = _add(update, h2) if i else update
        assert h1 is not None
        value, tangent = _linear(h1, w["head/w"] * self.rs)
        for radial in pairs[1:]:
            value += tf.reduce_sum(radial.value, axis=1, keepdims=True)
            if radial.tangent is not None:
                own = tf.reduce_sum(radial.tangent, axis=1, keepdims=True)
                tangent += radial.tangent[:, self.fixed :] - own * self._itself(self.fixed)
        value = tf.reshape(value, [value.shape[0], -1])
        shape = [*value.shape, value.shape[1]]
        return Dual(value, None if tangent is None else tf.reshape(tangent, shape))

    def _itself(self, first: int) -> np.ndarray:
        """δ_kj for moving k and j from `first` on."""
        return np.eye(sum(self.groups))[self.fixed :, None, first:, None]

    def _combine(
        self, h1: Dual | None, h2: Dual, w: tf.Tensor, b: tf.Tensor | None, first: int
    ) -> Dual:
        """A particle layer's input: its own h1, then each group's mean h1, then mean h2."""
        spans = [slice(*ends) for ends in pairwise(accumulate(self.groups, initial=0))]

        def means(x: tf.Tensor, axis: int) -> tf.Tensor:
            parts = tf.split(x, self.groups, axis=axis)
            return tf.concat([tf.reduce_mean(part, axis, keepdims=True) for part in parts], -1)

        h2 = _from(h2, first)
        width = h2.value.shape[-1]
        w_pairs = w[:, -len(spans) * width :]
        total = Dual(linear(means(h2.value, 1), w_pairs, b))
        if h2.tangent is not None:
            by_others = [
                linear(h2.tangent[:, span], w_group / size)
                for span, size, w_group in zip(
                    spans, self.groups, tf.split(w_pairs, len(spans), axis=1), strict=True
                )
                if span.start >= self.fixed
            ]
            by_itself = linear(means(h2.tangent, 1), w_pairs) * self._itself(first)
            total = Dual(total.value, tf.concat(by_others, axis=1) - by_itself)
        if h1 is None:
            return total
        width = h1.value.shape[-1]
        pooled = Dual(*(None if x is None else means(x, 3) for x in h1))
        total = _add(total, _linear(pooled, w[:, width : (1 + len(spans)) * width]))
        return _add(total, _linear(_from(h1, first), w[:, :width]))


def _from(x: Dual, first: int) -> Dual:
    """The part for particles j from `first` on."""
    return Dual(*(None if part is None else part[:, :, :, first:] for part in x)) if first else x
