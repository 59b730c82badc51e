"""Splitting a kernel's arguments into tensors and a form, which is all that its code depends on."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Part:
    """An object that kernels may take. Its tensors are run-time values, and the rest is form.

    So two parts that differ only in their tensors, such as the side of the cell, share every
    kernel. A part does not change once it is made.
    """

    def contents(self) -> Mapping[str, Any]:
        """The attributes that a kernel sees."""
        return vars(self)


class Node(NamedTuple):
    """The form of a container, an array or a part: its type, and the forms of what it holds."""

    kind: type
    items: tuple


def split(value: Any, tensors: list[tf.Tensor]) -> Hashable:
    """The form of `value`. Its tensors are appended to `tensors`."""
    if tf.is_tensor(value):
        tensors.append(tf.convert_to_tensor(value))
        return Node(tf.Tensor, (tensors[-1].dtype, tuple(tensors[-1].shape)))
    if isinstance(value, np.ndarray):
        return Node(np.ndarray, (value.dtype.str, value.shape, value.tobytes()))
    if isinstance(value, Part | dict):
        named = value.contents() if isinstance(value, Part) else value
        return Node(type(value), tuple((key, split(x, tensors)) for key, x in named.items()))
    if isinstance(value, tuple | list):
        return Node(type(value), tuple(split(x, tensors) for x in value))
    return value


def join(form: Hashable, tensors: Iterator[tf.Tensor]) -> Any:
    """The inverse of `split`."""
    if not isinstance(form, Node):
        return form
    kind, items = form
    if kind is tf.Tensor:
        return next(tensors)
    if kind is np.ndarray:
        return np.frombuffer(items[2], items[0]).reshape(items[1])
    if issubclass(kind, tuple | list):
        return getattr(kind, "_make", kind)(join(item, tensors) for item in items)
    named = {key: join(item, tensors) for key, item in items}
    if not issubclass(kind, Part):
        return named
    part = object.__new__(kind)
    vars(part).update(named)
    return part
