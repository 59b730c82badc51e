"""`tfhydro hugoniot`: the shock Hugoniot of runs or a table."""

import argparse
import re
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from tfhydro.analysis.reading import LOWEST_ENERGY
from tfhydro.analysis.results import Estimate
from tfhydro.analysis.shock import DEUTERIUM_RHO0, Hugoniot, Point, hugoniot
from tfhydro.analysis.table import ENERGY_UNITS, write_csv
from tfhydro.cli.eos import add_source_arguments
from tfhydro.errors import InputError
from tfhydro.formats.files import refuse_overwriting

HELP = "solve the shock Hugoniot on each isotherm of runs or a table"


def _energy(text: str) -> float:
    number, unit = re.split(r"(?i)\s*(ha|ry|ev|)$", text, maxsplit=1)[:2]
    try:
        return float(number) / ENERGY_UNITS[{"ry": "Ry", "ev": "eV"}.get(unit.lower(), "Ha")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no energy in Ha, Ry or eV") from None


def add_start_arguments(parser: argparse.ArgumentParser, rho0: str) -> None:
    """The initial state, which `plot` shares."""
    parser.add_argument("--rho0", type=float, help=f"initial density in g/cm3 (default: {rho0})")
    parser.add_argument(
        "--E0",
        type=_energy,
        help="initial energy per atom, in Ha or with a unit (default for D: --E0=-15.886eV)",
    )
    parser.add_argument(
        "--P0", type=float, default=0.0, help="initial pressure in GPa (default: 0)"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser, "a table, a run, a folder of runs, or saved `evaluate --json`")
    add_start_arguments(parser, f"{DEUTERIUM_RHO0} for D")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="save the points as CSV")


def no_points(curve: Hugoniot) -> InputError:
    """The error for a table in which no isotherm brackets the root."""
    lines = ["no isotherm brackets the Hugoniot:", *map(str, curve.unbracketed)]
    if curve.E0 < LOWEST_ENERGY:
        lines.append(f"E0 was read as {curve.E0:g} Ha; give another unit as in --E0=-15.886eV")
    return InputError("\n  ".join(lines))


def _table(curve: Hugoniot) -> Table:
    start = f"rho0 = {curve.rho0:g} g/cm3, E0 = {curve.E0:.6g} Ha/atom, P0 = {curve.P0:g} GPa"
    table = Table(title=f"{curve.isotope} from {start}", box=box.SIMPLE_HEAD)
    for heading in ("T (K)", "rs", "rho (g/cm3)", "compression", "P (GPa)"):
        table.add_column(heading, justify="right", overflow="fold")
    for point in curve.points:
        table.add_row(
            f"{point.T:.7g}",
            f"{point.rs:.3f}",
            f"{point.rho:.4f}",
            str(Estimate(point.compression, point.compression_error)),
            str(Estimate(point.P, point.P_error)),
        )
    return table


def run(args: argparse.Namespace) -> dict[str, Any]:
    curve = hugoniot(
        args.sources,
        rho0=args.rho0,
        E0=args.E0,
        P0=args.P0,
        isotope=args.isotope,
        n=args.n,
        select=dict(args.select),
        columns=args.columns,
        finite_size=args.finite_size,
    )
    if not curve.points:
        raise no_points(curve)
    report = curve.to_dict()
    if args.out:
        refuse_overwriting(args.out, args.sources)
        write_csv(args.out, list(Point._fields), [list(p.values()) for p in report["points"]])
    if not args.json:
        Console().print(_table(curve))
        for gap in curve.unbracketed:
            print(gap)
    return report
