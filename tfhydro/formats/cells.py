"""Splitting a text into headers, rows and numbers, with no line of numbers left unaccounted for."""

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfhydro.errors import InputError, warn
from tfhydro.formats.files import read_text
from tfhydro.formats.headings import Heading, is_unit, missing, parse_header, stated_units

MAX_BYTES = 8 * 2**20
MAX_TITLE_LINES = 200
_BLANKS = {"", "-", "--", "–", "—", "nan", "na", "n/a", "#n/a", "none", "null"}
_DELIMITERS = ";\t,| "
_QUOTED = r'(?<![^\n,;\t|]) ?"(?:[^"]|"")*+"(?![^\n,;\t|])'
_Named = Mapping[str, Heading]
_Header = tuple[list[Heading], str]


class Block(NamedTuple):
    """Rows by line number, under one header and the (quantity, unit) pairs that notes state."""

    headings: list[Heading]
    units: list[tuple[str, str]]
    rows: dict[int, list[str]]


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter != " ":  # An apostrophe keeps a spreadsheet from running text as a formula.
        cells = next(csv.reader([line[:100000]], delimiter=delimiter, skipinitialspace=True), [])
        return [re.sub(r"^'(?=[-=+@\s])", "", cell.strip().replace("\v", "\n")) for cell in cells]
    # A bracketed unit or "± error" belongs to what it follows.
    line = re.sub(r"(?<=\d)\s{1,9}(±|\+/-)\s+", r"\1", line)
    bracket = r"[(\[][^)\]]{0,40}[)\]]"
    cell = rf'"[^"]*"|{bracket}(?!\S)|(?:{bracket}|\S)+(?:\s+{bracket})?'
    return [found.strip('"') for found in re.findall(cell, line)]


def _numbers(text: str) -> list[bool]:
    return [is_number(word) for word in re.findall(r"[^\s,;|]+", text)]


def _on_one_line(cell: re.Match[str]) -> str:
    """A quoted cell with "\\v" for its line breaks, unless a stray quote has taken in a row."""
    return cell[0] if sum(_numbers(cell[0])) > 3 else cell[0].replace("\n", "\v")


def _as_row(line: str, headings: list[Heading], delimiters: str) -> list[str]:
    """The line's cells, if numbers stand under two known headings; otherwise none."""
    options = (_split(line, delimiter) for delimiter in delimiters)
    cells = max(options, key=lambda row: (len(row) == len(headings), sum(map(is_number, row))))
    known = (cell for cell, heading in zip(cells, headings, strict=False) if heading.quantity)
    is_note = re.match(r"\s*#(?!N/A|[A-Z/0]+[!?])|\W*(Total|Sum|Mean)\W+\d", line)  # Not #DIV/0!
    return cells if not is_note and sum(map(is_number, known)) >= 2 else []


def _as_header(line: str, above: list[Heading], delimiters: str, named: _Named) -> _Header | None:
    """The headings and delimiters in force after a line of units or names; None for any other."""
    bare = re.sub(r"^\s*(?:#+|[%!]|//) *", "", line[:5000])
    for delimiter in "" if missing(above) else delimiters:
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
    strange = sum(not h.quantity and h not in above for h in headings)
    is_prose = 2 * strange >= len(headings) and not missing(above)
    # NumPy writes a header after # as it was given, whatever separates the numbers.
    return None if missing(headings) or is_prose else (headings, delimiter + _DELIMITERS)


