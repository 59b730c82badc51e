"""Fitting a run into memory: choosing chunks, refusing what cannot fit, and retrying."""

import re
import warnings
from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from tfhydro.config.config import Config
from tfhydro.devices.hosts import watching_hosts
from tfhydro.devices.layout import Layout
from tfhydro.devices.runtime import capacity
from tfhydro.errors import InputError, RunError, TfhydroWarning
from tfhydro.runs import footprint
from tfhydro.variational.pipeline import STAGES

T = TypeVar("T")

_BLOCKS = tuple(dict.fromkeys(STAGES.values()))
_GPU_CHUNK, _TRANSFORMER_CHUNK = 256, 32
_KERNEL_SHARE = 0.1  # of a device's memory, for one block's kernels


def choose_chunks(config: Config, layout: Layout) -> dict[str, int]:
    """Samples per kernel call: on a CPU one, which stays in the cache; on a GPU what fits."""
    share, chunks = max(1, config.batchsize // layout.replicas), {}
    if config.remat or config.chunk:
        return dict.fromkeys(_BLOCKS, min(config.chunk or 1, share))
    single = footprint.workspace(config, dict.fromkeys(_BLOCKS, 2))
    for block in _BLOCKS:
        device = layout.devices_of(block)[0]
        on_cpu = _TRANSFORMER_CHUNK if block == "occupations" else 1
        each = sum(tensor.bytes for tensor in single if tensor.block == block) / 2
        fitting = int(_KERNEL_SHARE * (capacity(device) or 2**33) / each)
        chunks[block] = max(
            1, min(on_cpu if device.startswith("CPU") else _GPU_CHUNK, fitting, share)
        )
    return chunks


def placed_tensors(
    config: Config, layout: Layout, training: bool
) -> list[tuple[footprint.Tensor, str]]:
    """The large tensors of evaluation or of `training` with their devices, largest first."""
    tensors = footprint.workspace(config, choose_chunks(config, layout))
    tensors += footprint.batch_tensors(config, layout.replicas) if training else []
    return footprint.by_device(tensors, layout)


def check_fit(config: Config, layout: Layout, training: bool = True) -> None:
    """Refuse a run that is too large, naming its largest tensor and the option that shrinks it."""
    _refuse(placed_tensors(config, layout, training))


def check_scf_fit(config: Config) -> None:
    """The same for one converged mean field."""
    _refuse(footprint.by_device(footprint.orbital_workspace(config, 1, converged=True), Layout()))


def _refuse(placed: list[tuple[footprint.Tensor, str]]) -> None:
    for pool, needed in footprint.peaks(placed).items():
        room = capacity(pool)
        if room is not None and needed > room:
            largest = next(tensor for tensor, device in placed if footprint.pool(device) == pool)
            raise InputError(
                f"this needs about {needed / 1e9:.1f} GB on {pool}, which has {room / 1e9:.1f} GB. "
                f"The largest part is the {largest.name} {list(largest.shape)} in stage "
                f"{largest.stage}, {largest.bytes / 1e9:.1f} GB; change {largest.option}"
            )


def within_memory(call: Callable[[], T], chunks: dict[str, int], retrace: Callable[[], None]) -> T:
    """`call()`, tried again with the failing stage's chunk halved while memory runs out."""
    while True:
        try:
            with watching_hosts():
                return call()
        except tf.errors.ResourceExhaustedError as error:
            named = re.search(rf"stage_({'|'.join([*STAGES, 'update'])})", error.message)
            stage = named[1] if named else "unknown"
            suspects = [STAGES[stage]] if stage in STAGES else _BLOCKS
            shrinking = [block for block in suspects if chunks[block] > 1]
            if stage == "update" or not shrinking:
                raise RunError(
                    f"out of memory in stage {stage}; lower batchsize, and see `tfhydro plan`"
                ) from error
            chunks.update({block: chunks[block] // 2 for block in shrinking})
            message = f"out of memory in stage {stage}; trying again with chunks {dict(chunks)}"
            warnings.warn(message, TfhydroWarning, stacklevel=2)
            retrace()
