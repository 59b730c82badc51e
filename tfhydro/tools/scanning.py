"""Train a grid of densities and temperatures, each point starting from a finished neighbour."""

import gc
import logging
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfhydro.config.config import FIELDS, STARTS, Config
from tfhydro.config.options import items, parse_option
from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike, make_folder
from tfhydro.runs.folder import Locked, RunFolder
from tfhydro.runs.start import find_start
from tfhydro.runs.stopping import Terminated
from tfhydro.runs.trainer import Trainer

if TYPE_CHECKING:
    from tfhydro.runs.callbacks import Metrics

log = logging.getLogger("tfhydro")

MAX_POINTS = 1024


def scan(
    config: Config,
    *,
    rs: float | str | Iterable[float],
    T: float | str | Iterable[float],
    out: PathLike,
    part: tuple[int, int] = (1, 1),
    callbacks: Iterable[Callable[[int, "Metrics", Trainer], Any]] = (),
) -> dict[str, Any]:
    """Train and evaluate every (rs, T) in its own folder under `out`, from hot to cold.

    Calling it again does what is left. `part=(k, N)` takes the k-th of N stretches of the grid.
    Returns {"points": [...]}, each with rs, T, folder, a status ("done", "failed", or "running"
    in another job), and its result's keys or an `error`. max_minutes holds for each point.
    """
    grid = _grid(config, rs, T)
    index, parts = part
    if not 1 <= index <= parts:
        raise InputError(f"part must be k/N with k from 1 to N, not {index}/{parts}")
    if config.num_hosts > 1 or config.restore_path is not None:
        raise InputError("a scan takes neither num_hosts nor restore_path: use part and weights")
    folders = {p: RunFolder(Path(out) / f"n{p.n}-rs{p.rs:.10g}-T{p.T:.10g}") for p in grid}
    mine = grid[len(grid) * (index - 1) // parts : len(grid) * index // parts]
    for point in mine[:1]:
        find_start(point, None, "append")  # Bad start weights would fail every point.
    make_folder(Path(out))
    callbacks = list(callbacks)
    points = []
    for number, point in enumerate(mine, 1):
        folder = folders[point]
        log.info(f"point {number} of {len(mine)}: {folder.path}")
        entry = {"rs": point.rs, "T": point.T, "folder": str(folder.path), "status": "done"}
        try:
            entry |= _finish(point, folders, callbacks)
        except Terminated:
            raise
        except Locked:
            entry["status"] = "running"
        except Exception as error:  # Whatever ends one point, the others are still wanted.
            entry |= {"status": "failed", "error": str(error) or type(error).__name__}
            log.warning(f"{folder.path} failed: {entry['error']}")
        points.append(entry)
        gc.collect()
    return {"points": points}


def _grid(config: Config, rs: Any, T: Any) -> list[Config]:
    """Isotherm by isotherm, back and forth, so that each point is next to the one before."""
    radii, temperatures = (
        sorted({parse_option(FIELDS[name], value) for value in items(values)})
        for name, values in (("rs", rs), ("T", T))
    )
    if not 0 < (count := len(radii) * len(temperatures)) <= MAX_POINTS:
        raise InputError(f"a scan takes 1 to {MAX_POINTS} points, not {count}")
    return [
        config.replace(rs=radius, T=temperature)
        for row, temperature in enumerate(reversed(temperatures))
        for radius in (radii[::-1] if row % 2 else radii)
    ]


def _finish(
    point: Config, folders: dict[Config, RunFolder], callbacks: list[Any]
) -> dict[str, Any]:
    folder = folders[point]
    if (saved := folder.options()) is not None and folder.checkpoints.paths():
        config = point.replace(**{name: saved.get(name) for name in STARTS})
        find_start(config, folder, "append")
        result = folder.result()
        if result and (point.max_minutes is not None or result.get("step", 0) >= point.epoch):
            return result | {"warm_start": config.weights}
    elif done := [other for other in folders if folders[other].result()]:
        nearest = min(done, key=lambda other: _distance(point, other))
        source = str(folders[nearest].path / "weights.pkl")
        config = point.replace(**dict.fromkeys(STARTS) | {"weights": source})
    else:
        config = point
    records = {name: getattr(config, name) for name in ("state_log", "track")}
    config = config.replace(**{k: folder.path / Path(v).name for k, v in records.items() if v})
    trainer = Trainer(config, out=folder.path, callbacks=callbacks)
    return trainer.run().to_dict() | {"step": trainer.iteration, "warm_start": config.weights}


def _distance(a: Config, b: Config) -> float:
    """In the logarithms of density and temperature."""
    return math.hypot(3 * math.log(a.rs / b.rs), math.log(a.T / b.T))
