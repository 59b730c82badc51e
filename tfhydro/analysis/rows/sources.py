"""Rows of an equation of state from runs, scans, saved results and tables."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from tfhydro.analysis.rows.reading import Columns, parse_twist, read_table
from tfhydro.analysis.rows.row import Row
from tfhydro.errors import InputError, recorded_warnings, warn
from tfhydro.formats.files import PathLike
from tfhydro.results.result import Result, twist_text
from tfhydro.storage.evaluations import read_result
from tfhydro.units import NUCLEAR_MASS

RowSource = PathLike | Result | Row
Sources = RowSource | Iterable[RowSource]

REFERENCE_DATA = Path(__file__).parents[1] / "data"
SHIPPED = REFERENCE_DATA / "shipped_eos.csv"
"""The package's own table. The source `shipped` names it, unless a file has that name."""


def _located(source: PathLike) -> Path:
    return SHIPPED if os.fspath(source) == "shipped" and not Path(source).exists() else Path(source)


def is_run(folder: Path) -> bool:
    """Whether a folder holds one run, finished or not."""
    return any((folder / name).is_file() for name in ("result.json", "data.txt"))


def runs_in(folder: Path) -> list[Path]:
    """The folder itself if it is a run, or else the runs directly inside it."""
    if is_run(folder):
        return [folder]
    runs = sorted(run for run in folder.glob("*/") if is_run(run) or (run / "config.yaml").exists())
    if not runs:
        raise InputError(f"{folder} is not a run and holds none: no result.json or data.txt")
    return runs


def _read_result(path: Path) -> Row:
    row = Row.from_result(read_result(path), source=str(path))
    numbers = (row.rs, row.T, row.values["E"].value, row.values["P"].value)
    if not all(map(math.isfinite, numbers)) or min(row.rs, row.T, row.n or 0) <= 0:
        raise InputError(f"{path}: n, rs and T must be positive, and E and P finite")
    return row


def _read_folder(folder: Path) -> list[Row]:
    runs = runs_in(folder)
    finished = [run for run in runs if (run / "result.json").is_file()]
    if not finished:
        raise InputError(
            f"{folder} has no result.json: finish the run, or give the saved output of "
            "`tfhydro evaluate MODEL --json`"
        )
    for run in runs:
        if run not in finished:
            warn(f"{run} has no result.json: left out")
    return [_read_result(run) for run in finished]


def collect(
    sources: Sources,
    isotope: str | None = None,
    *,
    select: Mapping[str, str] | None = None,
    columns: Columns | None = None,
) -> list[Row]:
    """The rows of the sources that `select` keeps, which must be of one system.

    `isotope` is that of a density which names none, and `columns` names the columns of tables.
    """
    for name, given in (("select", select), ("columns", columns)):
        if not isinstance(given or {}, Mapping):
            raise InputError(f"{name} must be a dict by column, not {given!r:.60}")
    if isotope is not None and isotope not in tuple(NUCLEAR_MASS):
        raise InputError(f"the isotope {isotope!r} is neither H nor D")
    if isinstance(sources, str | os.PathLike | Result | Row):
        sources = [sources]
    if not isinstance(sources, Iterable):
        raise InputError(f"sources must be paths, results or rows, not {sources!r:.60}")
    rows: list[Row] = []
    has_table = False
    for source in sources:
        if isinstance(source, Row):
            rows.append(source)
        elif isinstance(source, Result):
            rows.append(Row.from_result(source))
        elif not isinstance(source, str | os.PathLike):
            raise InputError(f"a source must be a path, a result or a row, not {source!r:.60}")
        elif (path := _located(source)).is_dir():
            rows += _read_folder(path)
        elif path.suffix.lower() == ".json":
            rows.append(_read_result(path))
        elif path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{path} is a workbook: save the sheet as CSV")
        else:
            with recorded_warnings() as said:
                found = read_table(path, isotope, columns)
            rows += (
                [replace(row, warnings=(*row.warnings, *said)) for row in found] if said else found
            )
            has_table = True
    if not rows:
        raise InputError("no runs or tables were given")
    if columns and not has_table:
        warn("--columns has no effect: none of the sources is a table")
    rows = selected(rows, select)
    refuse_mixed_systems(rows)
    if isotope and rows[0].is_gas:
        raise InputError(f"{rows[0].origin} is of the electron gas, which has no isotope")
    return rows


def refuse_mixed_systems(rows: list[Row]) -> None:
    """Hydrogen, the electron gas and either with an added potential share no table or figure."""
    systems = {row.system: row.origin for row in reversed(rows)}
    if len(systems) > 1:
        found = "; ".join(f"{system} in {origin}" for system, origin in systems.items())
        raise InputError(f"cannot mix systems ({found}): pick one with --select system=NAME")


def texts(row: Row) -> dict[str, str]:
    """The columns that `selected` chooses by, under names in lower case."""
    fields = (
        "system",
        "isotope",
        "finite_size",
        "source",
        "command",
        "samples",
        "failed_samples",
        "method",
    )
    cells = {name: getattr(row, name) for name in fields}
    cells["converged"] = None if row.converged is None else int(row.converged)
    cells |= {"twist": row.twist and twist_text(row.twist), **row.labels}
    return {name.lower(): str(cell) for name, cell in cells.items() if cell is not None}


def selected(rows: list[Row], select: Mapping[str, str] | None) -> list[Row]:
    """The rows with the given text in each named column."""
    for column, wanted in ((str(k), str(v)) for k, v in (select or {}).items()):
        if column.lower() == "twist" and (twist := parse_twist(wanted)):
            wanted = twist_text(twist)
        cells = [texts(row).get(column.lower()) for row in rows]
        rows = [row for row, cell in zip(rows, cells, strict=True) if cell == wanted]
        if not rows:
            known = sorted({cell for cell in cells if cell})
            found = f"it holds {', '.join(known[:10])}" if known else "no such column of text"
            raise InputError(f"no row has {column} = {wanted!r}: {found}")
    return rows
