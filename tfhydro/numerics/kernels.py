"""Kernels: functions that XLA compiles once for each form of their arguments."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from tfhydro.numerics.derivatives import by_hand, in_kernel
from tfhydro.numerics.forms import join, split

_NO_GRADIENT = (
    "a compiled kernel of tfhydro cannot be differentiated; use model.log_prob or model.log_psi"
)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a kernel: a function or method of tensors, `Part`s and plain values, by position.

    It returns a nest of tensors, and reads no variable. `tf.device` has no effect inside one, so
    callers place it. A kernel that another one calls becomes a part of that one.
    """

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if in_kernel():
            return function(*arguments)
        tensors: list[tf.Tensor] = []
        form = split(arguments, tensors)
        return _kernel(function, form)(*tensors)

    return call


@functools.cache
def _kernel(function: Callable[..., Any], form: Hashable) -> Callable[..., Any]:
    def flat(*tensors: tf.Tensor) -> Any:
        with by_hand():
            outputs = function(*join(form, iter(tensors)))
        return tf.nest.map_structure(
            lambda x: tf.raw_ops.PreventGradient(input=x, message=_NO_GRADIENT), outputs
        )

    flat.__name__ = function.__name__
    return tf.function(flat, jit_compile=True, autograph=False)  # type: ignore[no-any-return]
