"""`tfhydro evaluate`: thermodynamic averages of frozen weights."""

import argparse
from typing import TYPE_CHECKING, Any

from rich.console import Console

from tfhydro.cli.arguments import add_model, count, gather_used
from tfhydro.cli.progress import Meter
from tfhydro.config.fields import MAX_SAMPLES, parse_option
from tfhydro.config.notices import notice, notice_unused
from tfhydro.errors import InputError, RunError, warn
from tfhydro.model.loading import load
from tfhydro.storage.evaluations import keep_second_order
from tfhydro.storage.folder import RunFolder
from tfhydro.storage.locate import read_model

if TYPE_CHECKING:
    from tfhydro.model.model import Model

HELP = "F, E, P and S of frozen weights, from fresh samples"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--samples", metavar="N", default="4096", help="(default: 4096)")
    parser.add_argument(
        "--second_order",
        action="store_true",
        help="also measure the corrected values, on one correlated state for every 8 samples",
    )
    parser.add_argument("--max_minutes", metavar="X", help="the most time to spend on that")
    add_model(parser)


def frozen_model(args: argparse.Namespace) -> tuple["Model", int]:
    """The model that the arguments name, and the seed for its samples."""
    options, idle = gather_used(args)
    seed = options.pop("seed", None) or 0
    model = load(args.model, step=args.step, **options)
    notice_unused(model.config, idle, "evaluate")
    return model, seed


def run_of(args: argparse.Namespace) -> str | None:
    """The model's name, if it is a run folder."""
    return args.model if RunFolder(args.model).checkpoints.paths() else None


def run(args: argparse.Namespace) -> dict[str, Any]:
    samples = count("samples", args.samples, 2, MAX_SAMPLES)
    minutes = parse_option("max_minutes", args.max_minutes)
    if minutes and not args.second_order:
        notice(["max_minutes"], "it limits second_order")
        minutes = None
    is_kept = args.second_order and run_of(args)
    stored = read_model(args.model, step=args.step) if is_kept else None
    model, seed = frozen_model(args)
    with Meter(shown=model.layout.is_chief, minutes=minutes) as meter:
        result = model.evaluate(
            samples,
            seed=seed,
            second_order=args.second_order,
            max_minutes=minutes,
            run=run_of(args),
            progress=meter,
        )
    if stored and model.layout.is_chief:
        try:
            record = result.to_dict() | {"seed": seed}
            keep_second_order(RunFolder(args.model), stored, model.config, record)
        except (OSError, InputError, RunError) as error:
            warn(f"the second-order term was not stored with the run: {error}")
    Console().print(result)
    return result.to_dict()
