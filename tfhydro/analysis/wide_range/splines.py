"""Tensor-product B-splines in x = ln V and y = ln T, and least squares with bounds for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.interpolate import BSpline, make_interp_spline

DEGREE = 5


def spaced(low: float, high: float, places: Any, steps: Any) -> np.ndarray:
    """Breakpoints from low to high, which lie about `steps` apart at `places`."""
    points = [low]
    while points[-1] < high:
        points.append(points[-1] + np.interp(points[-1], places, steps))
    marched = np.arange(len(points))
    return np.interp(np.linspace(0, np.interp(high, points, marched), len(points)), marched, points)


class Line:
    """The B-splines on one axis, and two points in each of its intervals with their `widths`."""

    def __init__(self, breaks: np.ndarray, degree: int = DEGREE) -> None:
        self.breaks, self.degree, self.count = breaks, degree, len(breaks) + degree - 1
        self.knots = np.pad(breaks, degree, mode="edge")
        self.centres = np.convolve(self.knots[1:-1], np.ones(degree) / degree, "valid")
        self.centres[[0, -1]] = breaks[[0, -1]]
        self.widths = np.repeat(np.diff(breaks) / 2, 2)
        self.points = breaks[0] + np.cumsum(self.widths) - self.widths / 2

    def basis(self, at: np.ndarray, order: int = 0) -> np.ndarray:
        """Each B-spline's derivative of this order, [points, count]."""
        return BSpline(self.knots, np.eye(self.count), self.degree)(at, order)

    def through(self, values: np.ndarray) -> np.ndarray:
        """The coefficients of the splines with these values [count, ...] at the `centres`."""
        return make_interp_spline(self.centres, values, self.degree, self.knots).c

    def convexity(self) -> np.ndarray:
        """f″ − f′ of the control polygon, [count − 2, count]. Where that is positive throughout,
        the spline is convex in exp(z), at every z."""
        v = self.through(np.exp(self.centres))
        slopes = np.diff(np.eye(self.count), axis=0) / np.diff(v)[:, None]
        return np.diff(slopes, axis=0) * (2 * v[1:-1] ** 2 / (v[2:] - v[:-2]))[:, None]


def product(across: np.ndarray, along: np.ndarray) -> sparse.csr_array:
    """The map that applies one matrix in x and one in y to an array [x, y], flattened."""
    return sparse.kron(sparse.csr_array(across), sparse.csr_array(along), format="csr")


Misfit = tuple[sparse.csr_array, np.ndarray, np.ndarray]
"""A matrix A, and the targets b and weights w of its rows."""


def least_squares(terms: Sequence[Misfit], bounds: Misfit) -> np.ndarray:
    """The c with the least Σ w (Ac − b)², where a row of `bounds` counts only while Ac < b.

    Newton's method, by banded Cholesky factors. The steps also refine away the rounding errors.
    """
    normal = sum(A.T @ (A * w[:, None]) for A, _, w in terms)
    B, floor, stiffness = bounds
    c, held = np.zeros(B.shape[1]), np.zeros(len(floor), bool)
    for _ in range(200):
        upper = sparse.triu(normal + B[held].T @ (B[held] * stiffness[held, None])).tocoo()
        width = (upper.col - upper.row).max()
        bands = np.zeros((width + 1, len(c)), order="F")
        bands[width + upper.row - upper.col, upper.col] = upper.data
        factor = linalg.cholesky_banded(bands, overwrite_ab=True), False
        for _ in range(3):
            pull = sum(
                A.T @ (w * (b - A @ c)) for A, b, w in [*terms, (B, floor, stiffness * held)]
            )
            c = c + linalg.cho_solve_banded(factor, pull)
        before, held = held, floor > B @ c
        if (held == before).all():
            return c
    raise RuntimeError("the bounds of the fit did not settle")
