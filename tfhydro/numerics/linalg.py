"""Matrix products, inverses and determinants over a batch."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.kernels import compiled

_BLOCK = 6  # It divides 3n.


def real_matmul(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """a @ b as one real product, which XLA does several times faster. Only a may be real alone."""
    if not b.dtype.is_complex:
        return a @ b
    real, imaginary = tf.math.real(b), tf.math.imag(b)
    b = tf.concat([real, imaginary], axis=-1)
    if a.dtype.is_complex:
        a = tf.concat([tf.math.real(a), tf.math.imag(a)], axis=-1)
        b = tf.concat([b, tf.concat([-imaginary, real], axis=-1)], axis=-2)
    return tf.complex(*tf.split(barrier(a) @ barrier(b), 2, axis=-1))


class Inverse(NamedTuple):
    """A⁻¹, ln |det A| and det A / |det A|."""

    matrix: tf.Tensor
    log_det: tf.Tensor
    sign: tf.Tensor


@compiled
def invert(matrices: tf.Tensor) -> Inverse:
    """Gauss-Jordan elimination with partial pivoting of real or complex [B, N, N] matrices.

    It runs over the whole batch at once and compiles, which TensorFlow's own LU does not.
    """
    batch, size, dtype = matrices.shape[0], matrices.shape[-1], matrices.dtype
    index = tf.range(size)

    def eliminate(k: tf.Tensor, a: tf.Tensor, place: tf.Tensor, pivots: tf.Tensor) -> tuple:
        row = tf.gather(a, k, axis=1)
        free = place < 0
        magnitude = tf.abs(tf.math.real(row)) + tf.abs(tf.math.imag(row))
        best = tf.argmax(tf.where(free, magnitude, -1), axis=1, output_type=tf.int32)
        in_column, in_row = index == best[:, None], index == k
        column = tf.gather(a, best, axis=2, batch_dims=1)
        pivot = tf.gather(row, best, axis=1, batch_dims=1)[:, None]
        row = (tf.where(in_column, tf.ones([], dtype), row) / pivot)[:, None, :]
        a = tf.where(in_column[:, None, :], tf.zeros([], dtype), a) - column[:, :, None] * row
        a = tf.where(in_row[:, None], row, a)
        return k + 1, a, tf.where(in_column, k, place), tf.where(in_row, pivot, pivots)

    start = (0, matrices, tf.fill([batch, size], -1), tf.ones([batch, size], dtype))
    _, a, place, pivots = tf.while_loop(lambda k, *_: k < size, eliminate, start)
    # Column j held the pivot of row place[j].
    order = tf.argmax(tf.cast(place[:, None, :] == index[:, None], tf.int32), axis=2)
    inverse = tf.gather(tf.gather(a, place, axis=1, batch_dims=1), order, axis=2, batch_dims=1)
    crossed = (place[:, :, None] > place[:, None, :]) & (index[:, None] < index)
    parity = 1 - 2 * (tf.reduce_sum(tf.cast(crossed, tf.int32), axis=[1, 2]) % 2)
    moduli = tf.abs(pivots)
    sign = tf.reduce_prod(pivots / tf.cast(moduli, dtype), axis=1) * tf.cast(parity, dtype)
    return Inverse(inverse, tf.reduce_sum(tf.math.log(moduli), axis=1), sign)


@compiled
def invert_near_identity(matrices: tf.Tensor) -> Inverse:
    """`invert` for real matrices that need no pivoting, such as the Jacobian of a mild map.

    It eliminates a block of columns at a time, by matrix products. With E the block's columns of
    the identity and P its diagonal part, a step takes A to A - (AE - E) P⁻¹ (EᵀA + Eᵀ).
    """
    batch, size, dtype = matrices.shape[0], matrices.shape[-1], matrices.dtype
    width = math.gcd(size, _BLOCK)

    def eliminate(k: tf.Tensor, a: tf.Tensor, log_det: tf.Tensor, sign: tf.Tensor) -> tuple:
        unit = tf.one_hot(k + tf.range(width), size, dtype=dtype)
        rows = tf.slice(a, [0, k, 0], [batch, width, size])
        columns = tf.slice(a, [0, 0, k], [batch, size, width]) - tf.transpose(unit)
        block, det = tf.slice(rows, [0, 0, k], [batch, width, width]), 1
        for i, e in enumerate(np.eye(width)):
            pivot = block[:, i : i + 1, i : i + 1]
            change = (block[:, :, i : i + 1] - e[:, None]) * (block[:, i : i + 1] + e) / pivot
            block, det = barrier(block - change), det * pivot[:, 0, 0]
        a -= barrier(columns) @ barrier(block @ barrier(rows + unit))
        return k + width, a, log_det + tf.math.log(tf.abs(det)), sign * tf.sign(det)

    start = (0, matrices, tf.zeros([batch], dtype), tf.ones([batch], dtype))
    return Inverse(*tf.while_loop(lambda k, *_: k < size, eliminate, start)[1:])


def log_determinant(matrices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """ln |det A| and the angle of det A, [B] each, which TensorFlow can differentiate.

    With A₀ = A frozen, X = A₀⁻¹(A - A₀) is zero, and ln det A = ln det A₀ + tr ln(1 + X). The
    series is kept up to X⁴, so derivatives are exact up to the fourth.
    """
    frozen = tf.stop_gradient(matrices)
    inverse = invert(frozen)
    x = inverse.matrix @ (matrices - frozen)
    square = x @ x
    rest = square * tf.linalg.matrix_transpose(x / 3 - square / 4)
    series = tf.reduce_sum(rest + (x - square / 2) * tf.eye(x.shape[-1], dtype=x.dtype), [1, 2])
    angle = tf.math.angle(tf.cast(inverse.sign, tf.complex128))
    return inverse.log_det + tf.math.real(series), angle + tf.math.imag(series)
