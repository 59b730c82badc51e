"""What the words of a table say: a column's quantity, whether it is an error, and its unit."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from tfhydro.units import ANGSTROM, EV, GPA, KB, RYDBERGS

ENERGIES = ("E", "F", "F_excess", "K", "Vpp", "Vep", "Vee")
_NAMES = {
    "rs": "rs|r s|wigner[ -]seitz radius",
    "rho": "(?:mass )?(?:rho|ρ|density|densities|dens)(?: ?[hd]2?)?",
    "V": "v|vol|volumes?",
    "T": "t|temp|temperatures?",
    "E": "e tot(?:al)?|etot|e|u|(?:total |internal )?energy|energies",
    "P": "p tot(?:al)?|ptot|p|pres|press|(?:total )?pressures?",
    "F": "f|free energy",
    "S": "s|entropy",
    "n": "n ?atoms?|n|atoms",
    "cov_EP": r"cov ?\(?(?:e,? ?p|p,? ?e)\)?|ep cov",
    "unit": "units?|e units?|energy units?",
    "warnings": "warnings?",
    "finite_size": "finite ?size(?: correction)?",
    **{f"second_order_{q}": f"(?:second|2nd)[ -]?order ?{q.lower()}" for q in "FEP"},
}
CORRECTED = ("corrected_F", "corrected_E", "corrected_P")
CORRELATIONS = {
    group: tuple(f"{group}_corr_{pair}" for pair in ("FE", "FP", "EP"))
    for group in ("second_order", "corrected")
}
TEXTS = (
    *("unit", "isotope", "twist", "system", "finite_size", "estimate", "method"),
    *("source", "command", "warnings"),
)
for _name in (
    *(*ENERGIES, *TEXTS, *CORRELATIONS["second_order"], "S_electrons"),
    *(*CORRELATIONS["corrected"], *CORRECTED, *(f"added_{q}" for q in CORRECTED)),
    *(f"added_{q}" for q in (*ENERGIES, "P", "S", "S_electrons", "cov_EP")),
    *("fixed_nuclei", "converged", "samples", "failed_samples"),
):
    _NAMES.setdefault(_name, _name.lower().replace("_", " ?"))
_ERROR = r"(?:std ?err(?:or)?|std? ?dev|errors?|err|std|sd|sem|sigma|sig|σ|uncertainty|unc|±|\+/?-)"

_ENERGY = {"ha hartree hartrees eh": 1.0, "ry ryd rydberg rydbergs": 1 / RYDBERGS, "ev": 1 / EV}
_UNITS: dict[str, dict[str, float]] = {
    "rs": {"bohr bohrs a0 au ab atomic": 1.0, "å a angstrom angstroms ang": 1 / ANGSTROM},
    "rho": {"g/cm3 g/cc gcc gcm3 gcm-3 g/ml": 1.0, "kg/m3 kgm3 kgm-3": 1e-3},
    "V": {"bohr3 a03 au": 1.0, "å3 a3 ang3 angstrom3": ANGSTROM**-3},
    "T": {"k kelvin °k": 1.0, "kk 103k 1000k 1e3k": 1e3, "ev": 1 / (EV * KB)},
    "P": {"gpa": 1.0, "mbar": 100.0, "kbar": 0.1, "tpa": 1e3, "mpa": 1e-3, "bar": 1e-4, "pa": 1e-9}
    | {"ha/bohr3": GPA, "ry/bohr3": GPA / RYDBERGS, "ev/å3 ev/a3": GPA * ANGSTROM**3 / EV},
    **dict.fromkeys(("S", "S_electrons"), {"kb": 1.0}),
    **dict.fromkeys(ENERGIES, _ENERGY | {"mha": 1e-3, "mev": 1e-3 / EV}),
}
_FOREIGN = "j kj mj erg kcal kev mry atm psi torr kpa dyn °c nm pm nm3 m3 cm3 cc mg mol cgs %"
_UNIT_WORDS = set(re.findall("[^ /]+", " ".join([_FOREIGN, *map(" ".join, _UNITS.values())])))
"""What is plainly a unit, though perhaps none of ours: it may be refused, but not overlooked."""


class Heading(NamedTuple):
    """`quantity` is "" for a column that means nothing here, and such as "E_err" for an error."""

    text: str
    quantity: str = ""
    unit: str = ""
    isotope: str = ""
    is_named: bool = False  # By the user, whose meaning outranks what the file says.


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().replace("−", "-")


def _bare(unit: str) -> str:
    unit = re.sub(r"[\s_^*.·,()\[\]{}]", "", re.sub("per|of the", "/", _folded(unit)))
    return re.sub(r"(/n|/?(atom|at|nucleus|ion|electron)(-1)?)$", "", unit)


def is_unit(text: str) -> bool:
    """Whether words are a unit of anything, or such as "per cell"."""
    first, _, per = re.sub(r"^10*(e?[-+]?\d+)?", "", _bare(text)).partition("/")
    return first in _UNIT_WORDS or (not first and per.endswith(("cell", "box", "molecule", "cent")))


def measure_of(quantity: str) -> str:
    """The quantity in whose units an error or a shift is, such as "P" for "second_order_P_err"."""
    return re.sub(r"^((second_order|corrected|added)_)+|_err$", "", quantity)


@functools.lru_cache(4096)
def unit_factor(quantity: str, unit: str) -> float | None:
    """What takes a value to Ha, bohr, K, GPa, kB or g/cm³; None if the unit is not a clear one."""
    units = _UNITS.get(measure_of(quantity), {})
    return next((factor for words, factor in units.items() if _bare(unit) in words.split()), None)


@functools.lru_cache(4096)
def parse_heading(text: str) -> Heading:
    """Reads such as "P", "dE", "Pressure error [Mbar]", "E_eV", "T / K" and "rho_D (g/cc)"."""
    words = re.sub(r"\\math\w+|[$\\{}]", "", _folded(text[:100]))
    words = re.sub(r"(?:(?<=\w\w\w)\.)?[\s_]+|(?<=[a-z])[-.](?=[a-z]{3})", " ", words)
    words = words.strip(" #'\"*:=")
    if match := re.fullmatch(rf"{_ERROR}(?:\.\d)?(?: ?[(\[](?![ep][)\]])(.*)[)\]])?", words):
        return Heading(text, "_err", match[1] or "")
    words = re.sub(rf"^({_ERROR}|δ) ?\((\w+)\)", r"\1 \2", words)
    words = re.sub(r"^(\w+(?: energy)?)(?: per atom| ?/ ?(?:atom|n)\b)", r"\1", words)
    for quantity, name in _NAMES.items():
        if not re.search(name, words):  # It saves compiling the whole pattern.
            continue
        before = rf"((?:{_ERROR}|delta|δ|d) ?(?:of |in )?)?"
        match = re.fullmatch(rf"{before}({name})( ?{_ERROR})?([ ,/(\[].*?)??( {_ERROR})?", words)
        rest = (match and match[4] or "").strip()
        unit = re.sub(r"^in ", "", rest.strip(" ,/()[]"))
        # E_kin and T_mean are other quantities, whereas E (kJ/g) is E in a unit to complain about.
        if match and (not rest or rest[0] in "/([," or unit_factor(quantity, unit)):
            isotope = (
                re.sub(r".*([hd])2?$|.+", r"\1", match[2]).upper() if quantity == "rho" else ""
            )
            return Heading(text, quantity + "_err" * any(match.group(1, 3, 5)), unit, isotope)
    *_, last = "", *re.findall(r"(?<=[(\[]).+(?=[)\]]$)|(?<= )[^ (\[]+$", words)
    return Heading(text, unit=last if words.endswith((")", "]")) or is_unit(last) else "")


def parse_header(cells: list[str], named: Mapping[str, Heading]) -> list[Heading]:
    """A line's headings, or the user's meanings for them by text or by position from 1."""
    headings: list[Heading] = []
    for position, cell in enumerate(cells, 1):
        heading = parse_heading(cell)
        if given := named.get(cell) or named.get(str(position)):
            unit = given.unit or heading.unit
            heading = given._replace(text=cell or given.text, unit=unit, is_named=True)
        elif heading.quantity == "_err":  # A bare "±" belongs to the column before it.
            _, quantity, unit, *_ = headings[-1] if headings else Heading("")
            heading = Heading(cell, quantity and f"{quantity}_err", heading.unit or unit)
        headings.append(heading)
    return headings


def missing(headings: list[Heading]) -> list[str]:
    """What an equation of state needs, and these columns lack."""
    found = {heading.quantity for heading in headings}
    return [name for name in ("T", "E", "P", "rs/rho/V") if not found & set(name.split("/"))]


def stated_units(note: str) -> list[tuple[str, str]]:
    """Each quantity and unit of prose such as "E Ry/atom", "E and F are per cell", "Units: Ry"."""
    note = _folded(re.sub(r" (a|ab|atomic(?! unit)) ", " ; ", note[:2000])).replace("_", " ")
    name = rf"errors|d?(?:{'|'.join(_NAMES[q] for q in _UNITS)})(?: {_ERROR})?"
    glue = r"(?:[\s:=(\[]|/ |\b(?:is|are|all|in|given|units?(?: of)?)\b)++"
    unit = r"(?:10\S+ |per |of the (?=cell))?[^\s,;:)\]]+(?:[),\]]? ?(?:per |/ ?|c?m\W)[-\w^]+)?"
    words = [word for word in re.findall(unit, note) if not re.fullmatch(r"#|units?|and", word)]
    if "unit" in note and all(map(is_unit, words)):
        return [(q, word) for word in words for q in ("E", "P", "rho") if unit_factor(q, word)]
    pattern = rf"(?<![\w/])((?:{name})(?:(?:, | and )(?:{name})){{0,9}})\b(?={glue}({unit}))"
    return [
        (quantity, text)
        for names, text in re.findall(pattern, note)
        for quantity in (parse_heading(word).quantity for word in re.split(", | and ", names))
        if is_unit(text) and (text != "k" or quantity == "T")  # As opposed to E = K + V.
    ]
