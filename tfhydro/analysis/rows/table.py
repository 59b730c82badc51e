"""An equation-of-state table in memory, and its CSV, JSON and printed forms."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from tfhydro.analysis.rows.row import Corrected, Row, Term, atomic_mass
from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike, output_suffix, write_output
from tfhydro.formats.headings import CORRELATIONS, ENERGIES, measure_of
from tfhydro.results.result import QUANTITIES, plain, twist_text
from tfhydro.results.statistics import Estimate
from tfhydro.results.thermodynamics import volume_per_atom
from tfhydro.units import EV, RYDBERGS

ENERGY_UNITS = {"Ha": 1.0, "Ry": RYDBERGS, "eV": EV}
"""How many of each make a hartree."""
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".out")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
BETWEEN_WARNINGS = " // "


@dataclass(frozen=True)
class EosTable:
    """Rows of an equation of state. `table["P"]` is a column; iterating gives the rows."""

    rows: tuple[Row, ...]
    warnings: tuple[str, ...] = ()
    raw: bool = False
    """A fit to a raw table is raw too, unless it is told otherwise."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __getitem__(self, column: str) -> np.ndarray:
        cells = [record[column] for record in self.records()]
        is_text = column != "n" and any(isinstance(cell, str) for cell in cells)
        return np.array(cells, dtype=None if is_text else np.float64)

    def records(self, unit: str = "Ha") -> list[dict[str, Any]]:
        """One dict of plain values per row, with energies and `cov_EP` in `unit`."""
        if unit not in ENERGY_UNITS:
            raise InputError(f"the unit {unit!r} is none of {', '.join(ENERGY_UNITS)}")
        present = {name for row in self for name in row.values}
        names = ["E", "P", *(name for name in QUANTITIES if name in present - {"E", "P"})]
        records = [_record(row, names, unit) for row in self]
        columns = dict.fromkeys(column for record in records for column in record)
        return [columns | record for record in records]

    def write(self, path: PathLike, unit: str = "Ha") -> None:
        """Saves the table as CSV: rs,T,n,E,E_err,P,P_err,cov_EP,…"""
        records = self.records(unit)
        write_csv(path, list(records[0]), [list(record.values()) for record in records])

    def table(self, unit: str = "Ha") -> Table:
        """The main columns, for `rich` to print."""
        first = self.rows[0]
        twists = sorted({f"twist {twist_text(row.twist)}" for row in self if row.twist})
        notes = [None if first.system == "hydrogen" else first.system, first.isotope, *twists]
        title, caption = Text(", ".join(filter(None, notes))), Text(describe(self.rows))
        table = Table(title=title, caption=caption, box=box.SIMPLE_HEAD, padding=0)
        names = ["E", "P", *(["F"] if any("F" in row.values for row in self) else [])]
        per = "electron" if first.is_gas else "atom"
        headings = [f"{name} ({'GPa' if name == 'P' else f'{unit}/{per}'})" for name in names]
        for heading in ["rs", "T (K)", "n", *headings]:
            table.add_column(f" {heading}", justify="right", overflow="fold")
        for row in self:
            cells = [f"{row.rs:.5g}", f"{row.T:.7g}", "" if row.n is None else f"{row.n:g}"]
            for name in names:
                scale = 1.0 if name == "P" else ENERGY_UNITS[unit]
                found = row.values.get(name)
                cells.append(str(Estimate(*(scale * x for x in found))) if found else "")
            table.add_row(*(f" {cell}" for cell in cells))
        return table


