"""The shipped free energy: our own rows, joined to other sources over the whole range."""

import functools

import numpy as np
from scipy import constants

from tfhydro.analysis.free_energy.mesh import ORDERS
from tfhydro.analysis.free_energy.region import MARGIN, Region
from tfhydro.analysis.free_energy.spline import Spline
from tfhydro.analysis.rows.row import Row, atomic_mass
from tfhydro.analysis.rows.selection import gather
from tfhydro.analysis.rows.sources import SHIPPED
from tfhydro.analysis.wide_range.table import BOILING, DENSITIES, TEMPERATURES, Source, shipped
from tfhydro.units import KB

_NAMES = np.array([source.name.lower() for source in Source])
_HANDOVER = 0.3
"""In x and y: past our rows, their errors give way to the other sources' over this distance."""


def _rectangle(x: np.ndarray, y: np.ndarray) -> Region:
    return Region(np.repeat(x, 2), np.tile(y, 2))


def _relativity(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mode of what every source lacks, −⟨p⁴⟩/8c², for hot and for degenerate electrons."""
    hot, dense = 15 * (KB * np.exp(y)) ** 2, 3 / 7 * (3 * np.pi**2 * np.exp(-x)) ** (4 / 3)
    jets = [hot * 0**i * 2**j + dense * (-4 / 3) ** i * 0**j for i, j in ORDERS]
    return -np.array(jets)[..., None] * constants.alpha**2 / 8


class JoinedFreeEnergy:
    """A `FreeEnergy` whose values and errors are stored, so that nothing is fitted."""

    absolute_entropy = has_errors = has_smooth_modes = is_variational = True
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __init__(self, isotope: str) -> None:
        self._table, self.isotope = shipped(isotope), isotope
        self.spline = Spline(self._table.g)
        self.region = _rectangle(
            np.log(atomic_mass(isotope) / np.array(DENSITIES)), np.log(TEMPERATURES)
        )
        self.reach = _rectangle(*(t[[0, -1]] + [MARGIN, -MARGIN] for t in self._table.g.t))

    @functools.cached_property
    def rows(self) -> tuple[Row, ...]:
        return tuple(gather(SHIPPED, {"isotope": self.isotope}, for_fit=True).shown)

    @property
    def corrections(self) -> str:
        return f"{self._table.corrections}; joined to other sources beyond them"

    def sources(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _NAMES[np.where(self.region.holds(x, y), self._table.source(x, y), Source.EXTENSION)]

    def modes(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        own = self._table.own
        near = own.region.nearest(x, y)
        angle = np.pi / 2 * np.minimum(np.hypot(x - near[0], y - near[1]) / _HANDOVER, 1)[:, None]
        found = {name: modes * np.cos(angle).round(12) for name, modes in own.modes(*near).items()}
        others = np.dstack([self._table.modes(x, y), self._boiling(x, y), _relativity(x, y)])
        return found | {"other_sources": others * np.sin(angle)}

    def _boiling(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The spline rounds the kink where the fluid boils, and so mixes in some of the two
        phases' large Cv and low sound speed. These two modes are for the states next to there."""

        def stiffness(x: np.ndarray) -> np.ndarray:
            _, Fx, Fy, Fxx, Fxy, Fyy = self.spline.jets(np.clip(x, *self.reach.x_range), y)
            return np.sqrt(np.abs(Fxx - Fx + Fxy**2 / (Fy - Fyy)))

        is_cold, (_, _, Fy, _, Fxy, Fyy) = y < np.log(BOILING), self.spline.jets(x, y)
        denser, thinner = (self._table.source(x + dx, y - 0.1) for dx in (-0.3, 0.02))
        is_near = (thinner == Source.EXTENSION) | ((denser == Source.EXTENSION) & (x > 5.5))
        is_near &= is_cold & (x > 4.8)
        own, modes = stiffness(x), np.zeros((6, len(x), 2))
        # A liquid's sound speed is what the one 5% denser implies.
        lacking = np.maximum(0.81 * stiffness(x - 0.05) - own, 0.1 * own * is_near)
        modes[3, :, 0] = 2 * own * lacking * is_cold
        modes[5, :, 1] = 0.4 * (Fy - Fyy) * is_near
        modes[3, :, 1] = -0.4 * Fxy**2 / (Fy - Fyy) * is_near  # So that it moves Cv alone.
        return modes
