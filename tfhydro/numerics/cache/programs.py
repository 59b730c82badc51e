"""Kernels as StableHLO, which can be stored, and called without tracing their Python again."""

import functools
import hashlib
import json
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import atomic_function

from tfhydro.numerics.cache.keys import Foreign, describe, restore
from tfhydro.numerics.forms import Node, join, split

_CALL_VERSION = 9  # of XlaCallModule's calling convention


class Program(NamedTuple):
    """A kernel lowered for the CPU: its StableHLO bytecode, and the form of what it returns."""

    module: bytes
    outputs: Hashable

    @classmethod
    def lower(cls, function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> "Program":
        """Trace a function of tensors, and translate it."""
        traced = tf.function(function, jit_compile=True, autograph=False)
        kernel = traced.get_concrete_function(*specs)
        static = all(x.shape.is_fully_defined() for x in (*kernel.inputs, *kernel.outputs))
        if kernel.captured_inputs or not static:
            raise Foreign(f"{function.__name__} captures tensors, or has no static shapes")
        with tf.init_scope(), tf.device(None):
            device = tf.zeros([]).device
        # `experimental_get_compiler_ir` would draw a random number to choose the device.
        module = context.context().get_compiler_ir(
            device_name=device,
            platform_name=None,
            function_name=kernel.name,
            flat_args=list(specs),
            captured_inputs=[],
            stage="stablehlo_serialized",
        )
        outputs = tf.nest.pack_sequence_as(kernel.structured_outputs, kernel.outputs)
        return cls(module, split(outputs, []))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Program":
        """The inverse of `to_bytes`."""
        outputs, _, module = data.partition(b"\n")
        return cls(module, restore(json.loads(outputs)))

    def to_bytes(self) -> bytes:
        """A line of JSON, then the bytecode."""
        return json.dumps(describe(self.outputs)).encode() + b"\n" + self.module

    @property
    def name(self) -> str:
        """XLA files machine code under the function's name, so this is the same in any process."""
        return f"tfhydro_kernel_{hashlib.sha256(self.module).hexdigest()[:32]}"

    def caller(self, inputs: Sequence[tf.TensorSpec]) -> Callable[..., Any]:
        """A function of tensors that adds a call of this program to the graph being traced."""
        template = join(self.outputs, iter(specs_of(self.outputs)))
        outputs = tf.nest.flatten(template)
        function = _function(self.name, self.module, tuple(inputs), tuple(outputs))

        def call(*tensors: tf.Tensor) -> Any:
            tf.compat.v1.get_default_graph()._add_function_recursive(function)
            # With no session settings in the call, they are no part of XLA's key either.
            results = atomic_function.partitioned_call_op(
                function.name,
                tensors,
                is_stateful=False,
                tout=[spec.dtype.as_datatype_enum for spec in outputs],
                config=b"",
                xla_compile_attr=tf.compat.v1.AttrValue(b=True),
            ).outputs
            for result, spec in zip(results, outputs, strict=True):
                result.set_shape(spec.shape)
            return tf.nest.pack_sequence_as(template, results)

        return call


def specs_of(form: Hashable) -> list[tf.TensorSpec]:
    """The shapes and types of a form's tensors, in the order of `split`."""
    if isinstance(form, Node) and form.kind is tf.Tensor:
        return [tf.TensorSpec(form.items[1], form.items[0])]
    return [spec for item in form for spec in specs_of(item)] if isinstance(form, tuple) else []


@functools.cache
def _function(name: str, module: bytes, inputs: tuple, outputs: tuple) -> Any:
    def body(*tensors: tf.Tensor) -> Any:
        return gen_xla_ops.xla_call_module(
            tensors,
            version=_CALL_VERSION,
            module=module,
            Sout=[spec.shape for spec in outputs],
            Tout=[spec.dtype for spec in outputs],
            platforms=["CPU"],
        )

    traced = tf.function(body, jit_compile=True, autograph=False).get_concrete_function(*inputs)
    definition = type(traced.function_def)()
    definition.CopyFrom(traced.function_def)
    definition.signature.name = name
    definition.signature.is_stateful = False
    return atomic_function.from_function_def(definition, traced.function_type)
