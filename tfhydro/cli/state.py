"""`tfhydro state`: one point of a fitted equation of state, with its error budget."""

import argparse
import math
from typing import Any

from tfhydro.analysis.free_energy.equation_of_state import EquationOfState
from tfhydro.analysis.free_energy.state import STATE_QUANTITIES, State
from tfhydro.cli import fitted
from tfhydro.cli.report import print_table

HELP = "give P, E, S, the heat capacity and the sound speed at one state, with their errors"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fitted.add_state_arguments(parser)
    fitted.add_fit_arguments(parser)


def _figure(error: float) -> str:
    return "" if math.isnan(error) else f"{error:.2g}" if error < 10 else f"{error:.0f}"


def _print(state: State, eos: EquationOfState) -> None:
    print(
        f"{state.isotope} at rho = {state.rho:.5g} g/cm3 (rs = {state.rs:.5g}), T = {state.T:g} K, "
        f"from the source {state.source}"
    )
    rows = [(name, getattr(state, name), *words) for name, words in STATE_QUANTITIES.items()]
    print_table(("quantity", "value", "unit", "meaning"), rows)
    print("Each error is these in quadrature:")
    parts = [(part, *map(_figure, errors.values())) for part, errors in state.budget.items()]
    print_table(("cause", "F", "E", "P", "S", "Cv", "sound", "gruneisen"), parts, dense=True)
    fitted.print_corrections(eos.corrections)


def run(args: argparse.Namespace) -> dict[str, Any]:
    eos = fitted.equation_of_state(args)
    state = eos.state(**fitted.state_options(args))
    if args.plot:
        from tfhydro.analysis import plots

        plots.save(plots.state_figure(eos, state, fitted.label(args)), args.plot)
    if not args.json:
        _print(state, eos)
    notes = ("corrections", "absolute_entropy", "problems")
    return state.to_dict() | {name: getattr(eos, name) for name in notes}
