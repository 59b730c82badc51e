"""The terms of a Jastrow factor and of a pair backflow, with their derivatives by hand.

Each is linear in its parameters, and a sum over pairs of functions of the periodic distance.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks.pairs import Geometry
from tfhydro.numerics.fusion import barrier

SHELLS = 4
"""Of the longest density waves."""


class Terms(NamedTuple):
    """Functions of all electrons: values [B, F], gradients [B, F, 3, n] and Laplacians [B, F]."""

    value: tf.Tensor
    gradient: tf.Tensor
    laplacian: tf.Tensor


class Pairs:
    """The pairs of sources j and electrons i, as arrays [B, F, ·, j, i].

    Attributes:
        bell: the chain of (1 + r/σ) exp(-r/σ) for each of the `ranges` σ, as `Geometry` has it.
    """

    def __init__(self, d: tf.Tensor, L: tf.Tensor, distinct: np.ndarray, ranges: tf.Tensor) -> None:
        """From the separations d [B, 3, j, i]."""
        g = Geometry(tf.reshape(d, [d.shape[0], 3, 1, -1]), L, distinct.ravel())
        shape, self.q2, self.distinct = (d.shape[0], 1, -1, *distinct.shape), g.q2, distinct
        self.v, self.c, self.r, self.v2, self.trace = (
            tf.reshape(x, shape) for x in (g.v, g.c, g.r, g.v2, g.trace)
        )
        self.rate, self.inverse = 1 / ranges[:, None, None, None], barrier(1 / self.r)
        self.decay = barrier(tf.exp(-self.r * self.rate) * distinct)
        slope = -(self.rate**2) * self.decay
        self.bell = (1 + self.r * self.rate) * self.decay, slope, -slope * self.rate * self.inverse

    def _jet(self, r0: tf.Tensor, r1: tf.Tensor, r2: tf.Tensor) -> tf.Tensor:
        """A radial function's value, gradient and Laplacian, [B, F, 5, j, i]."""
        parts = r0, self.v * r1, self.trace * r1 + self.v2 * r2
        return tf.concat([barrier(part) for part in parts], axis=2)

    def jets(self, cusp: int) -> tf.Tensor:
        """Of a function with slope one at contact and range number `cusp`, the bells and waves."""
        decay, rate, u = self.decay[:, cusp : cusp + 1], self.rate[cusp], self.inverse
        sharp = self._jet(-decay / rate, decay * u, -decay * (rate + u) * u * u)
        return tf.concat([sharp, self._jet(*self.bell), self._waves()], axis=1)

    def _waves(self) -> tf.Tensor:
        """Σ cos(2π m·d/L) over the shells m² = 1 to 4, each up to a factor."""
        c, slope = self.c, -self.q2 * self.v
        after, before = (barrier(tf.gather(c, np.roll(range(3), k), axis=2)) for k in (1, 2))
        x, y, z = tf.split(c, 3, axis=2)
        values = x + y + z, x * y + y * z + z * x, x * y * z, 2 * (x * x + y * y + z * z) - 3
        slopes = slope, slope * (after + before), slope * after * before, 4 * slope * c
        jets = [
            tf.concat([barrier(x * self.distinct) for x in (f, df, -m2 * self.q2 * f)], axis=2)
            for m2, (f, df) in enumerate(zip(values, slopes, strict=True), 1)
        ]
        return tf.concat(jets, axis=1)

    def swelling(self, r0: tf.Tensor, r1: tf.Tensor, r2: tf.Tensor) -> tf.Tensor:
        """∇²(v R) for a radial function's chain."""
        return self.v * (-self.q2 * r0 + (2 * self.c + self.trace) * r1 + self.v2 * r2)

    def displacement(self, strengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """v R and its Laplacian [B, 3, j, i], and its Jacobian [B, 3, 3, j, i].

        R is a sum of the last bells and a constant, with `strengths` [F, j or 1, i or 1].
        """
        count = strengths.shape[0] - 1
        r0, r1, r2 = (
            barrier(tf.add_n([x[:, k - count, None] * strengths[k] for k in range(count)]))
            for x in self.bell
        )
        r0 += strengths[-1] * self.distinct
        across = tf.reshape(self.v, [self.v.shape[0], 3, 1, *self.distinct.shape])
        jacobian = self.c * r0 * np.eye(3)[..., None, None] + self.v * r1 * across
        return (self.v * r0)[:, 0], self.swelling(r0, r1, r2)[:, 0], barrier(jacobian)


def over_sources(x: tf.Tensor, groups: int = 1) -> tf.Tensor:
    """[..., j, i] summed over each of some equal groups of j, [..., groups, i]."""
    rows = barrier(tf.reshape(x, [-1, x.shape[-2] // groups, x.shape[-1]]))
    return tf.reshape(barrier(tf.reduce_sum(rows, axis=1)), [*x.shape[:-2], groups, -1])


def _terms(jets: tf.Tensor, share: float) -> Terms:
    """From each electron's sum [B, F, 5, i], of whose value it owns this share."""
    value, laplacian = (tf.reduce_sum(jets[:, :, row], axis=2) for row in (0, 4))
    return Terms(share * value, jets[:, :, 1:4], laplacian)


def electron_terms(pairs: Pairs, cusp: int) -> Terms:
    """The sums of `Pairs.jets` over electrons of opposite spin, and then of the same."""
    up, down = tf.unstack(over_sources(pairs.jets(cusp), 2), axis=3)
    is_up = np.arange(up.shape[-1]) < up.shape[-1] // 2
    return _terms(tf.concat([tf.where(is_up, down, up), tf.where(is_up, up, down)], axis=1), 0.5)


def nuclear_terms(pairs: Pairs, cusp: int) -> Terms:
    """The sums of `Pairs.jets` over electrons and nuclei."""
    return _terms(over_sources(pairs.jets(cusp))[:, :, :, 0], 1.0)


def site_terms(pairs: Pairs, bonds: Pairs, bells: slice) -> Terms:
    """Three-body terms Σ_I m_I·m'_I, of the moments of what surrounds each nucleus I.

    A moment is Σ R or Σ v R for a bell R. The charge's moments are multiplied with each other and
    with those of the other nuclei, in `bonds`, and the spin's with each other. So an atom may
    repel a second electron, polarise towards its partner, and differ inside a molecule.
    """
    batch, (sites, n) = pairs.r.shape[0], pairs.distinct.shape
    r0, r1, r2 = chain = [x[:, bells] for x in pairs.bell]
    count, spin = r0.shape[1], np.where(np.arange(n) < n // 2, 1.0, -1.0)
    v, c = (tf.expand_dims(x, 2) for x in (pairs.v, pairs.c))
    across = tf.reshape(v, [batch, 1, 3, 1, sites, n])
    slopes = c * r0[:, :, None] * np.eye(3)[..., None, None] + v * r1[:, :, None] * across
    ends = [barrier(x)[:, :, :, None] for x in (pairs.v * r0, pairs.swelling(*chain))]
    dipoles = tf.concat([ends[0], barrier(slopes), ends[1]], axis=3)
    near = bonds.bell[0][:, bells]
    found = []
    for jets, fixed in ((pairs._jet(r0, r1, r2)[:, :, None], near), (dipoles, bonds.v * near)):
        # Axes from here on: [B, bell, derivative, component and nucleus, electron].
        jets = tf.reshape(tf.transpose(jets, [0, 1, 3, 2, 4, 5]), [batch, count, 5, -1, n])
        jets = barrier(jets)
        own = tf.transpose(jets[:, :, 0] @ tf.constant(np.c_[spin**2, spin], v.dtype), [0, 3, 1, 2])
        fixed = tf.reshape(tf.reduce_sum(fixed, axis=-1), [fixed.shape[0], 1, count, -1])
        fixed = tf.repeat(fixed, batch // fixed.shape[0], axis=0)
        moments = tf.reshape(tf.concat([own, fixed], axis=1), [batch, 1, 1, 3 * count, -1])
        # Σ_I of a moment times an electron's jet: [B, kind of moment, its bell, bell, 5, i].
        sums = tf.reshape(barrier(moments) @ jets, [batch, count, 5, 3, count, n])
        charge, spins, bonded = tf.unstack(tf.transpose(sums, [3, 0, 4, 1, 2, 5]))
        rows = tf.reshape(jets[:, :, 1:4], [batch, count, -1])
        crossed = tf.reshape(tf.matmul(rows, rows, transpose_b=True), [batch, -1])
        upper = np.flatnonzero(np.triu(np.ones((count, count))))
        for one in (charge, spins * spin):
            both = tf.reshape(one + tf.transpose(one, [0, 2, 1, 3, 4]), [batch, -1, 5, n])
            terms = _terms(both, 0.5)
            terms = terms._replace(laplacian=terms.laplacian + 2 * crossed)
            found.append(Terms(*(tf.gather(x, upper, axis=1) for x in terms)))
        found.append(_terms(tf.reshape(bonded, [batch, -1, 5, n]), 1.0))
    return joined(found)


def joined(terms: list[Terms]) -> Terms:
    """One after another."""
    return Terms(*(tf.concat(parts, axis=1) for parts in zip(*terms, strict=True)))
