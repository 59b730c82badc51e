"""Recommended sets of options."""

import functools
import math
from typing import Any

from tfhydro.config.config import Config
from tfhydro.config.fields import STARTS, SystemOptions
from tfhydro.config.options import Choice, checked
from tfhydro.errors import InputError
from tfhydro.orbitals.basis import default_cutoff
from tfhydro.storage.locate import read_model, shipped
from tfhydro.units import KB

_BATCH, _MODEST_CUTOFF = 384, 13
_STATES = 384
_COUPLING_PER_MAP, _MOST_MAPS = 2.0, 24
"""Lean maps cost little beside the orbitals, so there are twice as many as by default."""


def distance(a: SystemOptions, b: SystemOptions) -> float:
    """Between two state points, in the logarithms of density and temperature."""
    return math.hypot(3 * math.log(a.rs / b.rs), math.log(a.T / b.T))


def _coupling(point: SystemOptions) -> float:
    return 1 / (point.rs * KB * point.T)


@functools.cache
def _table_models(lean: bool) -> dict[str, SystemOptions]:
    """The table's own models have no streams to give to a network that wants them."""
    kinds = ("-eos",) * lean + ("-learned", "-twist")
    names = [x for kind in kinds for x in shipped() if x.endswith(kind)]
    return {name: read_model(name).config for name in names}


def with_preset(name: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """`options` over a preset. "eos" trains the heads of the nearest shipped model."""
    if name is None:
        return options
    checked("preset", Choice("eos"), name)
    wanted = Config(**options)
    if wanted.system != "hydrogen" or wanted.positions is not None or wanted.restore_path:
        raise InputError("the preset eos is for a new run of hydrogen with moving nuclei")
    lean = _lean(wanted)
    models = _table_models(
        all((lean | wanted.given).get(f"{x}_depth") == 0 for x in ("flow", "wfn"))
    )
    # Of two at one state point, the one whose n is nearer, and else the first.
    gaps = {k: (distance(c, wanted), abs(c.n - wanted.n)) for k, c in models.items()}
    nearest = min(gaps, key=gaps.__getitem__)
    further = round(10 * min(gaps[nearest][0], 3))
    # A weakly coupled flow has little to learn, and its hot orbitals are costly.
    pretrain = min(16 + further, math.ceil(3 * _coupling(wanted)))
    preset: dict[str, Any] = {"pretrain": pretrain, "epoch": 12 + further}
    if "epoch" not in wanted.given:
        preset["overtime"] = 60
    if not wanted.epoch:
        preset["samples"] = 16384
    elif not wanted.samples:
        # F's scatter grows once the electrons are hot.
        preset["target_error"] = round(7e-4 * max(1, math.sqrt(wanted.T / 6e4)), 5)
    preset["states"] = _STATES if wanted.epoch else 0
    if not wanted.twist_average:
        preset["twist_shift"] = 0.25
    if not options.keys() & {"batchsize", "walker", "batch"}:
        # Draws share their nuclei's orbitals, whose cost grows as the cube of the basis.
        draws = 24 if default_cutoff(wanted.n, wanted.rs, wanted.T) > _MODEST_CUTOFF else 12
        preset |= {"walker": _BATCH // draws, "batch": draws}
    if not options.keys() & STARTS:
        preset |= {"weights": nearest, **lean}
    return preset | options


def _lean(wanted: Config) -> dict[str, int]:
    """Heads alone, for each network whose streams were given no size."""
    lean = {}
    for network in ("flow", "wfn") if wanted.ansatz == "cusp" else ():
        sizes = {"Nf", *(f"{network}_{size}" for size in ("h1size", "h2size", "Nf"))}
        if not wanted.given.keys() & sizes:
            lean[f"{network}_depth"] = 0
    if (lean | wanted.given).get("flow_depth") == 0:
        maps = round(_coupling(wanted) / _COUPLING_PER_MAP)
        lean["flow_steps"] = min(max(maps, 2), _MOST_MAPS)
    return lean
