"""Kernels: functions that XLA compiles once for each form of their arguments."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from tfhydro.numerics.cache import keys
from tfhydro.numerics.cache.store import chosen
from tfhydro.numerics.derivatives import by_hand, in_kernel
from tfhydro.numerics.forms import join, split

_NO_GRADIENT = (
    "a compiled kernel of tfhydro cannot be differentiated; use model.log_prob or model.log_psi"
)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a kernel: a function or method of tensors, `Part`s and plain values, by position.

    It returns a nest of tensors, and reads no variable. `tf.device` has no effect inside one, so
    callers place it. A kernel that another one calls becomes a part of that one.

    Kernels are kept on disk (docs/devices.md), unless they or their arguments' classes are not the
    package's own. So a kernel must depend on nothing but its arguments and the package's source.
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
            return function(*join(form, iter(tensors)))

    def seal(x: tf.Tensor) -> tf.Tensor:
        return (
            x if x.dtype.is_integer else tf.raw_ops.PreventGradient(input=x, message=_NO_GRADIENT)
        )

    def sealed(*tensors: tf.Tensor) -> Any:
        return tf.nest.map_structure(seal, body(*tensors))

    flat.__name__ = sealed.__name__ = function.__name__
    body: Callable[..., Any] = flat
    # Programs are lowered for the CPU, and only the caller knows where a kernel will run.
    on_cpu = all(device.device_type == "CPU" for device in tf.config.get_visible_devices())
    if on_cpu and (store := chosen()) and not keys.edited():
        from tfhydro.numerics.cache import programs  # It needs TensorFlow's private modules.

        with contextlib.suppress(keys.Foreign):
            body = programs.kept(flat, function, form, store)
    return tf.function(sealed, jit_compile=body is flat, autograph=False)
