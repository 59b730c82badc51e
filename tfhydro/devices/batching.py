"""Kernels are written once, over a leading batch axis, and run in chunks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf


class Chunks(NamedTuple):
    """At most `size` samples in each call of a kernel, and `in_flight` such calls at once."""

    size: int
    in_flight: int = 1

    def even(self, samples: int) -> "Chunks":
        """As many chunks for these samples, but the smallest that hold them."""
        count = -(-samples // self.size)
        return self._replace(size=-(-samples // count))

    def halved(self) -> "Chunks":
        """Half the samples at once: smaller chunks, and then fewer. One at a time stays so."""
        if self.size > 1:
            return self._replace(size=self.size // 2)
        return Chunks(1, max(1, self.in_flight // 2))


def map_chunks(function: Callable[..., Any], inputs: tuple, chunk: Chunks | int) -> Any:
    """`function(*inputs)`, computed in chunks. A number stands for even chunks, one after another.

    Inputs and outputs are nests of tensors with the same leading size. The last chunk is filled up
    with copies, so that the kernels of `Chunks` have one shape for any count of samples.
    """
    leading = tf.nest.flatten(inputs)[0]
    known, samples = leading.shape[0], _sizes(leading)[0]
    size, in_flight = chunk if isinstance(chunk, Chunks) else Chunks(chunk).even(known or chunk)
    count = (samples + size - 1) // size

    def split(x: tf.Tensor) -> tf.Tensor:
        if known is None or known % size:
            x = tf.gather(x, tf.minimum(tf.range(count * size), samples - 1))
        return tf.reshape(x, [count, size, *_sizes(x)[1:]])

    def join(x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [count * size, *_sizes(x)[2:]])[:samples]

    specs = tf.nest.map_structure(lambda x: tf.TensorSpec([size, *x.shape[1:]], x.dtype), inputs)
    body = tf.function(function, autograph=False).get_concrete_function(*specs)
    if known == size:
        return body(*inputs)
    outputs = tf.map_fn(
        tf.autograph.experimental.do_not_convert(lambda part: body(*part)),
        tf.nest.map_structure(split, inputs),
        fn_output_signature=tf.nest.map_structure(
            tf.TensorSpec.from_tensor, body.structured_outputs
        ),
        parallel_iterations=1 if tf.executing_eagerly() else in_flight,
    )
    return tf.nest.map_structure(join, outputs)


def _sizes(x: tf.Tensor) -> list[Any]:
    """The length of each axis: a number where it is known, and else a tensor."""
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]
