"""What the three networks share: named weights, read as one flat vector."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfhydro.numerics.derivatives import hand_derivative
from tfhydro.numerics.fusion import barrier

Weights = Mapping[str, tf.Tensor]
"""Named weights with a leading axis: 1, or one copy per sample when scores are wanted."""


class Network(tf.Module):
    """Holds float64 variables. Kernels take their flat vector, and compute in `precision`."""

    def __init__(self, arrays: Mapping[str, np.ndarray], precision: tf.DType) -> None:
        super().__init__()
        self.names = tuple(arrays)
        self.weights = tuple(tf.Variable(array, dtype=tf.float64) for array in arrays.values())
        self.precision = precision
        self.size = sum(array.size for array in arrays.values())

    def flat(self) -> tf.Tensor:
        """The current weights, [size]."""
        parts = [tf.reshape(weight, [-1]) for weight in self.weights]
        return tf.cast(tf.concat(parts, axis=0) if parts else [], self.precision)

    def unpack(self, flat: tf.Tensor, copies: int = 1) -> dict[str, tf.Tensor]:
        """Named weights. A gradient in per-sample copies is the per-sample gradient."""
        parts = tf.split(flat, [weight.shape.num_elements() for weight in self.weights])
        return {
            name: tf.broadcast_to(tf.reshape(part, weight.shape), [copies, *weight.shape])
            for name, part, weight in zip(self.names, parts, self.weights, strict=True)
        }


def scope(weights: Weights, prefix: str) -> dict[str, tf.Tensor]:
    """The weights whose names start with `prefix`, without it."""
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def pack(gradients: Sequence[tf.Tensor]) -> tf.Tensor:
    """Per-sample gradients of named weights as rows of scores, [B, size]."""
    return tf.concat([tf.reshape(part, [part.shape[0], -1]) for part in gradients], axis=1)


@hand_derivative
def _tall_product(x: tf.Tensor, w: tf.Tensor) -> tuple:
    def backward(up: tf.Tensor) -> tuple:
        # XLA's fast CPU product takes no transposed first factor.
        return tf.matmul(up, w, transpose_b=True), barrier(tf.linalg.matrix_transpose(x)) @ up

    return x @ w, backward


def product(x: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    """x @ w, with a quicker gradient in w when x has many rows."""
    tall = x.shape[-2] > 256 and x.shape[:-2] == w.shape[:-2]
    return _tall_product(x, w) if tall else x @ w


def linear(x: tf.Tensor, w: tf.Tensor, b: tf.Tensor | None = None) -> tf.Tensor:
    """x @ w + b over the last axis of x [B, ..., in], with w [B or 1, in, out]."""
    rows = product(tf.reshape(x, [w.shape[0], -1, x.shape[-1]]), w)
    return tf.reshape(rows if b is None else rows + b[:, None], [*x.shape[:-1], w.shape[-1]])


def dense_layer(
    rng: np.random.Generator, name: str, inputs: int, outputs: int, scale: float
) -> dict[str, np.ndarray]:
    """Normal weights with standard deviation `scale`, and zero biases."""
    return {f"{name}/w": scale * rng.normal(size=(inputs, outputs)), f"{name}/b": np.zeros(outputs)}
