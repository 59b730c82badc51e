"""Plain tables for the commands' reports."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], dense: bool = False
) -> None:
    """Cells are shown as they are, never read as markup. A `dense` table is never folded."""
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0) if dense else (0, 1))
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{x:.6g}" if isinstance(x, float) else str(x)) for x in row))
    Console(width=200 if dense else None).print(table)
