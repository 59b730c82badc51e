"""Plain tables for the commands' reports."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Cells are shown as they are, never read as markup."""
    table = Table(box=box.SIMPLE_HEAD)
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{x:.6g}" if isinstance(x, float) else str(x)) for x in row))
    Console().print(table)
