"""Counter-based random numbers (SplitMix64; Steele, Lea and Flood, OOPSLA 2014).

Every sample has a key of its own, and its noise is integer arithmetic on that key. So it is the
same inside and outside XLA, on any device, and however the batch is divided.
"""

import math
from collections.abc import Sequence

import tensorflow as tf


def _unsigned(value: int) -> tf.Tensor:
    return tf.constant(value, tf.uint64)


def fold(keys: tf.Tensor, data: tf.Tensor | int) -> tf.Tensor:
    """New int64 keys that depend on `keys` and on the integers `data`; the two broadcast."""
    counter = tf.bitcast(tf.cast(data, tf.int64) + 1, tf.uint64)
    z = tf.bitcast(keys, tf.uint64) + counter * _unsigned(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        z = tf.bitwise.bitwise_xor(z, tf.bitwise.right_shift(z, _unsigned(shift)))
        z *= _unsigned(factor)
    return tf.bitcast(z, tf.int64)


def uniform(keys: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """float64 numbers strictly between 0 and 1, [B, *shape], for keys [B]."""
    bits = fold(keys[:, None], tf.range(math.prod(shape), dtype=tf.int64))
    mantissa = tf.bitwise.bitwise_and(bits, tf.constant(2**52 - 1, tf.int64))
    return tf.reshape((tf.cast(mantissa, tf.float64) + 0.5) * 2.0**-52, [-1, *shape])
