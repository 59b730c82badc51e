"""Per-sample derivatives with respect to the flat weights."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfhydro.devices.batching import map_chunks
from tfhydro.devices.runtime import full_precision
from tfhydro.errors import InputError
from tfhydro.optim.flat import Flat
from tfhydro.optim.limits import check_chunk

ROWS = 32
"""Backward passes through a whole batch that are vectorised together, by default."""


def vectorised(function: Callable[[Any], tf.Tensor], items: Any, chunk: int | None) -> tf.Tensor:
    """`function` of each item along axis 0 of a nest, vectorised over `chunk` items at a time.

    A function with a loop or a branch takes its items one by one, since `tf.vectorized_map`
    cannot follow the lists in which their gradients keep values.
    """
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), items)
    traced = tf.function(function, autograph=False).get_concrete_function(specs)
    plain = tf.autograph.experimental.do_not_convert(lambda item: traced(item))

    def together(part: Any) -> tf.Tensor:
        return tf.vectorized_map(plain, part)

    def singly(part: Any) -> tf.Tensor:
        return traced(tf.nest.map_structure(lambda x: x[0], part))[None]

    if _has_control_flow(traced.graph):
        return map_chunks(singly, (items,), 1)
    return together(items) if chunk is None else map_chunks(together, (items,), chunk)


def _has_control_flow(graph: tf.Graph) -> bool:
    definition = graph.as_graph_def()
    bodies = [definition.node, *(function.node_def for function in definition.library.function)]
    kinds = {node.op.removeprefix("Stateless") for body in bodies for node in body}
    return not kinds.isdisjoint({"While", "If", "Case"})


def closure_jacobian(outputs: Callable[[], tf.Tensor], flat: Flat) -> tf.Tensor:
    """∂ outputs() / ∂ weights, [..., P], by one backward pass for each output."""
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(flat.variables)
        values = outputs()
        vector = tf.reshape(values, [-1])

    def row(index: tf.Tensor) -> tf.Tensor:
        unit = tf.one_hot(index, tf.size(vector), dtype=vector.dtype)
        return flat.flatten(tape.gradient(vector, flat.variables, unit))

    rows = vectorised(row, tf.range(tf.size(vector)), ROWS)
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
    full_precision()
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

    return vectorised(one_sample, batch, chunk)
