"""The tables in weights/ that keep a row for each calculation, by its name."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from tfhydro.analysis.rows.reading import read_table
from tfhydro.analysis.rows.row import Row
from tfhydro.analysis.rows.table import EosTable

WEIGHTS = Path(__file__).parents[1] / "weights"
INDEX, LEARNED_INDEX = WEIGHTS / "index.csv", WEIGHTS / "learned/index.csv"
EOS_INDEX = WEIGHTS / "eos/index.csv"


def name_of(n: int, rs: float, T: float, kind: str = "twist") -> str:
    return f"n{n}-rs{rs:g}-T{T:g}-{kind}"


def index_of(name: str) -> Path:
    """The table beside a shipped model."""
    return LEARNED_INDEX if name.endswith(("-learned", "-settled")) else INDEX


def rows_of(table: Path) -> dict[str, Row]:
    return {row.labels["name"]: row for row in read_table(table)} if table.exists() else {}


def keep(row: Row, table: Path) -> None:
    rows = (rows_of(table) | {row.labels["name"]: row}).values()
    EosTable(tuple(sorted(rows, key=lambda row: (row.n, row.T, row.rs)))).write(table)


def arguments(description: str, names: Iterable[str]) -> argparse.Namespace:
    """The `names` to work on, by default all, and the folder of their `runs`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", default=list(names))
    parser.add_argument("--runs", type=Path, default=Path("run"), help="holds the run folders")
    return parser.parse_args()
