"""Equation-of-state tables in the layouts that hydrodynamics programs read."""

import datetime
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfhydro.errors import InputError, warn

SESAME_MATERIAL = 9999
"""A number that is no claim to be one of the library's own materials."""
_WOMA_HEADER_LINES = 12
_CHABRIER_HEADING = (
    "#log T [K]        log P [GPa]   log rho [g/cc]  log U [MJ/kg] log S [MJ/kg/K]  dlrho/dlT_P,"
    "  dlrho/dlP_T,   dlS/dlT_P,     dlS/dlP_T         grad_ad"
)


class SpecificValues(NamedTuple):
    """In SI units and per kilogram: each [temperatures, densities or pressures]."""

    density: np.ndarray
    temperature: np.ndarray
    pressure: np.ndarray
    energy: np.ndarray
    entropy: np.ndarray
    heat_capacity: np.ndarray
    sound_speed: np.ndarray
    gruneisen: np.ndarray
    is_extension: np.ndarray


def _date() -> int:
    return int(datetime.date.today().strftime("%Y%m%d"))


def _wrapped(notes: Sequence[str]) -> list[str]:
    """In ASCII, for readers that count lines and bytes."""
    plain = (note.replace("±", "+-").encode("ascii", "replace").decode() for note in notes)
    return [line for note in plain for line in textwrap.wrap(note, 78)]


def _extensions(grid: SpecificValues, axis: np.ndarray, name: str) -> list[str]:
    """A line for each isotherm that has such states, with the first and last of each run."""
    lines = []
    for T, marks in zip(grid.temperature[:, 0], grid.is_extension, strict=True):
        edges = np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)
        if runs := [f"{axis[start]:.7g} to {axis[stop - 1]:.7g}" for start, stop in edges]:
            lines.append(f"{T:.7g} K: {', '.join(runs)}")
    if not lines:
        return ["No state is only an extension."]
    return [f"Not computed, but only a smooth extension, are these {name}:", *lines]


def _record(table: int, words: int, lines: list[str]) -> list[str]:
    """A SESAME record. Its first number is 0 at the start of a material and 1 after that."""
    later = int(table != 101)
    heading = f"{later:2d}{SESAME_MATERIAL:6d}{table:6d}{words:6d}   r{_date():9d}{_date():9d}   1"
    return [f"{heading:79}{later}", *lines]


def _numbers(table: int, words: np.ndarray) -> list[str]:
    """Five words to a line in 15 columns each, then a flag for each.

    A zero's flag is 1 too, since EOSPAC finds the end of the words by the last 1.
    """
    if len(words) > 999999:
        raise InputError(f"a SESAME record holds at most 999999 numbers, not {len(words)}")
    lines, words = [], np.where(np.abs(words) < 1e-99, 0, words)  # An exponent has two digits.
    for start in range(0, len(words), 5):
        five = words[start : start + 5].tolist()
        flags = ("1" * len(five)).ljust(5, "0")
        lines.append("".join(f"{word:15.8E}" for word in five).ljust(75) + flags)
    return _record(table, len(words), lines)


def _comments(table: int, notes: Sequence[str]) -> list[str]:
    lines = [line.ljust(80) for line in _wrapped(notes)]
    return _record(table, 80 * len(lines), lines)


def sesame_text(
    grid: SpecificValues,
    notes: Sequence[str],
    *,
    cold: np.ndarray,
    electrons: np.ndarray,
    mass: float,
    normal_density: float,
) -> str:
    """SESAME's 80-column ASCII: comments (101, 102), the material (201), the total (301), the ions
    with the cold curve (303), the electrons (304), the ions alone (305) and the cold curve (306).

    Each of those holds two counts, the densities in g/cm³ and temperatures in K, both from 0, and P
    in GPa, E and F in MJ/kg, each with the density running fastest. `cold` [·, densities] and
    `electrons` [·, temperatures, densities] are P, E and, if it is known, F in SI units.
    """
    rho, T = np.append(0, grid.density[0] / 1e3), np.append(0, grid.temperature[:, 0])
    free = grid.energy - grid.temperature * grid.entropy
    total = np.hstack([cold[:, None], [grid.pressure, grid.energy, free][: len(cold)]])
    total, electrons = (
        np.pad(part, ((0, 0), (0, 0), (1, 0)), "edge")
        for part in (total, np.hstack([0 * cold[:, None], electrons]))
    )
    # Before it inverts a table, EOSPAC widens every step in T to a tenth of the least magnitude in
    # it, zeros apart. So P, E and S each have a tiny one, in the vacuum.
    total[0, :, 0], total[1:, 0, 0], electrons[0, :, 0] = 1e-9, 1e-9, 0
    total[2:, 1, 0] = total[1, 1, 0] * (1 - 1e-7)
    cold, ions = total[:, :1], total - electrons
    if 2 + len(rho) + len(T) + total.size > 99999:
        warn("EOSPAC and opacplot2 cannot read over 99999 numbers in a record: give fewer --points")
    lines = _comments(101, notes)
    lines += _comments(102, _extensions(grid, rho[1:], "densities in g/cm3"))
    lines += _numbers(201, np.array([1, mass, normal_density, 0, 0]))
    for table, part in {301: total, 303: ions, 304: electrons, 305: ions - cold, 306: cold}.items():
        values, count = (
            part.reshape(len(part), -1) / [[1e9], [1e6], [1e6]][: len(part)],
            len(part[0]),
        )
        lines += _numbers(table, np.concatenate([[len(rho), count], rho, T[:count], *values]))
    return "\n".join([*lines, f"{' 2':79}2", ""])


