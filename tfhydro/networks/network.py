"""What the three networks share: named weights, read as one flat vector."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfhydro.numerics.derivatives import hand_derivative
from tfhydro.numerics.forms import Part
from tfhydro.numerics.fusion import barrier

Weights = Mapping[str, tf.Tensor]
"""Named weights with a leading axis: 1, or one copy per sample when scores are wanted."""


class Network(tf.Module, Part):
    """Holds variables, float64 unless given. Kernels take their flat vector, in `precision`.

    Attributes:
        block: its name, with which those of its variables begin.
        names, shapes, weights: of the variables, in the order of the flat vector.
        size: its length.
        cusps: the conditions that the rows of its radial heads must keep, if any.
    """

    block: str
    cusps = np.zeros((0, 0))

    def __init__(self, arrays: Mapping[str, np.ndarray | tf.Variable], precision: tf.DType) -> None:
        super().__init__(self.block)
        self.names = tuple(arrays)
        with self.name_scope:
            self.weights = tuple(
                x if isinstance(x, tf.Variable) else tf.Variable(x, dtype=tf.float64, name=name)
                for name, x in arrays.items()
            )
        self.shapes = tuple(tuple(x.shape) for x in self.weights)
        self.precision = precision
        self.size = sum(map(math.prod, self.shapes))

    def contents(self) -> dict[str, Any]:
        """Without the variables, and without what tf.Module keeps for itself."""
        return {k: v for k, v in vars(self).items() if k != "weights" and not k.startswith("_")}

    def flat(self, dtype: tf.DType | None = None) -> tf.Tensor:
        """The current weights, [size], by default in `precision`."""
        parts = [tf.cast(tf.reshape(weight, [-1]), tf.float64) for weight in self.weights]
        return tf.cast(tf.concat(parts, axis=0) if parts else [], dtype or self.precision)

    def unpack(self, flat: tf.Tensor, copies: int = 1) -> dict[str, tf.Tensor]:
        """Named weights. A gradient in per-sample copies is the per-sample gradient."""
        parts = tf.split(flat, [math.prod(shape) for shape in self.shapes])
        return {
            name: tf.broadcast_to(tf.reshape(part, shape), [copies, *shape])
            for name, part, shape in zip(self.names, parts, self.shapes, strict=True)
        }


def dtype_of(weights: Weights) -> tf.DType:
    """The precision that they share."""
    return next(iter(weights.values())).dtype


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


def dense_layers(
    rng: np.random.Generator, layers: Mapping[str, tuple[int, int]], scale: Callable[[int], float]
) -> dict[str, np.ndarray]:
    """Normal weights with the standard deviation `scale(inputs)`, and zero biases."""
    arrays = {}
    for name, (inputs, outputs) in layers.items():
        arrays[f"{name}/w"] = scale(inputs) * rng.normal(size=(inputs, outputs))
        arrays[f"{name}/b"] = np.zeros(outputs)
    return arrays
