"""The format of weights files and checkpoints: one pickled dict of plain values and arrays."""

import dataclasses
import pickle
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfhydro.config.config import SESSION, STARTS, Config, group
from tfhydro.config.maps import default_maps, fewest_maps
from tfhydro.config.options import NETWORKS
from tfhydro.errors import InputError
from tfhydro.formats.version import FORMAT_VERSION, check_version

MAX_WEIGHTS_BYTES = 2**30
MAX_CHECKPOINT_BYTES = 2**35
"""A checkpoint may hold dense Fisher matrices."""
FIXED_SURFACE = (1.0, 0.2, 1.0)
"""What the flows of release 0.1.0 were trained on. Its files hold no surface."""

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Stored:
    """A model as a file holds it."""

    config: Config
    blocks: dict[str, Arrays]
    """Named weights for each block."""
    step: int = 0
    state: Arrays = dataclasses.field(default_factory=dict)
    """Checkpoints only: optimizer, recovery and chain state."""
    progress: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Plain values: the phase, pretraining steps done, the last log rows, a validation's score."""
    walkers: Arrays = dataclasses.field(default_factory=dict)
    """From the JAX program: `nuclei`, `electrons` [count, n, 3] and `widths` [2], in rs·bohr."""
    user_parts: tuple[str, ...] = ()
    """Which of "potential" and "backflow" the model had. Their code is never stored."""
    surface: Arrays = dataclasses.field(default_factory=dict)
    """The `coefficients` of the flow's surface. Any that are left out at the end are zero."""


def encode(stored: Stored) -> bytes:
    """The file's bytes. They hold no option of the job or machine that wrote them."""
    content: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "config": portable(stored.config.to_dict()),
        "step": stored.step,
        "blocks": {block: _copied(arrays) for block, arrays in stored.blocks.items()},
    }
    extras = {key: _copied(getattr(stored, key)) for key in ("state", "walkers", "surface")}
    plain = {"progress": stored.progress, "user_parts": list(stored.user_parts)}
    content |= {key: part for key, part in (extras | plain).items() if part}
    if "phase" in stored.progress:  # Weights files have none, so that users may edit them.
        content["checksum"] = _checksum([*content["blocks"].values(), extras["state"]])
    return pickle.dumps(content, protocol=4)


def decode(content: Any, source: str) -> Stored:
    """Check an unpickled file of ours."""
    if not isinstance(content, dict):
        raise InputError(f"{source} is not a weights file: it does not hold a dict")
    check_version(content.get("format_version"), source)
    for key in ("config", "blocks"):
        if key not in content:
            raise InputError(f"{source} has no {key!r}")
    options, blocks, state, progress, walkers, surface = (
        _mapping(content.get(key, {}), f"{source}: {key}")
        for key in ("config", "blocks", "state", "progress", "walkers", "surface")
    )
    for block in blocks.keys() - NETWORKS:
        raise InputError(f"{source} has the block {block!r}; ours are {', '.join(NETWORKS)}")
    weights = {block: _numbers(part, f"{source}: {block}") for block, part in blocks.items()}
    if not all(isinstance(array, np.ndarray) for array in state.values()):
        raise InputError(f"{source}: state must hold arrays")
    if "checksum" in content and content["checksum"] != _checksum([*blocks.values(), state]):
        raise InputError(f"{source} is damaged: its arrays do not match their checksum")
    step = content.get("step", 0)
    if not isinstance(step, int) or step < 0:
        raise InputError(f"{source}: step must be a whole number")
    try:
        config = Config(**portable(options))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    maps = count_maps(weights.get("flow", {}))
    if config.flow_steps is None and maps == fewest_maps(config) < default_maps(config):
        config = config.replace(flow_steps=maps)  # The default of release 0.1.0.
    walkers = _numbers(walkers, f"{source}: walkers")
    count = walkers["nuclei"].shape[:1] if "nuclei" in walkers else ()
    shapes = {"nuclei": (*count, config.n, 3), "electrons": (*count, config.n, 3), "widths": (2,)}
    if walkers and {name: array.shape for name, array in walkers.items()} != shapes:
        raise InputError(f"{source}: walkers must have the shapes {shapes}")
    state = {name: np.array(array) for name, array in state.items()}
    parts = content.get("user_parts", [])
    if not isinstance(parts, list) or any(str(x) not in ("potential", "backflow") for x in parts):
        raise InputError(f"{source}: user_parts may name only potential and backflow")
    surface = _numbers(surface, f"{source}: surface")
    if not surface and config.orbital == "mixed" and config.ansatz == "cusp":
        surface = {"coefficients": np.array(FIXED_SURFACE)}
    return Stored(config, weights, step, state, progress, walkers, tuple(parts), surface)


def count_maps(flow: Arrays) -> int:
    """How many maps these weights of a flow are for."""
    return len({name.partition("/")[0] for name in flow})


def portable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the options that name another job's devices, hosts, inputs or outputs."""
    local = {*SESSION, *STARTS, *group("records")}
    return {name: value for name, value in options.items() if name not in local}


def finite_array(value: Any, where: str) -> np.ndarray:
    """A float64 copy of a real array."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        raise InputError(f"{where} is not an array of real numbers")
    if not np.isfinite(value).all():
        raise InputError(f"{where} holds non-finite values")
    return value.astype(np.float64)


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{where} must be a dict with names for keys")
    return value


def _numbers(arrays: Any, where: str) -> Arrays:
    return {k: finite_array(v, f"{where} {k}") for k, v in _mapping(arrays, where).items()}


def _copied(arrays: Mapping[str, Any]) -> Arrays:
    return {name: np.array(array, order="C") for name, array in arrays.items()}


def _checksum(parts: list[Arrays]) -> int:
    total = 0
    for arrays in parts:
        for name, array in arrays.items():
            total = zlib.crc32(np.ascontiguousarray(array).data, zlib.crc32(name.encode(), total))
    return total
