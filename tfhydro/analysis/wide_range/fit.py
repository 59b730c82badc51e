"""The one fit that joins all the sources: weighted least squares for a spline of F(x, y).

A source counts as ten measurements of each of the `KINDS` in each unit of area in x = ln V and
y = ln T. Between the sources, a penalty keeps Cv, ∂P/∂T and the bulk modulus smooth.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy import sparse
from scipy.interpolate import NdBSpline, RegularGridInterpolator
from scipy.spatial import KDTree

from tfhydro.analysis.free_energy.equation_of_state import EquationOfState
from tfhydro.analysis.free_energy.fit import FittedFreeEnergy
from tfhydro.analysis.rows.row import atomic_mass
from tfhydro.analysis.wide_range import evidence, phases, plasma, reference_fluid
from tfhydro.analysis.wide_range.evidence import KINDS, cold_stiffness
from tfhydro.analysis.wide_range.splines import Line, Misfit, least_squares, product, spaced
from tfhydro.analysis.wide_range.table import BOILING, DENSITIES, TEMPERATURES, Source, Table
from tfhydro.units import GPA, KB

_X_STEPS = {-5: 0.3, 0: 0.25, 1.5: 0.12, 3.8: 0.1, 4.5: 0.06, 6.2: 0.07, 8: 0.3}
_T_STEPS = {40: 0.05, 100: 0.12, 800: 0.12, 1500: 0.06, 2e4: 0.06, 1e5: 0.12, 1e6: 0.25, 1e8: 0.15}
"""The distances between knots in x, by x, and in y, by T."""
_TRUST = np.reshape([0.005, 0.005, 0.005, 0.05, 0.05, 0.05], (6, 1, 1))
"""Our rows weigh as if their errors were these shares of the true ones, so that they rule."""
_REACH = np.array([3.0, 0.6])
"""In x and y, over which an error of our rows is shed. Cv can take up more than P can."""
_WANDERING = 0.1
"""In kT for each unit of x and y: how far F can stray from our rows, however good they are. It is
set so that the errors there match the misses of PIMC and of Cozza et al.'s warmer isotherms."""


