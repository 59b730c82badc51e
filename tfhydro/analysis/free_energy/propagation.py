"""From the modes of a free energy to the errors of its quantities at many states."""

from collections.abc import Callable

import numpy as np

from tfhydro.analysis.free_energy.state import COMPLEX_STEP, STATE_QUANTITIES, quantities

Modes = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]
"""From x and y to each cause's jets [6, points, ·] of independent errors of F."""

_CELL = np.array([[0.05], [0.025]])
"""In x and y. Where states are denser than these cells, the jets' covariances are interpolated."""


def variances(
    modes: Modes,
    jets: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    isotope: str,
    by_cause: bool,
    smooth: bool,
) -> dict[str, np.ndarray]:
    """[quantities, points] for each cause, or else for the one named "total"."""
    cell, offset = np.divmod(np.array([x, y]) / _CELL, 1)
    codes = (cell[0] + [[0], [0], [1], [1]]) * 2**12 + cell[1] + [[0], [1], [0], [1]]
    corners, index = np.unique(codes, return_inverse=True)
    weights = np.array(
        [a * b for a in (1 - offset[0], offset[0]) for b in (1 - offset[1], offset[1])]
    )
    places = np.array(np.divmod(corners, 2**12)) * _CELL
    if len(corners) > len(x) or not smooth:
        places, index, weights = np.array([x, y]), np.arange(len(x))[None], np.ones((1, len(x)))

    covariances: dict[str, np.ndarray] = {}
    for part in _chunks(places.shape[1], 256):
        for name, moves in modes(*places[:, part]).items():
            total = covariances.setdefault(
                name if by_cause else "total", np.zeros((places.shape[1], 6, 6))
            )
            total[part] += moves.transpose(1, 0, 2) @ moves.transpose(1, 2, 0)

    found = {name: np.empty((len(STATE_QUANTITIES), len(x))) for name in covariances}
    for part in _chunks(len(x), 4096):
        steps = jets[:, None, part] + 1j * COMPLEX_STEP * np.eye(6)[..., None]
        slopes = np.imag(list(quantities(steps, x[part], y[part], isotope).values())) / COMPLEX_STEP
        slopes = slopes.transpose(2, 0, 1)
        for name, covariance in covariances.items():
            local = np.einsum("cp,cpij->pij", weights[:, part], covariance[index[:, part]])
            found[name][:, part] = np.abs(np.einsum("pqi,pqi->qp", slopes @ local, slopes))
    return found


def _chunks(count: int, size: int) -> list[slice]:
    """At least one, so that no states give empty arrays."""
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]
