"""From any pair of quantities to x = ln V and y = ln T."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root

from tfhydro.analysis.checks import numbers
from tfhydro.analysis.free_energy.region import MARGIN, Region
from tfhydro.analysis.free_energy.spline import Spline
from tfhydro.analysis.rows.row import atomic_mass
from tfhydro.errors import InputError
from tfhydro.units import GPA, KB

LOOKUP_PAIRS = (
    *((density, other) for density in ("rho", "rs") for other in "TES"),
    *(("P", other) for other in "TS"),
)


def checked_pair(asked: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The two that are given, in the order of `LOOKUP_PAIRS`, as arrays of one shape."""
    given = {name for name, value in asked.items() if value is not None}
    if not (pair := next((pair for pair in LOOKUP_PAIRS if given == set(pair)), None)):
        raise InputError("give one of rho and rs with one of T, E and S, or else P with T or S")
    arrays = [numbers(name, asked[name]) for name in pair]
    try:
        return dict(zip(pair, np.broadcast_arrays(*arrays), strict=True))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise InputError(
            f"{' and '.join(pair)} must have shapes that match, not {shapes}"
        ) from None


def root(function: Callable[..., Any], ends: tuple[Any, Any], *args: np.ndarray) -> np.ndarray:
    """Of function(z, *args) between the ends, or NaN."""
    found = find_root(function, ends, args=args, tolerances={"xatol": 1e-12})
    return np.where(found.success, found.x, np.nan)


def _isentrope_span(spline: Spline, region: Region, S: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x at which each isentrope enters and leaves. Beyond them, P along the edge may turn."""
    x = np.linspace(region.x_range[0] - MARGIN, region.x_range[1] + MARGIN, 4096)
    cold, hot = (-spline.jets(x, y)[2] * np.exp(-y) / KB for y in region.y_span(x))

    def first_inside(way: int) -> list[np.ndarray]:
        sides = (-S, -cold), (S, hot)
        return [np.interp(z, np.maximum.accumulate(edge[::way]), x[::way]) for z, edge in sides]

    return np.maximum(*first_inside(1)), np.minimum(*first_inside(-1))


def find(
    spline: Spline, region: Region, isotope: str, pair: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """x and y, flat, and NaN for a state outside the region."""
    (first, a), (second, b) = ((name, array.ravel()) for name, array in pair.items())

    def heated(x: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if second == "T":
            return np.log(b), np.ones(len(b), bool)
        return spline.log_temperature(second, b, x, *region.y_span(x))

    def excess(x: np.ndarray, P: np.ndarray, b: np.ndarray) -> np.ndarray:
        """P falls with x at a fixed T or S, over so many decades that its logarithm serves."""
        found = -spline.jets(x, heated(x, b)[0])[1] * np.exp(-x) * GPA
        return np.arcsinh(found * 1e12) - np.arcsinh(P * 1e12)

    with np.errstate(all="ignore"):
        if first == "P":
            ends = region.span(np.log(b)) if second == "T" else _isentrope_span(spline, region, b)
            x = root(excess, ends, a, b)
        else:
            x = np.log(atomic_mass(isotope) / a if first == "rho" else 4 / 3 * np.pi * a**3)
        y, met = heated(x, b)
        inside = met & region.holds(x, y)
    return np.where(inside, x, np.nan), np.where(inside, y, np.nan)
