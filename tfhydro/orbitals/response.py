"""How occupied orbitals change when the potential grows against the kinetic energy."""

import tensorflow as tf

from tfhydro.numerics.kernels import compiled
from tfhydro.orbitals.functions import CellBasis
from tfhydro.orbitals.integrals import one_body

_CLOSEST = 0.15
"""Ha. Closer levels hardly mix: they are about equally full, so their mixing would be noise."""


@compiled
def response(
    basis: CellBasis,
    nuclei: tf.Tensor,
    twist: tf.Tensor,
    coefficients: tf.Tensor,
    levels: tf.Tensor,
    k: tf.Tensor,
) -> tf.Tensor:
    """∂/∂h of the orbitals k [B, n] of K + (1 + h)V, to first order, as [B, 2, size, n/2].

    A cell that is larger by 1 + h has these orbitals, in scaled coordinates.
    """
    occupied = tf.gather(coefficients, k, axis=2, batch_dims=1)
    change = tf.zeros_like(occupied)
    if basis.atomic:
        kinetic = one_body(basis, nuclei, twist).kinetic
        gaps = levels[:, :, None] - tf.gather(levels, k, batch_dims=1)[:, None]
        mixing = tf.cast(gaps / (gaps * gaps + _CLOSEST**2), occupied.dtype)
        change = coefficients @ (
            tf.matmul(coefficients, kinetic @ occupied, adjoint_a=True) * mixing
        )
    return tf.stack(tf.split(change, 2, axis=2), axis=1)
