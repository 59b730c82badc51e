"""Hand-written first derivatives, which serve inside kernels and nowhere else.

Outside a kernel TensorFlow differentiates the plain formulas, to any order. Nothing can be
differentiated through a kernel, so no hand-written derivative is ever differentiated again.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

_BY_HAND = contextvars.ContextVar("by_hand", default=False)


@contextlib.contextmanager
def by_hand() -> Iterator[None]:
    """The scope in which a kernel is traced."""
    token = _BY_HAND.set(True)
    try:
        yield
    finally:
        _BY_HAND.reset(token)


def in_kernel() -> bool:
    """Whether a kernel is being traced."""
    return _BY_HAND.get()


def hand_derivative(function: Callable[..., tuple]) -> Callable[..., Any]:
    """Like `tf.custom_gradient`, for a function that returns its value and its backward pass."""

    def call(*inputs: tf.Tensor) -> Any:
        return tf.custom_gradient(function)(*inputs) if in_kernel() else function(*inputs)[0]

    return call
