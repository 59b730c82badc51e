"""Everything computed per pair of particles, with its derivatives in d_ij = y_i - y_j by hand.

A *jet* has a value in the first place of its third axis, and its derivatives in the others, if any.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf

from tfhydro.numerics.derivatives import hand_derivative, in_kernel
from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.trig import cos_turns, sin_turns

FEATURE_RANGES = np.array([0.15, 0.35, 0.8, 1.6])
"""σ of the features (1 + r/σ) exp(-r/σ), in bohr."""
HEAD_RANGES = np.array([0.15, 0.35, 0.8, 1.6, 3.2, math.inf])
"""σ of the radial head's terms v exp(-r/σ). The last is the cell's lowest Fourier mode."""


def _total(x: tf.Tensor) -> tf.Tensor:
    """The sum over the components of [B, 3, 1, pairs]."""
    return x[:, :1] + x[:, 1:2] + x[:, 2:]


def _across(x: tf.Tensor) -> tf.Tensor:
    """Components moved to the third axis."""
    return tf.reshape(x, [x.shape[0], 1, 3, *x.shape[3:]])


class Geometry:
    """The periodic distance r = (L/π)‖sin(πd/L)‖, with v = ∇r²/2 and c_a = ∂_a v_a.

    Vectors are [B, 3, 1, pairs], like `d`, and scalars [B, 1, 1, pairs]. `distinct` [pairs] is 0
    where i and j are one particle; r is then 1. A radial function R is given by its chain
    R_k = (d/r dr)^k R, so that ∇R_k = v R_(k+1).
    """

    def __init__(self, d: tf.Tensor, L: tf.Tensor, distinct: np.ndarray) -> None:
        half = barrier(sin_turns(d * (0.5 / L)))
        self.q2 = (2 * math.pi / L) ** 2
        self.v = barrier(sin_turns(d * (1 / L)) * (L / (2 * math.pi)))
        self.c = 1 - 2 * half * half
        squares = _total(half * half)
        self.r = barrier(tf.sqrt(squares * (L / math.pi) ** 2 + (1 - distinct)))
        self.v2, self.trace = barrier(_total(self.v * self.v)), 3 - 2 * squares

    def swelling(self, chain: Sequence[tf.Tensor]) -> tf.Tensor:
        """∇²(v_a R) / v_a."""
        return -self.q2 * chain[0] + (2 * self.c + self.trace) * chain[1] + self.v2 * chain[2]


def _exponential(moments: Sequence[tf.Tensor], u: tf.Tensor) -> list[tf.Tensor]:
    """The chain of Σ c exp(-r/σ), from moments[k] = Σ c σ^-k exp(-r/σ) and u = 1/r."""
    m = moments
    chain = [m[0], -m[1] * u, (m[2] + m[1] * u) * (u * u)]
    return chain + [-(third + 3 * (m[2] + m[1] * u) * u) * (u * u * u) for third in m[3:]]


class Features:
    """Radial features, then cos and sin of 2πm d/L for m up to `harmonics`: jets [B, i, ·, j, F].

    The radial ones are (1 + r/σ) exp(-r/σ), smooth at contact. Each formula runs over all F
    features, with zero factors where it does not apply.
    """

    RADIAL = len(FEATURE_RANGES)
    """The number of radial features."""

    def __init__(self, d: tf.Tensor, L: tf.Tensor, distinct: np.ndarray, harmonics: int) -> None:
        self._d, d = d, tf.stop_gradient(d) if in_kernel() else d
        self._pairs, self._count, before = distinct.shape, self.count(harmonics), (self.RADIAL, 0)
        orders = np.tile(np.eye(3), 2 * harmonics) * np.repeat(np.arange(1, harmonics + 1), 6)
        orders = np.pad(orders, [(0, 0), before])
        k = 2 * math.pi * np.pad(orders, [(1, 0), (0, 0)])[:, None]
        self._frequency, self._k = barrier(1 / L * orders), barrier(1 / L * k)
        self._k2 = barrier(1 / (L * L) * (k**2).sum(axis=(0, 1)))
        self._value = np.eye(4)[0][:, None, None]
        turns = self._project(d) + np.pad(np.tile(np.repeat([0.25, 0], 3), harmonics), before)
        self._wave, self._slope = barrier(sin_turns(turns)), barrier(cos_turns(turns))
        self._geometry, self._radial, self._chain = self._radial_features(d, L, distinct)

    def _radial_features(self, d: tf.Tensor, L: tf.Tensor, distinct: np.ndarray) -> tuple:
        """Their geometry, their values, and their chain from R_1 on."""
        g = Geometry(d, L, distinct.ravel())
        r, u = self._spread(g.r), self._spread(distinct.ravel() / g.r)
        rate = np.pad(1 / FEATURE_RANGES, (0, self._count - self.RADIAL))
        few = barrier(tf.exp(g.r[:, 0] * -rate[: self.RADIAL, None]) * distinct.ravel())
        decay = self._by_feature(few, tf.eye(self.RADIAL, self._count, dtype=d.dtype))
        chain = _exponential([decay * -(rate ** (k + 2)) for k in range(3)], u)
        return g, (r * rate + (rate > 0) * 1.0) * decay, chain

    @classmethod
    def count(cls, harmonics: int) -> int:
        """The number of features."""
        return 6 * harmonics + cls.RADIAL

    @staticmethod
    def emphasis(harmonics: int, radial: float) -> np.ndarray:
        """A factor for each smooth feature: `radial`, then 1/m², as kinetic energy goes as m²."""
        orders = np.repeat(np.arange(1.0, harmonics + 1), 6)
        return np.concatenate([np.full(len(FEATURE_RANGES), radial), orders**-2])

    def _spread(self, *parts: tf.Tensor) -> tf.Tensor:
        """Scalars and vectors over pairs, stacked as the rows of a jet with one feature."""
        rows = tf.reshape(tf.concat(parts, axis=1), [parts[0].shape[0], -1, *self._pairs, 1])
        return barrier(tf.transpose(rows, [0, 2, 1, 3, 4]))

    def _project(self, d: tf.Tensor) -> tf.Tensor:
        return self._by_feature(d[:, :, 0], self._frequency)

    def _by_feature(self, x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """x [B, k, pairs] times weights [k, F], as the one row of a jet."""
        rows = tf.matmul(x, weights, transpose_a=True)
        return tf.reshape(rows, [x.shape[0], self._pairs[0], 1, self._pairs[1], -1])

    def at(self, tangents: bool) -> tf.Tensor:
        """The features and, if asked for, their gradients."""
        g = self._geometry

        @hand_derivative
        def jet(_: tf.Tensor) -> tuple:
            value = self._radial + self._wave
            if tangents:
                radial = self._spread(tf.zeros_like(g.r), g.v) * self._chain[0]
                value = value * self._value + self._slope * self._k + radial
            return barrier(value), self._backward

        return jet(self._d)

    def _backward(self, up: tf.Tensor) -> tf.Tensor:
        """The cotangent of d from that of `at`."""
        g, (batch, _, rows, _, count) = self._geometry, up.shape

        def summed(terms: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
            """Sums over the features, [B, row, column of weights, pairs]."""
            flat = tf.reshape(barrier(terms), [-1, count]) @ weights
            flat = tf.transpose(tf.reshape(flat, [*terms.shape[:-1], -1]), [0, 2, 4, 1, 3])
            return tf.reshape(flat, [batch, -1, 1, math.prod(self._pairs)])

        k, ones = tf.transpose(self._k[1:, 0]), tf.ones([count, 1], up.dtype)
        waves = up[:, :, :1] * self._slope
        first = summed(up * self._chain[0], ones)
        if rows == 1:
            return summed(waves, k) + g.v * first
        waves -= self._wave * sum(up[:, :, a : a + 1] * self._k[a] for a in (1, 2, 3))
        second = _total(g.v * summed(up[:, :, 1:] * self._chain[1], ones))
        return summed(waves, k) + g.v * (first[:, :1] + second) + g.c * first[:, 1:]

    def along(self, w: tf.Tensor) -> tf.Tensor:
        """The derivative of `at` in the direction w of d."""
        g, kw = self._geometry, self._project(w)
        vw = _total(g.v * w)
        radial = self._spread(vw, g.c * w) * self._chain[0]
        radial += self._spread(tf.zeros_like(vw), g.v * vw) * self._chain[1]
        waves = self._slope * (2 * math.pi * self._value) - self._wave * (2 * math.pi * self._k)
        return barrier(radial + waves * kw)

    def laplacian(self, weight: np.ndarray) -> tf.Tensor:
        """The Laplacian of `at` in d, times each pair's `weight` [i, j]."""
        g, zero = self._geometry, tf.zeros_like(self._geometry.r)
        total = self._spread(g.trace, -g.q2 * g.v) * self._chain[0]
        total += self._spread(g.v2, g.v * (2 * g.c + g.trace)) * self._chain[1]
        total += self._spread(zero, g.v * g.v2) * self._chain[2]
        total -= self._wave * (self._k2 * self._value) + self._slope * (self._k2 * self._k)
        return total * weight[:, None, :, None]


