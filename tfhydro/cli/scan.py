"""`tfhydro scan`: train and evaluate a grid of state points."""

import argparse
import re
from typing import Any

from tfhydro.analysis.results import Result
from tfhydro.cli.arguments import add_config, gather
from tfhydro.cli.progress import ProgressBar
from tfhydro.cli.report import print_table
from tfhydro.config.config import Config
from tfhydro.config.notices import notice_unused
from tfhydro.errors import InputError
from tfhydro.tools.scanning import scan

HELP = "train a grid of rs and T, each point starting from a neighbour's weights"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rs", nargs="+", default=[], help="Wigner-Seitz radii in bohr")
    parser.add_argument("--T", nargs="+", default=[], help="temperatures in K")
    parser.add_argument("--out", metavar="DIR", required=True, help="parent of the points' folders")
    parser.add_argument("--part", metavar="k/N", default="1/1", help="this job's share of the grid")
    add_config(parser, without=("rs", "T"))


def run(args: argparse.Namespace) -> dict[str, Any]:
    if not (part := re.fullmatch(r"(\d{1,9})/(\d{1,9})", args.part)):
        raise InputError(f"part must be like 2/4, the second of four jobs, not {args.part!r}")
    args.overrides = [*args.overrides, *(word for word in args.rs + args.T if "=" in word)]
    options = gather(args)
    options.pop("folder", None)
    config = Config(**options)
    notice_unused(config, args.given)
    rs, T = (" ".join(word for word in words if "=" not in word) for words in (args.rs, args.T))
    report = scan(
        config,
        rs=rs or config.rs,
        T=T or config.T,
        out=args.out,
        part=(int(part[1]), int(part[2])),
        callbacks=[ProgressBar()],
    )
    args.status = int(any(point["status"] == "failed" for point in report["points"]))
    if not args.json:
        headings = ("rs", "T (K)", "status", "F (Ha/atom)", "E (Ha/atom)", "P (GPa)")
        print_table(headings, map(_row, report["points"]))
    return report


def _row(point: dict[str, Any]) -> list[Any]:
    row = [point["rs"], point["T"], point["status"]]
    if point["status"] == "done":
        result = Result.from_dict(point)
        row += [result.F, result.E, result.P]
    return row
