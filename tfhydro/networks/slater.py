"""The product Φ of the two spins' Slater determinants, and its derivatives."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.numerics.linalg import invert, log_determinant
from tfhydro.orbitals.functions import CellBasis

_SYMMETRIC = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]
"""Where a matrix's entries are in its upper triangle."""


class Determinant(NamedTuple):
    """What defines Φ for each sample."""

    nuclei: tf.Tensor
    """[B, n, 3]."""
    twist: tf.Tensor
    """[B, 3], in units of 2π/L."""
    coefficients: tf.Tensor
    """The occupied orbitals of each spin, [B, 2, basis size, n/2]."""

    def by_spin(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The same fields with the spins as samples of their own, [2B, ...]."""
        coefficients = tf.reshape(self.coefficients, [-1, *self.coefficients.shape[2:]])
        return tf.repeat(self.nuclei, 2, axis=0), tf.repeat(self.twist, 2, axis=0), coefficients


def determinants(
    nuclei: tf.Tensor, twist: tf.Tensor, coefficients: tf.Tensor, k: tf.Tensor
) -> Determinant:
    """For occupations k [W × draws, n] on W nuclei, twists and orbitals [W, size, levels]."""
    (walkers, size, _), (batch, n) = coefficients.shape, k.shape
    columns = tf.gather(coefficients, tf.reshape(k, [walkers, -1]), axis=2, batch_dims=1)
    columns = tf.transpose(tf.reshape(columns, [walkers, size, -1, n // 2]), [0, 2, 1, 3])
    own = tf.range(batch) // (batch // walkers)
    occupied = tf.reshape(columns, [batch, 2, size, n // 2])
    return Determinant(tf.gather(nuclei, own), tf.gather(twist, own), occupied)


def log_slater(basis: CellBasis, phi: Determinant, z: tf.Tensor) -> list[tf.Tensor]:
    """ln |Φ| and the angle of Φ, [B] each, at z [B, n, 3] with the up spins first."""
    orbitals = basis.orbitals(tf.reshape(z, [-1, z.shape[1] // 2, 3]), *phi.by_spin())
    return [tf.reduce_sum(tf.reshape(x, [-1, 2]), 1) for x in log_determinant(orbitals[:, 0])]


class Slater:
    """ln |Φ| and the first two derivatives of ln Φ at z [B, n, 3], by hand.

    Each determinant serves the same number of consecutive rows of z.
    """

    def __init__(self, basis: CellBasis, phi: Determinant, z: tf.Tensor) -> None:
        self._batch, half = z.shape[0], z.shape[1] // 2
        count = phi.twist.shape[0]
        points = tf.transpose(tf.reshape(z, [count, -1, 2, half, 3]), [0, 2, 1, 3, 4])
        orbitals = basis.orbitals(tf.reshape(points, [2 * count, -1, 3]), *phi.by_spin(), 2)
        orbitals = tf.reshape(orbitals, [count, 2, 10, -1, half * half])
        self._orbitals = tf.reshape(tf.transpose(orbitals, [0, 3, 1, 2, 4]), [-1, 10, half, half])
        self._inverse, log_det, self._sign = invert(self._orbitals[:, 0])
        self.log_abs = tf.reduce_sum(tf.reshape(log_det, [-1, 2]), axis=1)

    def angle(self) -> tf.Tensor:
        """That of Φ, [B]."""
        sign = tf.reduce_prod(tf.reshape(self._sign, [-1, 2]), axis=1)
        return tf.atan2(tf.math.imag(sign), tf.math.real(sign))

    def _own(self, rows: slice) -> tf.Tensor:
        """(∂Φ)/Φ for derivatives that act on one electron, [2B, n/2, derivative]."""
        transposed = tf.linalg.matrix_transpose(self._inverse)[:, None]
        return tf.linalg.matrix_transpose(tf.reduce_sum(self._orbitals[:, rows] * transposed, -1))

    def gradient(self) -> tf.Tensor:
        """∇ ln Φ, [B, 3n]."""
        return tf.reshape(self._own(slice(1, 4)), [self._batch, -1])

    def curvature(self, jacobian: tf.Tensor) -> tf.Tensor:
        """tr(H JJᵀ) [B], with H the Hessian of ln Φ and one row of J per coordinate of x."""
        half = self._inverse.shape[-1]
        columns = tf.stack(tf.split(jacobian, 2, axis=2), axis=1)
        metric = tf.reshape(tf.matmul(columns, columns, transpose_a=True), [-1, half, 3, half, 3])
        mixed = self._orbitals[:, 1:4] @ self._inverse[:, None]  # [a, i, j]
        exchange = tf.transpose(mixed, [0, 2, 1, 3])[..., None]
        exchange *= tf.transpose(mixed, [0, 3, 2, 1])[:, :, None]
        own = tf.gather(self._own(slice(4, 10)), _SYMMETRIC, axis=2)[:, :, :, None]
        hessian = own * np.eye(half)[:, None, :, None] - exchange
        terms = hessian * tf.cast(metric, hessian.dtype)
        return tf.reduce_sum(tf.reshape(terms, [self._batch, -1]), axis=1)
