"""The errors of a fit, in a form that can be stored."""

import numpy as np
from threadpoolctl import threadpool_limits

from tfhydro.analysis.free_energy.baseline import energy_scale
from tfhydro.analysis.free_energy.mesh import Mesh
from tfhydro.analysis.free_energy.region import Region

_NEGLIGIBLE = 3e-4
"""Of a cause's largest mode. Without smaller ones, the shipped errors change by under 0.5%."""
one_thread = threadpool_limits.wrap(1)
"""For many small matrices. On a busy machine, their threads would wait for each other for long."""


class Uncertainty:
    """Of a function on the mesh around some rows.

    Attributes:
        places: the rows' x = ln V and y = ln T, [2, rows].
        parts: by cause, the independent errors of the function, [size, ·].
    """

    def __init__(self, places: np.ndarray, parts: dict[str, np.ndarray]) -> None:
        self.places, self.parts = places, parts
        self.region, self._mesh = Region(*places), Mesh(*places)

    @one_thread
    def modes(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """By cause, the jets [6, points, ·] of each."""
        basis = self._mesh.basis(x, y)
        return {name: basis @ functions for name, functions in self.parts.items()}

    def compact(self) -> "Uncertainty":
        """Nearly the same errors, in fewer modes and in single precision."""
        scale, parts = energy_scale(*self._mesh.nodes)[:, None], {}
        for name, functions in self.parts.items():
            _, sizes, turns = np.linalg.svd(functions / scale, full_matrices=False)
            parts[name] = (functions @ turns[sizes > _NEGLIGIBLE * sizes[0]].T).astype(np.float32)
        return Uncertainty(self.places, parts)
