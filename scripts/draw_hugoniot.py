"""Redraw the README's Hugoniot from the shipped weights.

It uses the evaluations in their index, or with --samples evaluates every model afresh.
"""

import argparse
from importlib import resources

import tfhydro
from tfhydro.analysis import eos, hugoniot, plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="docs/hugoniot.png")
parser.add_argument("--samples", type=int, help="for each model")
args = parser.parse_args()

with resources.as_file(resources.files("tfhydro.weights") / "index.csv") as index:
    table = eos(index, n=14, select={"twist": "0.25 0.25 0.25"})
if args.samples:
    table = eos([tfhydro.load(row.labels["name"]).evaluate(args.samples) for row in table])
curve = hugoniot(table, rho0=plots.EXPERIMENT_RHO0)
plots.save(plots.hugoniot_figure({"tfhydro, n = 14": curve}), args.out)
print(f"wrote {args.out}")
