"""Everything computed per pair of particles, with its derivatives in d_ij = y_i - y_j by hand.

Tensors are [B, i, a, j, F]. Axis a has size 1 for a value, and 3 for a derivative along d_a.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.numerics.trig import cos_turns, sin_turns

FEATURE_RANGES = np.array([0.15, 0.35, 0.8, 1.6])
"""σ of the features (1 + r/σ) exp(-r/σ), in bohr."""
HEAD_RANGES = np.array([0.15, 0.35, 0.8, 1.6, 3.2, math.inf])
"""σ of the radial head's terms v exp(-r/σ). The last is the cell's lowest Fourier mode."""

_DELTA = np.eye(3)[:, None, :]


class Dual(NamedTuple):
    """A value, and its derivatives where they are carried."""

    value: tf.Tensor
    tangent: tf.Tensor | None = None


def _across(x: tf.Tensor) -> tf.Tensor:
    """A vector's components moved from the last axis to axis a."""
    return tf.transpose(x, [0, 1, 4, 3, 2])


def _total(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(x, axis=-1, keepdims=True)


class Geometry:
    """The periodic distance r = (L/π)‖sin(πd/L)‖, with v = ∇r²/2 and c_a = ∂_a v_a.

    A radial function R is given by its chain R_k = (d/r dr)^k R, so that ∇R_k = v R_(k+1).
    `distinct` [i, j] is 0 where i and j are one particle; r is then 1.
    """

    def __init__(self, d: tf.Tensor, L: float, distinct: np.ndarray) -> None:
        half = sin_turns(d / (2 * L))
        self.distinct = distinct[:, None, :, None]
        self.q2 = (2 * math.pi / L) ** 2
        self.v = sin_turns(d / L) * (L / (2 * math.pi))
        self.c = 1 - 2 * half * half
        self.r = tf.sqrt(_total(half * half) * (L / math.pi) ** 2 + (1 - self.distinct))
        self.va, self.ca = _across(self.v), _across(self.c)
        self.v2, self.trace = _total(self.v * self.v), _total(self.c)

    def exponential(self, moments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """The chain of Σ c exp(-r/σ), from moments[k] = Σ c σ^-k exp(-r/σ)."""
        m, u = [moment * self.distinct for moment in moments], 1 / self.r
        chain = [m[0], -m[1] * u, (m[2] + m[1] * u) * u**2]
        if len(m) > 3:
            chain.append(-(m[3] + 3 * (m[2] + m[1] * u) * u) * (u * u * u))
        return chain

    def swelling(self, chain: Sequence[tf.Tensor], c: tf.Tensor) -> tf.Tensor:
        """∇²(v_a R) / v_a."""
        return -self.q2 * chain[0] + (2 * c + self.trace) * chain[1] + self.v2 * chain[2]


class Features:
    """Radial features, then cos and sin of 2πm d/L for m up to `harmonics`.

    The radial ones are (1 + r/σ) exp(-r/σ), smooth at contact, or the `classic` ‖sin(2πd/L)‖.
    """

    def __init__(
        self, d: tf.Tensor, L: float, distinct: np.ndarray, harmonics: int, classic: bool
    ) -> None:
        orders = np.repeat(np.arange(1, harmonics + 1), 6)
        frequency = np.tile(np.eye(3), 2 * harmonics) * orders / L
        self._k = 2 * math.pi * frequency[:, None, :]
        self._k2 = (self._k**2).sum(axis=(0, 1))
        turns = self._project(d, frequency) + np.tile(np.repeat([0.25, 0], 3), harmonics)
        self._wave, self._slope = sin_turns(turns), cos_turns(turns)
        self._geometry = g = Geometry(d, L / 2 if classic else L, distinct)
        if classic:
            scale = 2 * math.pi / L * g.distinct
            self._radial = g.r * scale
            self._chain = [scale * factor / g.r**p for factor, p in ((1, 1), (-1, 3), (3, 5))]
        else:
            decay = tf.exp(-g.r / FEATURE_RANGES)
            self._radial = (1 + g.r / FEATURE_RANGES) * decay * g.distinct
            self._chain = g.exponential([-decay / FEATURE_RANGES ** (k + 2) for k in range(3)])

    @staticmethod
    def count(harmonics: int, classic: bool) -> int:
        """The number of features."""
        return 6 * harmonics + (1 if classic else len(FEATURE_RANGES))

    @staticmethod
    def _project(d: tf.Tensor, matrix: np.ndarray) -> tf.Tensor:
        rows = tf.reshape(d, [-1, 3]) @ tf.constant(matrix, d.dtype)
        return tf.reshape(rows, [*d.shape[:-1], matrix.shape[1]])

    def at(self, tangents: bool) -> Dual:
        """The features and, if asked for, their gradients."""
        value = tf.concat([self._radial, self._wave], axis=-1)
        if not tangents:
            return Dual(value)
        radial = self._geometry.va * self._chain[0]
        return Dual(value, tf.concat([radial, self._slope * self._k], axis=-1))

    def along(self, w: tf.Tensor) -> Dual:
        """The derivative of `at` in the direction w of d."""
        g, chain = self._geometry, self._chain
        vw, kw = _total(g.v * w), self._project(w, self._k[:, 0])
        radial = g.ca * _across(w) * chain[0] + g.va * (vw * chain[1])
        return Dual(
            tf.concat([vw * chain[0], self._slope * kw], axis=-1),
            tf.concat([radial, self._wave * kw * -self._k], axis=-1),
        )

    def laplacian(self) -> Dual:
        """The Laplacian of `at` in d."""
        g, chain = self._geometry, self._chain
        return Dual(
            tf.concat([g.trace * chain[0] + g.v2 * chain[1], self._wave * -self._k2], axis=-1),
            tf.concat([g.va * g.swelling(chain, g.ca), self._slope * (-self._k2 * self._k)], -1),
        )


class RadialHead:
    """The displacement v Σ_σ c_σ exp(-r/σ) of j by i, with the methods of `Features`."""

    def __init__(self, d: tf.Tensor, L: float, distinct: np.ndarray, strengths: tf.Tensor) -> None:
        self._geometry = g = Geometry(d, L, distinct)
        terms = strengths * tf.exp(g.r * (-1 / HEAD_RANGES))
        self._chain = g.exponential([_total(terms * (1 / HEAD_RANGES) ** k) for k in range(4)])

    def at(self, tangents: bool) -> Dual:
        """The displacement and, if asked for, its Jacobian."""
        g, chain = self._geometry, self._chain
        tangent = g.c * chain[0] * _DELTA + g.va * g.v * chain[1] if tangents else None
        return Dual(g.v * chain[0], tangent)

    def along(self, w: tf.Tensor) -> Dual:
        """The derivative of `at` in the direction w of d."""
        g, (r0, r1, r2, _) = self._geometry, self._chain
        vw, cw = _total(g.v * w), g.c * w
        diagonal = g.c * r1 * vw - g.q2 * g.v * w * r0
        outer = (_across(cw) * g.v + g.va * cw) * r1 + g.va * g.v * (r2 * vw)
        return Dual(cw * r0 + g.v * (vw * r1), diagonal * _DELTA + outer)

    def laplacian(self) -> Dual:
        """The Laplacian of `at` in d."""
        g, (_, r1, r2, _) = self._geometry, self._chain
        swelling = g.swelling(self._chain, g.c)
        diagonal = g.c * swelling - 2 * g.q2 * g.v * g.v * r1
        outer = g.swelling(self._chain[1:], g.c) + 2 * g.ca * r2 - g.q2 * r1
        return Dual(g.v * swelling, diagonal * _DELTA + g.va * g.v * outer)
