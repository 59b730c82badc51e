"""The F, E and PV that rows state, with their covariances."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfhydro.analysis.rows.row import Corrected, Row, Term
from tfhydro.errors import warn
from tfhydro.results.thermodynamics import volume_per_atom
from tfhydro.units import KB

_ABSENT = (math.nan, math.nan)


class Observations(NamedTuple):
    """At x = ln V and y = ln T [rows]: (F, E, PV) in Ha [rows, 3], and covariances [rows, 3, 3].

    An absent value is NaN, and so is a variance that no row states.
    """

    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    covariance: np.ndarray


def places(rows: Sequence[Row]) -> tuple[np.ndarray, np.ndarray]:
    """ln V and ln T."""
    return np.log([volume_per_atom(row.rs) for row in rows]), np.log([row.T for row in rows])


def square_root(covariance: np.ndarray) -> np.ndarray:
    """R with R Rᵀ = the covariance, which may be singular."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(variances, 0))[..., None, :]


def _observations(
    rows: Sequence[Row], estimates: Sequence, correlations: Sequence, names: Sequence[str]
) -> Observations:
    """`estimates` is [rows, (F, E, P), (value, error)]. An unknown error is its column's worst."""
    values, errors = np.transpose(estimates, (2, 0, 1)) * [row.to_energies for row in rows]
    lacking = np.isfinite(values) & np.isnan(errors)
    for name, lacks, column in zip(names, lacking.T, errors.T, strict=True):
        if lacks.any() and np.isfinite(column).any():
            column[lacks] = np.nanmax(column)
            first, more = rows[lacks.argmax()].origin, f" and {lacks.sum() - 1} more rows"
            warn(
                f"{name} has no error in {first}{more * int(lacks.sum() > 1)}: "
                "taking the largest of the other rows'"
            )
    errors[np.isnan(values)] = 0
    return Observations(*places(rows), values, correlations * errors[:, :, None] * errors[:, None])


def _matrix(FE: float, FP: float, EP: float) -> np.ndarray:
    return np.array([[1, FE, FP], [FE, 1, EP], [FP, EP, 1]])


def correlations_of(three: Term | Corrected | None) -> np.ndarray:
    """F, E and P come from the same samples, so their errors are correlated. Where it is not
    stated how, three times the variances is the least diagonal that covers every case."""
    return _matrix(*three.correlations) if three and three.correlations else 3 * np.eye(3)


def measured(rows: Sequence[Row], *, raw: bool = False) -> Observations:
    """A row's corrected values, or its own if it has none or they are wanted `raw`.

    A row with S and no F gives E − TS, and an F with no error takes that of E.
    The correlation of F and E follows from the error of S. F meets P only through E.
    """
    estimates: list[list] = []
    correlations = []
    for row in rows:
        if row.corrected and not raw:
            estimates.append(list(row.corrected[:3]))
            correlations.append(correlations_of(row.corrected))
            continue
        (E, dE), P = row.values["E"], row.values["P"]
        TS, dTS = KB * row.T * np.array(row.values.get("S", _ABSENT))
        F, dF = row.values.get("F", (E - TS, math.hypot(dE, dTS)))
        estimates.append([(F, dE if math.isnan(dF) else dF), (E, dE), P])
        with np.errstate(divide="ignore", invalid="ignore"):
            found = np.divide([dF**2 + dE**2 - dTS**2, row.cov_EP], [2 * dF * dE, dE * P.error])
        FE, EP = np.clip(np.where(np.isfinite(found), found, 0), -1, 1)
        correlations.append(_matrix(FE, FE * EP, EP))
    return _observations(rows, estimates, correlations, "FEP")


def terms(rows: Sequence[Row]) -> Observations:
    """The second-order shifts of the rows that have no defect."""
    found = [None if row.defect else row.second_order for row in rows]
    estimates = [term[:3] if term else [_ABSENT] * 3 for term in found]
    correlations = [correlations_of(term) for term in found]
    return _observations(rows, estimates, correlations, [f"second_order_{q}" for q in "FEP"])
