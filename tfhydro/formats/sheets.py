"""Splitting a text into headers and their rows. No line of numbers is passed over in silence."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tfhydro.errors import InputError, warn
from tfhydro.formats.cells import is_blank, is_number, looks_cut
from tfhydro.formats.files import read_text
from tfhydro.formats.headings import Heading, is_unit, missing, parse_header, stated_units

MAX_BYTES = 8 * 2**20
MAX_TITLE_LINES = 200
_DELIMITERS = ";\t,| "
_QUOTED = r'(?<![^\n,;\t|]) ?"(?:[^"]|"")*+"(?![^\n,;\t|])'
_Named = Mapping[str, Heading]
_Header = tuple[list[Heading], str]
"""Headings, and the delimiters that their rows may use."""


class Block(NamedTuple):
    """Rows by line number, under one header and the (quantity, unit) pairs that notes state."""

    headings: list[Heading]
    units: list[tuple[str, str]]
    rows: dict[int, list[str]]


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter != " ":  # An apostrophe keeps a spreadsheet from running text as a formula.
        cells = next(csv.reader([line[:100000]], delimiter=delimiter, skipinitialspace=True), [])
        return [re.sub(r"^'(?=[-=+@\s])", "", cell.strip().replace("\r", "\n")) for cell in cells]
    # A bracketed unit or "± error" belongs to what it follows.
    line = re.sub(r"(?<=\d)\s{1,9}(±|\+/-)\s+", r"\1", line)
    bracket = r"[(\[][^)\]]{0,40}[)\]]"
    cell = rf'"[^"]*"|{bracket}(?!\S)|(?:{bracket}|\S)+(?:\s+{bracket})?'
    return [found.strip('"') for found in re.findall(cell, line)]


def _numbers(text: str) -> list[bool]:
    return [is_number(word) for word in re.findall(r"[^\s,;|]+", text)]


def _on_one_line(cell: re.Match[str]) -> str:
    """A quoted cell with "\\r" for its line breaks, unless a stray quote has taken in a row."""
    return cell[0] if sum(_numbers(cell[0])) > 3 else cell[0].replace("\n", "\r")


def _as_row(line: str, headings: list[Heading], delimiters: str) -> list[str]:
    """The line's cells, if numbers stand under two known headings; otherwise none."""
    options = (_split(line, delimiter) for delimiter in delimiters)
    cells = max(options, key=lambda row: (len(row) == len(headings), sum(map(is_number, row))))
    known = (cell for cell, heading in zip(cells, headings, strict=False) if heading.quantity)
    is_comment = re.match(r"\s*#(?!N/A|[A-Z/0]+[!?])", line)  # A spreadsheet's #DIV/0! is none.
    return cells if not is_comment and sum(map(is_number, known)) >= 2 else []


def _as_header(line: str, above: list[Heading], delimiters: str, named: _Named) -> _Header | None:
    """What is in force after a line of units or of names; None for any other line."""
    bare = re.sub(r"^\s*(?:#+|[%!]|//) *", "", line[:5000])
    for delimiter in delimiters:
        cells = zip(above, _split(bare, delimiter), strict=False)
        units = {h: unit for h, unit in cells if h.quantity and not is_blank(unit)}
        if delimiter in bare and 2 * sum(map(is_unit, units.values())) > len(units):
            units = {h: unit for h, unit in units.items() if not (h.is_named and h.unit)}
            return [h._replace(unit=units.get(h, h.unit)) for h in above], delimiters
    options = [(parse_header(_split(bare, d), named), d) for d in _DELIMITERS]
    headings, delimiter = min(options, key=lambda option: len(missing(option[0])))
    if bare == line:  # Half a header counts too, so that it is refused rather than overlooked.
        may_lack = 2 if len(headings) == len(above) or missing(above) else 0
        return (headings, delimiter) if len(missing(headings)) <= may_lack else None
    is_prose = 2 * sum(bool(h.quantity) for h in headings) <= len(headings) and not missing(above)
    # NumPy writes a header after # as it was given, whatever separates the numbers.
    return None if missing(headings) or is_prose else (headings, delimiter + _DELIMITERS)


def read_blocks(path: Path, named: _Named) -> tuple[list[Block], str]:
    """A table's rows, and all its other text. `named` holds the user's meanings of columns."""
    text = re.sub(_QUOTED, _on_one_line, read_text(path, MAX_BYTES))
    headings, delimiters = parse_header([""] * sum(map(str.isdecimal, named)), named), _DELIMITERS
    blocks: list[Block] = []
    prose, notes, left_out, header_line, last = [], [], [], "", 0
    for line in text.split("\n"):
        number, last = last + 1, last + 1 + line.count("\r")
        cells = _as_row(line, headings, delimiters)
        if re.match(r"\s*f=\s*\S+\s+N=", line):  # FPEOS writes "name= value error".
            if not (match := re.match(r"\s*f=\s*([HD])\s+N=\s*1\s(.*)", line)):
                raise InputError(f"{path}, line {number}: only f= H or D with N= 1 can be read")
            pairs = re.findall(r"([^\s=]+=)?\s*(\S+)", match[2].replace("rho", f"rho_{match[1]}"))
            headings = parse_header([name or "±" for name, _ in pairs], named)
            cells = [value for _, value in pairs]
        if cells:
            units = [pair for note in notes if note != header_line for pair in stated_units(note)]
            if units or not blocks or headings != blocks[-1].headings:
                units += [u for b in blocks[-1:] for u in b.units if u[0] not in dict(units)]
                blocks.append(Block(headings, units, {}))
            blocks[-1].rows[number], notes = cells, []
            continue
        numbers = _numbers(line)
        is_data = sum(numbers) >= 3 and 3 * sum(numbers) > len(numbers)
        if not is_data and (header := _as_header(line, headings, delimiters, named)):
            (headings, delimiters), header_line = header, line
        elif is_data or (any(numbers) and blocks and not line.startswith("#")):
            left_out.append(number)
        if number > MAX_TITLE_LINES and missing(headings):
            break
        notes.append(line)
        prose.append(line)
    for number in left_out if blocks else ():
        warn(f"{path}, line {number} holds numbers, but is no row of the table: left out")
    if not notes and looks_cut(list(blocks[-1].rows.values())):
        warn(f"{path} ends in a short number with no line break: check that it was not cut off")
    footnotes = [pair for note in notes if note != header_line for pair in stated_units(note)]
    blocks = [block._replace(units=block.units + footnotes) for block in blocks]
    return blocks or [Block(headings, [], {})], "\n".join(prose)
