"""A straight line in 1/n through one state point's cells of several sizes."""

import math
from collections.abc import Sequence

import numpy as np

from tfhydro.analysis.rows.finite_size import stirling_remainder
from tfhydro.analysis.rows.row import Corrected, Row, Term
from tfhydro.analysis.rows.table import sizes_text
from tfhydro.results.statistics import Estimate
from tfhydro.units import KB


def extrapolated(rows: Sequence[Row]) -> Row:
    """The row at n = ∞. Errors are statistical only: they say nothing of how well the line fits."""
    design = np.array([[1, 1 / (row.n or math.nan)] for row in rows])

    def weights(estimates: Sequence[Estimate]) -> np.ndarray:
        errors = np.array([error for _, error in estimates])
        sigma = errors if (errors > 0).all() else np.ones(len(rows))
        return np.linalg.pinv(design / sigma[:, None])[0] / sigma

    def limit(estimates: Sequence[Estimate], known: np.ndarray | int = 0) -> Estimate:
        (means, errors), w = np.transpose(estimates), weights(estimates)
        return Estimate(float(w @ (means - known)), float(np.linalg.norm(w * errors)))

    first, remainder = rows[0], np.array([stirling_remainder(row) for row in rows])
    known = {"F": KB * first.T * remainder, "S": -remainder}
    shared = [name for name in first.values if all(name in row.values for row in rows)]
    columns = {name: [row.values[name] for row in rows] for name in shared}

    def term() -> Term | None:
        if len(terms := [row.second_order for row in rows if row.second_order]) < len(rows):
            return None
        F, E, P = (limit([getattr(one, name) for one in terms]) for name in "FEP")
        own = [one.corrected for one in terms if one.corrected]
        return Term(F, E, P, corrected=corrected(own) if len(own) == len(rows) else None)

    def corrected(own: list[Corrected]) -> Corrected:
        three = {name: [getattr(one, name) for one in own] for name in "FEP"}
        F, E, P = (limit(column, known.get(name, 0)) for name, column in three.items())
        stated = [one.correlations for one in own if one.correlations]
        if len(stated) < len(own) or not F.error * E.error * P.error:
            return Corrected(F, E, P)
        # Each row's share of each limit's error, [(F, E, P), rows].
        shares = np.array([weights(column) * np.array(column)[:, 1] for column in three.values()])
        shares /= np.linalg.norm(shares, axis=1, keepdims=True)
        pairs = shares[[0, 0, 1]] * shares[[1, 2, 2]] * np.transpose(stated)
        FE, FP, EP = pairs.sum(axis=1).clip(-1, 1).tolist()
        return Corrected(F, E, P, (FE, FP, EP))

    note = f"extrapolated from n = {sizes_text(rows)}"
    kept = (
        "method",
        "rs",
        "T",
        "isotope",
        "density_of",
        "twist",
        "fixed_nuclei",
        "system",
        "finite_size",
    )
    return Row(
        **{name: getattr(first, name) for name in kept},
        n=math.inf,
        values={name: limit(column, known.get(name, 0)) for name, column in columns.items()},
        cov_EP=float(weights(columns["E"]) * weights(columns["P"]) @ [row.cov_EP for row in rows]),
        second_order=term(),
        warnings=tuple(dict.fromkeys(text for row in rows for text in row.warnings)),
        source=note,
        origin=note,
    )
