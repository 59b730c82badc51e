"""The free energy through a set of rows: stable everywhere, with its errors and its faults."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from tfhydro.analysis.free_energy.baseline import baseline
from tfhydro.analysis.free_energy.mesh import Mesh
from tfhydro.analysis.free_energy.region import Region
from tfhydro.analysis.free_energy.regression import Fit, regress
from tfhydro.analysis.free_energy.spline import Spline
from tfhydro.analysis.free_energy.uncertainty import Uncertainty, one_thread
from tfhydro.analysis.rows.budget import Budget, budget
from tfhydro.analysis.rows.observations import measured
from tfhydro.analysis.rows.row import Row, Term
from tfhydro.analysis.rows.selection import Gathered
from tfhydro.analysis.rows.table import describe
from tfhydro.errors import InputError, recorded_warnings, warn
from tfhydro.results.statistics import Estimate
from tfhydro.units import KB

MAX_ROWS = 10000
_WORST_SCATTER = 0.01
"""Of the Coulomb and thermal energy. Two trainings of one system differ by no more."""
_WORST_INCONSISTENCY = 0.1  # kT
_FALSE_ALARMS = 0.01
"""The chance that a good table has a value that is called an outlier."""
_LEAST_STIFFNESS, _LEAST_HEAT_CAPACITY, _CLASSICAL_NUCLEI = 0.05, 0.2, 1.5
"""Per atom, in kT and kB. Above zero, they keep the fit stable between the places that are tried.
Our own nuclei are classical, so their motion alone has the last."""
_LARGEST_PUSH = 5.0  # standard errors
_UNKNOWN = Estimate(math.nan, math.nan)


class FittedFreeEnergy:
    """A `FreeEnergy` inside the convex hull of its rows.

    Attributes:
        surprises: [rows, (F, E, P)], each value less its prediction from the other rows.
    """

    has_smooth_modes = True

    @one_thread
    def __init__(self, gathered: Gathered, warnings: tuple[str, ...] = ()) -> None:
        with recorded_warnings() as said:
            rows, lacking, shown = gathered
            if len(rows) > MAX_ROWS:
                raise InputError(f"{len(rows)} rows are past the limit of {MAX_ROWS} for a fit")
            self.isotope = next(filter(None, (r.isotope or r.density_of for r in rows)), "D")
            data = measured(rows, raw=(raw := not lacking.parts))
            data = data._replace(values=data.values + lacking.correlation)
            mesh = Mesh(data.x, data.y)
            prior = baseline(*mesh.nodes, isotope=self.isotope)
            # Corrected values are fine enough to show the steps of a small cell's basis.
            ways = [(row.n or -1) if row.corrected and not raw else 0 for row in rows]
            groups = np.unique(ways, return_inverse=True)[1]
            fit = regress(mesh, data, groups, prior, *_modes(rows, lacking))
            self.uncertainty = Uncertainty(np.array([data.x, data.y]), fit.parts)
            self.region = self.reach = self.uncertainty.region
            heat = _CLASSICAL_NUCLEI if rows[0].is_variational else _LEAST_HEAT_CAPACITY
            self.spline, push = _stable(mesh, self.region, fit, heat)
            self.problems = tuple(_problems(rows, fit, push))
            for problem in self.problems:
                warn(f"the fit is poor: {problem}")
        self.rows, self.corrections, self.warnings = (
            tuple(shown),
            describe(shown, raw),
            (*warnings, *said),
        )
        self.surprises = fit.surprises
        self.is_variational = shown[0].added is not None
        self.absolute_entropy = bool(np.isfinite(data.values[:, 0]).any())
        self.has_errors = bool(np.isfinite(data.covariance[:, [1, 2], [1, 2]]).all())

    def sources(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.full(len(x), "variational" if self.rows[0].is_variational else "table")

    def modes(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        return self.uncertainty.modes(x, y)


def _modes(rows: list[Row], own: Budget) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The rows' systematic modes, and the same modes at their places in the commonest kind
    of row: its cell, and whether it has corrected values."""
    kinds = Counter((row.n, row.twist, row.finite_size, bool(row.corrected)) for row in rows)
    n, twist, size, is_corrected = kinds.most_common()[0][0]
    # A term with no shifts adds no measurement.
    mark = next((row.corrected for row in rows if row.corrected), None) if is_corrected else None
    term = Term(_UNKNOWN, _UNKNOWN, _UNKNOWN, corrected=mark)
    alike = [replace(row, n=n, twist=twist, finite_size=size, second_order=term) for row in rows]
    parts = (own if len(kinds) == 1 else budget(rows + alike)).parts
    usual = np.dstack([np.zeros((len(rows), 3, 0)), *(x[-len(rows) :] for x in parts.values())])
    return {name: modes[: len(rows)] for name, modes in parts.items()}, usual


