"""What there is to say of a state point: that it is not validated, or unusually costly."""

import csv
import functools
import math
from collections.abc import Iterator
from importlib import resources
from typing import Any

import numpy as np

from tfhydro.config.fields import Architecture
from tfhydro.orbitals.basis import default_cutoff

USUAL_WAVES = 500
"""Above this many plane waves the orbitals dominate a step."""


@functools.cache
def _rows() -> Any:
    """The convex hull of the shipped table's rows, in ln rs and ln T."""
    from scipy.spatial import Delaunay  # slow to import

    text = (resources.files("tfhydro") / "analysis/data/shipped_eos.csv").read_text("utf-8-sig")
    return Delaunay(
        np.log([[float(x["rs"]), float(x["T"])] for x in csv.DictReader(text.splitlines())])
    )


def cautions(config: Architecture) -> Iterator[str]:
    point = f"rs={config.rs:g}, T={config.T:g} K"
    if (
        config.system == "hydrogen"
        and _rows().find_simplex(np.log([config.rs, config.T]), tol=1e-6) < 0
    ):
        yield (
            f"{point} is outside the validated region, which `tfhydro eos shipped` spans; "
            "its errors there are unknown"
        )
    if config.orbital == "mixed" and config.Emax is None:
        waves = _wave_count(min(default_cutoff(config.n, config.rs, config.T), 150))
        if waves > USUAL_WAVES:
            yield (
                f"n={config.n}, {point} needs at least {waves + config.n} basis functions, and the "
                "orbitals' cost grows as the cube of that; time a step with `tfhydro bench` first"
            )


def _wave_count(cutoff: int) -> int:
    """Of integer vectors m with m² ≤ cutoff."""
    squares = np.arange(-math.isqrt(cutoff), math.isqrt(cutoff) + 1) ** 2
    return int((squares[:, None, None] + squares[:, None] + squares <= cutoff).sum())
