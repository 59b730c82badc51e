"""The number in a table's cell, in the spellings of programs, spreadsheets and papers."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

_BLANKS = {"", "-", "--", "–", "—", "nan", "na", "n/a", "#n/a", "none", "null"}


def is_blank(cell: str) -> bool:
    """Whether a cell stands for no value."""
    return cell.lower() in _BLANKS


def is_number(cell: str) -> bool:
    """Whether a cell holds digits and no word."""
    return bool(re.fullmatch(r"[^\w(]*+\d(?:[\d\W]|[eEdD](?=[-+−]?\d))*(?<![,;|])", cell))


def looks_cut(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the last row has fewer cells than all above it, or less after its last point."""
    *above, last = ((len(cells), len(cells[-1].partition(".")[2])) for cells in rows)
    return last < min(above, default=last) and is_number(rows[-1][-1].rstrip("eE+-") + "0")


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