@dataclass
class RadialHead:
    """The displacement v Σ_σ c_σ exp(-r/σ) of j by i, as jets [B, 3, ·, pairs].

    It has the methods of `Features`. Heads that share a geometry have an axis before the pairs.
    """

    _geometry: Geometry
    _chain: list[tf.Tensor]

    @classmethod
    def of_strengths(
        cls, d: tf.Tensor, L: tf.Tensor, distinct: np.ndarray, strengths: tf.Tensor
    ) -> Self:
        """From c, [B or 1, σ, pairs]."""
        g = Geometry(d, L, distinct.ravel())
        terms = strengths * barrier(tf.exp(g.r[:, 0] * (-1 / HEAD_RANGES[:, None])))
        powers = tf.constant((1 / HEAD_RANGES) ** np.arange(4)[:, None], d.dtype)
        return cls.of_moments(g, tf.split((powers @ terms)[:, :, None], 4, axis=1))

    @classmethod
    def of_moments(cls, g: Geometry, moments: Sequence[tf.Tensor]) -> Self:
        """From Σ c σ^-k exp(-r/σ) for k up to 3."""
        return cls(g, _exponential(moments, 1 / g.r))

    def mixed(self, mix: Callable[[tf.Tensor], tf.Tensor]) -> "RadialHead":
        """The head whose radial function is a linear `mix` of these heads'."""
        return RadialHead(self._geometry, [mix(link) for link in self._chain])

    @staticmethod
    def _jet(value: tf.Tensor, diagonal: tf.Tensor, rest: tf.Tensor) -> tf.Tensor:
        delta = np.eye(3).reshape(3, 3, *[1] * (len(value.shape) - 3))
        return tf.concat([barrier(value), barrier(diagonal * delta + rest)], axis=2)

    def at(self, tangents: bool) -> tf.Tensor:
        """The displacement and, if asked for, its Jacobian."""
        g, (r0, r1, _, _) = self._geometry, self._chain
        return self._jet(g.v * r0, g.c * r0, g.v * r1 * _across(g.v)) if tangents else g.v * r0

    def along(self, w: tf.Tensor) -> tf.Tensor:
        """The derivative of `at` in the direction w of d."""
        g, (r0, r1, r2, _) = self._geometry, self._chain
        vw, cw = _total(g.v * w), g.c * w
        rest = (cw * r1 + g.v * (r2 * vw)) * _across(g.v) + g.v * r1 * _across(cw)
        return self._jet(cw * r0 + g.v * (vw * r1), g.c * r1 * vw - g.q2 * g.v * w * r0, rest)

    def laplacian(self, weight: np.ndarray) -> tf.Tensor:
        """The Laplacian of `at` in d, times each pair's `weight` [i, j]."""
        g, (_, r1, r2, _) = self._geometry, self._chain
        swelling = g.swelling(self._chain)
        outer = g.swelling(self._chain[1:]) + 2 * _across(g.c) * r2 - g.q2 * r1
        diagonal = g.c * swelling - 2 * g.q2 * g.v * g.v * r1
        return self._jet(g.v * swelling, diagonal, g.v * _across(g.v) * outer) * weight.ravel()


