"""Splitting a delimited text into a header and rows, and reading the numbers in its cells."""

import csv
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tfhydro.analysis.headings import Heading, parse_heading
from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.formats.files import read_text

__all__: list[str] = []

MAX_MEGABYTES = 8
MAX_TITLE_LINES = 200
_BLANKS = {"", "-", "–", "—", "nan", "na", "n/a", "#n/a", "none", "null"}
_NEEDED = {"T": {"T"}, "E": {"E"}, "P": {"P"}, "rs (or rho, or V)": {"rs", "rho", "V"}}


class Sheet(NamedTuple):
    """The text above the header, the headings, and the rows by line number."""

    notes: str
    headings: list[Heading]
    rows: dict[int, list[str]]


def _split(lines: list[str], delimiter: str) -> Iterable[tuple[int, list[str]]]:
    """Each record with the index of its last line."""
    if delimiter == " ":
        for index, line in enumerate(lines):
            # A bracketed unit or "± error" belongs to what it follows.
            cell = r'"[^"]*"|(?:[^\s(\[]|[(\[][^)\]]{0,40}[)\]]?)+(?:\s+[(\[][^)\]]{0,40}[)\]])?'
            line = re.sub(r"(?<=\d)\s{1,9}(±|\+/-)\s+", r"\1", line)
            yield index, [found.strip('"') for found in re.findall(cell, line)]
        return
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num - 1, [cell.strip() for cell in cells]


def _missing(headings: list[Heading]) -> list[str]:
    found = {heading.quantity for heading in headings if not heading.is_error}
    return [name for name, any_of in _NEEDED.items() if not found & any_of]


def has_number(cell: str) -> bool:
    """Whether a cell starts like a number."""
    return bool(re.match(r"['(]?[-+−–]?\s?[.,]?\d", cell))


def _is_comment(line: str) -> bool:
    """A spreadsheet's #N/A or #DIV/0! in the first column does not make a comment."""
    return bool(re.match(r"\s*#(?!N/A|[A-Z/0]+[!?])", line))


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[Heading]]:
    """The last line before the numbers that names T, E, P and a density, and its delimiter."""
    found = None
    closest = list(_NEEDED)
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        if found and not _is_comment(line):
            _, cells = next(iter(_split([line], found[1])))
            if sum(map(has_number, cells)) >= 2:
                break
        for delimiter in ";\t,| ":
            _, cells = next(iter(_split([line[:5000].lstrip("#")], delimiter)))
            headings = [parse_heading(cell) for cell in cells]
            closest = min(closest, _missing(headings), key=len)
            if not _missing(headings):
                found = index, delimiter, headings
                break
    if not found:
        raise InputError(
            f"{path} is not an equation-of-state table: found no column for {', '.join(closest)} "
            f"in a header within the first {MAX_TITLE_LINES} lines"
        )
    return found


def read_sheet(path: Path) -> Sheet:
    """Skips titles, comments, empty rows, rules and repeats of the header."""
    lines = read_text(path, MAX_MEGABYTES * 2**20).split("\n")
    try:
        start, delimiter, headings = _find_header(lines, path)
        body = ["" if _is_comment(line) else line for line in lines[start + 1 :]]
        for number, line in enumerate(lines[start + 1 :], start + 2):
            if _is_comment(line) and sum(map(has_number, line.split(delimiter))) >= 3:
                message = f"{path}, line {number} starts with #: left out"
                warnings.warn(message, TfhydroWarning, stacklevel=2)
        header = [heading.text for heading in headings]
        rows = {
            start + index + 2: cells
            for index, cells in _split(body, delimiter)
            if "".join(cells).strip("-=:_ ") and cells != header
        }
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table: {error}") from error
    first = next(iter(rows), None)
    if first and not any(has_number(c) and re.fullmatch(r"[\d\W]+", c) for c in rows[first]):
        units = rows[first]
        if sum(map(bool, units)) > 1:  # A line of units under the names.
            del rows[first]
            for i, (heading, unit) in enumerate(zip(headings, units, strict=False)):
                if not heading.unit and not is_blank(unit):
                    headings[i] = heading._replace(unit=unit)
    return Sheet("\n".join(lines[:start]), headings, rows)


def is_blank(cell: str) -> bool:
    """Whether a cell stands for no value."""
    return cell.lower() in _BLANKS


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
    marks = set()
    for cell in cells:
        number = re.match(r"[-+]?[\d.,]*([.,])\d+(?:e[-+]?\d+)?", _tidy(cell[:60]))
        if number and not _may_be_thousands(number[0], number[1]):
            marks.add(number[1])
    return marks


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