def _stable(mesh: Mesh, region: Region, fit: Fit, heat_capacity: float) -> tuple[Spline, float]:
    """The likeliest function whose heat capacity and stiffness are above their floors, and how
    many standard errors it lies from the fit.

    Both are linear in F, so it is the shortest z with G z ≥ h: Lawson and Hanson's least-distance
    problem. The places that fail are gathered in a few passes. It aims 2% above the floors, and is
    content with half of that.
    """
    y = np.linspace(*region.y_range, 150)
    x, y = np.linspace(*region.span(y), 100).ravel(), np.tile(y, 100)
    modes = np.hstack([fit.parts["statistics"], fit.parts["fit"]])
    floors = 1.02 * KB * np.exp(y) * np.array([[heat_capacity], [_LEAST_STIFFNESS]])

    def margins(jets: np.ndarray) -> np.ndarray:
        _, Fx, Fy, Fxx, _, Fyy = jets
        return np.array([Fy - Fyy, Fxx - Fx])

    F = Spline(mesh.spline(fit.mean))
    first = lacking = floors - margins(F.jets(x, y))
    z, held = np.zeros(1), np.zeros(floors.shape, bool)
    for _ in range(20):
        failing = np.where(held, 0, lacking / floors).ravel()
        if not len(worst := np.flatnonzero(failing > 0.01)):
            break
        held.flat[worst[np.argsort(-failing[worst])][:: 1 + len(worst) // 50]] = True
        kind, place = np.nonzero(held)
        G = margins(mesh.basis(x[place], y[place]))[kind, np.arange(len(kind))] @ modes
        system = np.column_stack([G, first[held]]).T / np.linalg.norm(G, axis=1)
        target = np.eye(1, len(system), len(system) - 1)[0]
        gap = system @ optimize.nnls(system, target, maxiter=100 * len(kind))[0] - target
        z = -gap[:-1] / gap[-1]
        F = Spline(mesh.spline(fit.mean + modes @ z))
        lacking = floors - margins(F.jets(x, y))
    return F, float(np.linalg.norm(z))


def _problems(rows: list[Row], fit: Fit, push: float) -> Iterator[str]:
    for name, share in zip(("F", "E", "PV"), fit.scatter, strict=True):
        if share > _WORST_SCATTER:
            yield (
                f"{name} scatters about it by {share:.1%} of the Coulomb and thermal energy, "
                "beyond its errors: check the units, and that F, E and P are of one model"
            )
    if fit.inconsistency > _WORST_INCONSISTENCY:
        yield (
            f"PV differs by about {fit.inconsistency:.2g} kT per atom from what F and E imply: "
            "check the units, and that they are of one model"
        )
    worst = np.nanargmax(np.abs(fit.surprises))
    limit = -special.ndtri(_FALSE_ALARMS / (2 * np.isfinite(fit.surprises).sum()))
    if (sigmas := math.fabs(fit.surprises.flat[worst])) > limit:
        row = rows[worst // 3]
        yield (
            f"{'FEP'[worst % 3]} at rs = {row.rs:g}, T = {row.T:g} K is {sigmas:.1f} standard "
            "errors from what the other rows predict"
        )
    if push > _LARGEST_PUSH:
        yield (
            f"it was moved by {push:.0f} standard errors to keep the heat capacity and the "
            "compressibility positive"
        )
