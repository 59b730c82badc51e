"""`tfhydro train`: minimise the free energy, and evaluate the result."""

import argparse
import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

from rich.console import Console

from tfhydro.cli.arguments import add_config, gather, notice_typed_defaults
from tfhydro.cli.progress import ProgressBar
from tfhydro.config.config import Config
from tfhydro.config.fields import FIELDS, MachineOptions, titled
from tfhydro.config.notices import notice
from tfhydro.config.options import MODE
from tfhydro.errors import log
from tfhydro.storage.folder import RunFolder
from tfhydro.storage.locate import read_model
from tfhydro.training.presets import with_preset
from tfhydro.training.trainer import Trainer

HELP = "train at one state point; the same command continues the run"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the run folder")
    parser.add_argument(
        "--folder",
        metavar="DIR",
        help="without --out: the parent of a run folder named from the options (default: runs)",
    )
    parser.add_argument(
        "--mode",
        choices=MODE.words,
        default="append",
        help="if the folder holds a run: continue it (default), replace it, or refuse",
    )
    add_config(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    options = gather(args)
    parent = options.pop("folder", None)
    parent = args.folder or parent
    if args.out and parent:
        notice(["folder"], "out outranks it")
    fresh = with_preset(args.preset, options)
    out = args.out or _folder_for(fresh, parent)
    saved = RunFolder(out).options() if args.mode == "append" else None
    if saved is not None and args.preset:
        notice(["preset"], "the run keeps its own options")
    config = _config(fresh if saved is None else options, saved)
    trainer = Trainer(config, out=out, mode=args.mode, callbacks=[ProgressBar()])
    notice_typed_defaults(args, config, trainer.model.config)
    if args.out is None:
        log.info(f"the run folder is {out}")
    minutes = config.max_minutes
    if minutes is not None:
        minutes = max(minutes - (time.monotonic() - args.began) / 60, 1e-6)
    result = trainer.run(max_minutes=minutes)
    if trainer.model.layout.is_chief:
        Console().print(result)
        print(f"saved in {out}")
    return result.to_dict() | {"rho": config.rho, "step": trainer.iteration, "out": str(out)}


def _config(options: dict[str, Any], saved: dict[str, Any] | None) -> Config:
    """What the command leaves out comes from the run that it continues."""
    if saved is not None:
        base = Config(**saved | dict.fromkeys(MachineOptions.names()))
    elif options.get("restore_path") is not None:
        base = read_model(options["restore_path"], hints=options).config
    else:
        return Config(**options)
    if base.protons and options.get("protons") == base.protons and not os.path.exists(base.protons):
        options = {name: value for name, value in options.items() if name != "protons"}
    if "Nf" in options:
        options = {"flow_Nf": None, "wfn_Nf": None} | options
    return base.replace(**options)


def _folder_for(options: dict[str, Any], parent: str | None) -> str:
    """The run being restored, if it is ours. Otherwise a name that only this command gives."""
    source = options.get("restore_path")
    if source and os.path.isdir(source) and (Path(source) / "checkpoints").is_dir():
        return str(source)
    config = _config(options, None)
    incidental = {*MachineOptions.names(), *titled("records"), "epoch", "samples"}
    incidental |= {"overtime", "target_error"}
    values = {name: getattr(config, name) for name in FIELDS if name not in incidental}
    chosen = {name: value for name, value in values.items() if value != FIELDS[name].default}
    digest = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:8]
    name = f"n_{config.n}_rs_{config.rs:g}_T_{config.T:g}_{config.orbital}_{digest}"
    return os.path.join(parent or "runs", name)
