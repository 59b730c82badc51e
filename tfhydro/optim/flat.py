"""Any nest of variables, seen as one vector."""

import math
from typing import Any

import tensorflow as tf

from tfhydro.errors import InputError


def as_real(value: Any) -> tf.Tensor:
    """Convert to a tensor. Arrays keep their type, and Python numbers become float64."""
    if isinstance(value, int | float | list | tuple):
        tensor = tf.convert_to_tensor(value, dtype_hint=tf.float64)
    else:
        tensor = tf.convert_to_tensor(value)
    if tensor.dtype.is_complex:
        raise InputError("expected real numbers; pass real and imaginary parts as two channels")
    return tensor


def as_float64(value: Any) -> tf.Tensor:
    """Convert to float64, without passing Python numbers through float32."""
    return tf.cast(as_real(value), tf.float64)


def _open_layer(leaf: Any) -> Any:
    if not hasattr(leaf, "trainable_variables"):
        return leaf
    if not getattr(leaf, "built", True):
        raise InputError(f"layer {leaf.name} is not built, so it has no weights yet")
    return list(leaf.trainable_variables)


def _tf_variable(leaf: Any) -> tf.Variable:
    variable = leaf if isinstance(leaf, tf.Variable) else getattr(leaf, "value", None)  # Keras
    if not isinstance(variable, tf.Variable):
        raise InputError(f"expected a TensorFlow or Keras variable, got {type(leaf).__name__}")
    if variable.dtype not in (tf.float32, tf.float64):
        raise InputError(
            f"variable {variable.name} is {variable.dtype.name}; use float32 or float64"
        )
    return variable


class Flat:
    """The entries of a nest of variables as one vector, in `tf.nest` order.

    A leaf is a TensorFlow or Keras variable of any rank. A layer or module stands for the list of
    its trainable variables. Vectors are float64 if any variable is, and float32 otherwise.

    Attributes:
        variables: the `tf.Variable`s, in order.
        leaves: the same, but a Keras variable with a constraint stays one, and so keeps it.
        constrained: whether any variable has a constraint.
        sizes: the number of entries of each.
        size: their sum, P.
        dtype: the type of the vectors.
    """

    def __init__(self, variables: Any) -> None:
        self._nest = tf.nest.map_structure(_open_layer, variables)
        given = tf.nest.flatten(self._nest)
        self.variables = [_tf_variable(leaf) for leaf in given]
        self.leaves = [_tf_variable(leaf) if leaf.constraint is None else leaf for leaf in given]
        self.constrained = any(leaf.constraint is not None for leaf in given)
        self.sizes = [math.prod(variable.shape) for variable in self.variables]
        self.size: int = sum(self.sizes)
        if not self.size:
            raise InputError("there are no weights: the nest is empty")
        seen = set()
        for variable in self.variables:
            if id(variable) in seen:
                raise InputError(f"variable {variable.name} appears twice")
            seen.add(id(variable))
        double = any(variable.dtype == tf.float64 for variable in self.variables)
        self.dtype = tf.float64 if double else tf.float32

    def read(self) -> tf.Tensor:
        """The current weights, [P]."""
        return self.flatten([tf.convert_to_tensor(variable) for variable in self.variables])

    def assign(self, vector: Any) -> None:
        """Write a vector [P] into the variables, in place."""
        for variable, piece in zip(self.variables, self._split(vector), strict=True):
            variable.assign(piece)

    def project(self, vector: Any) -> tf.Tensor:
        """A vector [P] in the variables' types, after each one's constraint."""
        pieces = zip(self.leaves, self._split(vector), strict=True)
        return self.flatten([x if v.constraint is None else v.constraint(x) for v, x in pieces])

    def unflatten(self, vector: Any) -> Any:
        """Cut a vector [P] into tensors with the variables' nest, shapes and types."""
        return tf.nest.pack_sequence_as(self._nest, self._split(vector))

    def flatten(self, tensors: Any) -> tf.Tensor:
        """Join one tensor per variable into a vector [P]. None, an unused gradient, gives zeros."""
        pieces = [
            tf.zeros([size], self.dtype)
            if tensor is None
            else tf.cast(tf.reshape(tf.convert_to_tensor(tensor), [size]), self.dtype)
            for tensor, size in zip(tf.nest.flatten(tensors), self.sizes, strict=True)
        ]
        return tf.concat(pieces, 0)

    def _split(self, vector: Any) -> list[tf.Tensor]:
        vector = as_real(vector)
        if not vector.shape.is_compatible_with([self.size]):
            raise InputError(f"expected a vector of length {self.size}, got shape {vector.shape}")
        return [
            tf.cast(tf.reshape(piece, variable.shape), variable.dtype)
            for piece, variable in zip(tf.split(vector, self.sizes), self.variables, strict=True)
        ]
