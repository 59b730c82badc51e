"""XLA's ops that have no public name in TensorFlow."""

from types import ModuleType

from tfhydro.numerics.cache.store import chosen


def private_ops() -> ModuleType | None:
    """None with the cache off, so that this setting serves on a TensorFlow that has moved them."""
    if chosen() is None:
        return None
    from tensorflow.compiler.tf2xla.ops import gen_xla_ops

    return gen_xla_ops
