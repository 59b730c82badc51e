"""Equation-of-state tables as people keep them, read into Ha, bohr, K and GPa.

Every line that holds numbers is used, or named in a warning or a refusal. A unit that the file
states is obeyed or refused, and whatever had to be assumed is said in a warning.
"""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfhydro.analysis.rows.finite_size import stirling_remainder
from tfhydro.analysis.rows.row import (
    RESPONSES,
    SYSTEMS,
    Added,
    Corrected,
    GridPoint,
    Row,
    Term,
    atomic_mass,
    rs_of_volume,
)
from tfhydro.analysis.rows.table import BETWEEN_WARNINGS
from tfhydro.errors import InputError, warn
from tfhydro.formats.cells import Block, decimal_marks, is_blank, is_number, parse_cell, read_blocks
from tfhydro.formats.headings import (
    CORRECTED,
    CORRELATIONS,
    ENERGIES,
    TEXTS,
    measure_of,
    missing,
    parse_heading,
    unit_factor,
)
from tfhydro.results.result import QUANTITIES, Twist, as_twist
from tfhydro.results.statistics import Estimate
from tfhydro.results.thermodynamics import ideal_free_energy
from tfhydro.units import GPA, KB

Columns = Mapping[str, str]  # Meanings such as "E (Ry)", by heading or by position from 1.
LOWEST_ENERGY = -0.62
"""Ha/atom. The molecule has −0.587; a column well below that is in another unit, or per cell."""
_ISOTOPES = {"h": "H", "h2": "H", "hydrogen": "H", "d": "D", "d2": "D", "deuterium": "D"}
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True}
_FLAGS |= {"0": False, "0.0": False, "false": False, "no": False}
_ADVICE = "--columns names any column and its unit, as in --columns 'Etot=E (Ry/atom),4=P (Mbar)'"


def read_table(path: Path, isotope: str | None = None, columns: Columns | None = None) -> list[Row]:
    """The rows of a delimited text file. `isotope` is that of a density which names none."""
    named = {
        str(column): parse_heading(str(meaning)) for column, meaning in (columns or {}).items()
    }
    if unknown := [h.text for h in named.values() if not (h.quantity or is_blank(h.text))]:
        raise InputError(f"{unknown[0]!r} is none of rs, rho, V, T, E, E_err, P, … or -. {_ADVICE}")
    blocks, prose = read_blocks(path, named)
    titled = {_ISOTOPES[word] for word in re.findall("hydrogen|deuterium", prose.lower())}
    rows, origin, remarks = [], str(path), set[str]()
    try:
        for block in blocks:
            reader = _Reader(block, isotope, titled, remarks)
            for line, cells in block.rows.items():
                rows += reader.row(cells, origin := f"{path}, line {line}")
    except ValueError as error:
        raise InputError(f"{origin}: {error}. {_ADVICE}") from None
    if not rows:
        raise InputError(f"{path} has no rows with E and P under its header. {_ADVICE}")
    for remark in sorted(remarks):
        warn(f"{path}: {remark}")
    return rows


