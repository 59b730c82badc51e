"""`tfhydro sample`: snapshots of nuclei and electrons."""

import argparse
from typing import Any

from tfhydro.analysis.structure.files import samples_suffix, write_samples
from tfhydro.cli.arguments import add_model, count
from tfhydro.cli.evaluate import frozen_model, run_of
from tfhydro.cli.progress import Meter
from tfhydro.config.fields import MAX_SAMPLES
from tfhydro.formats.files import check_output, refuse_overwriting

HELP = "save snapshots drawn from a model"

MAX_SNAPSHOTS = 2**20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--samples", metavar="N", default="1024", help="(default: 1024)")
    parser.add_argument(
        "--out",
        metavar="FILE",
        required=True,
        help=".npz for nuclei, occupations and electrons in bohr, or .xyz or - for the nuclei in Å",
    )
    parser.add_argument(
        "--energies",
        metavar="DRAWS",
        nargs="?",
        const="64",
        help="add each snapshot's energy and electronic free energy, with errors (64 draws each)",
    )
    parser.add_argument(
        "--raw", action="store_true", help="save the bound's particles, not those of the correction"
    )
    add_model(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    samples = count("samples", args.samples, 1, MAX_SNAPSHOTS)
    most = MAX_SAMPLES // samples
    draws = 0 if args.energies is None else count("energies", args.energies, 2, most)
    samples_suffix(args.out)
    refuse_overwriting(args.out, [vars(args)["option:protons"] or ""])
    check_output(args.out)
    model, seed = frozen_model(args)
    samples_suffix(args.out, has_nuclei=model.config.system != "electron_gas")
    asked: dict[str, Any] = {"correlated": not args.raw, "run": run_of(args)}
    with Meter(shown=model.layout.is_chief) as meter:
        snapshots = model.sample(samples, seed=seed, energies=draws, progress=meter, **asked)
    if model.layout.is_chief:
        write_samples(snapshots, args.out)
    config = model.config
    print(f"wrote {len(snapshots.nuclei)} snapshots of {config.n} atoms to {args.out}")
    print(f"seed {seed}: the same seed gives the same snapshots, so give another for more")
    state = {"n": config.n, "rs": config.rs, "T": config.T}
    return state | {"samples": len(snapshots.nuclei), "seed": seed, "out": args.out}