def read_blocks(path: Path, named: _Named) -> tuple[list[Block], str]:
    """A table's rows, and all its other text. `named` holds the user's meanings of columns."""
    text = re.sub(_QUOTED, _on_one_line, read_text(path, MAX_BYTES))
    headings, delimiters = parse_header([""] * sum(map(str.isdecimal, named)), named), _DELIMITERS
    blocks: list[Block] = []
    prose, notes, left_out, header_line, last = set[str](), set[str](), [], "", 0
    for line in text.split("\n"):
        number, last = last + 1, last + 1 + line.count("\v")
        cells = _as_row(line, headings, delimiters) if line.strip(_DELIMITERS) else []
        if re.match(r"\s*f=\s*\S+\s+N=", line):  # FPEOS writes "name= value error".
            if not (match := re.match(r"\s*f=\s*([HD])\s+N=\s*1\s(.*)", line)):
                raise InputError(f"{path}, line {number}: only f= H or D with N= 1 can be read")
            pairs = re.findall(r"([^\s=]+=\s*)?(\S+)", match[2].replace("rho", f"rho_{match[1]}"))
            headings = parse_header([name.strip() or "±" for name, _ in pairs], named)
            cells = [value for _, value in pairs]
        if cells[:1] == ["0"] and all(cells) and len(cells) == len(headings) + 1:
            headings = [Heading(""), *headings]  # pandas gives its index no heading.
        if cells:
            units = [pair for note in sorted(notes - {header_line}) for pair in stated_units(note)]
            if units or not blocks or headings != blocks[-1].headings:
                units += [u for b in blocks[-1:] for u in b.units if u[0] not in dict(units)]
                blocks.append(Block(headings, units, {}))
            blocks[-1].rows[number], notes = cells, set()
            continue
        numbers = _numbers(line)
        is_data = sum(numbers) >= 3 and 3 * sum(numbers) > len(numbers)
        if numbers and not is_data and (header := _as_header(line, headings, delimiters, named)):
            (headings, delimiters), header_line = header, line
        elif is_data or (any(numbers) and blocks and not line.startswith("#")):
            left_out.append(number)
        if number > MAX_TITLE_LINES and missing(headings):
            break
        notes.add(line)
        prose.add(line)
    for name in named.keys() - {*(h.text for h in headings), *map(str, range(len(headings) + 1))}:
        warn(f"{path} has no column {name!r} in its last header, though --columns names it")
    for number in left_out if blocks else ():
        warn(f"{path}, line {number} holds numbers, but is no row of the table: left out")
    if not notes and is_number(cells[-1]) and looks_cut(list(blocks[-1].rows.values())):
        warn(f"{path} ends in a short number with no line break: check that it was not cut off")
    footnotes = [pair for note in sorted(notes - {header_line}) for pair in stated_units(note)]
    blocks = [block._replace(units=block.units + footnotes) for block in blocks]
    return blocks or [Block(headings, [], {})], "\n".join(prose)


def is_blank(cell: str) -> bool:
    """Whether a cell stands for no value."""
    return cell.lower() in _BLANKS


def is_number(cell: str) -> bool:
    """Whether a cell holds digits and no word."""
    return bool(re.fullmatch(r"[^\w(]*+\d(?:[\d\W]|[eEdD](?=[-+−]?\d))*(?<![,;|])", cell))


def looks_cut(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the last row has fewer cells than all above it, or less after its last point."""
    *above, last = ((len(cells), len(cells[-1].partition(".")[2])) for cells in rows)
    return last < min(above, default=last)


def _tidy(cell: str) -> str:
    """Without spaces or apostrophes between thousands, and with plain signs and exponents."""
    if not re.search("[⁰¹²³⁴-⁹]", cell):  # Folding would turn 10⁵ into 105.
        cell = unicodedata.normalize("NFKC", cell)
    cell = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", cell.lstrip("'"))
    return re.sub(r"(?<=[\d.])[dDE](?=[-+]?\d)", "e", re.sub("[−–]", "-", cell))


def _may_be_thousands(number: str, mark: str) -> bool:
    return bool(re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+", number))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some of these cells can only mean as a decimal mark."""
    found = (re.match(r"[-+]?[\d.,]*([.,])\d+(?:e[-+]?\d+)?", _tidy(cell[:60])) for cell in cells)
    return {number[1] for number in found if number and not _may_be_thousands(number[0], number[1])}


def _number(text: str, marks: set[str]) -> float:
    last = max(".,", key=text.rfind)
    if _may_be_thousands(text, last):
        if text.count(last) == 1 and len(marks) != 1 and (marks or last == ","):
            raise ValueError(f"may have a decimal or a thousands mark {last!r}: write it without")
        if text.count(last) > 1 or marks == set(".,") - {last}:
            text = text.replace(last, "")
    elif _may_be_thousands(text.partition(last)[0], other := ".,".replace(last, "")):
        text = text.replace(other, "")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", text):
        raise ValueError("is not a number")
    if abs(number := float(text.replace(",", "."))) > 1e50:
        raise ValueError("is too large")
    return number


def parse_cell(cell: str, marks: set[str]) -> tuple[float, float]:
    """The value and error of "1,5", "171.1(23)" or "171.1 ± 2.3", with NaN for what is absent.

    `marks` are the decimal marks in use, which settle whether 31.250 is thirty-one thousand.
    """
    if is_blank(cell):
        return math.nan, math.nan
    if len(cell) > 60:
        raise ValueError("is not a number")
    cell = _tidy(cell)
    if match := re.fullmatch(r"([-+]?\d*(?:[.,](\d*))?)\s?\((\d+([.,]\d+)?)\)", cell):
        scale = 1.0 if match[4] else 10.0 ** -len(match[2] or "")
        return _number(match[1], marks), _number(match[3], marks) * scale
    value, *error = re.split(r"\s*(?:±|\+/?-)\s*", cell, maxsplit=1)
    return _number(value, marks), _number(error[0], marks) if error else math.nan