class _Reader:
    """The rows under one header. What cannot be read raises ValueError."""

    def __init__(self, block: Block, isotope: str | None, titled: set[str], remarks: set[str]):
        self.block, self.isotope, self.titled, self.remarks = block, isotope, titled, remarks
        if lacks := missing(block.headings):
            raise ValueError(f"found no column for {', '.join(lacks)}")
        self.index: dict[str, int] = {}
        for i, h in sorted(enumerate(block.headings), key=lambda column: not column[1].is_named):
            first = block.headings[j := self.index.setdefault(h.quantity, i) if h.quantity else i]
            # The same quantity in a second unit, or for the other isotope, adds nothing.
            restated = first.isotope != h.isotope or len({first.unit, h.unit} - {""}) > 1
            if i != j and not restated and first.is_named == h.is_named:
                raise ValueError(f"{first.text!r} and {h.text!r} give the same quantity")
        self.column = {name: block.headings[i] for name, i in self.index.items()}
        self.title = {name: f"column {h.text!r}" for name, h in self.column.items()}
        numeric = {name: i for name, i in self.index.items() if name not in TEXTS}
        rows = block.rows.values()
        self.marks = {k: decimal_marks(r[i] for r in rows if r[i:]) for k, i in numeric.items()}

    def _units(self, name: str) -> list[str]:
        """All that the file says of a column's unit. An error has its value's, an energy E's.

        A second-order shift has only its own: tables in any unit hold those in Ha and GPa.
        """
        stated = [self.column[name].unit] if name in self.column else [""]
        if not (stated[0] and self.column[name].is_named):
            stated += [unit for noted, unit in self.block.units if noted in (name, name[-4:])]
            stated += [self.text.get("unit", "")] if name in ENERGIES else []
        if name.startswith("second_order") or name.endswith("_err"):
            parent = name.removesuffix("_err")
        else:
            parent = "E" if name in ENERGIES else measure_of(name)
        return [unit for unit in stated if unit] or (self._units(parent) if parent != name else [])

    def _factor(self, name: str) -> float:
        factors = {unit_factor(name, unit) for unit in self._units(name)}
        if None in factors or len(factors) > 1 or (name == "V" and not factors):
            said = " and ".join(map(repr, self._units(name))) or "no unit"
            raise ValueError(f"{self.title[name]} has {said}: ambiguous, unknown or not per atom")
        return next(iter(factors), None) or 1.0

    def _number(self, name: str) -> tuple[float, float]:
        marks = self.marks[name] or set().union(*self.marks.values())
        try:
            return parse_cell(self.text.get(name, ""), marks)
        except ValueError as error:
            raise ValueError(f"{self.title[name]}: {self.text[name][:60]!r} {error}") from None

    def _estimate(self, name: str) -> Estimate:
        if name not in self.column:
            return Estimate(math.nan, math.nan)
        value, error = (self._factor(name) * x for x in self._number(name))
        if measure_of(name) not in QUANTITIES and not value > 0:
            raise ValueError(f"{self.title[name]} needs a positive number")
        if measure_of(name) in QUANTITIES and f"{name}_err" in self.text:
            error = self._number(f"{name}_err")[0] * self._factor(f"{name}_err")
        if error < 0 and not name.startswith("added_"):
            raise ValueError(f"the error of {name} is negative")
        return Estimate(value, error)

    def _covariance(self, name: str, E_error: float, P_error: float) -> float:
        covariance = self._number(name)[0] if name in self.text else 0.0
        covariance *= self._factor("E") * self._factor("P")
        if abs(covariance) > 1.05 * E_error * P_error:  # Rounded figures may overshoot.
            raise ValueError(f"{name} exceeds the product of the errors of E and P")
        return covariance

    def _flag(self, name: str) -> bool | None:
        if name in self.text and self.text[name].lower() not in _FLAGS:
            raise ValueError(f"{self.title[name]}: {self.text[name][:60]!r} is neither 1 nor 0")
        return _FLAGS.get(self.text.get(name, "").lower())

    def _count(self, name: str, least: int = 0) -> int | None:
        if name not in self.text:
            return None
        if (count := self._number(name)[0]) < least or count % 1:
            raise ValueError(f"{self.title[name]}: {self.text[name]!r} is no count")
        return int(count)

    def _group(self, group: str) -> tuple[Estimate, Estimate, Estimate, Any]:
        """F, E and P under this prefix, and the correlations of their errors or None."""
        F, E, P = (self._estimate(f"{group}_{name}") for name in "FEP")
        if not set(CORRELATIONS[group]) <= set(self.text):
            return F, E, P, None
        correlations = tuple(self._number(name)[0] for name in CORRELATIONS[group])
        if max(map(abs, correlations)) > 1:
            raise ValueError(f"a correlation in {group}_corr is not between -1 and 1")
        return F, E, P, correlations

    def _term(self, labels: dict[str, str]) -> Term | None:
        """Corrected values that are not whole join the `labels`."""
        term = Term(*self._group("second_order"))
        own = [name for name in self.text if name.startswith("corrected_")]
        if "F" in self.text and set(CORRECTED) <= set(own):
            corrected = Corrected(*self._group("corrected"))
            if np.isfinite(corrected[:3]).all():
                return term._replace(corrected=corrected)
        if own:
            labels |= {self.column[name].text: self.text[name] for name in own}
            self.remarks.add(
                "corrected values are not used without all of F, corrected_F, corrected_E and "
                "corrected_P, and the errors of these three"
            )
        return None if all(math.isnan(shift.value) for shift in term[:3]) else term

    def _added(self, values: Mapping[str, Estimate]) -> Added | None:
        needed = ["added_F", "added_E", "added_P"]
        if not any(name.startswith("added_") for name in self.text) and (
            self.text.get("estimate") != "bulk"
        ):
            return None
        if lacks := [name for name in needed if name not in self.text]:
            raise ValueError(f"this best estimate of ours has lost its {', '.join(lacks)}")
        names = [*values, *(name for name in CORRECTED if f"added_{name}_err" in self.text)]
        errors = {k: np.nan_to_num(self._estimate(f"added_{k}_err").value) for k in names}
        F, E, P = (self._estimate(name).value for name in needed)
        return Added(F, E, P, errors, self._covariance("added_cov_EP", math.inf, math.inf))

    def row(self, cells: list[str], origin: str) -> list[Row]:
        """The row of these cells, or none if it has no E or no P."""
        headings = self.block.headings
        named, extra = max(i for i, h in enumerate(headings) if h.text), len(cells) - len(headings)
        if (extra and any(cells[named + 1 :])) or (extra < 0 and not any(cells[named:])):
            raise ValueError(f"{len(cells)} cells under {len(headings)} headings")
        self.text = text = {k: cells[i] for k, i in self.index.items() if not is_blank(cells[i])}
        if not {"E", "P"} <= set(text):
            warn(f"{origin} has no E or no P: left out")
            return []
        others = [(h, cell) for h, cell in zip(headings, cells, strict=False) if not h.quantity]
        labels = {h.text: cell for h, cell in others if h.text}
        if (system := text.get("system", "hydrogen")) not in SYSTEMS:
            self.remarks.add(f"the system {system!r} is none of ours: read as hydrogen")
            labels["system"], system = system, "hydrogen"
        if not (isotope := _ISOTOPES.get(text.get("isotope", "").lower())) and "isotope" in text:
            raise ValueError(f"the isotope {text['isotope']!r} is neither H nor D")
        values = {name: self._estimate(name) for name in QUANTITIES if name in text}
        unused = [h.text for h, cell in others if is_number(cell) and h is not headings[0]]
        node = _node(labels, set().union(*self.marks.values()))
        if unused and not node and math.isnan(values["E"].error + values["P"].error):
            self.remarks.add(f"E or P has no error; if it is in one of {unused}, use --columns")
        if not (twist := parse_twist(text.get("twist", ""))) and "twist" in text:
            labels["twist"] = text["twist"]
        if text.get("estimate", "bulk") != "bulk":
            labels["estimate"] = text["estimate"]
        size_correction: Any = text.get("finite_size", "no").lower()
        if size_correction not in ("rpa", "plasmon"):
            size_correction = "other" if _FLAGS.get(size_correction, True) else None
        rs, density_of, is_given_by_density = self._rs(system, isotope)
        is_bulk = text.get("n", "").lower() in ("inf", "∞")
        row = Row(
            rs=rs,
            T=self._estimate("T").value,
            values=values,
            cov_EP=self._covariance("cov_EP", values["E"].error, values["P"].error),
            n=math.inf if is_bulk else self._count("n", 1),
            isotope=isotope or (density_of if is_given_by_density else None),
            density_of=None if isotope or is_given_by_density else density_of,
            twist=twist,
            fixed_nuclei=bool(self._flag("fixed_nuclei")),
            system=system,
            finite_size=size_correction,
            second_order=self._term(labels),
            added=self._added(values),
            node=node,
            warnings=tuple(filter(None, text.get("warnings", "").split(BETWEEN_WARNINGS))),
            converged=self._flag("converged"),
            samples=self._count("samples"),
            failed_samples=self._count("failed_samples"),
            method=text.get("method"),
            source=text.get("source"),
            command=text.get("command"),
            labels=labels,
            origin=origin,
        )
        if row.is_variational:
            self._check_ours(row)
        if not (node or {"unit", "cov_EP"} <= set(text)):  # Our own tables leave no doubt.
            self._check_assumptions(row)
        return [row]

    def _check_ours(self, row: Row) -> None:
        """A table that has lost a column must not be corrected twice."""
        if odd := "twist" * ("twist" in row.labels) or "finite_size" * (row.finite_size == "other"):
            raise ValueError(f"{self.title[odd]}: {self.text[odd][:60]!r} is none that we know")
        if not (row.has_our_columns or row.samples):
            self.remarks.add(
                "its twist or finite_size is taken to mark rows of tfhydro, with their corrections "
                "and errors. A column `method` says that they are another program's"
            )
        if row.finite_size is None and row.n and (row.added or _has_bulk_nuclei(row)):
            raise ValueError(
                "its values have our size correction, but the column finite_size is lost"
            )

    def _check_assumptions(self, row: Row) -> None:
        for name, default in (("E", "Ha/atom"), ("P", "GPa")):
            if not self._units(name):
                self.remarks.add(f"{self.title[name]} has no unit: read as {default}")
        if row.T < 100 and not self._units("T"):
            raise ValueError(f"{self.title['T']} has no unit, and {row.T:g} is too low for kelvin")
        E, P, units = row.values["E"].value, row.values["P"].value, self._units("E")
        if row.system == "hydrogen" and not (units and "atom" in f"{self.title['E']} {units}"):
            if E < LOWEST_ENERGY:
                raise ValueError(f"{self.title['E']} is per cell, or has no unit: {E:g} Ha/atom")
            # By the virial theorem 3PV − E is the kinetic energy; E's zero may be the molecule's.
            if 4 * math.pi * row.rs**3 * P / GPA < E + LOWEST_ENERGY:
                self.remarks.add(f"{self.title['E']} is too high for its P: is it per cell?")

    def _rs(self, system: str, isotope: str | None) -> tuple[float, str | None, bool]:
        """From rs, or else a volume with a unit, since a mass density depends on the isotope.

        With it come the one isotope that the densities' headings name, and whether one was used.
        """
        has_volume = "V" in self.column and unit_factor("V", self.column["V"].unit)
        order = [name for name in ("rs", "V" * bool(has_volume), "rho", "V") if name in self.column]
        name = max(order, key=lambda name: self.column[name].is_named)
        title, value = self.title[name], self._estimate(name).value
        isotope = self.column[name].isotope or isotope
        if name == "V" and "n" in self.text and "atom" not in f"{title} {self._units(name)}":
            self.remarks.add(f"{title} read as a volume per atom, not per cell")
        if name == "rho":
            if "gas" in system or (not isotope and self.titled - {self.isotope or "D"}):
                raise ValueError(f"{title}: a density of what? Name it rho_H or rho_D, or give rs")
            if not (isotope or self.isotope or self.titled):
                self.remarks.add(f"{title} read as a density of deuterium: else name it rho_H")
            value = atomic_mass(isotope or self.isotope or "D") / value
        if not 0.01 <= (rs := value if name == "rs" else float(rs_of_volume(value))) <= 1000:
            raise ValueError(f"{title} gives rs = {rs:g} bohr, outside 0.01 to 1000")
        named = {heading.isotope for heading in self.block.headings} - {""}
        return rs, named.pop() if len(named) == 1 else None, name == "rho"


