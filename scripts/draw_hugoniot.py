"""Redraw the README's Hugoniot from the shipped equation of state.

With --samples, the shipped models of its rows are evaluated afresh, and fitted in the same way.
"""

import argparse

import tfhydro
from tfhydro.analysis import EquationOfState, hugoniot, plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="docs/hugoniot.png")
parser.add_argument("--samples", type=int, help="for each model")
args = parser.parse_args()

eos = EquationOfState.shipped()
if args.samples:
    results = [tfhydro.load(row.labels["name"]).evaluate(args.samples) for row in eos.rows]
    eos = EquationOfState.fit(results, finite_size=True)
curve = hugoniot(eos, rho0=plots.EXPERIMENT_RHO0)
plots.save(plots.hugoniot_figure({"tfhydro": curve}), args.out)
print(f"wrote {args.out}")