class _Join:
    """The sources and their weights, on a grid with two points between each pair of knots."""

    def __init__(self, rows: EquationOfState) -> None:
        self.rows, self.isotope = rows, rows.isotope
        low, high = np.log(atomic_mass(self.isotope) / np.array(DENSITIES[::-1]))
        across = spaced(low - 0.05, high + 0.05, [*_X_STEPS], [*_X_STEPS.values()])
        low, high = np.log([17, 1.05 * TEMPERATURES[1]])
        along = spaced(low, high, np.log([*_T_STEPS]), [*_T_STEPS.values()])
        self.lines = Line(across), Line(along)
        x, y = self.axes = self.lines[0].points, self.lines[1].points
        self.x, self.y = np.meshgrid(x, y, indexing="ij")
        self.kT, self.ignorance = KB * np.exp(self.y), evidence.ignorance(self.x, self.y)
        self.area = np.outer(*(line.widths for line in self.lines))
        self.ours, self.outer = evidence.own_rows(rows, x, y), evidence.outer(x, y, self.isotope)
        grid, inside = np.stack([self.x, self.y], axis=-1) / _REACH, evidence.in_hull(rows, x, y)
        distance, nearest = KDTree(grid[inside]).query(grid)
        self.nearness = np.exp(-(distance**2))
        error = self.ours.errors[1][inside][nearest]
        self.slack = error * self.nearness
        # How much more than at our rows F can be wrong this far from them.
        away = np.linalg.norm((grid - grid[inside][nearest]) * _REACH, axis=-1)
        self.drift = (_WANDERING * self.kT + 1.5 * error) * away
        # An outer source fades where it is worse than no source, and to nothing at our rows.
        self.fading = distance**2 / (distance**2 + 0.2**2)
        self.precisions = {
            name: errors**-2 / (1 + np.minimum(errors[:2].min(axis=0) / self.ignorance, 1e9) ** 4)
            for name, (_, errors) in self.outer.items()
        }

    def operator(self, kind: int, dx: int = 0, dy: int = 0) -> sparse.csr_array:
        """From F's coefficients to a derivative of one of the `KINDS` on the grid."""
        (across, along), (x, y) = self.lines, self.axes
        return sum(
            factor * product(across.basis(x, i + dx), along.basis(y, j + dy))
            for (i, j), factor in KINDS[kind].items()
        )

    def term(self, A: sparse.csr_array, target: np.ndarray, weight: np.ndarray) -> Misfit:
        return A, target.ravel(), (weight * self.area).ravel()

    def measurements(self) -> Iterator[Misfit]:
        """The sources at a point are one measurement, their weighted mean. Near our rows, the
        outer ones must yield by as much as the rows may be wrong."""
        outer = sum(self.precisions.values()) + 1e-30
        mean = sum(w * self.outer[name].values for name, w in self.precisions.items()) / outer
        weight = self.fading / (0.1 / outer + self.slack**2) + (_TRUST * self.ours.errors) ** -2
        target = np.where(np.isfinite(self.ours.errors), self.ours.values, mean)
        for kind in range(len(KINDS)):
            yield self.term(self.operator(kind), target[kind], weight[kind])

    def solids(self) -> Iterator[Misfit]:
        """Cv and ∂P/∂T of rough Debye solids, for a smooth way down from the fluid."""
        rs = plasma.radius(self.x)
        t = self.kT * (1 + (rs / 2) ** 5) / (0.45 * plasma.frequency(self.x, self.isotope))
        Cv = 0.12 + (1.3 + 1.2 / (1 + (rs / 1.5) ** 6)) * t**3 / (t**3 + 0.03)
        gruneisen = 0.5 + 5 / 3 / (1 + (2 / rs) ** 5)
        weight = (0.3 * Cv * _heat_size(self.x, self.y)) ** -2 / (1 + (2 * t) ** 6)
        yield self.term(self.operator(3), Cv * self.kT, weight)
        yield self.term(self.operator(4), gruneisen * Cv * self.kT, weight)

    def penalties(self) -> Iterator[Misfit]:
        """On the slopes of Cv, V ∂P/∂T and the bulk modulus, each over its rough size. They are
        stiffer round our rows, where some on curvatures help to spread out a mismatch."""
        for kind, size in ((3, self.kT), (4, self.kT), (5, self.kT + cold_stiffness(self.x))):
            weight = (0.25 + 2 * self.nearness) / np.maximum(size, _heat_size(self.x, self.y)) ** 2
            for axis, growth in enumerate(np.gradient(np.log(size), *self.axes)):
                A = self.operator(kind, 1 - axis, axis) - self.operator(kind) * growth.reshape(
                    -1, 1
                )
                yield self.term(A.tocsr(), 0 * size, weight)
            yield self.term(self.operator(kind, 0, 2), 0 * size, 0.05 * self.nearness**2 / size**2)
        yield self.term(self.operator(5, 2), 0 * size, (0.02 + 9 * self.nearness) / size**2)

    def bounds(self) -> Misfit:
        """Cv is positive, and at least 3/2 where the nuclei are classical. The bulk modulus is
        positive too, except where the liquid may boil."""
        across, along = self.lines
        x, y = np.meshgrid(across.centres, along.centres, indexing="ij")
        kT, stiffness = KB * np.exp(y), KB * np.exp(y) + cold_stiffness(x)
        concave = product(np.eye(across.count), -along.convexity())
        convex = product(across.convexity(), np.eye(along.count))
        needed = ((x < 4.5) | (y > np.log(BOILING)))[1:-1].ravel()
        quantum = np.hypot(1500 * KB, plasma.frequency(x, self.isotope) / 3)
        classical = 1 / (1 + (quantum / kT) ** 4)
        floors, sizes = (
            np.append(heat[:, 1:-1], bulk[1:-1].ravel()[needed])
            for heat, bulk in (
                ((0.06 + 1.44 * classical) * kT, (0.05 + 0.25 * classical) * stiffness),
                (_heat_size(x, y), stiffness),
            )
        )
        return sparse.vstack([concave, convex[needed]], "csr"), floors, 1e4 / sizes**2

    def log_error(self, F: np.ndarray) -> NdBSpline:
        """The sources' own errors of F, with our rows' nearby, and what the fit misses of them.

        The coefficients of the cubic spline are local means of ln σ, so it cannot overshoot.
        """
        fitted = np.array([(self.operator(k) @ F).reshape(self.x.shape) for k in range(3)])
        precision = np.sum([*self.precisions.values()], axis=0)[:3] + self.ignorance**-2
        misses = sum(
            w[:3] * (fitted - self.outer[n].values[:3]) ** 2 for n, w in self.precisions.items()
        )
        variance = 1 / precision[0] + (misses / precision).mean(axis=0)
        # The mixture of liquid and vapour is as well known as they are.
        liquid, vapour = reference_fluid.coexistence(self.axes[1], self.isotope)
        variance = np.where((self.x > liquid) & (self.x < vapour), (3e-3 * self.kT) ** 2, variance)
        # A solid continues the fluid beside it, so its error grows with density at a finite rate.
        variance = np.minimum.accumulate((variance * np.exp(10 * self.x))[::-1])[::-1]
        variance *= np.exp(-10 * self.x)
        variance *= self.drift**2 / (variance + self.drift**2)
        coarse = [
            Line(spaced(line.breaks[0], line.breaks[-1], [0], [0.25]), 3) for line in self.lines
        ]
        a, b = (c.basis(f.points).T * f.widths for c, f in zip(coarse, self.lines, strict=True))
        means = a @ np.log(variance + self.slack**2) @ b.T / 2 / np.outer(a.sum(1), b.sum(1))
        return NdBSpline((coarse[0].knots, coarse[1].knots), means, 3)

    def source_map(self, g: NdBSpline) -> np.ndarray:
        """The source with the least error in P, if that is under about 15%, in cells of 1%.

        A liquid counts as fluid to 15% below its melting temperature, and to 4% below its boiling
        density, where the table has the equilibrium mixture.
        """
        claims = {
            name: self.fading * w[2] / (1 + w[2] * self.slack**2) + 1e-30
            for name, w in self.precisions.items()
        }
        # The two chemical models are nearly the same where molecules are few or far apart.
        claims[Source.MOLECULAR] /= 2 + (np.exp(self.y) / 1e4) ** 4
        claims[Source.INTERPOLATION] = (0.15 * (self.kT + cold_stiffness(self.x))) ** -2
        edges = [np.linspace(t[0], t[-1], round(100 * np.ptp(t))) for t in g.t]
        x, y = ((z[1:] + z[:-1]) / 2 for z in edges)
        cells = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1)
        logs = np.log(np.stack([*claims.values()], axis=-1))
        between = RegularGridInterpolator(self.axes, logs, bounds_error=False, fill_value=None)
        found = np.array([*claims], np.uint8)[between(cells).argmax(axis=-1)]
        ours, x, T = evidence.in_hull(self.rows, x, y), x[:, None], np.exp(y)
        P = -g(cells, nu=(1, 0)) * T * np.exp(-x) * GPA
        liquid, vapour = reference_fluid.coexistence(y, self.isotope)
        boiling = (x > liquid + 0.04) & (x < vapour)
        found[boiling | phases.is_solid(x, T, P, self.isotope)] = Source.EXTENSION
        found[ours] = Source.VARIATIONAL
        return found


def _heat_size(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """kT, but never so far below the cold energy that rounding spoils the normal equations."""
    return KB * np.exp(y) + 5e-4 * cold_stiffness(x)


def fit(rows: EquationOfState) -> Table:
    """The table of one isotope, from the fit to our rows alone and the outer sources."""
    join = _Join(rows)
    B, floors, _ = bounds = join.bounds()
    F = least_squares([*join.measurements(), *join.solids(), *join.penalties()], bounds)
    if (floors / 2 > B @ F).any():
        raise RuntimeError("the sources disagree too much for a stable fit")
    g = phases.with_coexistence(F.reshape(join.lines[0].count, -1), *join.lines)
    own = cast(FittedFreeEnergy, rows.free_energy).uncertainty.compact()
    return Table(g, join.log_error(F), join.source_map(g), own, rows.corrections)
