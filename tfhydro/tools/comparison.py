"""The same training step on the CPU, on each GPU and on layouts of several."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfhydro.config.config import Config
from tfhydro.config.options import checked, whole
from tfhydro.devices.layout import Layout
from tfhydro.devices.runtime import available
from tfhydro.errors import InputError
from tfhydro.model.model import Model, layout_for
from tfhydro.physics.cell import minimum_image
from tfhydro.storage.stored import Stored
from tfhydro.tools.benchmark import seconds, timed_steps
from tfhydro.training.engine import Engine
from tfhydro.variational.records import Record, to_numpy

LIMITS = {
    "other_samples": 0.05,
    "free_energy": 1e-5,
    "paths": 1e-4,
    "update": 0.25,
    "failed_samples": 0,
}
"""The most that a sound layout may differ from the CPU.

Rounding can tip a sampler's choice, and so give another sample and a slightly different update.
"""
_SAME_PLACE = 0.01  # bohr


class Outcome(NamedTuple):
    """One step's samples, their local free energies [B] in Ha/atom, and its change of weights."""

    record: Record
    free_energy: np.ndarray
    update: np.ndarray
    paths: np.ndarray
    """As `Correction.trial` gives them."""


def compare_devices(config: Config, *, steps: int = 3) -> dict[str, Any]:
    """Take one step from the same weights and noise on each layout, and time `steps` more.

    The layouts use every GPU, or those in `config.devices`, or else the logical CPUs. Returns `ok`,
    and `layouts`, of which the first is CPU:0. Each has its `name`, `ok`, the `devices` that really
    computed each block, `ms_per_sample` and `compile_s` as in `bench`, and its differences:

    - `other_samples`: the share of the samples that are not the CPU's;
    - `free_energy`: among the rest, the median |ΔF_loc| in Ha/atom, and `largest_free_energy`;
    - `paths`: the median |ΔE_loc| in Ha/atom on the correction's first paths;
    - `update`: ‖Δ change of weights‖ / ‖the CPU's change‖;
    - `failed_samples`: how many void the bound.
    """
    steps = checked("steps", whole(1), steps)
    rows, start, reference = [], None, None
    for name, layout in _layouts(_devices(config), config.walkers):
        model = Model(config, layout=layout)
        engine = Engine(model)
        first = seconds(engine.step, 1)  # Fresh weights have zeros that would hide errors.
        start = start or model.stored(carry=engine.carry())
        outcome = _step_from(engine, start)
        reference = reference or outcome
        found = differences(outcome, reference, float(model.system.L))
        ok = all(found[key] <= limit for key, limit in LIMITS.items())
        timing = timed_steps(engine, steps, first)
        rows.append({"name": name, "ok": ok, "devices": layout.observed(), **found, **timing})
    return {"ok": all(row["ok"] for row in rows), "layouts": rows}


def differences(found: Outcome, expected: Outcome, L: float) -> dict[str, float]:
    """How two steps in a cell of side L differ, as `compare_devices` reports it."""
    a, b = found.record, expected.record
    shifts = np.concatenate([a.nuclei - b.nuclei, a.electrons - b.electrons], axis=1)
    same = (np.abs(minimum_image(shifts, L)) < _SAME_PLACE).all(axis=(1, 2))
    same &= (a.occupations == b.occupations).all(axis=1)
    gaps = np.abs(found.free_energy - expected.free_energy)[same] if same.any() else [np.nan]
    miss, size = np.linalg.norm(found.update - expected.update), np.linalg.norm(expected.update)
    return {
        "other_samples": float(1 - same.mean()),
        "free_energy": float(np.median(gaps)),
        "largest_free_energy": float(np.max(gaps)),
        "paths": float(np.median(np.abs(found.paths - expected.paths))),
        "update": float(miss / size if size else miss),
        "failed_samples": int(np.count_nonzero(a.failures())),
    }


def _devices(config: Config) -> list[str]:
    if config.placement or config.num_hosts > 1:
        raise InputError("the check makes its own layouts on one host; give no placement or hosts")
    chosen = layout_for(config).describe()
    if config.devices is None:
        chosen = [name for name in available() if name[:3] == chosen[0][:3]]
    if chosen == ["CPU:0"]:
        raise InputError(
            "there is no GPU to compare with the CPU; try the check with virtual_devices 2"
        )
    return chosen


def _layouts(devices: list[str], walkers: int) -> Iterator[tuple[str, Layout]]:
    for device in dict.fromkeys(["CPU:0", *devices]):
        yield device, Layout(device)
    if len(devices) > 1:
        first, second = devices[:2]
        yield "flow apart", Layout(first, placement={"flow": second})
        apart = {"wavefunction": second, "fisher": second}
        yield "electrons apart", Layout(first, placement=apart)
    count = max(count for count in range(1, len(devices) + 1) if walkers % count == 0)
    if count > 1:
        yield f"split in {count}", Layout(devices[:count])


def _step_from(engine: Engine, start: Stored) -> Outcome:
    model = engine.model
    model.put_back(start)
    engine.restore(start.carry)

    def flat() -> np.ndarray:
        return np.concatenate([np.asarray(vector) for vector in model.flats().values()])

    before, paths = flat(), model.correction.trial()
    record = to_numpy(engine.joint.function(*engine.arguments(2))[0])
    free_energy = record.terms.free_energy(float(model.system.kT)) / model.config.n
    return Outcome(record, free_energy, flat() - before, paths)
