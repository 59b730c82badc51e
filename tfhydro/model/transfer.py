"""Which stored blocks fit a model, and loading those into it."""

import dataclasses
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfhydro.config import options as kind
from tfhydro.config.config import Config
from tfhydro.config.fields import POTENTIAL, SystemOptions
from tfhydro.config.options import NETWORKS
from tfhydro.errors import InputError, log
from tfhydro.formats.files import PathLike
from tfhydro.model.weights import Weighted
from tfhydro.storage.locate import from_arrays, read_model, shipped
from tfhydro.storage.pedigree import Pedigree
from tfhydro.storage.stored import Arrays, Stored, count_maps

SIZES = {
    "flow": ("flow_depth", "flow_h1size", "flow_h2size", "flow_Nf"),
    "occupations": ("nlayers", "modelsize", "nheads", "nhidden"),
    "wavefunction": ("wfn_depth", "wfn_h1size", "wfn_h2size", "wfn_Nf"),
}
"""With the ansatz, these options fix what a block's arrays mean."""
_GATES = {"flow": "flow_gated", "wavefunction": "gated"}
"""The options that add gated heads. A network without them fits one that has them."""
_LEVELS = ("n", "orbital", "basis", "Emax", "nk")


def load_into(
    model: Weighted, source: PathLike | Mapping[str, Any], blocks: Iterable[str] | None = None
) -> dict[str, Any]:
    """Load these blocks, or all that fit. Returns {"loaded": [...], "skipped": {block: why}}."""
    wanted = None if blocks is None else kind.checked("blocks", kind.blocks, blocks)
    if isinstance(source, Mapping):
        stored, source = from_arrays(dict(source), "the dict", model.config.to_dict()), "the dict"
    else:
        stored = read_for(model.config, kind.checked("source", kind.text, source), wanted)
    return assign_stored(model, stored, str(source), wanted)


def read_for(config: Config, source: PathLike, blocks: tuple[str, ...] | None = None) -> Stored:
    """Read weights that are meant for `config`, which fills in what a file leaves out."""
    hints = {"n": config.n, "rs": config.rs, "T": config.T} | config.given
    return read_model(source, hints=hints, flow_only=blocks == ("flow",))


def assign_stored(
    model: Weighted, stored: Stored, source: str, blocks: tuple[str, ...] | None = None
) -> dict[str, Any]:
    """Check every array, then assign: after a refusal the model is as it was."""
    current, old, skipped = model.arrays(), stored.config, {}
    whole, stored = stored, _made_lean(stored, model)
    for block in NETWORKS:
        if blocks is not None and block not in blocks:
            skipped[block] = "not asked for"
        elif why := _obstacle(block, stored, model, current[block], source):
            if blocks is not None:
                raise InputError(f"cannot load {block} from {source}: {why}")
            skipped[block] = why
        else:
            _check_shapes(block, stored, current[block], source)
    loaded = [block for block in NETWORKS if block not in skipped]
    reasons = "; ".join(f"{block} ({why})" for block, why in skipped.items())
    if not loaded:
        raise InputError(f"nothing in {source} fits this model: {reasons}")
    if "flow" in loaded and stored.surface:
        model.surface = _coefficients(stored.surface, len(model.surface), source)
    for block in loaded:
        arrays = stored.blocks[block]
        model.assign(block, current[block] | _closed_gates(current[block], arrays) | arrays)
        model.pedigrees[block] = stored.pedigrees.get(block) or Pedigree(SystemOptions.of(old))
        if arrays.keys() != whole.blocks[block].keys():
            log.info(f"the {block} takes the heads alone")
            why = f"its {block} was cut down from {source}, and needs training"
            model.pedigrees[block] = Pedigree(SystemOptions.of(old), False, why)
    model.step = stored.step

    log.info(f"loaded {', '.join(loaded)} from {source} (n={old.n}, rs={old.rs:g}, T={old.T:g})")
    maps = count_maps(stored.blocks.get("flow", {}))
    if "flow" in loaded and maps < count_maps(current["flow"]):
        log.info(f"the flow's steps after the first {maps} are not in the file, and are unchanged")
    if expected := [block for block in skipped if current[block] or stored.blocks.get(block)]:
        level = logging.WARNING if blocks is None else logging.INFO
        log.log(level, "not loaded: " + "; ".join(f"{b} ({skipped[b]})" for b in expected))
    return {"loaded": loaded, "skipped": skipped}


def ansatz_options(stored: Stored, blocks: Iterable[str]) -> dict[str, Any]:
    """The options that a model needs for these stored blocks to fit it."""
    old = stored.config
    options: dict[str, Any] = {"ansatz": old.ansatz}
    for block in blocks:
        if not stored.blocks.get(block):
            continue
        options |= {name: old.value(name) for name in SIZES[block]}
        if block == "flow":
            options["flow_gated"] = old.flow_gated
        if block == "wavefunction":
            options |= {name: getattr(old, name) for name in ("gated", *POTENTIAL)}
        if block == "occupations" and old.ansatz == "classic":
            options |= {name: getattr(old, name) for name in (*_LEVELS[1:], "level_order", "grid")}
    return options


