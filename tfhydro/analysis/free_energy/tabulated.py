"""The free energy of a grid that `write_table` saved, between its nodes."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import NdBSpline, RegularGridInterpolator

from tfhydro.analysis.free_energy.region import Region
from tfhydro.analysis.free_energy.spline import Spline
from tfhydro.analysis.free_energy.state import COMPLEX_STEP, KM_PER_S, STATE_QUANTITIES, quantities
from tfhydro.analysis.rows.row import Row
from tfhydro.errors import InputError
from tfhydro.results.thermodynamics import volume_per_atom
from tfhydro.units import GPA, KB, NUCLEAR_MASS

_RATES = np.array([0.7, 1.9])
"""In y − x. The errors turn at these rates, so that they do not cancel between distant states."""


class TabulatedFreeEnergy:
    """A `FreeEnergy` with the rows' own values and errors at its nodes.

    The rows give F's first two derivatives, so it is Hermite's quintic in each cell. Its distance
    from the cubic is added to the errors.
    """

    is_variational = has_smooth_modes = False
    problems: tuple[str, ...] = ()

    def __init__(self, rows: list[Row], warnings: tuple[str, ...]) -> None:
        self.rows, self.warnings, self.isotope = tuple(rows), warnings, rows[0].isotope or "D"
        rows = sorted(rows, key=lambda row: (row.rs, row.T))
        rs, T = np.unique([row.rs for row in rows]), np.unique([row.T for row in rows])
        nodes = [row.node for row in rows if row.node]
        if not len(nodes) == len(rows) == len(rs) * len(T) or min(len(rs), len(T)) < 2:
            raise InputError(
                f"{rows[0].origin}: a grid from `tfhydro table` is read whole and alone, since its "
                "errors are not independent. Narrow it with `tfhydro table --rho --T`"
            )
        self.corrections, self.absolute_entropy = nodes[0].corrections, "F" in rows[0].values
        known = [row.values | node.responses for row, node in zip(rows, nodes, strict=True)]
        cells = [[row.get(name, (0, 0)) for name in STATE_QUANTITIES] for row in known]
        values, errors = np.reshape(cells, (len(rs), len(T), -1, 2)).transpose(3, 2, 0, 1)
        self._axes = x, y = np.log([volume_per_atom(r) for r in rs]), np.log(T)
        self.region = self.reach = Region(np.repeat(x[[0, -1]], 2), np.tile(y[[0, -1]], 2))
        g = self._derivatives(values, x, y)
        self.spline = Spline(_hermite(g, x, y))
        # A cubic cannot follow the binding energy over T, so it is spared that.
        self._least = np.eye(6, 1) * values[1].min()
        g[0, :2] -= self._least[0] / T * [[[1]], [[-1]]]
        self._cubic = Spline(_hermite(g[:2, :2], x, y))
        self.has_errors = bool(np.isfinite(errors).all())
        logs = np.log(np.nan_to_num(errors).clip(1e-100)).transpose(1, 2, 0)
        self._log_errors = RegularGridInterpolator(self._axes, logs)
        self._names = np.array([row.source or "table" for row in rows]).reshape(len(x), -1)

    def _derivatives(self, values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of F/T, [order in x, order in y, x, y]. The mixed ones past Fxy are differences."""
        F, E, P, _, Cv, speed, gruneisen = values
        T = np.exp(y)
        Fx, heat = -P / GPA * np.exp(x)[:, None], Cv * KB * T
        Fxy = -gruneisen * heat
        Fxx = (speed / KM_PER_S) ** 2 * (NUCLEAR_MASS[self.isotope] + 1) + Fx - Fxy**2 / heat
        if not self.absolute_entropy:
            coldest = _integral(Fx[:, :1].T, Fxx[:, :1].T, x).T + E[0, 0]
            F = T * (coldest / T[0] + _integral(-E / T, (E - heat) / T, y))

        def across(z: np.ndarray) -> np.ndarray:
            return np.gradient(z, x, axis=0, edge_order=2 if len(x) > 2 else 1)

        # Each row holds F, E and the heat, or their derivatives by x.
        found = [
            (F, E, heat),
            (Fx, Fx - Fxy, across(heat)),
            (Fxx, Fxx - across(Fxy), across(across(heat))),
        ]
        return np.array([(f, -e, e - h) for f, e, h in found]) / T

    def sources(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        middles = ((z[1:] + z[:-1]) / 2 for z in self._axes)
        return self._names[tuple(map(np.searchsorted, middles, (x, y)))]

    def modes(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """Each moves one quantity alone, but for E and S, whose correlation F's error gives."""
        x, y = self.region.nearest(x, y)
        jets, sigma = self.spline.jets(x, y), np.exp(self._log_errors((x, y)))
        steps = jets[:, None] + 1j * COMPLEX_STEP * np.eye(6)[..., None]
        slopes = np.imag(list(quantities(steps, x, y, self.isotope).values())[1:]) / COMPLEX_STEP
        F, E, TS = sigma[:, 0], sigma[:, 1], sigma[:, 3] * KB * np.exp(y)
        cosine = np.clip((E**2 + TS**2 - F**2) / (2 * E * TS), -1, 1)
        moves = np.eye(6) * sigma[:, 1:, None]
        moves[:, 2, [0, 2]] = sigma[:, 3:4] * np.transpose([cosine, np.sqrt(1 - cosine**2)])
        moves = np.linalg.solve(slopes.transpose(2, 0, 1), moves).transpose(1, 0, 2)
        phases = np.outer(y - x, _RATES)
        turns = np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(len(_RATES))
        return {
            "table": (moves[..., None] * turns[:, None]).reshape(6, len(x), 6 * turns.shape[1]),
            "interpolation": (jets - self._least - self._cubic.jets(x, y))[..., None],
        }


def _integral(f: np.ndarray, slope: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Along the last axis, by the trapezoid rule with its end corrections."""
    ends = np.cumsum(np.diff(z) ** 2 / 12 * np.diff(slope), axis=-1)
    return cumulative_trapezoid(f, z, initial=0) - np.pad(ends, ((0, 0), (1, 0)))


def _hermite(g: np.ndarray, x: np.ndarray, y: np.ndarray) -> NdBSpline:
    """The cubic or quintic with the derivatives g. With each node as a repeated knot, its
    coefficients are the polar forms of the Taylor polynomials there."""
    n, knots, weights = len(g), [], []
    for z in (x, y):
        knots.append(np.pad(np.repeat(z, n), n, "edge"))
        a, b, one = -np.diff(z, prepend=z[0]), np.diff(z, append=z[-1]), np.ones(len(z))
        cubic = [[one, a / 3], [one, b / 3]]
        quintic = [[one, (p + q) / 5, p * q / 20] for p, q in ((a, a), (a, b), (b, b))]
        weights.append(np.array(quintic if n == 3 else cubic))
    c = np.einsum("api,bqj,pqij->iajb", weights[0], weights[1], g)
    return NdBSpline(tuple(knots), c.reshape(n * len(x), -1), 2 * n - 1)
