"""One free energy, of which every quantity is a derivative."""

import functools
import math
from collections.abc import Callable
from typing import Any, Protocol, Unpack

import numpy as np
from numpy.typing import ArrayLike

from tfhydro.analysis.free_energy import lookup
from tfhydro.analysis.free_energy.fit import FittedFreeEnergy
from tfhydro.analysis.free_energy.joined import JoinedFreeEnergy
from tfhydro.analysis.free_energy.propagation import variances
from tfhydro.analysis.free_energy.references import Differences
from tfhydro.analysis.free_energy.region import Region
from tfhydro.analysis.free_energy.spline import Spline
from tfhydro.analysis.free_energy.state import (
    COMPLEX_STEP,
    EXTENSION,
    STATE_QUANTITIES,
    State,
    quantities,
)
from tfhydro.analysis.free_energy.tabulated import TabulatedFreeEnergy
from tfhydro.analysis.rows import selection
from tfhydro.analysis.rows.row import Row, atomic_mass, rs_of_volume
from tfhydro.analysis.rows.selection import Options, gather
from tfhydro.analysis.rows.sources import SHIPPED, Sources
from tfhydro.errors import InputError, recorded_warnings, warn
from tfhydro.results.statistics import Estimate


class FreeEnergy(Protocol):
    """F at x = ln V and y = ln T, with all that is known of it."""

    isotope: str
    spline: Spline
    region: Region
    reach: Region
    """Holds the region, and what the spline has beyond it as an extension."""
    absolute_entropy: bool
    has_errors: bool
    has_smooth_modes: bool
    """Whether the errors of many states may be interpolated."""
    is_variational: bool
    """Whether our own best estimates rule some of it, which are then held to the references."""
    warnings: tuple[str, ...]
    problems: tuple[str, ...]

    @property
    def rows(self) -> tuple[Row, ...]: ...

    @property
    def corrections(self) -> str: ...

    def sources(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The name of what rules each state."""

    def modes(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """By cause, the jets [6, points, ·] of each independent error of F."""


class EquationOfState:
    """F(V, T) of hydrogen or deuterium: the `shipped` one, or a `fit` to rows.

    A fit takes the sources and options of `eos`, and so is the best estimate for the bulk unless
    `raw`. It leaves out rows that are not converged or have failed samples, and covers the others'
    convex hull in ln V and ln T.

    Attributes:
        warnings: what was said of the rows and the fit. `problems` are those of a poor fit.
        absolute_entropy: false if the rows gave neither F nor S. Then S lacks a constant, and F
            that constant times T.
    """

    def __init__(self, rows: Sources | JoinedFreeEnergy, **options: Unpack[Options]) -> None:
        F: FreeEnergy = rows if isinstance(rows, JoinedFreeEnergy) else _through(rows, options)
        self.free_energy, self.isotope, self.region = F, F.isotope, F.region
        self.warnings, self.problems = F.warnings, F.problems
        self.absolute_entropy = F.absolute_entropy

    @classmethod
    def fit(cls, sources: Sources, **options: Unpack[Options]) -> "EquationOfState":
        """The free energy through runs, results or tables, with the options of `eos`."""
        return cls(sources, **options)

    @classmethod
    def shipped(cls, isotope: str = "D") -> "EquationOfState":
        """The package's own, from 20 K to 10⁸ K and from 10⁻⁶ to 10³ g/cm³."""
        return _shipped(isotope)

    @property
    def rows(self) -> tuple[Row, ...]:
        """Those that it was fitted to, as `eos` gives them."""
        return self.free_energy.rows

    @property
    def corrections(self) -> str:
        """Names the corrections that those rows have."""
        return self.free_energy.corrections

    def state(
        self,
        *,
        T: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        rs: ArrayLike | None = None,
        P: ArrayLike | None = None,
        E: ArrayLike | None = None,
        S: ArrayLike | None = None,
        errors: bool = True,
        outside: str = "raise",
    ) -> State:
        """The state at a density, rho or rs, with one of T, E and S; or at P with T or S.

        Units are g/cm³, bohr, K, Ha/atom, kB/atom and GPa. Arrays broadcast.

        Args:
            errors: False is the fast form for hydro codes. Its errors are NaN, and it also gives
                solid and two-phase states, whose `source` is "extension".
            outside: a state outside the table raises InputError, or with "nan" gets NaN. `inside`
                then tells which do. "extend" is "raise", but gives solid and two-phase states.
        """
        if outside not in ("raise", "nan", "extend"):
            raise InputError(f"outside must be 'raise', 'nan' or 'extend', not {outside!r:.60}")
        pair = lookup.checked_pair({"rho": rho, "rs": rs, "P": P, "T": T, "E": E, "S": S})
        extended = not errors or outside == "extend"
        x, y, sources = self._find(pair, extended, refuse=outside != "nan")
        shape, inside = next(iter(pair.values())).shape, np.isfinite(x)
        x, y = x[inside], y[inside]

        def shaped(found: np.ndarray) -> Any:
            if len(found) < len(inside):
                found, known = np.full(len(inside), np.nan), found
                found[inside] = known
            return found.reshape(shape) if shape else found.item()

        def budget(by_cause: bool = True) -> dict[str, dict[str, Any]]:
            found = self._errors(jets, x, y, by_cause) if errors else {}
            return {
                k: dict(zip(STATE_QUANTITIES, map(shaped, v), strict=True))
                for k, v in found.items()
            }

        jets = self.free_energy.spline.jets(x, y)
        values = quantities(jets, x, y, self.isotope)
        totals = budget(False).get("total") or {
            q: shaped(np.full(len(x), np.nan)) for q in STATE_QUANTITIES
        }
        place = {"rs": rs_of_volume(np.exp(x)), "rho": self.density(x), "T": np.exp(y)}
        place |= {name: given.ravel()[inside] for name, given in pair.items() if name in place}
        lacks = "the table has no F or S, so S lacks a constant, and F that constant times T"
        said = (
            self.warn_at(x, y, *[lacks] * (not self.absolute_entropy)) if errors else self.warnings
        )
        return State(
            **{key: shaped(flat) for key, flat in place.items()},
            **{q: Estimate(shaped(values[q]), totals[q]) for q in STATE_QUANTITIES},
            isotope=self.isotope,
            source=sources.reshape(shape) if shape else sources.item(),
            inside=inside.reshape(shape) if shape else inside.item(),
            warnings=said,
            _budget=budget,
        )

    def _errors(
        self, jets: np.ndarray, x: np.ndarray, y: np.ndarray, by_cause: bool
    ) -> dict[str, np.ndarray]:
        F = self.free_energy
        found = variances(F.modes, jets, x, y, self.isotope, by_cause, F.has_smooth_modes)
        for name, variance in found.items():
            if not self.absolute_entropy:
                variance[[q in ("F", "S") for q in STATE_QUANTITIES]] = np.nan
            if not self.free_energy.has_errors and name in ("statistics", "total"):
                variance[:] = np.nan
        return {name: np.sqrt(variance) for name, variance in found.items()}

    def locate(self, **pair: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """(ln V, ln T) of a pair that `state` takes, if every state lies inside the table."""
        arrays = lookup.checked_pair(pair)
        x, y, _ = self._find(arrays, extended=False, refuse=True)
        shape = next(iter(arrays.values())).shape
        return x.reshape(shape), y.reshape(shape)

    def _find(
        self, pair: dict[str, np.ndarray], extended: bool, refuse: bool
    ) -> tuple[np.ndarray, ...]:
        """Flat x and y, which are NaN outside, and the sources' names, which are empty there."""
        F = self.free_energy
        if "S" in pair and not self.absolute_entropy:
            warn("the table has no F or S, so the given S is taken with the fit's own constant")
        x, y = lookup.find(F.spline, F.reach if extended else F.region, self.isotope, pair)
        found = np.isfinite(x)
        sources = np.where(found, F.sources(np.where(found, x, 0), np.where(found, y, 0)), "")
        kept = found if extended else found & (sources != EXTENSION)
        if refuse and not kept.all():
            i, count = kept.argmin(), np.count_nonzero(~kept)
            given = {name: array.flat[i] for name, array in pair.items()}
            where = ", ".join(f"{k} = {value:g}{' K' * (k == 'T')}" for k, value in given.items())
            where += f" (and {count - 1} more)" * int(count > 1)
            if found[i]:
                raise InputError(
                    f"{where} is solid, or liquid with vapour, which is not computed. Exported "
                    "tables, and state(errors=False), hold a smooth extension there"
                )
            raise InputError(f"{where} is outside the data: {self._limits(given)}")
        return np.where(kept, x, np.nan), y, sources

    def _limits(self, given: dict[str, float]) -> str:
        """What the data cover near a state that they do not hold."""
        (first, a), (second, b) = given.items()
        if second == "T":
            return self.extent(b)
        if first != "P":
            line = {first: np.full(400, a), "T": np.exp(np.linspace(*self.region.y_range, 400))}
            x, y = lookup.find(self.free_energy.spline, self.region, self.isotope, line)
            fluid = np.isfinite(x) & (self.free_energy.sources(*np.nan_to_num([x, y])) != EXTENSION)
            if len(found := self.values(x[fluid], y[fluid])[second]):
                return f"at this density they span {second} = {_inwards(found.min(), found.max())}"
        return "; ".join(dict.fromkeys(self.extent(T) for T in np.exp(self.region.y_range)))

    def extent(self, T: float) -> str:
        """In words, what the data cover at this temperature."""
        x = np.array(self.region.span(math.log(T) if T > 0 else math.nan, margin=0))
        if np.isnan(x).any():
            return "they span T = {:g} to {:g} K".format(*np.exp(self.region.y_range))
        line = np.linspace(x[0], x[1], 3000), np.full(3000, math.log(T))
        if len(fluid := line[0][self.free_energy.sources(*line) != EXTENSION]):
            x = fluid[[0, -1]] + [0.002 * (fluid[0] > x[0]), 0]
        rho, rs = self.density(x), rs_of_volume(np.exp(x))
        P = self.values(x, np.full(2, math.log(T)))["P"]
        return (
            f"at {T:g} K they span rho = {rho[1]:.4g} to {rho[0]:.4g} g/cm3 of {self.isotope}, "
            f"rs = {rs[0]:.4g} to {rs[1]:.4g}, and P = {P[1]:.4g} to {P[0]:.4g} GPa"
        )

    def warn_at(self, x: np.ndarray, y: np.ndarray, *more: str) -> tuple[str, ...]:
        """Warn of what concerns these states. Returns that, after the rows' own warnings."""
        is_compared = self.free_energy.is_variational and len(x)
        found = [*more, *(self._differences.at(x, y) if is_compared else ())]
        for text in found:
            warn(text)
        return (*self.warnings, *found)

    @functools.cached_property
    def _differences(self) -> Differences:
        def ours(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            steps = self.varied(x, y)
            return np.array([(steps[q][:, 0].real, self.error(steps[q][:, 2:])) for q in "EP"])

        return Differences(self.region.span, ours)

    def density(self, x: Any) -> Any:
        """In g/cm³, at x = ln V."""
        return atomic_mass(self.isotope) * np.exp(-x)

    def values(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """Each quantity at x = ln V and y = ln T, [points], with no errors and no checks."""
        return quantities(self.free_energy.spline.jets(x, y), x, y, self.isotope)

    def varied(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """V, T, E, P and S as complex steps [points, 2 + modes]: in x, in y, and in each mode."""
        jets = self.free_energy.spline.jets(x, y)
        moves = np.zeros((6, len(x), 2))
        moves[:3] = np.stack([jets[[1, 3, 4]], jets[[2, 4, 5]]], axis=-1)
        moves = np.concatenate([moves, *self.free_energy.modes(x, y).values()], axis=-1)
        dx, dy = 1j * COMPLEX_STEP * np.eye(2, moves.shape[-1])
        x, y = x[:, None] + dx, y[:, None] + dy
        found = quantities(jets[..., None] + 1j * COMPLEX_STEP * moves, x, y, self.isotope)
        return {"V": np.exp(x), "T": np.exp(y)} | {name: found[name] for name in "EPS"}

    def error(self, steps: np.ndarray) -> np.ndarray:
        """From complex steps along the modes, [..., modes]. NaN if the rows state no errors."""
        known = 1 if self.free_energy.has_errors else np.nan
        return np.linalg.norm(steps.imag / COMPLEX_STEP, axis=-1) * known

    def solve(self, mismatch: Callable[..., Any], y: np.ndarray, *args: np.ndarray) -> np.ndarray:
        """The x in the fluid where mismatch(x, y, *args) is zero, at each y, or NaN."""
        x = lookup.root(mismatch, self.region.span(y), y, *args)
        return np.where(self.free_energy.sources(np.nan_to_num(x), y) == EXTENSION, np.nan, x)


def _through(sources: Sources, options: Options) -> FreeEnergy:
    """A grid of one free energy is interpolated, and measurements are fitted."""
    with recorded_warnings() as said:
        gathered = gather(sources, options, for_fit=True)
    if any(row.node for row in gathered.shown):
        return TabulatedFreeEnergy(gathered.shown, tuple(said))
    return FittedFreeEnergy(gathered, tuple(said))


def _inwards(low: float, high: float) -> str:
    """A range, rounded so that both its ends lie within it."""
    unit = 10.0 ** math.floor(math.log10(max(min(high - low, abs(low)), 1e-4)) - 5)
    return f"{math.ceil(low / unit) * unit:.10g} to {math.floor(high / unit) * unit:.12g}"


@functools.cache
def _shipped(isotope: str) -> EquationOfState:
    return EquationOfState(JoinedFreeEnergy(isotope))


def as_equation_of_state(
    given: "EquationOfState | Sources | None", **options: Unpack[Options]
) -> EquationOfState:
    """Itself, or the fit to sources. None is the shipped one, or with options that choose among
    rows, the fit to its rows."""
    chosen = selection.given(options)
    if isinstance(given, EquationOfState):
        if chosen:
            raise InputError(
                f"give {' and '.join(chosen)} to the fit: it is too late for that here"
            )
        return given
    if given is None and set(chosen) <= {"isotope", "finite_size"}:
        return _shipped(options.get("isotope") or "D")
    return EquationOfState(SHIPPED if given is None else given, **options)
