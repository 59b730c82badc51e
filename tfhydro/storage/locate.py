"""Find and read a model: a run folder, a weights pickle, a shipped name or a JAX checkpoint."""

import dataclasses
import importlib.resources
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfhydro.config.config import Config, portable
from tfhydro.config.options import NETWORKS, suggestion
from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike, read_bytes
from tfhydro.storage import jax_checkpoint as jax
from tfhydro.storage import pickles
from tfhydro.storage.checkpoints import NAME, read_checkpoint
from tfhydro.storage.folder import RunFolder
from tfhydro.storage.pedigree import FEWEST_STEPS, Pedigree
from tfhydro.storage.stored import (
    MAX_WEIGHTS_BYTES,
    Stored,
    checked_blocks,
    count_maps,
    from_content,
)


def shipped() -> dict[str, Path]:
    """The weights that come with the package, by name."""
    folder = Path(str(importlib.resources.files("tfhydro.weights")))
    return {path.stem: path for path in sorted(folder.rglob("*.pkl"))}


def read_model(
    source: PathLike,
    *,
    step: int | str | None = None,
    hints: Mapping[str, Any] | None = None,
    flow_only: bool = False,
) -> Stored:
    """Read without TensorFlow. `hints` are options that the file may not record."""
    path = Path(source)
    if not os.path.exists(path):
        names = shipped()
        if (name := str(source).removesuffix(".pkl")) not in names:
            hint = suggestion(name, names) or f"; shipped: {', '.join(names) or 'none'}"
            raise InputError(f"{source} is no file, run folder or name of shipped weights{hint}")
        model = read_model(names[name], step=step)
        known = {k: dataclasses.replace(x, converged=True) for k, x in model.pedigrees.items()}
        return dataclasses.replace(model, pedigrees=known)
    if path.is_dir():
        if jax.list_checkpoints(path):
            return jax.convert(*jax.read_content(path, step), hints or {}, flow_only)
        checkpoints = RunFolder(path).checkpoints
        stored = checkpoints.latest() if step is None else read_checkpoint(checkpoints.find(step))
        if stored is not None:
            return _judged(stored, path)
        if not (path / "weights.pkl").exists():
            raise InputError(f"{path} is not a run folder: it has no checkpoint and no weights.pkl")
        path /= "weights.pkl"
    elif step is not None:
        raise InputError(f"step picks a checkpoint in a run folder, but {source} is one file")
    if path.parent.name == "checkpoints" and (NAME.fullmatch(path.name) or path.stem == "best"):
        return _judged(read_checkpoint(path), path.parents[1])
    content = pickles.loads(read_bytes(path, MAX_WEIGHTS_BYTES), str(path))
    if isinstance(content, dict) and not content.keys() & {"format_version", "blocks"}:
        if content.keys() & NETWORKS:
            return from_arrays(content, str(path), hints or {})
        return jax.convert(content, path, hints or {}, flow_only)
    stored = from_content(content, str(path))
    return _judged(stored, path.parent) if path.name == "weights.pkl" else stored


def _judged(stored: Stored, run: Path) -> Stored:
    """Format 1 did not say whether weights had converged, but the log of their run does."""
    if {each.converged for each in stored.pedigrees.values()} != {None}:
        return stored
    if len(free := RunFolder(run).free_energies(stored.step)) < FEWEST_STEPS:
        return stored
    pedigree = Pedigree.of_run(stored.config, stored.step, free)
    return dataclasses.replace(stored, pedigrees=dict.fromkeys(stored.blocks, pedigree))


def from_arrays(arrays: Any, source: str, hints: Mapping[str, Any]) -> Stored:
    """The dict of `Model.arrays`. Its names show the maps and gates, and `hints` give the rest."""
    blocks = checked_blocks(arrays, source)
    if not (hints.keys() >= {"n", "T"} and hints.keys() & {"rs", "rho"}):
        raise InputError(f"{source} holds arrays alone: give n, rs, T and the networks' sizes")
    flow, backflow = blocks.get("flow", {}), blocks.get("wavefunction", {})
    shown = {
        "flow_steps": count_maps(flow) or None,
        "flow_gated": any("gated/" in name for name in flow),
        "gated": any("gated/" in name for name in backflow),
    }
    return Stored(Config(**portable(hints) | shown), blocks)