def _positive(name: str, *arrays: np.ndarray) -> np.ndarray:
    columns = np.stack(arrays, axis=-1)
    if not (columns > 0).all():
        raise InputError(
            f"{name} needs a positive energy, pressure, sound speed and entropy at every state: "
            "narrow the table with --rho and --T"
        )
    return columns


def _lines(layout: str, rows: np.ndarray) -> str:
    return "\n".join([layout] * len(rows)) % tuple(rows.ravel().tolist())


def woma_text(grid: SpecificValues, notes: Sequence[str]) -> str:
    """The layout of WoMa's and SWIFT's tables. Its header has a fixed size, so notes come last."""
    columns = _positive("WoMa", grid.energy, grid.pressure, grid.sound_speed, grid.entropy)
    rho, T = grid.density[0], grid.temperature[:, 0]
    header = [
        notes[0],
        "After this header: the date, the numbers of densities and of temperatures,",
        "the densities (kg/m^3), the temperatures (K), and then a line for each state,",
        "with the density running fastest: u (J/kg), P (Pa), c (m/s), s (J/K/kg).",
        "The file ends with warnings, and with the states that are only an extension.",
    ]
    header += [""] * (_WOMA_HEADER_LINES - len(header))
    lines = [f"# {line}".rstrip() for line in header]
    lines += [str(_date()), f"{len(rho)} {len(T)}"]
    lines += [" ".join(f"{number:.9e}" for number in axis) for axis in (rho, T)]
    lines += [_lines("%.7g %.6g %.6g %.6g", isotherm) for isotherm in columns]
    last = _wrapped([*notes, *_extensions(grid, rho, "densities in kg/m^3")])
    return "\n".join([*lines, *(f"# {line}" for line in last), ""])


def chabrier_text(grid: SpecificValues, pressures: np.ndarray, notes: Sequence[str]) -> str:
    """The layout of Chabrier, Mazevet and Soubiran (2019): a heading, and then each isotherm's own
    heading and its lines. Notes come last, with no "=", by which readers know an isotherm.

    Where the grid's states stop short of `pressures`, the composition is frozen: towards a vacuum
    it is an ideal gas, and the other way ρ, U and S are powers of P.
    """
    rho, T, P, U, S, Cv, c, gruneisen, _ = grid
    _positive("this layout", U, P, c, S)
    isothermal = c**2 - gruneisen**2 * Cv * T
    rho_P, rho_T = P / (rho * isothermal), -gruneisen * Cv * T / isothermal
    S_P, S_T = P * rho_T / (rho * T * S), Cv * c**2 / (isothermal * S)
    past = np.log(pressures / P)
    up, down = past.clip(0), past.clip(None, 0)
    gain = 1 + S_P * down
    U = U * np.exp(up * P * (rho_T + rho_P) / (rho * U))
    values = T, P * np.exp(past) / 1e9, rho * np.exp(rho_P * up + down) / 1e3, U / 1e6
    logs = np.log10([*values, S * gain * np.exp(S_P * up) / 1e6]).round(9)
    columns = np.stack([*logs, rho_T, rho_P, S_T / gain, S_P / gain, -S_P / S_T], axis=-1)
    lines = [_CHABRIER_HEADING]
    for i, isotherm in enumerate(columns, 1):
        lines += [f"#iT={i:3d} log T={isotherm[0, 0]:6.3f}", _lines("%15.6E" * 10, isotherm)]
    grid = grid._replace(is_extension=grid.is_extension | (np.abs(past) > 1e-6))
    last = _wrapped([*notes, *_extensions(grid, pressures / 1e9, "pressures in GPa")])
    return "\n".join([*lines, *(f"# {line.replace('=', 'is')}" for line in last), ""])
