"""What a column's heading says: its quantity, whether it is an error, and its unit."""

import re
import unicodedata
from typing import NamedTuple

from tfhydro.analysis.table import ENERGIES
from tfhydro.units import ANGSTROM, EV, GPA, KB, RYDBERGS

__all__: list[str] = []

_NAMES = {
    "rs": "rs|r s|wigner seitz radius",
    "rho": "(?:mass )?(?:rho|ρ|density|dens)(?: ?(?P<isotope>[hd])2?)?",
    "V": "v|vol|volume",
    "T": "t|temp|temperature",
    "E": "e tot(?:al)?|etot|e|u|(?:total |internal )?energy",
    "P": "p tot(?:al)?|ptot|p|pres|press|(?:total )?pressure",
    "F_excess": "f excess",
    "F": "f|free energy",
    "S_electrons": "s electrons",
    "S": "s|entropy",
    "K": "k",
    "Vpp": "vpp",
    "Vep": "vep",
    "Vee": "vee",
}
_PLAIN = {
    "n": "n|natoms?|n atoms|atoms",
    "cov_EP": "cov ?e ?p|cov ?p ?e|ep cov",
    "isotope": "isotope",
    "twist": "twist",
    "unit": "units?|e units?|energy units?",
    "fixed_nuclei": "fixed nuclei",
}
_ERROR = r"(?:std ?err(?:or)?|std ?dev|error|err|std|sd|sem|sigma|σ|uncertainty|unc|±|\+/?-)"


def _spellings(factors: dict[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in factors.items() for name in names.split()}


_ENERGY = _spellings(
    {"ha hartree hartrees eh": 1.0, "ry ryd rydberg rydbergs": 1 / RYDBERGS, "ev": 1 / EV}
)
_UNITS: dict[str, dict[str, float]] = {
    "rs": _spellings({"bohr a0 au ab": 1.0, "å angstrom ang": 1 / ANGSTROM}),
    "rho": _spellings({"g/cm3 g/cc gcc gcm3 gcm-3 g/ml": 1.0, "kg/m3 kgm3 kgm-3": 1e-3}),
    "V": _spellings({"bohr3 a03 au": 1.0, "å3 a3 ang3 angstrom3": ANGSTROM**-3}),
    "T": _spellings({"k kelvin °k": 1.0, "kk 103k 1000k": 1e3, "ev": 1 / (EV * KB)}),
    "P": _spellings(
        {"gpa": 1.0, "mbar": 100.0, "kbar": 0.1, "tpa": 1e3, "mpa": 1e-3, "bar": 1e-4, "pa": 1e-9}
        | {"ha/bohr3": GPA, "ry/bohr3": GPA / RYDBERGS}
    ),
    "S": {"kb": 1.0},
    "S_electrons": {"kb": 1.0},
    **dict.fromkeys(ENERGIES, _ENERGY),
}
UNIT_ADVICE = {
    "rs": "bohr or Å",
    "rho": "g/cm3 or kg/m3",
    "V": "bohr3 or A3, per atom",
    "T": "K, kK or eV",
    "P": "GPa, Mbar, kbar, TPa, MPa, bar, Pa or Ha/bohr3",
    "S": "kB, per atom",
    "S_electrons": "kB, per atom",
    **dict.fromkeys(ENERGIES, "Ha, Ry or eV, per atom"),
}


class Heading(NamedTuple):
    """`quantity` is None for a column that means nothing here, and `unit` is "" if unstated."""

    text: str
    quantity: str | None = None
    is_error: bool = False
    unit: str = ""
    isotope: str | None = None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().replace("−", "-")


def unit_factor(quantity: str, unit: str) -> float | None:
    """What takes a value to Ha, bohr, K, GPa, kB or g/cm³; None if the unit is not a clear one."""
    unit = re.sub(r"[\s_^*.·()\[\]{}]", "", _folded(unit)).replace("per", "/")
    return _UNITS[quantity].get(re.sub(r"/?(atom|at|nucleus|ion)(-1)?$", "", unit))


def parse_heading(text: str) -> Heading:
    """Reads such as "P", "dE", "Pressure error [Mbar]", "E_eV", "T / K" and "rho_D (g/cc)"."""
    words = re.sub(r"[$\\{}]", "", _folded(text[:100]))
    words = re.sub(r"[\s_]+|(?<=[a-z])[-.](?=[a-z]{3})", " ", words).strip(" #'\"*:")
    for quantity, pattern in _PLAIN.items():
        if re.fullmatch(rf"(?:{pattern})\)?(?: ?[(\[].*)?", words.replace("(e,p", " ep")):
            return Heading(text, quantity)
    if re.fullmatch(rf"{_ERROR}(?: ?[(\[](?![ep][)\]])(?P<unit>.*)[)\]])?", words):
        unit = re.sub(rf"^{_ERROR}", "", words).strip(" ()[]")
        return Heading(text, None, True, unit)
    words = re.sub(rf"^({_ERROR}|δ) ?\((\w+)\)", r"\1 \2", words)
    words = re.sub(r"^(\w+(?: energy)?)(?: per atom| ?/ ?(?:atom|n)\b)", r"\1", words)
    for quantity, pattern in _NAMES.items():
        match = re.fullmatch(
            rf"(?P<before>(?:{_ERROR}|delta|δ|d) ?(?:of |in )?)?(?:{pattern})"
            rf"(?P<after> ?{_ERROR})?(?P<unit>[ ,/(\[].*?)??(?P<last> {_ERROR})?",
            words,
        )
        if not match:
            continue
        rest = (match["unit"] or "").strip()
        unit = re.sub(r"^in ", "", rest.strip(" ,/()[]"))
        # E_kin and T_mean are other quantities, whereas E (kJ/g) is E in a unit to complain about.
        if rest and rest[0] not in "/([," and unit_factor(quantity, unit) is None:
            continue
        is_error = any(match[part] for part in ("before", "after", "last"))
        isotope = match.groupdict().get("isotope")
        return Heading(text, quantity, is_error, unit, isotope and isotope.upper())
    return Heading(text)


def unit_in_notes(heading: Heading, notes: str) -> str:
    """The unit that lines above the header give a column: "E Ry/atom", "energies in eV"."""
    assert heading.quantity is not None
    names = re.escape(_folded(heading.text.strip(" #")))
    if heading.quantity in ENERGIES:
        names += "|energy|energies"
    elif heading.quantity == "P":
        names += "|pressures?"
    elif heading.quantity == "T":
        names += "|temperatures?"
    pattern = rf"(?<![\w/])(?:{names})(?: (?:is|are))?(?: in |: ?| ?[(\[]| )(?=([^\s,;)\]]+))"
    for unit in re.findall(pattern, _folded(notes)):
        # The unit alone decides, so that "eV/molecule" is refused rather than overlooked.
        if any(unit_factor(heading.quantity, part) for part in (unit, unit.partition("/")[0])):
            return str(unit)
    return ""
