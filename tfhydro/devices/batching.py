"""Kernels are written once, over a leading batch axis, and run in chunks."""

from collections.abc import Callable
from typing import Any

import psutil
import tensorflow as tf


def in_flight(chunk: int) -> int:
    """How many chunks a loop works on at once: a small one fills a core, a large one a GPU."""
    return (psutil.cpu_count() or 1) if chunk <= 32 else 1


def map_chunks(function: Callable[..., Any], inputs: tuple, chunk: int) -> Any:
    """`function(*inputs)`, computed `chunk` samples at a time.

    Inputs and outputs are nests of tensors with the same static leading size. The last chunk is
    filled up with copies, so that `function` is compiled for one shape.
    """
    size = tf.nest.flatten(inputs)[0].shape[0]
    count = -(-size // chunk)

    def split(x: tf.Tensor) -> tf.Tensor:
        if count * chunk > size:
            x = tf.gather(x, tf.minimum(tf.range(count * chunk), size - 1))
        return tf.reshape(x, [count, chunk, *x.shape[1:]])

    def join(x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [count * chunk, *x.shape[2:]])[:size]

    chunks = tf.nest.map_structure(split, inputs)
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), chunks)
    body = tf.function(function, autograph=False).get_concrete_function(*specs)
    signature = tf.nest.map_structure(tf.TensorSpec.from_tensor, body.structured_outputs)
    outputs = tf.map_fn(
        lambda part: body(*part),
        chunks,
        fn_output_signature=signature,
        parallel_iterations=in_flight(chunk),
    )
    return tf.nest.map_structure(join, outputs)
