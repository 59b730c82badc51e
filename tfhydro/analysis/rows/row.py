"""One state point of an equation of state, and all that is known of how it was made."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy import constants

from tfhydro.results.result import QUANTITIES, Result, SecondOrder, Twist
from tfhydro.results.statistics import Estimate
from tfhydro.results.thermodynamics import volume_per_atom
from tfhydro.units import ANGSTROM, GPA, NUCLEAR_MASS

SYSTEMS = ("hydrogen", "electron_gas", "hydrogen + potential", "electron_gas + potential")
RESPONSES = ("Cv", "sound_speed", "gruneisen")


def atomic_mass(isotope: str) -> float:
    """Of a neutral atom, in g/cm³ · bohr³, so that density = mass / volume per atom."""
    return float((NUCLEAR_MASS[isotope] + 1) * constants.m_e * 1e3 / (ANGSTROM * 1e-8) ** 3)


def rs_of_volume(volume: np.ndarray | float) -> np.ndarray:
    """The radius of a sphere of this volume."""
    return np.cbrt(3 * volume / (4 * math.pi))


class Corrected(NamedTuple):
    """F, E and P with all their correlation, from samples of their own. They are of the row's
    isotope and hold its size correction. Every value and error is known."""

    F: Estimate
    E: Estimate
    P: Estimate
    correlations: tuple[float, float, float] | None = None
    """Of the errors of F and E, F and P, and E and P."""


class Term(NamedTuple):
    """A measured second-order term: shifts in Ha/atom and GPa, NaN where there is none."""

    F: Estimate
    E: Estimate
    P: Estimate
    correlations: tuple[float, float, float] | None = None
    """Of the errors of F and E, F and P, and E and P."""
    corrected: Corrected | None = None
    """What the shifts were taken from, unless they were measured themselves."""

    @classmethod
    def of(cls, term: SecondOrder) -> "Term":
        """That of a result."""
        if not term.corrected:
            return cls(term.F, term.E, term.P, term.correlations)
        F, E, P = (term.corrected[name] for name in "FEP")
        corrected = Corrected(F, E, P, term.correlations) if np.isfinite([F, E, P]).all() else None
        return cls(term.F, term.E, term.P, corrected=corrected)


class Added(NamedTuple):
    """What leads from a best estimate back to the measurement."""

    F: float
    E: float
    P: float
    """The correlation that the values hold, in Ha/atom and GPa."""
    errors: dict[str, float]
    cov_EP: float
    """What the errors gained in quadrature, and their covariance. Corrected values may be more
    precise than the bound, and then a gain is negative. Their own gains are "corrected_F" etc."""


class GridPoint(NamedTuple):
    """What a row has besides, if it is one of a grid of states of a single free energy."""

    responses: dict[str, Estimate]
    """Each of `RESPONSES`."""
    corrections: str


@dataclass(frozen=True, kw_only=True)
class Row:
    """One state point, per atom in Ha, GPa and kB. None stands for what its source left unsaid."""

    rs: float
    T: float
    values: dict[str, Estimate]
    """E and P, and any other of a `Result`'s quantities."""
    cov_EP: float = 0.0
    n: float | None = None
    """Atoms in the cell; infinite for an extrapolation."""
    isotope: str | None = None
    density_of: str | None = None
    """The isotope whose mass density a table lists beside rs or V."""
    twist: Twist | None = None
    fixed_nuclei: bool = False
    system: str = "hydrogen"
    """One of `SYSTEMS`. The electron gas's rows are per electron, and have no isotope."""
    finite_size: Literal["rpa", "plasmon", "other"] | None = None
    """The size correction that the values hold. "plasmon" is in tables of commit 91f825c, and
    "other" in another program's."""
    method: str | None = None
    """What a table calls the method that made it."""
    second_order: Term | None = None
    added: Added | None = None
    """Set in a best estimate, whose values hold the correlation and whose errors are whole."""
    node: GridPoint | None = None
    warnings: tuple[str, ...] = ()
    converged: bool | None = None
    samples: int | None = None
    failed_samples: int | None = None
    source: str | None = None
    command: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    """Further columns, carried along as text. Nothing is decided on them."""
    origin: str = field(default="", compare=False)
    """Where the row was read, for messages."""

    def __post_init__(self) -> None:
        if self.is_gas:
            object.__setattr__(self, "isotope", None)
            object.__setattr__(self, "fixed_nuclei", True)

    @classmethod
    def from_result(
        cls, result: Result, source: str | None = None, command: str | None = None, **labels: str
    ) -> "Row":
        """The row of an evaluation. Each further keyword becomes a column."""
        term = result.second_order
        shared = "rs T cov_EP n isotope twist fixed_nuclei system warnings converged samples"
        return cls(
            **{name: getattr(result, name) for name in (*shared.split(), "failed_samples")},
            values={name: getattr(result, name) for name in QUANTITIES},
            second_order=Term.of(term) if term else None,
            source=source,
            command=command,
            labels=labels,
            origin=source or "a result",
        )

    @property
    def point(self) -> tuple[float, float]:
        """(T, rs), rounded so that a conversion of units does not split a state point."""
        return float(f"{self.T:.6g}"), float(f"{self.rs:.6g}")

    @property
    def to_energies(self) -> np.ndarray:
        """The factors from F, E and P to F, E and PV in Ha."""
        return np.array([1, 1, volume_per_atom(self.rs) / GPA])

    @property
    def is_gas(self) -> bool:
        """Whether it is of the electron gas."""
        return self.system.startswith("electron_gas")

    @property
    def is_variational(self) -> bool:
        """Whether this package's method made it, for a fluid that has a bulk. Then it is known
        what the row lacks. A twist or our size correction suggests so, unless it names a method."""
        is_likely = self.twist is not None or self.finite_size in ("rpa", "plasmon")
        moving = self.system == "hydrogen" and not self.fixed_nuclei
        is_ours = self.has_our_columns or (is_likely and not self.method)
        return is_ours and (moving or self.system == "electron_gas")

    @property
    def has_our_columns(self) -> bool:
        """Whether it has any that no other program writes."""
        return any((self.second_order, self.added, self.values.get("F_excess")))

    @property
    def corrected(self) -> Corrected | None:
        """The values that measure this row in place of the bound's, unless it has a defect."""
        return self.second_order.corrected if self.second_order and not self.defect else None

    @property
    def defect(self) -> str | None:
        """Why no fit should rest on it."""
        if self.failed_samples:
            return f"has {self.failed_samples} failed samples"
        return "is not converged" if self.converged is False else None
