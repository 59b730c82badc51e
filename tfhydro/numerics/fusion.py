"""Steering XLA's fusion."""

from collections.abc import Callable

import tensorflow as tf

from tfhydro.numerics.xla import private_ops


def barrier(x: tf.Tensor) -> tf.Tensor:
    """x, computed once and kept in memory.

    XLA otherwise fuses a formula into each broadcast, slice or transpose that reads it, which
    repeats the work for every element and stops it from being vectorised.
    """
    if tf.executing_eagerly() or not (ops := private_ops()):
        return x
    if tf.__internal__.get_enclosing_xla_context() is None:
        return x
    return ops.xla_optimization_barrier([x])[0]


def elementwise(function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    """`function(x)` in one long loop. XLA vectorises no costly one over a short last axis."""
    return tf.reshape(barrier(function(barrier(tf.reshape(x, [-1])))), x.shape)


@tf.RegisterGradient("XlaOptimizationBarrier")
def _barrier_gradient(_: tf.Operation, up: tf.Tensor) -> tf.Tensor:
    return barrier(up)
