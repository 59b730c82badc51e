"""Settings that TensorFlow takes only before it starts, and the devices it then has."""

import contextlib
import os

import tensorflow as tf

from tfhydro.devices import allocation
from tfhydro.errors import InputError, warn
from tfhydro.numerics.cache.machine_code import ask_xla


def configure(*, virtual_cpus: int | None = None, memory_growth: bool | None = None) -> None:
    """Call before TensorFlow computes anything.

    `virtual_cpus` splits the CPU into that many devices and hides the GPUs. With `memory_growth`
    a GPU's memory is taken as it is needed, and not all at once.
    """
    prepare_process()
    try:
        if virtual_cpus is not None:
            if virtual_cpus < 1:
                raise InputError(f"virtual_cpus must be at least 1, not {virtual_cpus}")
            tf.config.set_visible_devices([], "GPU")
            parts = [tf.config.LogicalDeviceConfiguration()] * virtual_cpus
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(cpu, parts)
        if memory_growth is not None:
            for gpu in tf.config.list_physical_devices("GPU"):
                tf.config.experimental.set_memory_growth(gpu, memory_growth)
    except RuntimeError as error:
        raise InputError(
            "devices can be configured only before TensorFlow starts; "
            "call tfhydro.devices.configure first"
        ) from error


def prepare_process() -> None:
    """XLA's cache, its older CPU emitters, and an allocator that reuses memory (docs/devices.md).

    TensorFlow reads these variables once, when it first needs them. The user's own replace ours.
    """
    emitters = "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters"
    os.environ.setdefault("XLA_FLAGS", emitters)
    # The C library would map a large cell's workspace afresh for each call of a kernel.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**30))  # It would stop at 64 GiB.
    ask_xla()


def full_precision() -> None:
    """On a GPU, float32 products in place of TF32's 10 bits. TensorFlow sets it for the process."""
    if tf.config.get_visible_devices("GPU"):
        tf.config.experimental.enable_tensor_float_32_execution(False)


def prepare_gpus() -> None:
    """Full precision, and memory growth unless it was set."""
    prepare_process()
    full_precision()
    for gpu in tf.config.get_visible_devices("GPU"):
        if tf.config.experimental.get_memory_growth(gpu) is None:
            with contextlib.suppress(RuntimeError, ValueError):  # started, or split by the user
                tf.config.experimental.set_memory_growth(gpu, True)


def warn_of_unused_gpus() -> None:
    """Say so if the driver has a GPU and TensorFlow has none."""
    if not tf.config.list_physical_devices("GPU") and allocation.gpu_memories():
        warn(
            "this machine has a GPU that TensorFlow cannot use, so the CPU computes; install the "
            'gpu extra (pip install ".[gpu]"), or choose the CPU with --devices CPU:0'
        )


def short_name(device: str) -> str:
    """ "GPU:1" for any spelling of that device, or the text itself if it is not one."""
    try:
        spec = tf.DeviceSpec.from_string(device.strip())
    except ValueError:
        return device
    return f"{spec.device_type.upper()}:{spec.device_index or 0}" if spec.device_type else device


def available() -> list[str]:
    """This process's devices, GPUs first."""
    names = {short_name(device.name): None for device in tf.config.list_logical_devices()}
    return sorted(names, key=lambda name: not name.startswith("GPU"))


def existing(device: str) -> str:
    """A device's short name. One that is not there is refused: TensorFlow would use another."""
    if short_name(device) not in available():
        raise InputError(f"there is no device {device!r}; available: {', '.join(available())}")
    return short_name(device)


def capacity(device: str) -> int | None:
    """The bytes of memory behind a device, where that can be found out."""
    kind, _, index = device.partition(":")
    if kind == "CPU":
        return allocation.host_memory()
    cards = dict(enumerate(allocation.gpu_memories()))
    sizes: list[int | None] = []
    for gpu in tf.config.get_visible_devices(kind):
        parts = tf.config.get_logical_device_configuration(gpu) or []
        whole = cards.get(int(gpu.name.rpartition(":")[2]))
        sizes += [int(part.memory_limit * 2**20) for part in parts] or [whole]
    return dict(enumerate(sizes)).get(int(index))
