"""Equation-of-state tables as people keep them, read into Ha, bohr, K and GPa."""

import math
import re
import warnings
from pathlib import Path

from tfhydro.analysis.cells import decimal_marks, has_number, is_blank, parse_cell, read_sheet
from tfhydro.analysis.headings import UNIT_ADVICE, Heading, unit_factor, unit_in_notes
from tfhydro.analysis.results import QUANTITIES, Estimate, as_twist, twist_text
from tfhydro.analysis.table import ENERGIES, FORMULA_STARTS, Row, atomic_mass, rs_of_volume
from tfhydro.errors import InputError, TfhydroWarning

__all__: list[str] = []

LOWEST_ENERGY = -0.62
"""Ha/atom. The molecule has −0.587; a column well below that is in another unit."""
_ISOTOPES = {"h": "H", "h2": "H", "hydrogen": "H", "d": "D", "d2": "D", "deuterium": "D"}


def read_table(path: Path, isotope: str | None = None) -> list[Row]:
    """The rows of a delimited text file. `isotope` is that of a density which names none."""
    reader = _Reader(path, isotope)
    rows = [row for line, cells in reader.rows.items() if (row := reader.row(line, cells))]
    if not rows:
        raise InputError(f"{path} has no rows with E and P under its header")
    for message in reader.assumptions:
        warnings.warn(f"{path}: {message}", TfhydroWarning, stacklevel=2)
    return rows


