"""What a traced graph would ask of a GPU."""

import functools

import tensorflow as tf
from tensorflow.python.framework import kernels


def nodes(function):
    """The nodes of a concrete function and of all that it calls, outside XLA's kernels."""
    graph = function.graph.as_graph_def()
    bodies = {
        each.signature.name: each.node_def
        for each in graph.library.function
        if not ("_XlaMustCompile" in each.attr and each.attr["_XlaMustCompile"].b)
    }
    pending = list(graph.node)
    while pending:
        yield (node := pending.pop())
        for attribute in node.attr.values():
            for called in (attribute.func, *attribute.list.func):
                pending += bodies.pop(called.name, [])


@functools.cache
def _gpu_kernels(op):
    found = kernels.get_registered_kernels_for_op(op).kernel
    return [kernel for kernel in found if kernel.device_type in ("GPU", "DEFAULT")]


def _fits(node, constraint):
    given = node.attr[constraint.name]
    return set(given.list.type or [given.type]) <= set(constraint.allowed_values.list.type)


def without_gpu_kernel(function):
    """Each op, with its types, that TensorFlow's registry has no GPU kernel for.

    Only int32 arithmetic on shapes and loop counters runs on the host, by TensorFlow's design. The
    registry lists those as GPU kernels whose tensors are in host memory.
    """
    return {
        (node.op, *(tf.as_dtype(a.type).name for _, a in sorted(node.attr.items()) if a.type))
        for node in nodes(function)
        if not any(all(_fits(node, c) for c in k.constraint) for k in _gpu_kernels(node.op))
    }
