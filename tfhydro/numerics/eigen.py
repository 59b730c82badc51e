"""Eigenvectors over a batch."""

import tensorflow as tf


@tf.function(jit_compile=True, autograph=False)
def _batched_eigh(matrices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    # XLA's eigenvalues of a complex matrix come back garbled, so take Rayleigh quotients.
    _, vectors = tf.linalg.eigh(matrices)
    for _ in range(2):  # Newton-Schulz steps square the departure from orthonormality.
        vectors = 1.5 * vectors - 0.5 * vectors @ tf.matmul(vectors, vectors, adjoint_a=True)
    return tf.reduce_sum(tf.math.conj(vectors) * (matrices @ vectors), axis=1), vectors


def eigh(matrices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Real ascending eigenvalues [B, N] and orthonormal eigenvectors. Call it between kernels.

    The native op takes one matrix at a time, which is fastest for the chunks of one that a CPU
    uses. Larger chunks take XLA's batched Jacobi method, made orthonormal again.
    """
    # The native op raises on a NaN. Such a sample is caught later, by its other values.
    finite = tf.math.is_finite(tf.math.real(matrices))
    matrices = tf.where(finite, matrices, tf.zeros([], matrices.dtype))
    values, vectors = (tf.linalg.eigh if matrices.shape[0] == 1 else _batched_eigh)(matrices)
    return tf.math.real(values), vectors
