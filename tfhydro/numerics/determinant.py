"""A log determinant that TensorFlow can differentiate, phase included."""

import tensorflow as tf

from tfhydro.numerics.linalg import invert


def log_determinant(matrices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """ln |det A| and the angle of det A, [B] each, for real or complex A [B, N, N].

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