def _node(labels: dict[str, str], marks: set[str]) -> GridPoint | None:
    """Takes from the labels the columns that only `write_table` writes, if all are there."""
    pairs = {name: (name, f"{name}_err") for name in RESPONSES}
    if not {"corrections"}.union(*pairs.values()) <= labels.keys():
        return None
    found = {
        name: Estimate(*(parse_cell(labels.pop(column), marks)[0] for column in pair))
        for name, pair in pairs.items()
    }
    if not (found["Cv"].value > 0 and all(math.isfinite(x.value) for x in found.values())):
        raise ValueError(f"{', '.join(RESPONSES)} need numbers, and Cv a positive one")
    return GridPoint(found, labels.pop("corrections"))


def _has_bulk_nuclei(row: Row) -> bool:
    """Whether F less F_excess is that of ideal nuclei in bulk, and not in the row's cell."""
    has_both = {"F", "F_excess"} <= row.values.keys() and not row.fixed_nuclei
    if not (has_both and row.isotope and row.n and row.n < math.inf):
        return False
    cell = ideal_free_energy(int(row.n), row.rs, row.T, row.isotope)
    lacking = (cell - row.values["F"].value + row.values["F_excess"].value) / (KB * row.T)
    return math.isclose(lacking, stirling_remainder(row), rel_tol=0.1)


def parse_twist(text: str) -> Twist | None:
    """From one number, three, or "average"."""
    words = text.lower().strip("()[] ").replace(", ", " ")
    parts = words.replace(",", ".").replace("−", "-").split()
    if parts == ["average"]:
        return "average"
    try:
        return as_twist(parts * 3 if len(parts) == 1 else parts)
    except ValueError:
        return None
