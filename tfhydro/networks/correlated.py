"""Correlated states ψ = exp(U) Φ(z), on the orbitals and occupations of the bound's states.

U is a Jastrow factor and z a pair backflow with no Jacobian, so these states are not orthogonal.
The orbitals may also move along their response to a stronger potential.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks import factors
from tfhydro.networks.factors import SHELLS, Pairs, Terms
from tfhydro.networks.slater import Determinant, Slater
from tfhydro.numerics.forms import Part
from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.kernels import compiled
from tfhydro.orbitals.functions import CellBasis
from tfhydro.physics.cell import minimum_image

# The ranges σ, between electrons in rs and from a nucleus in bohr, and which of them has the cusp.
_ELECTRONS, _ELECTRON_CUSP = np.array([0.1, 0.2, 0.4, 0.8]), 2
_NUCLEI, _NUCLEAR_CUSP = np.array([0.12, 0.24, 0.48, 0.96, 1.92]), 1
_SITE_BELLS, _SITE_TERMS = slice(2, 4), 20
_ELECTRON_BACKFLOW, _NUCLEAR_BACKFLOW = 4, 4


class State(NamedTuple):
    """A determinant, and how its coefficients change with the potential's strength."""

    phi: Determinant
    response: tf.Tensor


class Local(NamedTuple):
    """ψ at some electrons. Complex values are [B, 2]: the real part, then the imaginary."""

    log: tf.Tensor
    """ln ψ."""
    slope: tf.Tensor
    """∇ ln ψ, [B, 2, 3, n]."""
    kinetic: tf.Tensor
    """-½ ∇²ψ/ψ."""
    terms: Terms
    """Those of U, before their parameters."""
    dilation: tf.Tensor
    """ln det ∂z/∂x to second order, [B]."""


class Correlated(Part):
    """The family of states. Its parameters θ are U's, then the backflow's, then the orbitals'.

    Attributes:
        terms, size: how many parameters U has, and how many there are in all.
        cusps: θ with Kato's cusps and nothing else. No other term has a slope at contact.
    """

    def __init__(self, basis: CellBasis, rs: float, nuclei: int, precision: tf.DType) -> None:
        self.basis, self.nuclei, self.precision = basis, nuclei, precision
        self.ranges = tf.constant(rs * _ELECTRONS, precision), tf.constant(_NUCLEI, precision)
        each, bonded = 1 + len(_ELECTRONS) + SHELLS, bool(nuclei)
        self.terms = 2 * each + bonded * (1 + len(_NUCLEI) + SHELLS + _SITE_TERMS)
        self.size = self.terms + 2 * _ELECTRON_BACKFLOW + bonded * (_NUCLEAR_BACKFLOW + 1)
        self.cusps = np.zeros(self.size)
        self.cusps[[0, each, 2 * each]] = 0.5, 0.25, -1.0 * bonded

    @compiled
    def __call__(self, theta: tf.Tensor, state: State, x: tf.Tensor) -> Local:
        """At x [B, n, 3], up spins first. Each state serves the same number of consecutive rows."""
        (batch, n, _), (phi, response), dtype = x.shape, state, self.precision
        theta, x = tf.cast(theta, dtype), tf.cast(x, dtype)
        jastrow, among, rest = tf.split(theta, [self.terms, 2 * _ELECTRON_BACKFLOW, -1])
        pairs, up = self._pairs(x, x, self.ranges[0]), np.arange(n) < n // 2
        terms = [factors.electron_terms(pairs, _ELECTRON_CUSP)]
        strengths = tf.gather(tf.reshape(among, [-1, 2]), (up[:, None] == up) * 1, axis=1)
        moved, swollen, blocks = pairs.displacement(barrier(strengths))
        sums = [factors.over_sources(part)[..., 0, :] for part in (moved, 2 * swollen, blocks)]
        if self.nuclei:
            nuclei = tf.cast(phi.nuclei, dtype)
            bonds = self._pairs(nuclei, nuclei, self.ranges[1])
            pairs = self._pairs(
                x, tf.repeat(nuclei, batch // nuclei.shape[0], axis=0), self.ranges[1]
            )
            terms.append(factors.nuclear_terms(pairs, _NUCLEAR_CUSP))
            terms.append(factors.site_terms(pairs, bonds, _SITE_BELLS))
            parts = zip(sums, pairs.displacement(rest[:-1, None, None]), strict=True)
            sums = [total + factors.over_sources(part)[..., 0, :] for total, part in parts]
            change = tf.cast(rest[-1], response.dtype) * response
            phi = phi._replace(coefficients=phi.coefficients + change)
        moved, swollen, own = sums
        strain = tf.transpose(own[..., None] * np.eye(n) - blocks, [0, 3, 1, 4, 2])
        strain = barrier(tf.reshape(strain, [batch, 3 * n, 3 * n]))
        jacobian = strain + np.eye(3 * n)
        slater = Slater(self.basis, phi, x + tf.linalg.matrix_transpose(moved))

        def apart(z: tf.Tensor) -> tf.Tensor:
            return tf.stack([tf.math.real(z), tf.math.imag(z)], axis=1)

        def by_axis(rows: tf.Tensor) -> tf.Tensor:
            return tf.linalg.matrix_transpose(tf.reshape(rows, [batch, 2, n, 3]))

        g, real = apart(slater.gradient()), tf.constant([1, 0], dtype)
        u = factors.joined(terms)
        u_slope = jastrow[None] @ tf.reshape(u.gradient, [batch, -1, 3 * n])
        slope = (
            by_axis(barrier(barrier(g) @ strain) + g)
            + tf.reshape(u_slope, [batch, 1, 3, n]) * real[:, None, None]
        )
        a, b = tf.unstack(barrier(tf.reshape(slope, [batch, 2, -1])), axis=1)
        laplacian = tf.reduce_sum(tf.stack([a * a - b * b, 2 * a * b], axis=1), axis=2)
        laplacian += tf.reduce_sum(by_axis(g) * swollen[:, None], axis=[2, 3])
        laplacian += apart(slater.curvature(jacobian)) + u.laplacian @ jastrow[:, None] * real
        log = tf.stack([slater.log_abs, slater.angle()], axis=1) + u.value @ jastrow[:, None] * real
        rows = tf.reshape(strain, [batch, 1, -1])
        dilation = (
            tf.einsum("baai->b", own) - 0.5 * tf.matmul(rows, rows, transpose_b=True)[:, 0, 0]
        )
        return Local(log, slope, -0.5 * laplacian, u, dilation)

    def _pairs(self, targets: tf.Tensor, sources: tf.Tensor, ranges: tf.Tensor) -> Pairs:
        x, y = (tf.linalg.matrix_transpose(points) for points in (targets, sources))
        L, distinct = tf.cast(self.basis.L, x.dtype), np.ones((y.shape[2], x.shape[2]))
        distinct -= np.eye(len(distinct)) if targets is sources else 0
        return Pairs(barrier(minimum_image(x[:, :, None] - y[..., None], L)), L, distinct, ranges)