def _made_lean(stored: Stored, model: Weighted) -> Stored:
    """With the heads alone of each block that has no streams in the model."""
    blocks, config, current = dict(stored.blocks), stored.config, model.arrays()
    for block in _GATES:
        depth, arrays = SIZES[block][0], blocks.get(block, {})
        heads = {name: x for name, x in arrays.items() if name.endswith("radial")}
        if getattr(model.config, depth) or not heads or not current[block]:
            continue
        blocks[block], config = heads, config.replace(**{depth: 0})
        if block == "flow" and (maps := count_maps(current[block])) < count_maps(heads):
            blocks[block], config = _merged(heads, maps), config.replace(flow_steps=maps)
    return dataclasses.replace(stored, blocks=blocks, config=config)


def _merged(heads: Arrays, maps: int) -> Arrays:
    """A shorter stack, in which each map is the mean of its stretch of the longer one.

    So the whole displacement shrinks with the stack, and no map is more strained than before.
    """
    old = count_maps(heads)
    names = [name.removeprefix("step0/") for name in heads if name.startswith("step0/")]
    merged: Arrays = {}
    for name in names:
        stack = np.repeat([heads[f"step{i}/{name}"] for i in range(old)], maps, axis=0)
        merged |= {f"step{i}/{name}": x.mean(axis=0) for i, x in enumerate(np.split(stack, maps))}
    return merged


def _closed_gates(current: Arrays, loaded: Arrays) -> Arrays:
    """Zero gated heads for the maps being loaded, which then act like maps without them."""
    return {
        name: np.zeros_like(x)
        for name, x in current.items()
        if "gated/" in name and name.replace("gated/", "") in loaded
    }


def _coefficients(surface: Arrays, count: int, source: str) -> np.ndarray:
    values = surface.get("coefficients", np.zeros(()))
    if len(surface) > 1 or values.ndim != 1 or not 0 < len(values) <= count:
        raise InputError(f"{source}: surface must hold only coefficients, a row of up to {count}")
    return np.pad(values, (0, count - len(values)))


def _is_gated(block: str, stored: Stored) -> bool:
    return block in _GATES and getattr(stored.config, _GATES[block])


def _obstacle(block: str, stored: Stored, model: Weighted, current: Arrays, source: str) -> str:
    """Why a sound file's block is not for this model, or nothing."""
    arrays, config = stored.blocks.get(block), model.config
    theirs, ours = ("backflow" in x.user_parts for x in (stored, model))
    if block == "wavefunction" and theirs != ours and (arrays or {}).keys() != current.keys():
        return f"the backflow is a user's own {'in the file' if theirs else 'here'}"
    if not current:
        return "this model has no such weights"
    if not arrays:
        return "not in the file"
    names = ["system"] if block == "wavefunction" else []
    lean = block in _GATES and not getattr(config, SIZES[block][0])
    names += ["ansatz", *SIZES[block][: 1 if lean else None]]
    names += [_GATES[block]] if _is_gated(block, stored) else []
    if block == "occupations" and config.ansatz == "classic":
        names.append("level_order")
        if any(k in current and current[k].shape != v.shape for k, v in arrays.items()):
            names += _LEVELS  # The classic transformer has one output for each level.
    pairs = {name: (stored.config.value(name), config.value(name)) for name in names}
    if block == "flow" and count_maps(current) < count_maps(arrays):
        pairs["flow_steps"] = count_maps(arrays), count_maps(current)
    for name, (old, new) in pairs.items():
        if old == new:
            continue
        why = f"{name} is {old} in the file and {new} here"
        if name in ("flow_gated", "flow_steps") and source.removesuffix(".pkl") in shipped():
            raise InputError(
                f"the flow of {source} does not fit: {why}. Give it as the option weights and "
                f"leave {name} out, or take the other blocks alone, as with load_van and load_wfn"
            )
        return why
    return ""


def _check_shapes(block: str, stored: Stored, current: Arrays, source: str) -> None:
    arrays = stored.blocks[block]
    if block == "flow":
        steps = {f"step{i}" for i in range(stored.config.flow_steps or count_maps(arrays))}
        current = {k: v for k, v in current.items() if k.partition("/")[0] in steps}
    if not _is_gated(block, stored):
        current = {k: v for k, v in current.items() if "gated/" not in k}
    for name in sorted(arrays.keys() | current.keys()):
        if name not in arrays:
            raise InputError(f"{source}: {block} {name} is missing")
        if name not in current:
            raise InputError(f"{source}: {block} {name} is not a weight of this network")
        if (shape := arrays[name].shape) != (needed := current[name].shape):
            raise InputError(f"{source}: {block} {name} has the shape {shape}, not {needed}")
