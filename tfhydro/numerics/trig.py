"""Sines of angles in turns, and casts between real and complex numbers."""

import math

import tensorflow as tf

from tfhydro.numerics.derivatives import hand_derivative, in_kernel
from tfhydro.numerics.fusion import barrier

_TAYLOR = [(-1) ** k * (2 * math.pi) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)]


def sin_turns(t: tf.Tensor) -> tf.Tensor:
    """sin(2πt). In a kernel a polynomial, as XLA does not vectorise its own sine on a CPU."""
    if t.dtype == tf.float64 and not in_kernel():
        return tf.sin(2 * math.pi * t)

    @hand_derivative
    def sine(t: tf.Tensor) -> tuple:
        return _polynomial(t), lambda up: up * (2 * math.pi) * _polynomial(t + 0.25)

    return sine(t)


def _polynomial(t: tf.Tensor) -> tf.Tensor:
    t = t - tf.floor(t + 0.5)
    t = tf.maximum(tf.minimum(t, 0.5 - t), -0.5 - t)
    square, (total, *lower) = t * t, _TAYLOR[: None if t.dtype == tf.float64 else 6][::-1]
    for coefficient in lower:
        total = total * square + coefficient
    return total * t


def cos_turns(t: tf.Tensor) -> tf.Tensor:
    """cos(2πt)."""
    return sin_turns(t + 0.25)


def cas_turns(t: tf.Tensor) -> tf.Tensor:
    """Hartley's cas(2πt) = cos(2πt) + sin(2πt): the real counterpart of a plane wave."""
    return math.sqrt(2) * sin_turns(t + 0.125)


def phase_turns(t: tf.Tensor) -> tf.Tensor:
    """exp(2πit)."""
    return tf.complex(barrier(cos_turns(t)), barrier(sin_turns(t)))


def complex_type(real: tf.DType) -> tf.DType:
    """The complex type with parts of this type."""
    return tf.complex128 if real == tf.float64 else tf.complex64


def squared_modulus(x: tf.Tensor) -> tf.Tensor:
    """|x|², real."""
    return tf.math.real(x) ** 2 + tf.math.imag(x) ** 2 if x.dtype.is_complex else x * x
