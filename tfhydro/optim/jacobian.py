"""Per-sample derivatives with respect to the flat weights."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfhydro.errors import InputError
from tfhydro.optim.flat import Flat
from tfhydro.optim.limits import check_chunk

ROWS = 32
"""Backward passes through a whole batch that are vectorised together, by default."""


def map_in_chunks(function: Callable[[Any], tf.Tensor], items: Any, chunk: int | None) -> tf.Tensor:
    """`tf.vectorized_map` over axis 0 of a nest, `chunk` items at a time, one chunk after another.

    The function is traced once: the last chunk is filled up with copies of the last item.
    """
    function = tf.autograph.experimental.do_not_convert(function)
    leading = tf.nest.flatten(items)[0]
    known = leading.shape[0]
    if chunk is None or (known is not None and known <= chunk):
        if tf.executing_eagerly():  # its own tracing would rename errors to AutoGraph's
            return tf.function(lambda: tf.vectorized_map(function, items), autograph=False)()
        return tf.vectorized_map(function, items)
    if known is not None:
        chunk = -(-known // -(-known // chunk))  # as many chunks, with the least filling
    count = tf.shape(leading)[0]

    @tf.function(autograph=False)
    def one_chunk(index: tf.Tensor) -> tf.Tensor:
        part = tf.nest.map_structure(lambda x: tf.gather(x, index), items)
        return tf.vectorized_map(function, part)

    traced = one_chunk.get_concrete_function(tf.TensorSpec([chunk], tf.int32))
    result = traced.structured_outputs
    indices = tf.minimum(tf.range(0, count, chunk)[:, None] + tf.range(chunk), count - 1)
    chunks = tf.map_fn(traced, indices, fn_output_signature=result.dtype, parallel_iterations=1)
    joined = tf.reshape(chunks, tf.concat([[-1], tf.shape(chunks)[2:]], 0))[:count]
    return tf.ensure_shape(joined, [known, *result.shape[1:]])


def closure_jacobian(outputs: Callable[[], tf.Tensor], flat: Flat) -> tf.Tensor:
    """∂ outputs() / ∂ weights, [..., P], by one backward pass for each output."""
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(flat.variables)
        values = outputs()
        vector = tf.reshape(values, [-1])

    def row(index: tf.Tensor) -> tf.Tensor:
        unit = tf.one_hot(index, tf.size(vector), dtype=vector.dtype)
        return flat.flatten(tape.gradient(vector, flat.variables, unit))

    rows = map_in_chunks(row, tf.range(tf.size(vector)), ROWS)
    return tf.reshape(rows, tf.concat([tf.shape(values), [flat.size]], 0))


def scores(
    function: Callable[[Any], tf.Tensor], variables: Any, batch: Any, *, chunk: int | None = None
) -> tf.Tensor:
    """∂ function(sample) / ∂ weights for every sample of a batch.

    Args:
        function: maps one sample, without the batch axis, to a scalar or to C channels. It is
            traced without AutoGraph.
        variables: anything that `Flat` takes. Weights that the function does not use get zeros.
        batch: a tensor or a nest of tensors, with the samples along axis 0.
        chunk: samples to vectorise at a time, which bounds memory; by default all.

    Returns:
        [samples, P] if the function returns one number, and [samples, C, P] otherwise.
    """
    check_chunk(chunk)
    flat = Flat(variables)
    batch = tf.nest.map_structure(tf.convert_to_tensor, batch)
    shapes = [leaf.shape for leaf in tf.nest.flatten(batch)]
    counts = {shape[0] if shape.rank else 0 for shape in shapes}
    if not counts or 0 in counts or len(counts - {None}) > 1:
        raise InputError(f"the batch needs one non-empty leading axis, got shapes {shapes}")

    def one_sample(sample: Any) -> tf.Tensor:
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(flat.variables)
            value = tf.convert_to_tensor(function(sample))
            if not value.dtype.is_floating:
                raise InputError(f"the function must return real numbers, got {value.dtype.name}")
            if value.shape.num_elements() != 1 and value.shape.rank != 1:
                raise InputError(f"the function must return a scalar or [C], got {value.shape}")
            channels = [value] if value.shape.num_elements() == 1 else tf.unstack(value)
        rows = [flat.flatten(tape.gradient(channel, flat.variables)) for channel in channels]
        return rows[0] if len(rows) == 1 else tf.stack(rows)

    return map_in_chunks(one_sample, batch, chunk)
