"""Exact overlap and kinetic matrices, from the basis functions' Fourier series along each axis."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.linalg import real_matmul
from tfhydro.numerics.trig import phase_turns
from tfhydro.orbitals.functions import CellBasis


class OneBody(NamedTuple):
    """Overlap and kinetic matrices, [B, size, size], in float64 or complex128."""

    overlap: tf.Tensor
    kinetic: tf.Tensor


def series(
    basis: CellBasis, nuclei: tf.Tensor, twist: tf.Tensor, highest: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each primitive's factor along each axis as Σ_m c_m exp(iκ_m x), for |m| ≤ `highest`.

    Returns c [B, xyz, nucleus, primitive, m] and κ = 2π(m + twist)/L, which broadcasts with it.
    """
    assert basis.atomic
    alpha, power = basis.atomic.exponents[:, None], basis.atomic.powers[:, None, :, None]
    m = twist[:, :, None, None, None] + np.arange(-highest, highest + 1.0)
    kappa = m * (2 * math.pi / basis.L)
    size = tf.exp(-(kappa**2) / (4 * alpha)) * (1 / basis.L * np.sqrt(math.pi / alpha))
    shape = tf.complex(size * (1 - power), -size * kappa * (power / (2 * alpha)))
    centres = tf.transpose(nuclei, [0, 2, 1])[..., None, None] / basis.L
    return barrier(barrier(shape) * phase_turns(-m * centres)), kappa


def one_body(basis: CellBasis, nuclei: tf.Tensor, twist: tf.Tensor) -> OneBody:
    """The matrices for nuclei [B, n, 3] and twists [B, 3]."""
    assert basis.atomic
    batch, field, highest = nuclei.shape[0], basis.field(), basis.order
    c, kappa = series(basis, nuclei, twist, highest)
    contraction = tf.constant(basis.atomic.contraction, field)
    primitives = len(basis.atomic.exponents)

    def products(f: tf.Tensor) -> list[tf.Tensor]:
        f = tf.reshape(f, [batch, 3, -1, f.shape[-1]])
        if not basis.twisted:
            f = tf.math.real(f) - tf.math.imag(f)  # Hartley coefficients of a real function
        sums = real_matmul(tf.math.conj(f), tf.linalg.matrix_transpose(f))
        return tf.unstack(tf.cast(basis.L, field) * sums, axis=1)

    def contract(matrix: tf.Tensor) -> tf.Tensor:
        """Turn the columns from primitives into functions, and transpose."""
        columns = tf.reshape(matrix, [-1, primitives]) @ contraction
        return tf.linalg.matrix_transpose(tf.reshape(columns, [batch, -1, basis.gaussians]))

    sx, sy, sz = products(c)
    tx, ty, tz = products(c * tf.complex(tf.zeros_like(kappa), kappa))
    overlap = contract(contract(sx * sy * sz))
    kinetic = contract(contract(0.5 * (tx * sy * sz + sx * ty * sz + sx * sy * tz)))
    if not len(basis.waves):
        return OneBody(overlap, kinetic)

    x, y, z = (tf.gather(c[:, a], basis.waves[:, a] + highest, axis=-1) for a in range(3))
    on_waves = tf.reshape(x * y * z * tf.cast(basis.L**1.5, x.dtype), [batch, -1, len(basis.waves)])
    energies = tf.cast(wave_energies(basis, twist), tf.complex128)

    def to_hartley(f: tf.Tensor) -> tf.Tensor:
        f = (0.5 + 0.5j) * f + (0.5 - 0.5j) * tf.reverse(f, [2])
        f = tf.linalg.matrix_transpose(f if basis.twisted else tf.math.real(f))
        return tf.linalg.matrix_transpose(contract(f))

    mirrored = tf.reverse(energies, [1])
    among_waves = tf.linalg.diag(0.5 * (energies + mirrored))
    among_waves += tf.reverse(tf.linalg.diag(0.5j * (energies - mirrored)), [2])
    among_waves = among_waves if basis.twisted else tf.math.real(among_waves)
    identity = tf.eye(len(basis.waves), batch_shape=[batch], dtype=field)
    return OneBody(
        hermitian(overlap, to_hartley(on_waves), identity),
        hermitian(kinetic, to_hartley(on_waves * energies[:, None]), among_waves),
    )


def wave_energies(basis: CellBasis, twist: tf.Tensor) -> tf.Tensor:
    """½|k + G|² of each wave vector, [B, count]."""
    kappa = (twist[:, None] + basis.waves) * (2 * math.pi / basis.L)
    return 0.5 * tf.reduce_sum(kappa**2, axis=-1)


def hermitian(upper: tf.Tensor, across: tf.Tensor, lower: tf.Tensor) -> tf.Tensor:
    """The block matrix [[upper, across†], [across, lower]]."""
    top = tf.concat([upper, tf.linalg.adjoint(across)], axis=2)
    return tf.concat([top, tf.concat([across, lower], axis=2)], axis=1)
