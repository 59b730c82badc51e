"""The thermodynamic averages at one state point."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rich.table import Table
from rich.text import Text

from tfhydro.errors import InputError
from tfhydro.results.statistics import Estimate
from tfhydro.units import NUCLEAR_MASS

Twist = tuple[float, float, float] | str
"""Three components in units of 2π/L, or "average"."""

QUANTITIES: dict[str, tuple[str, str]] = {
    "F": ("Ha/atom", "free energy"),
    "F_excess": ("Ha/atom", "F less the ideal gas of nuclei"),
    "E": ("Ha/atom", "total energy"),
    "K": ("Ha/atom", "kinetic energy of the electrons"),
    "Vpp": ("Ha/atom", "nucleus-nucleus energy"),
    "Vep": ("Ha/atom", "electron-nucleus energy"),
    "Vee": ("Ha/atom", "electron-electron energy"),
    "P": ("GPa", "virial pressure"),
    "S": ("kB/atom", "entropy"),
    "S_electrons": ("kB/atom", "entropy of the occupations"),
}


def plain(number: float) -> float | None:
    """A number as JSON can hold it: None for NaN and infinities."""
    return float(number) if math.isfinite(number) else None


def _number(stored: Any) -> float:
    return math.nan if stored is None else float(stored)


def as_twist(twist: Any) -> Twist:
    """The twist as a tuple of three floats, or "average". Raises ValueError for anything else."""
    if isinstance(twist, str):
        if twist != "average":
            raise ValueError(f"the twist {twist!r} is neither three numbers nor 'average'")
        return twist
    x, y, z = (float(component) + 0.0 for component in twist)
    return x, y, z


def twist_text(twist: Twist) -> str:
    """The twist as tables hold it: "0.25 0.25 0.25" or "average"."""
    return twist if isinstance(twist, str) else " ".join(f"{t:.10g}" for t in twist)


def _to_json(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {k: {"value": plain(e.value), "error": plain(e.error)} for k, e in estimates.items()}


def _from_json(data: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {k: Estimate(_number(data[k]["value"]), _number(data[k]["error"])) for k in names}


def _added(one: Estimate, other: Estimate, sign: int = 1) -> Estimate:
    """The sum or the difference of independent estimates."""
    return Estimate(one.value + sign * other.value, math.hypot(one.error, other.error))


@dataclass(frozen=True, kw_only=True)
class SecondOrder:
    """What to add to a result's `F`, `E` and `P` for what its ansatz misses. The sum is no bound.

    `parts` of the shift of F are "thermal", "between" states, "within" them and of their "phase".
    It comes from `states` states, whose paths had this `acceptance`.
    """

    F: Estimate
    E: Estimate
    P: Estimate
    parts: dict[str, Estimate]
    states: int
    acceptance: float
    corrected: dict[str, Estimate] | None = None
    """The cell's F, E and P, measured on samples of their own. A `Result` that holds this term
    sets the shifts to these less its own values. Earlier releases measured the shifts instead."""
    correlations: tuple[float, float, float] | None = None
    """Of the errors of F and E, F and P, and E and P: those of `corrected` if it is set, else
    those of the shifts. Format 1 did not store them."""
    failed_states: int = 0
    """Those with a failed sample. A group with a value that is not finite is not in `states`."""

    def shifts(self) -> dict[str, Estimate]:
        """F, E and P by name."""
        return {"F": self.F, "E": self.E, "P": self.P}

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        counts: dict[str, Any] = {"states": self.states, "acceptance": self.acceptance}
        counts["failed_states"] = self.failed_states
        if self.correlations:
            counts["correlations"] = list(self.correlations)
        if self.corrected:
            counts["corrected"] = _to_json(self.corrected)
        return _to_json(self.shifts()) | {"parts": _to_json(self.parts)} | counts

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "SecondOrder":
        """The inverse of `to_dict`."""
        correlations = None
        if data.get("correlations"):
            FE, FP, EP = map(float, data["correlations"])
            correlations = FE, FP, EP
        return cls(
            **_from_json(data, "FEP"),
            parts=_from_json(data["parts"], data["parts"]),
            states=int(data["states"]),
            acceptance=float(data["acceptance"]),
            corrected=_from_json(data["corrected"], "FEP") if data.get("corrected") else None,
            correlations=correlations,
            failed_states=int(data.get("failed_states", 0)),
        )


@dataclass(frozen=True, kw_only=True)
class Result:
    """Averages per atom, in Ha, GPa and kB, at `rs` bohr and `T` kelvin.

    F, E, P and S include the ideal gas of nuclei, unless the nuclei are fixed. `cov_EP` is the
    covariance of the means of E and P, in Ha·GPa per atom. `system` is "hydrogen", or
    "electron_gas" with results per electron; a user's added potential appends " + potential".
    """

    n: int
    rs: float
    T: float
    isotope: str
    twist: Twist
    samples: int
    failed_samples: int
    F: Estimate
    F_excess: Estimate
    E: Estimate
    K: Estimate
    Vpp: Estimate
    Vep: Estimate
    Vee: Estimate
    P: Estimate
    S: Estimate
    S_electrons: Estimate
    cov_EP: float
    fixed_nuclei: bool = False
    system: str = "hydrogen"
    diagnostics: dict[str, float] = field(default_factory=dict)
    V_added: Estimate | None = None
    """A user's added potential, which is in F and E but not in P."""
    observables: dict[str, Estimate] = field(default_factory=dict)
    """The means of a user's observables. `to_dict` leaves them out."""
    second_order: SecondOrder | None = None
    """The shifts, if they were asked for. The other values never include them."""
    warnings: tuple[str, ...] = ()
    """What was said of the weights and of this evaluation."""
    converged: bool | None = None
    """Whether the weights were trained to the end at this state point. None if it is not known."""

    def __post_init__(self) -> None:
        if (term := self.second_order) and term.corrected:
            F, E, P = (_added(term.corrected[name], getattr(self, name), -1) for name in "FEP")
            object.__setattr__(self, "second_order", replace(term, F=F, E=E, P=P))

    def _estimates(self) -> dict[str, Estimate]:
        found = {name: getattr(self, name) for name in (*QUANTITIES, "V_added")}
        return {name: estimate for name, estimate in found.items() if estimate is not None}

    def _corrected(self) -> dict[str, Estimate]:
        """F, E and P with the second-order term, whose noise is its own."""
        if not (term := self.second_order):
            return {}
        return term.corrected or {k: _added(getattr(self, k), x) for k, x in term.shifts().items()}

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. Each estimate is {"value", "error"}, and NaN is None."""
        return {
            "n": int(self.n),
            "rs": float(self.rs),
            "T": float(self.T),
            "isotope": self.isotope,
            "twist": self.twist if isinstance(self.twist, str) else list(as_twist(self.twist)),
            "samples": int(self.samples),
            "failed_samples": int(self.failed_samples),
            **_to_json(self._estimates()),
            "cov_EP": plain(self.cov_EP),
            "fixed_nuclei": bool(self.fixed_nuclei),
            "system": self.system,
            "diagnostics": {name: plain(value) for name, value in self.diagnostics.items()},
            **({"second_order": self.second_order.to_dict()} if self.second_order else {}),
            **({"corrected": _to_json(self._corrected())} if self.second_order else {}),
            "warnings": list(self.warnings),
            "converged": self.converged,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Result":
        """The inverse of `to_dict`. Extra keys are ignored."""
        try:
            if data["isotope"] not in NUCLEAR_MASS:
                raise ValueError(f"the isotope {data['isotope']!r} is neither H nor D")
            if not isinstance(data.get("converged"), bool | None):
                raise ValueError("converged must be true, false or null")
            shifts = data.get("second_order")
            return cls(
                n=int(data["n"]),
                rs=float(data["rs"]),
                T=float(data["T"]),
                isotope=data["isotope"],
                twist=as_twist(data["twist"]),
                samples=int(data["samples"]),
                failed_samples=int(data["failed_samples"]),
                cov_EP=_number(data["cov_EP"]),
                fixed_nuclei=bool(data.get("fixed_nuclei", False)),
                system=str(data.get("system", "hydrogen")),
                diagnostics={k: _number(v) for k, v in data.get("diagnostics", {}).items()},
                second_order=SecondOrder.from_dict(shifts) if shifts else None,
                warnings=tuple(map(str, data.get("warnings", ()))),
                converged=data.get("converged"),
                **_from_json(data, (*QUANTITIES, *data.keys() & {"V_added"})),
            )
        except KeyError as error:
            raise InputError(f"not a result: the key {error} is missing") from error
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"not a result: {error}") from error

    def table(self) -> Table:
        """A table for `rich` to print. `console.print(result)` prints the same."""
        gas = self.system.startswith("electron_gas")
        nuclei = "electron gas" if gas else "fixed nuclei" if self.fixed_nuclei else self.isotope
        point = f"n={self.n}, rs={self.rs:g}, T={self.T:g} K, {nuclei}"
        notes = [f"{self.samples} samples, {self.failed_samples} failed"]
        notes += [f"{name} {value:.3g}" for name, value in self.diagnostics.items() if value]
        notes += ["errors are statistical only, for this cell"]
        caption = "\n".join(["; ".join(notes), *(f"warning: {text}" for text in self.warnings)])
        table = Table(title=Text(f"{point}, twist {twist_text(self.twist)}"), caption=Text(caption))
        table.add_column("quantity")
        table.add_column("value", justify="right", no_wrap=True)
        table.add_column("unit")
        table.add_column("meaning")

        def add(label: str, value: Estimate, unit: str, meaning: str) -> None:
            unit = unit.replace("atom", "electron") if gas else unit
            table.add_row(label, str(value), unit, meaning)

        for name, estimate in self._estimates().items():
            if not (gas and name in ("F_excess", "Vpp", "Vep", "S_electrons")):
                add(name, estimate, *QUANTITIES.get(name, ("Ha/atom", "added potential")))
        for name, shift in self.second_order.shifts().items() if self.second_order else ():
            total = self._corrected()[name]
            table.add_section()
            add(f"Δ{name}", shift, QUANTITIES[name][0], "what the bound misses")
            add(f"{name} + Δ{name}", total, QUANTITIES[name][0], "corrected; no bound")
        return table

    def __rich__(self) -> Table:
        return self.table()
