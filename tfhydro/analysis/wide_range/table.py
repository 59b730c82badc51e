"""The joined free energy as it is stored. x = ln V in bohr³/atom, and y = ln T in K."""

import enum
import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import NdBSpline

from tfhydro.analysis.free_energy.mesh import ORDERS
from tfhydro.analysis.free_energy.uncertainty import Uncertainty
from tfhydro.errors import InputError
from tfhydro.units import NUCLEAR_MASS

DATA_FOLDER = Path(__file__).parents[1] / "data"
DENSITIES = (1e-6, 1e3)
"""In g/cm³ of the isotope. The splines reach 5% further."""
TEMPERATURES = (20.0, 1e8)
"""In K. The splines reach from 17 K to 5% further."""
BOILING = 45.0
"""In K. Above this, no liquid of either isotope boils."""
_LENGTH = 1.5
"""In x and y, over which the error of F changes by its own size, besides the change of σ."""
_PART = "part_"


class Source(enum.IntEnum):
    """What rules a state. Its public name is `name.lower()`."""

    VARIATIONAL = 0
    DILUTE = 1
    PLASMA = 2
    MOLECULAR_REFERENCE = 3
    MOLECULAR = 4
    SIMULATION = 5
    INTERPOLATION = 6
    EXTENSION = 7


@dataclass(frozen=True)
class Table:
    """Of one isotope. Nothing here checks that a state is in range."""

    g: NdBSpline
    """F/T in Ha/atom/K, at points [..., (x, y)]."""
    log_error: NdBSpline
    """ln σ, where σ in Ha/atom is the size of the unknown smooth error of F."""
    sources: np.ndarray
    """`Source` values [x, y], in equal cells that tile the splines' rectangle."""
    own: Uncertainty
    corrections: str
    """Both are of the fit to our rows alone."""

    def modes(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The jets [6, points, 9] of independent errors of F, each of one standard deviation.

        They are σ times waves, whose first two derivatives have the covariances of a Gaussian
        process. σ must be differentiated too: its growth carries most of the error of P.
        """
        at = np.stack([x, y], axis=-1)
        s, sx, sy, sxx, sxy, syy = (self.log_error(at, nu=order)[:, None] for order in ORDERS)
        k, share = np.array([-1, 0, 1]) * 3**0.5 / _LENGTH, np.array([1, 4, 1]) / 6
        kx, ky, weight = np.repeat(k, 3), np.tile(k, 3), np.outer(share, share).ravel()
        phase = np.outer(x, kx) + np.outer(y, ky) + np.pi / 4
        wave, p, q = np.sqrt(2 * weight) * np.exp(s + 1j * phase), sx + 1j * kx, sy + 1j * ky
        return np.real([wave * f for f in (1, p, q, p * p + sxx, p * q + sxy, q * q + syy)])

    def source(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The `Source` value of each state."""
        i, j = (
            np.clip(((np.asarray(z) - t[0]) / (t[-1] - t[0]) * n).astype(int), 0, n - 1)
            for z, t, n in zip((x, y), self.g.t, self.sources.shape, strict=True)
        )
        return self.sources[i, j]

    def save(self, path: Path) -> None:
        """As plain arrays in an npz file."""
        arrays = {"sources": self.sources, "places": self.own.places}
        arrays |= {_PART + name: functions for name, functions in self.own.parts.items()}
        arrays["corrections"] = np.array(self.corrections)
        for name, s in (("g", self.g), ("log_error", self.log_error)):
            arrays |= {name: s.c, f"{name}_x": s.t[0], f"{name}_y": s.t[1]}
        np.savez_compressed(path, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Table":
        """What `save` wrote."""
        with np.load(path, allow_pickle=False) as file:

            def spline(name: str) -> NdBSpline:
                knots, c = (file[f"{name}_x"], file[f"{name}_y"]), file[name]
                return NdBSpline(knots, c, len(knots[0]) - len(c) - 1)

            parts = {k.removeprefix(_PART): file[k] for k in file if k.startswith(_PART)}
            own = Uncertainty(file["places"], parts), str(file["corrections"])
            return cls(spline("g"), spline("log_error"), file["sources"], *own)


def file_name(isotope: str) -> str:
    """Of an isotope's table."""
    if isotope not in tuple(NUCLEAR_MASS):
        raise InputError(f"the isotope must be H or D, not {isotope!r}")
    return f"wide_range_{isotope}.npz"


@functools.cache
def shipped(isotope: str) -> Table:
    """The package's own table."""
    return Table.load(DATA_FOLDER / file_name(isotope))