def _record(row: Row, names: list[str], unit: str) -> dict[str, Any]:
    """The columns that `rows.reading` turns into this row again."""
    scale = dict.fromkeys(names + ["F"], 1.0) | dict.fromkeys(ENERGIES, ENERGY_UNITS[unit])
    size = None if row.n is None else "inf" if math.isinf(row.n) else int(row.n)
    record: dict[str, Any] = {"rs": row.rs, "T": row.T, "n": size}
    for name in names:
        value, error = row.values.get(name, (math.nan, math.nan))
        record[name], record[f"{name}_err"] = plain(value * scale[name]), plain(error * scale[name])
        if name == "P":
            record["cov_EP"] = plain(row.cov_EP * scale["E"])
    rho = atomic_mass(row.isotope) / volume_per_atom(row.rs) if row.isotope else None
    record |= {"unit": unit, "rho": rho, "isotope": row.isotope}
    record |= {"twist": row.twist and twist_text(row.twist), "system": row.system}
    flags = {"fixed_nuclei": row.fixed_nuclei or None, "converged": row.converged}
    more: dict[str, Any] = {name: int(flag) for name, flag in flags.items() if flag is not None}
    for name in ("samples", "failed_samples", "source", "command", "method", "finite_size"):
        more[name] = getattr(row, name)
    more["estimate"] = row.added and "bulk"
    if row.density_of and not row.isotope:
        more[f"rho_{row.density_of}"] = atomic_mass(row.density_of) / volume_per_atom(row.rs)
    if term := row.second_order:
        more |= _group("second_order", term, dict.fromkeys("FEP", 1.0))
        more |= _group("corrected", term.corrected, scale) if term.corrected else {}
    if added := row.added:
        more |= {f"added_{name}": getattr(added, name) * scale[name] for name in "FEP"}
        more |= {
            f"added_{k}_err": error * scale[measure_of(k)] for k, error in added.errors.items()
        }
        more["added_cov_EP"] = added.cov_EP * scale["E"]
    if node := row.node:
        for name, (value, error) in node.responses.items():
            more |= {name: plain(value), f"{name}_err": plain(error)}
        more["corrections"] = node.corrections
    more["warnings"] = BETWEEN_WARNINGS.join(row.warnings) or None
    return record | row.labels | {name: cell for name, cell in more.items() if cell is not None}


def _group(group: str, three: Term | Corrected, scale: dict[str, float]) -> dict[str, Any]:
    """The columns of F, E and P with their errors and correlations, under this prefix."""
    cells: dict[str, Any] = {}
    for name, (value, error) in zip("FEP", three[:3], strict=True):
        cells[f"{group}_{name}"] = plain(value * scale[name])
        cells[f"{group}_{name}_err"] = plain(error * scale[name])
    return cells | dict(zip(CORRELATIONS[group], three.correlations or (), strict=False))


def sizes_text(rows: Sequence[Row]) -> str:
    """The cell sizes among the rows: "14, 32, inf"."""
    sizes = sorted({row.n or 0 for row in rows})
    return ", ".join(f"{n:g}" if n else "unstated" for n in sizes)


def describe(rows: Sequence[Row], is_raw: bool = True) -> str:
    """The cells and the corrections that the values hold, in a few words."""
    if not any(row.n or row.added for row in rows):
        return rows[0].node.corrections if rows[0].node else ""
    kinds = sorted({row.finite_size or "no" for row in rows})
    words = [f"n = {sizes_text(rows)}", f"{' or '.join(kinds)} size correction"]
    if not rows[0].added:
        return ", ".join([*words, *["statistical errors only"] * is_raw])
    terms = sum(row.second_order is not None for row in rows)
    share = f" from {terms} of {len(rows)} rows" * (terms < len(rows))
    words.append(f"with second-order term{share}" if terms else "no second-order term")
    if own := sum(row.corrected is not None for row in rows):
        words.append(f"corrected values in {own} of {len(rows)} rows")
    return ", ".join(words)


def write_csv(
    path: PathLike,
    header: list[str],
    rows: list[list[Any]],
    warnings: Sequence[str] = (),
) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe.

    A name that ends in .tsv gets tabs. One that promises any other format is refused.
    Any `warnings` are the first row's cell of a last column.
    """
    suffix = output_suffix(path, TABLE_SUFFIXES, ".csv")
    if warnings:
        header, text = [*header, "warnings"], BETWEEN_WARNINGS.join(warnings)
        rows = [[*row, "" if i else text] for i, row in enumerate(rows)]

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(FORMULA_STARTS):
            return f"'{value}"
        # The liquid's pressure and stiffness lie in the last digits of F.
        return f"{value:.15g}" if isinstance(value, float) else value

    file = io.StringIO()
    writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\n")
    writer.writerows(map(cell, row) for row in [header, *rows])
    write_output(path, file.getvalue().encode())
