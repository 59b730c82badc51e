"""The weights that a model starts from, read and checked before TensorFlow loads."""

import dataclasses
from typing import Any, NamedTuple

from tfhydro.config.config import Config
from tfhydro.config.fields import FIELDS, Architecture
from tfhydro.config.options import NETWORKS, SUFFIXES
from tfhydro.errors import InputError
from tfhydro.model.transfer import SIZES, ansatz_options, assign_stored, read_for
from tfhydro.model.weights import Weighted
from tfhydro.storage.stored import Stored, count_maps

_ORIGINS = {"weights": None, **{f"load_{x}": (block,) for block, x in SUFFIXES.items()}}
"""The blocks that each start option takes; None for all that fit."""


class Origin(NamedTuple):
    source: str
    stored: Stored
    blocks: tuple[str, ...] | None


@dataclasses.dataclass(frozen=True)
class Start:
    config: Config
    """With the weights' own ansatz, wherever no other was given."""
    origins: list[Origin]
    """Weights to load, in this order."""
    checkpoint: Stored | None = None
    """The step count and the carry to go on from."""
    resumed: bool = False
    """Whether the checkpoint is the run folder's own."""

    def load_into(self, model: Weighted) -> None:
        """Assign the weights. A run goes on only with the kinds of user's parts that it had."""
        if self.checkpoint and (had := self.checkpoint.user_parts) != model.user_parts:
            was, now = (" and ".join(x) or "none" for x in (had, model.user_parts))
            raise InputError(
                f"{self.origins[0].source} is a run with other parts of a user's own: {was} → "
                f"{now}. Continue it in Python, as Trainer(Model(config, ...), out=...)"
            )
        for source, stored, blocks in self.origins:
            assign_stored(model, stored, source, blocks)


def find_start(config: Config) -> Start:
    """From the weights or the checkpoint that `config` names, if any."""
    if (source := config.restore_path) is not None:
        return continuation(config, read_for(config, source), source, resumed=False)
    origins = [
        Origin(source, read_for(config, source, blocks), blocks)
        for name, blocks in _ORIGINS.items()
        if (source := getattr(config, name)) is not None
    ]
    theirs: dict[str, Any] = {}
    for _, stored, blocks in origins:
        theirs |= ansatz_options(stored, blocks or NETWORKS)
        if "flow" in (blocks or NETWORKS) and (maps := count_maps(stored.blocks.get("flow", {}))):
            theirs["flow_steps"] = maps
    for depth, *streams in (SIZES["flow"], SIZES["wavefunction"]):
        if config.given.get(depth) == 0:
            theirs = {name: value for name, value in theirs.items() if name not in streams}
    if theirs.get("flow_steps", 0) <= _completed(config, theirs).default_maps():
        theirs.pop("flow_steps", None)  # They fill the first of the default's maps.
    return Start(_completed(config, theirs), origins)


def continuation(config: Config, checkpoint: Stored, source: str, *, resumed: bool) -> Start:
    """From a checkpoint, whose system and ansatz `config` must share."""
    old = checkpoint.config
    new = _completed(config, ansatz_options(checkpoint, NETWORKS) | {"flow_steps": old.flow_steps})
    changes = [
        "the fixed nuclei" if name == "positions" else f"{name} {was} → {now}"
        for name in Architecture.names()
        if name != "Nf" and (was := old.value(name)) != (now := new.value(name))
    ]
    if changes:
        raise InputError(
            f"{source} is a run of another system or model: {', '.join(changes)}. "
            "To start a new run from it, use --weights and another --out"
        )
    return Start(new, [Origin(source, checkpoint, None)], checkpoint, resumed)


def _completed(config: Config, theirs: dict[str, Any]) -> Config:
    """The given options over those of the weights, with nothing left to others."""
    merged = Config(**theirs | config.given)
    usual = {"flow_Nf": merged.Nf, "wfn_Nf": merged.Nf, "flow_steps": merged.default_maps()}
    left_open = {
        k: None
        for k, v in usual.items()
        if theirs.get(k) == v or (k.endswith("_Nf") and "Nf" in config.given)
    }
    merged = Config(**theirs | left_open | config.given)
    return Config(**{name: getattr(merged, name) for name in FIELDS})
