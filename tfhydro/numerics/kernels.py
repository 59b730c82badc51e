"""Kernels: functions that XLA compiles once for each form of their arguments."""

import contextlib
import functools
import json
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from tfhydro.numerics.cache import keys, machine_code
from tfhydro.numerics.cache.programs import Program, specs_of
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

    Kernels are kept on disk (docs/cache.md), unless they or their arguments' classes are not the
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

    def sealed(*tensors: tf.Tensor) -> Any:
        return tf.nest.map_structure(
            lambda x: tf.raw_ops.PreventGradient(input=x, message=_NO_GRADIENT), body(*tensors)
        )

    flat.__name__ = sealed.__name__ = function.__name__
    body: Callable[..., Any] = flat
    # Programs are lowered for the CPU, and only the caller knows where a kernel will run.
    if all(device.device_type == "CPU" for device in tf.config.get_visible_devices()):
        with contextlib.suppress(keys.Foreign):
            specs = specs_of(form)
            body = _program(flat, keys.describe((function, form)), specs).caller(specs)
    return tf.function(sealed, jit_compile=body is flat, autograph=False)


def _program(flat: Callable[..., Any], identity: Any, specs: list[tf.TensorSpec]) -> Program:
    """`flat` from the cache if it is there. With the cache off, XLA still gets the same program."""
    store = chosen()
    if store is None or keys.edited():
        return Program.lower(flat, specs)
    key = json.dumps([identity, keys.source()])
    if data := store.get(key):
        program = Program.from_bytes(data)
    else:
        program = Program.lower(flat, specs)
        store.put(key, program.to_bytes())
    machine_code.supply(program.name, store)
    return program