class Counts:
    """What gates count, a (1 + r/σ) exp(-r/σ), as jets [B, 1, ·, gate, pairs].

    It has the methods of `Features`. `decays` is a exp(-r/σ), and `rates` 1/σ, [gate, 1].
    """

    def __init__(self, g: Geometry, decays: tf.Tensor, rates: np.ndarray) -> None:
        self._geometry, self._value = g, (1 + g.r * rates) * decays
        self._chain = _exponential([decays * -(rates ** (k + 2)) for k in range(3)], 1 / g.r)

    @staticmethod
    def _jet(value: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        return tf.concat([barrier(value), _across(barrier(gradient))], axis=2)

    def at(self, tangents: bool) -> tf.Tensor:
        """The counts and, if asked for, their gradients."""
        gradient = self._geometry.v * self._chain[0]
        return self._jet(self._value, gradient) if tangents else self._value

    def along(self, w: tf.Tensor) -> tf.Tensor:
        """The derivative of `at` in the direction w of d."""
        g, (r1, r2, _) = self._geometry, self._chain
        vw = _total(g.v * w)
        return self._jet(vw * r1, g.c * w * r1 + g.v * (vw * r2))

    def laplacian(self, weight: np.ndarray) -> tf.Tensor:
        """The Laplacian of `at` in d, times each pair's `weight` [i, j]."""
        g, (r1, r2, _) = self._geometry, self._chain
        return self._jet(g.trace * r1 + g.v2 * r2, g.v * g.swelling(self._chain)) * weight.ravel()
