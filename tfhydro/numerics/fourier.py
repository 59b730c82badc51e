"""Fourier transforms of cubes as real matrix products.

XLA's FFT on a CPU blocks a worker thread until other workers have finished, so kernels that run
side by side can deadlock in it. On a training grid the products are no slower.
"""

import numpy as np
import tensorflow as tf


def _along_axes(parts: tf.Tensor, sign: int, outputs: int) -> tf.Tensor:
    """Σ x exp(sign 2πi m·j/side) of [B, x, y, parts, z], keeping `outputs` of its two parts."""
    batch, side = parts.shape[:2]
    angle = sign * 2 * np.pi / side * np.outer(np.arange(side), np.arange(side))
    matrix = np.block([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    for count in (2, 2, outputs):
        rows = tf.reshape(parts, [batch * side**2, -1])
        rows @= tf.constant(matrix[: rows.shape[1], : count * side], rows.dtype)
        parts = tf.transpose(tf.reshape(rows, [batch, side, side, count, side]), [0, 4, 1, 3, 2])
    return parts


def analyse(field: tf.Tensor, side: int) -> tf.Tensor:
    """The Fourier coefficients of real fields [..., side³], in FFT order."""
    parts = _along_axes(tf.reshape(field, [-1, side, side, 1, side]), -1, 2) / side**3
    return tf.reshape(tf.complex(*tf.unstack(parts, axis=3)), field.shape)


def synthesise(spectrum: tf.Tensor, side: int) -> tf.Tensor:
    """The real part of the fields [..., side³] with these coefficients."""
    cube = tf.reshape(spectrum, [-1, side, side, side])
    parts = tf.stack([tf.math.real(cube), tf.math.imag(cube)], axis=3)
    return tf.reshape(_along_axes(parts, 1, 1), spectrum.shape)
