"""`tfhydro evaluate`: thermodynamic averages of frozen weights."""

import argparse
from typing import TYPE_CHECKING, Any

from rich.console import Console

from tfhydro.cli.arguments import add_model, count, gather_used
from tfhydro.cli.progress import Meter
from tfhydro.config.fields import MAX_SAMPLES
from tfhydro.config.notices import notice_unused
from tfhydro.runs.loading import load

if TYPE_CHECKING:
    from tfhydro.runs.model import Model

HELP = "F, E, P and S of frozen weights, from fresh samples"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--samples", metavar="N", default="4096", help="(default: 4096)")
    add_model(parser)


def frozen_model(args: argparse.Namespace) -> tuple["Model", int]:
    """The model that the arguments name, and the seed for its samples."""
    options, idle = gather_used(args)
    seed = options.pop("seed", None) or 0
    model = load(args.model, step=args.step, **options)
    notice_unused(model.config, idle, "evaluate")
    return model, seed


def run(args: argparse.Namespace) -> dict[str, Any]:
    samples = count("samples", args.samples, 2, MAX_SAMPLES)
    model, seed = frozen_model(args)
    with Meter(shown=model.layout.is_chief) as meter:
        result = model.evaluate(samples, seed=seed, progress=meter)
    if not args.json:
        Console().print(result)
    return result.to_dict()
