"""Between a measurement and the best estimate that it gives."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfhydro.analysis.rows.budget import TYPICAL_TERM, Budget
from tfhydro.analysis.rows.finite_size import shifted
from tfhydro.analysis.rows.observations import measured, square_root
from tfhydro.analysis.rows.row import Added, Row
from tfhydro.errors import InputError
from tfhydro.formats.headings import CORRECTED
from tfhydro.results.statistics import Estimate
from tfhydro.units import KB


def _spread(row: Row, F: Any, E: Any, P: Any) -> dict[str, Any]:
    """What changes of F, E and P do to every quantity. K follows by the virial theorem, and the
    rest of E is put down to Vee."""
    K = 3 * P * float(row.to_energies[2]) - E
    S = (E - F) / (KB * row.T)
    return {"F": F, "F_excess": F, "E": E, "P": P, "S": S, "K": K, "Vee": E - K}


def best_estimates(rows: Sequence[Row], budget: Budget) -> list[Row]:
    """The rows with the correlation in their values, and with their whole errors."""
    every_mode = np.dstack(list(budget.parts.values()))
    return list(map(_best_estimate, rows, budget.correlation, every_mode))


def _best_estimate(row: Row, correlation: np.ndarray, modes: np.ndarray) -> Row:
    shifts = correlation / row.to_energies
    if row.corrected:
        shifts = np.array(row.corrected[:3])[:, 0] - [row.values[name].value for name in "FEP"]
        modes = np.hstack([modes, square_root(measured([row]).covariance[0])])
    moves = _spread(row, *modes / row.to_energies[:, None])
    gained = {name: float(move @ move) for name, move in moves.items()}
    covariance = float(moves["E"] @ moves["P"])
    if row.corrected:  # The bound's noise drops out. How the potentials share the shift is open.
        for name in moves.keys() & row.values.keys() - {"Vee"}:
            gained[name] -= np.nan_to_num(row.values[name].error) ** 2
        gained["Vee"] += TYPICAL_TERM**2
        covariance -= row.cov_EP
    gained |= dict.fromkeys(("Vpp", "Vep"), gained["Vee"])  # Any of the three may have it.
    gained = {name: float(gained.get(name, 0)) for name in row.values}
    F, E, P = shifts.tolist()
    values = {
        name: Estimate(value, math.sqrt(error**2 + gained[name]))
        for name, (value, error) in shifted(row, _spread(row, F, E, P)).items()
    }
    errors = {name: math.copysign(math.sqrt(abs(x)), x) for name, x in gained.items()}
    for name, (_, own) in zip("FEP", row.corrected[:3] if row.corrected else (), strict=False):
        errors[f"corrected_{name}"] = math.sqrt(float(moves[name] @ moves[name]) - own**2)
    added = Added(F, E, P, errors, covariance)
    return replace(row, values=values, cov_EP=row.cov_EP + covariance, added=added)


def measurement(row: Row) -> Row:
    """The inverse of `best_estimates`."""
    if (added := row.added) is None:
        return row
    values = shifted(row, _spread(row, added.F, added.E, added.P), -1)
    for name, (value, whole) in values.items():
        if whole < 0.99 * (part := added.errors.get(name, 0)):
            raise InputError(f"{row.origin}: {name}_err is less than its part added_{name}_err")
        # In a rounded table the difference is lost, and then the rounding stands for it.
        values[name] = Estimate(value, math.sqrt(abs(whole**2 - part * abs(part))))
    largest = np.nan_to_num(values["E"].error * values["P"].error)
    covariance = float(np.clip(row.cov_EP - added.cov_EP, -largest, largest))
    term = row.second_order
    if term and term.corrected and set(CORRECTED) <= added.errors.keys():
        F, E, P = (_as_edited(row, added, name, getattr(term.corrected, name)) for name in "FEP")
        term = term._replace(corrected=term.corrected._replace(F=F, E=E, P=P))
    return replace(row, values=values, cov_EP=covariance, second_order=term, added=None)


def _as_edited(row: Row, added: Added, name: str, corrected: Estimate) -> Estimate:
    """A best estimate repeats its corrected value, which takes on any error that was put in."""
    (value, whole), part = row.values[name], added.errors[f"corrected_{name}"]
    if abs(value - corrected.value) > max(corrected.error, 1e-9):
        raise InputError(f"{row.origin}: {name} is not corrected_{name}. Change both, or neither")
    if whole < 0.99 * part:
        raise InputError(
            f"{row.origin}: {name}_err is less than its part added_corrected_{name}_err"
        )
    if not whole > 1.01 * math.hypot(corrected.error, part):  # Within rounding.
        return corrected
    return Estimate(corrected.value, math.sqrt(whole**2 - part**2))
