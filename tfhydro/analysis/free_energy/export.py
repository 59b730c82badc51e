"""An equation of state on a grid, for other programs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import constants

from tfhydro.analysis.checks import numbers
from tfhydro.analysis.free_energy.equation_of_state import EquationOfState, as_equation_of_state
from tfhydro.analysis.free_energy.jump import LIQUID_T, LIQUIDS
from tfhydro.analysis.free_energy.nodes import Range, Spacing, graded, liquid_density, rectangle
from tfhydro.analysis.free_energy.state import EXTENSION, STATE_QUANTITIES, State
from tfhydro.analysis.rows.row import atomic_mass
from tfhydro.analysis.rows.table import TABLE_SUFFIXES, write_csv
from tfhydro.analysis.wide_range.electrons import thermal_electrons
from tfhydro.analysis.wide_range.table import DENSITIES
from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike, output_suffix, write_output
from tfhydro.formats.hydro import SpecificValues, chabrier_text, sesame_text, woma_text
from tfhydro.units import EV, GPA, KB, NUCLEAR_MASS

EXPORT_SUFFIXES = {
    "csv": TABLE_SUFFIXES,
    "sesame": (".ses", ".sesame", ".asc", ".ascii", ".txt", ".dat", ""),
    "woma": (".txt",),  # WoMa adds this ending to any name that lacks it.
    "chabrier": (".txt", ".dat", ""),
}
_SPACINGS = {
    "csv": Spacing(
        (0.5, 0.5, 0.2, 0.12, 0.12, 0.25, 0.4), (0.12, 0.2, 0.2, 0.1, 0.1, 0.2, 0.4), (7e-4, 0.7)
    ),
    # EOSPAC and opacplot2 read no more than 33000 states.
    "sesame": Spacing(
        (0.28, 0.3, 0.1, 0.04, 0.07, 0.14, 0.18),
        (0.06, 0.12, 0.12, 0.05, 0.05, 0.1, 0.25),
        (5e-5, 0.5),
    ),
    # Several of WoMa 1.5's look-ups miss by a whole step, so those are small where planets lie.
    "woma": Spacing(
        (0.05, 0.009, 0.009, 0.007, 0.007, 0.007, 0.05),
        (0.03, 0.03, 0.008, 0.007, 0.007, 0.008, 0.06),
        (8e-5, 0.2),
        (801, 401),
    ),
}
_TWIN = 1 - 2e-6
"""A node this close below another is what a reader finds that drops or misses one."""
_PLANET_T, _PLANET_P, _PLANET_POINTS = (1e2, 1e8), (1e-9, 1e13), (441, 121)
"""The grid of Chabrier, Mazevet and Soubiran, ApJ 872, 51 (2019), as its readers assume it."""
MAX_STATES = dict.fromkeys(EXPORT_SUFFIXES, 250_000) | {"woma": 4_000_000}


def write_table(
    eos: EquationOfState,
    path: PathLike,
    format: str = "csv",
    *,
    rho: Range = None,
    T: Range = None,
    points: Sequence[int] | None = None,
) -> State:
    """Saves a grid as "csv", "sesame", "woma" or "chabrier", and returns its states.

    `rho` and `T` are (least, greatest) in g/cm³ and K, and default to the largest rectangle inside
    the data. `points` densities and temperatures are even in their logarithms. Without it, the
    steps suit the format's readers, and the liquid at 20 K and 1 bar is a node.

    The arrays are [temperatures, densities], and only "csv" gives them errors. "chabrier" has
    pressures in place of densities, and where those lead past `rho`, the state is that at its end.
    """
    eos = as_equation_of_state(eos)
    if not isinstance(format, str) or format not in EXPORT_SUFFIXES:
        raise InputError(f"the format {format!r} is none of {', '.join(EXPORT_SUFFIXES)}")
    output_suffix(path, EXPORT_SUFFIXES[format], "")
    if points is not None:
        counts, most = numbers("points", points, (2,)), MAX_STATES[format]
        if not (counts.min() >= 2 and counts.prod() <= most and (counts % 1 == 0).all()):
            raise InputError(
                f"a table needs 2 whole points or more each way, and at most {most} in all"
            )
        points = counts.astype(int).tolist()
    rho, T = (x if x is None else numbers(k, x, (2,)).tolist() for k, x in (("rho", rho), ("T", T)))
    ends = rectangle(eos, rho, T)
    if format == "chabrier":
        is_whole = not (rho or T) and ends[1][0] <= _PLANET_T[0] and _PLANET_T[1] <= ends[1][1]
        return _write_isobars(eos, path, *ends, points or _PLANET_POINTS, is_whole)
    if points:
        axes = list(map(np.geomspace, *np.transpose(ends), points))
    else:
        axes = graded(_SPACINGS[format], eos.isotope, *ends)
        if format == "woma":
            is_liquid = np.isclose(axes[0], liquid_density(eos.isotope), rtol=1e-9)
            twinned = [axes[0][0], *axes[0][is_liquid]], axes[1][:1]
            axes = [np.union1d(z, _TWIN * np.array(t)) for z, t in zip(axes, twinned, strict=True)]
    if format == "csv":
        return _write_csv(eos, path, eos.state(rho=axes[0], T=axes[1][:, None], outside="extend"))
    state = _fast(eos, rho=axes[0], T=axes[1][:, None])
    grid, notes = _grid(state), _notes(eos, state)
    text = woma_text(grid, notes) if format == "woma" else _sesame(eos, state, grid, notes)
    write_output(path, text.encode())
    return state


def _write_csv(eos: EquationOfState, path: PathLike, state: State) -> State:
    columns = {"rho": state.rho, "rs": state.rs, "T": state.T}
    for name in STATE_QUANTITIES:
        if eos.absolute_entropy or name not in ("F", "S"):
            columns[name], columns[f"{name}_err"] = getattr(state, name)
    cells = np.reshape(list(columns.values()), (len(columns), -1)).T.tolist()
    texts = {"unit": "Ha", "isotope": eos.isotope, "corrections": eos.corrections}
    rows = [[*a, *texts.values(), b] for a, b in zip(cells, state.source.flat, strict=True)]
    write_csv(path, [*columns, *texts, "source"], rows, state.warnings)
    return state


def _fast(eos: EquationOfState, **pair: Any) -> State:
    """With no errors, but with all the warnings."""
    state = eos.state(**pair, errors=False)
    x = np.log(atomic_mass(eos.isotope) / state.rho.ravel())
    return replace(state, warnings=eos.warn_at(x, np.log(state.T.ravel())))


def _mass(isotope: str) -> float:
    """Of an atom, in kg."""
    return (NUCLEAR_MASS[isotope] + 1) * constants.m_e


def _grid(state: State) -> SpecificValues:
    energy, zero = EV * constants.e / _mass(state.isotope), LIQUIDS[state.isotope][1]
    return SpecificValues(
        density=state.rho * 1e3,
        temperature=state.T,
        pressure=state.P.value * 1e9,
        energy=(state.E.value - zero) * energy,
        entropy=state.S.value * KB * energy,
        heat_capacity=state.Cv.value * KB * energy,
        sound_speed=state.sound_speed.value * 1e3,
        gruneisen=state.gruneisen.value,
        is_extension=state.source == EXTENSION,
    )


def _notes(eos: EquationOfState, state: State) -> list[str]:
    return [
        f"{'Deuterium' if eos.isotope == 'D' else 'Hydrogen'}, from a tfhydro free energy.",
        f"Energy is zero at {LIQUIDS[eos.isotope][1] * EV:.4f} eV per atom, near the cold liquid.",
        f"The entropy lacks {'nuclear spin' if eos.absolute_entropy else 'a constant'}.",
        f"Corrections: {eos.corrections or 'those of the source table'}.",
        *([f"Warnings: {'; '.join(state.warnings)}."] * bool(state.warnings)),
    ]


def _cold_curve(isotope: str, rho: np.ndarray) -> np.ndarray:
    """P and E in SI units, [2, densities], from the shipped isotherm at 20 K, as if S ∝ T below it.

    Matter that is less dense than at the least energy is that solid and a vacuum. Past the shipped
    densities, it is a Fermi gas.
    """
    dense = np.union1d(rho.clip(0.05, DENSITIES[1]), np.geomspace(0.05, 0.5, 200))
    at = _grid(EquationOfState.shipped(isotope).state(rho=dense, T=LIQUID_T, errors=False))
    E = at.energy - LIQUID_T / 2 * at.entropy
    P = at.pressure - LIQUID_T / 2 * at.gruneisen * at.density * at.heat_capacity
    curves = P.clip(0) * (dense > dense[E.argmin()]), np.minimum.accumulate(E[::-1])[::-1]
    beyond = np.maximum(rho / DENSITIES[1], 1) ** np.array([[5 / 3], [2 / 3]])
    return np.array([np.interp(rho, dense, z) for z in curves]) * beyond


def _sesame(eos: EquationOfState, state: State, grid: SpecificValues, notes: list[str]) -> str:
    rho, mass = state.rho[0], _mass(eos.isotope)
    V = atomic_mass(eos.isotope) / state.rho
    F, E, PV = thermal_electrons(np.log(V), np.log(state.T))
    energy = EV * constants.e / mass
    electrons = np.array([PV / V * GPA * 1e9, E * energy, F * energy])
    cold = np.minimum(_cold_curve(eos.isotope, rho), [grid.pressure[0], grid.energy[0]])
    count = 3 if eos.absolute_entropy else 2
    return sesame_text(
        grid,
        [*notes, "States at no density or temperature are an extension too."],
        cold=cold[[0, 1, 1]][:count],
        electrons=electrons[:count],
        mass=mass / constants.m_u,
        normal_density=np.clip(liquid_density(eos.isotope), rho[0], rho[-1]),
    )


def _write_isobars(
    eos: EquationOfState,
    path: PathLike,
    rho: np.ndarray,
    T: np.ndarray,
    points: Sequence[int],
    is_whole: bool,
) -> State:
    coldest, hottest = _PLANET_T if is_whole else T
    kelvin = np.geomspace(coldest, hottest, points[1])[:, None]
    low, high = eos.state(rho=rho[:, None, None], T=kelvin, errors=False).P.value
    if not low.min() > 0:
        raise InputError("this layout needs positive pressures: narrow it with --rho and --T")
    least, most = _PLANET_P if is_whole else (low.min(), high.max())
    P = np.geomspace(least, most, points[0])
    state = _fast(eos, P=P.clip(low, high), T=kelvin)
    write_output(path, chabrier_text(_grid(state), P * 1e9, _notes(eos, state)).encode())
    return state
