"""Train a grid of densities and temperatures, each point starting from a finished neighbour."""

import gc
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tfhydro.config.config import Config
from tfhydro.config.fields import (
    FIELDS,
    STARTS,
    AnsatzOptions,
    Architecture,
    MachineOptions,
    parse_option,
)
from tfhydro.config.notices import notice
from tfhydro.config.options import items
from tfhydro.errors import InputError, log
from tfhydro.formats.files import PathLike, make_folder
from tfhydro.model.start import find_start
from tfhydro.storage.evaluations import read_result
from tfhydro.storage.folder import Locked, RunFolder
from tfhydro.training.callbacks import Metrics
from tfhydro.training.presets import distance, with_preset
from tfhydro.training.resuming import start_in
from tfhydro.training.stopping import Terminated
from tfhydro.training.trainer import Trainer

MAX_POINTS = 1024

Values = float | str | Iterable[float] | None


def scan(
    config: Config,
    *,
    rs: Values = None,
    rho: Values = None,
    T: Values = None,
    out: PathLike,
    part: tuple[int, int] = (1, 1),
    preset: str | None = None,
    callbacks: Iterable[Callable[[int, Metrics, Trainer], Any]] = (),
) -> dict[str, Any]:
    """Train and evaluate every (rs, T) in its own folder under `out`, from hot to cold.

    `rho` in g/cm³ may replace `rs`, and an axis left out has the config's value. Calling it again
    does what is left, and what more steps, minutes or samples ask for. `part=(k, N)` takes the
    k-th of N stretches of the grid. max_minutes holds for each point, and each has its own seed.
    With `preset="eos"`, each is the run of `train --preset eos`, from the nearest shipped model.

    Returns {"points": [...]}, each with rs, rho, T, folder, a status ("done", "failed", or
    "running" in another job), and its result's keys or an `error`.
    """
    grid = [Config(**with_preset(preset, point.given)) for point in _grid(config, rs, rho, T)]
    index, parts = part
    if not 1 <= index <= parts:
        raise InputError(f"part must be k/N with k from 1 to N, not {index}/{parts}")
    if config.num_hosts > 1 or config.restore_path is not None:
        raise InputError("a scan takes neither num_hosts nor restore_path: use part and weights")
    folders = {p: RunFolder(Path(out) / f"n{p.n}-rs{p.rs:.10g}-T{p.T:.10g}") for p in grid}
    mine = grid[len(grid) * (index - 1) // parts : len(grid) * index // parts]
    for point in mine[:1]:
        find_start(point)  # Bad start weights would fail every point.
    make_folder(Path(out))
    callbacks = list(callbacks)
    # A point that has begun keeps the networks that the preset chose for it then.
    kept = {*STARTS, "seed"} | (
        set(AnsatzOptions.names()) - config.given.keys() if preset else set()
    )
    points = []
    for number, point in enumerate(mine, 1):
        folder = folders[point]
        log.info(f"point {number} of {len(mine)}: {folder.path}")
        entry = {"rs": point.rs, "rho": point.rho, "T": point.T, "folder": str(folder.path)}
        entry["status"] = "done"
        try:
            entry |= _finish(point, folder, {} if preset else folders, callbacks, kept)
        except Terminated:
            raise
        except Locked as error:
            log.warning(str(error))
            entry["status"] = "running"
        except Exception as error:  # Whatever ends one point, the others are still wanted.
            entry |= {"status": "failed", "error": str(error) or type(error).__name__}
            log.warning(f"{folder.path} failed: {entry['error']}")
        points.append(entry)
        gc.collect()
    return {"points": points}


def _grid(config: Config, rs: Values, rho: Values, T: Values) -> list[Config]:
    """Isotherm by isotherm, back and forth, so that each point is next to the one before."""
    if rs is not None and rho is not None:
        raise InputError("give rs or rho, not both")

    def axis(name: str, values: Values) -> list[float]:
        values = getattr(config, name) if values is None else values
        return sorted({parse_option(name, value) for value in items(values)})

    radii, temperatures = axis("rs", rs) if rho is None else axis("rho", rho)[::-1], axis("T", T)
    if not 0 < (count := len(radii) * len(temperatures)) <= MAX_POINTS:
        raise InputError(f"a scan takes 1 to {MAX_POINTS} points, not {count}")
    return [
        config.replace(**{"rs" if rho is None else "rho": radius}, T=temperature)
        for row, temperature in enumerate(reversed(temperatures))
        for radius in (radii[::-1] if row % 2 else radii)
    ]


def _own_seed(point: Config) -> int:
    """From the scan's seed and the state point: shared noise would correlate the points' errors."""
    key = f"{point.seed} {point.rs:.10g} {point.T:.10g}"
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4]) // 2


def _finish(
    point: Config,
    folder: RunFolder,
    neighbours: dict[Config, RunFolder],
    callbacks: list[Any],
    kept: set[str],
) -> dict[str, Any]:
    records = {name: getattr(point, name) for name in ("state_log", "track")}
    own = {name: folder.path / Path(path).name for name, path in records.items() if path}
    config = point.replace(**own, seed=_own_seed(point))
    if (saved := folder.options()) is not None and folder.checkpoints.paths():
        old = Config(**saved)
        if old.seed not in (config.seed, point.seed):  # Version 0.1 gave all the scan's own.
            raise InputError(f"it was begun with another seed than {point.seed}; use another out")
        config = config.replace(**{name: getattr(old, name) for name in kept})
        started = start_in(folder, config).config
        if (result := folder.result()) and _is_enough(result, old, config):
            _notice_late(old, started, result)
            return result | read_result(folder.path).to_dict() | {"warm_start": config.weights}
    elif done := [other for other in neighbours if neighbours[other].result()]:
        nearest = min(done, key=lambda other: distance(point, other))
        source = str(neighbours[nearest].path / "weights.pkl")
        config = config.replace(**dict.fromkeys(STARTS) | {"weights": source})
    trainer = Trainer(config, out=folder.path, callbacks=callbacks)
    return trainer.run().to_dict() | {"step": trainer.iteration, "warm_start": config.weights}


def _is_enough(result: dict[str, Any], old: Config, new: Config) -> bool:
    """Whether a result has the steps and samples asked for, or has had all the time allowed."""
    asked = result.get("asked") or {"epoch": old.epoch, "max_minutes": old.max_minutes}
    timed_out = (
        new.max_minutes is not None
        and new.max_minutes <= (asked["max_minutes"] or 0)
        and new.epoch <= asked["epoch"]
    )
    trained = result.get("step", 0) >= new.epoch or timed_out
    return trained and result.get("samples", 0) >= (new.samples or 0)


def _notice_late(old: Config, new: Config, result: dict[str, Any]) -> None:
    """Say what a finished point leaves undone."""
    if (step := result.get("step", 0)) < new.epoch:
        log.warning(f"max_minutes ended a point at step {step} of {new.epoch}; raise it to go on")
    judged = {*Architecture.names(), *MachineOptions.names()}
    late = [k for k in FIELDS if k not in judged and getattr(old, k) != getattr(new, k)]
    if late:
        notice(late, "finished points are kept; a larger epoch trains them further")
