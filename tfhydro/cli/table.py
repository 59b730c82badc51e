"""`tfhydro table`: a rectangular table for another program."""

import argparse
from pathlib import Path
from typing import Any

from tfhydro.analysis.free_energy.export import EXPORT_SUFFIXES, write_table
from tfhydro.cli import fitted

HELP = "write the equation of state on a grid, as CSV or for hydro and planet codes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the table")
    parser.add_argument(
        "--format",
        choices=EXPORT_SUFFIXES,
        help="default: sesame for .ses or .sesame, and otherwise csv. chabrier is the planet "
        "codes' grid in log T and log P, and makes hydrogen the shipped table's default",
    )
    for name, unit in (("rho", "g/cm3"), ("T", "K")):
        text = f"in {unit} (default: the largest rectangle inside the data)"
        parser.add_argument(f"--{name}", type=float, nargs=2, metavar=("FROM", "TO"), help=text)
    parser.add_argument(
        "--points",
        type=int,
        nargs=2,
        metavar=("DENSITIES", "TEMPERATURES"),
        help="evenly spaced in their logarithms; for chabrier, pressures and temperatures "
        "(default: steps that suit the format's readers)",
    )
    fitted.add_fit_arguments(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    if args.format == "chabrier" and not args.sources:
        args.isotope = args.isotope or "H"
    eos = fitted.equation_of_state(args)
    kind = args.format or ("sesame" if args.out.suffix.lower() in (".ses", ".sesame") else "csv")
    grid = write_table(eos, args.out, kind, rho=args.rho, T=args.T, points=args.points)
    rho, T, across = grid.rho[0], grid.T[:, 0], "densities from"
    if kind == "chabrier":
        rho, across = grid.rho[[0, -1], [0, -1]], "pressures, computed from"
    if args.plot:
        from tfhydro.analysis import plots

        plots.save(plots.grid_figure(eos, grid, fitted.label(args)), args.plot)
    if not args.json:
        print(
            f"wrote {args.out} ({kind}): {eos.isotope} at {grid.rho.shape[1]} {across} "
            f"{rho[0]:.4g} to {rho[-1]:.4g} g/cm3 and {len(T)} temperatures from {T[0]:.0f} to "
            f"{T[-1]:.0f} K"
        )
    report = {"out": str(args.out), "format": kind, "isotope": eos.isotope}
    return report | {"rho": rho.tolist(), "T": T.tolist(), "corrections": eos.corrections}
