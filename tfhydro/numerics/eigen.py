"""Eigenvectors over a batch."""

from collections.abc import Callable

import tensorflow as tf

from tfhydro.numerics.xla import private_ops

_SWEEPS, _TOLERANCE = 30, 1e-15


@tf.function(jit_compile=True, autograph=False)
def _jacobi(solve: Callable[..., tuple], matrices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    # `tf.linalg.eigh` would stop with 1e-6 of the norm left off the diagonal, even in float64.
    # Dividing by small overlaps magnifies that into orbitals that are not orthonormal.
    _, vectors = solve(matrices, lower=True, max_iter=_SWEEPS, epsilon=_TOLERANCE)
    vectors = tf.ensure_shape(vectors, matrices.shape)
    # XLA's eigenvalues of a complex matrix come back garbled, so take Rayleigh quotients.
    return tf.reduce_sum(tf.math.conj(vectors) * (matrices @ vectors), axis=1), vectors


def eigh(matrices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Real ascending eigenvalues [B, N] and orthonormal eigenvectors. Call it between kernels.

    The native op takes one matrix at a time, which is fastest for the chunks of one that a CPU
    uses. Larger chunks take XLA's batched Jacobi method, unless the cache is off.

    Solving for the lowest levels alone would not pay: in the bases of cold runs, LAPACK finds a
    fifth of them only 5 to 15% sooner than all, and all of them take a third of the orbitals' time.
    """
    # The native op raises on a NaN. Such a sample is caught later, by its other values.
    finite = tf.math.is_finite(tf.math.real(matrices))
    matrices = tf.where(finite, matrices, tf.zeros([], matrices.dtype))
    if matrices.shape[0] != 1 and (ops := private_ops()):
        values, vectors = _jacobi(ops.xla_self_adjoint_eig, matrices)
    else:
        values, vectors = tf.linalg.eigh(matrices)
    return tf.math.real(values), vectors