class _Reader:
    """One file's columns and their units."""

    def __init__(self, path: Path, isotope: str | None) -> None:
        self.path, self.isotope = path, isotope
        self.notes, self.headings, self.rows = read_sheet(path)
        self.assumptions: dict[str, None] = {}
        self.index: dict[tuple[str, bool], int] = {}
        self.others: list[int] = []
        self._assign_columns()
        self.density = self._clearest_density()
        self._factors: dict[tuple[str, bool, str], tuple[float, bool]] = {}
        marks = {
            i: decimal_marks(cells[i] for cells in self.rows.values() if i < len(cells))
            for (name, _), i in self.index.items()
            if name != "twist"
        }
        anywhere = set().union(*marks.values())
        self.marks = {i: own or anywhere for i, own in marks.items()}

    def _assign_columns(self) -> None:
        for i, heading in enumerate(self.headings):
            # A column called just "error" or "±" belongs to the one before it.
            follows = heading.is_error and not heading.quantity and i > 0
            name = self.headings[i - 1].quantity if follows else heading.quantity
            if name is None:
                self.others += [i] if heading.text else []
                continue
            earlier = self.headings[self.index.setdefault((name, heading.is_error), i)]
            # The same quantity in a second unit, or for the other isotope, adds nothing.
            restated = earlier.isotope != heading.isotope or (
                earlier.unit and heading.unit and earlier.unit != heading.unit
            )
            if earlier is not heading and not restated:
                raise InputError(
                    f"{self.path}: the columns {earlier.text!r} and {heading.text!r} "
                    "give the same quantity: remove or rename one"
                )

    def _clearest_density(self) -> str:
        """rs, then a volume with a unit, since a mass density depends on the isotope."""
        names = [name for name in ("rs", "V", "rho") if (name, False) in self.index]
        if names == ["V", "rho"] and not unit_factor("V", self._heading("V").unit):
            return "rho"
        return names[0]

    def _heading(self, name: str, is_error: bool = False) -> Heading:
        return self.headings[self.index[name, is_error]]

    def _text(self, name: str, cells: list[str]) -> str:
        cell = cells[self.index[name, False]] if (name, False) in self.index else ""
        return "" if is_blank(cell) else _unescaped(cell)

    def _factor(self, name: str, is_error: bool, energy_unit: str) -> tuple[float, bool]:
        """The factor to our units, and whether the file states the unit."""
        key = name, is_error, energy_unit
        if key not in self._factors:
            heading = self._heading(name, is_error)
            if not heading.unit:
                heading = self._heading(name)
            unit = heading.unit or (energy_unit if name in ENERGIES else "")
            unit = unit or unit_in_notes(heading, self.notes)
            if not unit and name in ENERGIES and name != "E":
                return self._factor("E", False, energy_unit)
            factor = unit_factor(name, unit) if unit else None if name == "V" else 1.0
            if factor is None:
                problem = f"the unit {unit!r} is ambiguous or unknown" if unit else "it has no unit"
                raise self._unit_error(heading.text, name, problem)
            self._factors[key] = factor, bool(unit)
        return self._factors[key]

    def _unit_error(self, column: str, name: str, problem: str) -> InputError:
        advice = UNIT_ADVICE[name]
        return InputError(
            f"{self.path}, column {column!r}: {problem}. Give one of {advice}, "
            f"as in '{name} ({re.split('[ ,]', advice)[0]})'"
        )

    def _parse(self, i: int, cells: list[str]) -> tuple[float, float]:
        try:
            return parse_cell(cells[i], self.marks[i])
        except ValueError as error:
            column = self.headings[i].text
            raise ValueError(f"column {column!r}: {cells[i][:60]!r} {error}") from error

    def _estimate(self, name: str, cells: list[str]) -> Estimate:
        unit = self._text("unit", cells)
        factor, _ = self._factor(name, False, unit)
        value, error = (factor * x for x in self._parse(self.index[name, False], cells))
        if name in QUANTITIES and (name, True) in self.index:
            error, _ = self._parse(self.index[name, True], cells)
            error *= self._factor(name, True, unit)[0]
        if error < 0:
            raise ValueError(f"the error of {name} is negative")
        return Estimate(value, error)

    def row(self, line: int, cells: list[str]) -> Row | None:
        """None for a line of notes, or one with no E or no P."""
        origin = f"{self.path}, line {line}"
        width = len(self.headings)
        padded = cells + [""] * (width - len(cells))
        has_data = any(has_number(self._text(name, padded)) for name in ("T", "E", "P"))
        if not has_data and not has_number(cells[0]) and sum(map(has_number, cells)) < 2:
            return None
        named = max(i for i, heading in enumerate(self.headings) if heading.text) + 1
        if any(cells[width:]) or len(cells) < named:
            raise InputError(f"{origin}: {len(cells)} cells under {named} headings")
        try:
            return self._row(padded, origin)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from error

    def _row(self, cells: list[str], origin: str) -> Row | None:
        values = {q: self._estimate(q, cells) for q in QUANTITIES if (q, False) in self.index}
        values = {name: found for name, found in values.items() if not math.isnan(found.value)}
        if not {"E", "P"} <= set(values):
            warnings.warn(f"{origin} has no E or no P: left out", TfhydroWarning, stacklevel=2)
            return None
        T, density = (self._estimate(name, cells).value for name in ("T", self.density))
        for name, value in (("T", T), (self.density, density)):
            if not value > 0:
                raise ValueError(f"column {self._heading(name).text!r} needs a positive number")
        self._check_unstated_units(T, values["E"].value, self._text("unit", cells))
        isotope = self._text("isotope", cells)
        if isotope and isotope.lower() not in _ISOTOPES:
            raise ValueError(f"the isotope {isotope!r} is neither H nor D")
        named = _ISOTOPES.get(isotope.lower())
        if self.density == "rho":
            density = atomic_mass(self._isotope_of_density(named)) / density
        rs = density if self.density == "rs" else rs_of_volume(density)
        if not 0.01 <= rs <= 100:
            column = self._heading(self.density).text
            raise ValueError(f"column {column!r} gives rs = {rs:g} bohr, outside 0.01 to 100")
        return Row(
            rs=rs,
            T=T,
            values=values,
            cov_EP=self._covariance(cells, values["E"].error * values["P"].error),
            n=self._size(cells),
            isotope=named,
            twist=_twist(self._text("twist", cells)),
            fixed_nuclei=self._text("fixed_nuclei", cells).lower() in ("1", "true", "yes"),
            labels={_unescaped(self.headings[i].text): _unescaped(cells[i]) for i in self.others},
            origin=origin,
        )

    def _check_unstated_units(self, T: float, E: float, energy_unit: str) -> None:
        if not self._factor("T", False, energy_unit)[1] and T < 100:
            problem = f"it has no unit, and {T:g} is too low for kelvin"
            raise self._unit_error(self._heading("T").text, "T", problem)
        if not self._factor("E", False, energy_unit)[1]:
            column = self._heading("E").text
            if E < LOWEST_ENERGY:
                problem = f"it has no unit, and {E:g} is too low for Ha/atom"
                raise self._unit_error(column, "E", problem)
            self.assumptions[f"column {column!r} has no unit: read as Ha/atom"] = None
        # A column of energy units marks our own tables, whose P is always in GPa.
        if not (energy_unit or self._factor("P", False, energy_unit)[1]):
            self.assumptions[f"column {self._heading('P').text!r} has no unit: read as GPa"] = None

    def _isotope_of_density(self, of_row: str | None) -> str:
        heading = self._heading("rho")
        words = re.findall(r"hydrogen|deuterium", self.notes.lower())
        titled = {_ISOTOPES[word] for word in words}
        if isotope := heading.isotope or of_row:
            return isotope
        if titled - {self.isotope or "D"}:
            raise InputError(
                f"{self.path}, column {heading.text!r}: a density of hydrogen or of deuterium? "
                "Name it rho_H or rho_D"
            )
        if not (self.isotope or titled):
            message = f"column {heading.text!r} read as a density of deuterium: else name it rho_H"
            self.assumptions[message] = None
        return self.isotope or "D"

    def _covariance(self, cells: list[str], largest: float) -> float:
        if not self._text("cov_EP", cells):
            return 0.0
        covariance, _ = self._parse(self.index["cov_EP", False], cells)
        for name in ("E", "P"):
            covariance *= self._factor(name, False, self._text("unit", cells))[0]
        if abs(covariance) > 1.05 * largest:  # Rounded figures may overshoot a little.
            raise ValueError("cov_EP exceeds the product of the errors of E and P")
        return covariance

    def _size(self, cells: list[str]) -> float | None:
        text = self._text("n", cells)
        if text.lower() in ("", "inf", "∞"):
            return math.inf if text else None
        n, _ = self._parse(self.index["n", False], cells)
        if n < 1 or n != int(n):
            raise ValueError(f"column {self._heading('n').text!r}: {text!r} is no number of atoms")
        return int(n)


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _twist(text: str) -> str | None:
    """One spelling for equal twists; anything but one or three numbers is kept as a name."""
    parts = text.strip("()[] ").replace(", ", " ").replace(",", ".").split()
    try:
        return twist_text(as_twist(parts * 3 if len(parts) == 1 else parts))
    except ValueError:
        return text.lower() or None
