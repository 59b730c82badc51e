"""Figures for a paper. They use no pyplot, so they need no display and change no global state."""

import csv
import io
import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from tfhydro.analysis.samples import Samples
from tfhydro.analysis.shock import Hugoniot, hugoniot
from tfhydro.analysis.sources import REFERENCE_DATA
from tfhydro.analysis.structure import PAIRS, available_pairs, pair_correlation, structure_factor
from tfhydro.analysis.table import ENERGY_UNITS, EosTable, Row
from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike, write_output
from tfhydro.units import RYDBERGS

__all__ = ["hugoniot_figure", "isotherm_figure", "save", "structure_figure", "training_figure"]

FORMATS = (".pdf", ".png", ".svg", ".jpg", ".jpeg")
EXPERIMENT_RHO0 = 0.167
"""g/cm³."""
_COLUMN = 3.4
"""A journal column, in inches."""
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
_MARKERS = "osD^vP"
_EXPERIMENTS = {
    "Knudson2004_Al_reanalyzed": ("Knudson 2004", "^"),
    "Knudson2017": ("Knudson 2017", "v"),
    "FernandezPanella2019": ("Fernandez-Pañella 2019", "x"),
}


def _style() -> AbstractContextManager[None]:
    settings: dict[Any, Any] = {
        "font.size": 8,
        "legend.fontsize": 7,
        "legend.frameon": False,
        "lines.linewidth": 1.0,
        "lines.markersize": 3.5,
        "axes.linewidth": 0.6,
        "axes.formatter.useoffset": False,
        "xtick.direction": "in",
        "ytick.direction": "in",
        "xtick.top": True,
        "ytick.right": True,
        "pdf.fonttype": 42,
    }
    return matplotlib.rc_context(settings)


def _panels(rows: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_COLUMN * columns, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def _legend(owner: Figure | Axes, entries: Sequence[tuple[Any, str]], **options: Any) -> None:
    """Labels are shown as typed: dollars start no formula, and underscores hide nothing."""
    legend = owner.legend([handle for handle, _ in entries], ["-"] * len(entries), **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)


def _log_axis(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high > 4 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,)))
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def check_figure_path(path: PathLike) -> Path:
    """Refuses a name whose format is unknown."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a figure's name must end in {', '.join(FORMATS)}")
    return Path(path)


def save(figure: Figure, path: PathLike) -> None:
    """Writes the format that the name ends in, at 300 dots per inch."""
    image = io.BytesIO()
    with _style():
        figure.savefig(image, format=check_figure_path(path).suffix[1:].lower(), dpi=300)
    write_output(path, image.getvalue())


def training_figure(logs: Mapping[str, Mapping[str, np.ndarray]], unit: str = "Ha") -> Figure:
    """Labelled logs of `read_log` against the step: the raw values, and a running mean if long."""
    energy = ENERGY_UNITS[unit] / RYDBERGS
    panels = (
        (("f",), energy, f"$f$ ({unit}/atom)"),
        (("e", "vpp"), energy, rf"$e + v_\mathrm{{pp}}$ ({unit}/atom)"),
        (("p",), 1.0, "$p$ (GPa)"),
        (("se",), 1.0, r"$s_\mathrm{e}$ ($k_\mathrm{B}$/atom)"),
    )
    with _style():
        figure, all_axes = _panels(2, 2, 4.2 + 0.15 * math.ceil(len(logs) / 2))
        entries = {}
        for axes, (names, scale, title) in zip(all_axes, panels, strict=True):
            for (label, log), colour in zip(logs.items(), _colours(len(logs)), strict=True):
                if all(name in log for name in names):
                    values = scale * np.sum([log[name] for name in names], axis=0)
                    entries[label] = _trace(axes, log["epoch"], values, colour)
            axes.set(xlabel="step", ylabel=title)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        pairs = [(line, label) for label, line in entries.items()]
        _legend(figure, pairs, loc="outside upper center", ncols=2)
    return figure


def _colours(count: int) -> list[Any]:
    if count <= len(_COLOURS):
        return list(_COLOURS[:count])
    return list(matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def _trace(axes: Axes, steps: np.ndarray, values: np.ndarray, colour: Any) -> Any:
    window = len(steps) // 20
    if window > 1:
        axes.plot(steps, values, color=colour, alpha=0.25, linewidth=0.5)
        kernel = np.full(window, 1 / window)
        steps, values = np.convolve(steps, kernel, "valid"), np.convolve(values, kernel, "valid")
    return axes.plot(steps, values, color=colour, marker="." if len(steps) < 20 else "")[0]


def _resolved_correlation(samples: Samples, pair: str, bins: int) -> np.ndarray:
    """(r, g, error) without the innermost bins, where one stray pair would set the scale."""
    curve = np.array(pair_correlation(samples, pair, bins=bins))
    count, n, _ = samples.nuclei.shape
    # The pairs of opposite spin that an ideal gas would put in each bin.
    expected = count * n**2 / 4 * 4 * math.pi * curve[0] ** 2 / (2 * bins * samples.L**2)
    return curve[:, min(int(np.sum(expected < 5)), bins // 4) :]


def structure_figure(sets: Mapping[str, Samples], *, bins: int) -> Figure:
    """g(r) for each kind of pair and the nuclei's S(k), in bands of one standard error."""
    pairs = [p for p in PAIRS if p != "ee" and any(p in available_pairs(s) for s in sets.values())]
    has_electrons = len(pairs) > 1
    with _style():
        figure, axes = _panels(1 + has_electrons, 2, 4.6 if has_electrons else 2.6)
        entries = []
        for (label, samples), colour in zip(sets.items(), _colours(len(sets)), strict=True):
            k, S, error = structure_factor(samples)
            axes[1].errorbar(k, S, error, fmt="o-", color=colour, markersize=2.5, elinewidth=0.7)
            for pair in (pair for pair in pairs if pair in available_pairs(samples)):
                panel = axes[{"pp": 0, "ep": 2}.get(pair, 3)]
                r, g, error = _resolved_correlation(samples, pair, bins)
                (line,) = panel.plot(r, g, "--" if pair == "parallel" else "-", color=colour)
                panel.fill_between(r, g - error, g + error, color=colour, alpha=0.25, linewidth=0)
                entries += [(line, label)] if pair == "pp" else []
        names = (("g", "pp"), ("S", "pp"), ("g", "ep"), ("g", "ee"))
        for panel, (function, pair) in zip(axes, names, strict=False):
            x, unit = ("r", "bohr") if function == "g" else ("k", "1/bohr")
            panel.axhline(1, color="0.7", linewidth=0.5, zorder=0)
            panel.set(xlabel=f"${x}$ ({unit})", ylabel=rf"${function}_\mathrm{{{pair}}}({x})$")
            panel.set(xlim=(0, None), ylim=(0, None))
        if has_electrons:
            spins = (("-", "antiparallel"), ("--", "parallel"))
            keys = [(axes[3].plot([], [], dash, color="0.2")[0], PAIRS[p]) for dash, p in spins]
            _legend(axes[3], keys, loc="best")
        _legend(figure, entries, loc="outside upper center", ncols=3)
    return figure


def isotherm_figure(tables: Mapping[str, EosTable], unit: str = "Ha") -> Figure:
    """P and E against rs, with a colour for each T and a marker for each labelled table."""
    temperatures = sorted({row.state[0] for table in tables.values() for row in table})
    shades = matplotlib.colormaps["plasma"](np.linspace(0, 0.85, len(temperatures)))
    with _style():
        figure, (pressure, energy) = _panels(1, 2, 3.0)
        entries = [
            (pressure.plot([], [], color=shade)[0], f"{T:.7g} K")
            for T, shade in zip(temperatures[::-1], shades[::-1], strict=True)
        ]
        for i, (label, table) in enumerate(tables.items()):
            look: dict[str, Any] = {"marker": _MARKERS[i % len(_MARKERS)]}
            look |= {"linestyle": ":", "markerfacecolor": "none"} if i else {}
            for T, group in itertools.groupby(table, key=lambda row: row.state[0]):
                rows: list[Row] = list(group)
                for axes, name, scale in ((pressure, "P", 1), (energy, "E", ENERGY_UNITS[unit])):
                    value, error = scale * np.array([row.values[name] for row in rows]).T
                    shade = shades[temperatures.index(T)]
                    axes.errorbar([row.rs for row in rows], value, error, color=shade, **look)
            entries.append((pressure.plot([], [], color="0.2", **look)[0], label))
        if all(row.values["P"].value > 0 for table in tables.values() for row in table):
            _log_axis(pressure)
        pressure.set(xlabel="$r_s$ (bohr)", ylabel="$P$ (GPa)")
        energy.set(xlabel="$r_s$ (bohr)", ylabel=f"$E$ ({unit}/atom)")
        _legend(figure, entries, loc="outside right center", ncols=1 + len(entries) // 20)
    return figure


def _curve(axes: Axes, curve: Hugoniot, lowest_T: float = 0.0, **look: Any) -> Any:
    points = [point for point in curve.points if lowest_T <= point.T]
    x, dx, y, dy = np.array([point[1:5] for point in points]).reshape(-1, 4).T
    return axes.errorbar(x, y, dy, dx, elinewidth=0.7, **look)


def _references(axes: Axes, like: Hugoniot) -> list[tuple[Any, str]]:
    """Theory solved afresh from the same initial state, and the experiments that share it."""
    start: dict[str, Any] = {"rho0": like.rho0, "E0": like.E0, "P0": like.P0}
    start["isotope"] = like.isotope
    pimc = hugoniot(REFERENCE_DATA / "pimc_eos.csv", **start)
    md = hugoniot(REFERENCE_DATA / "tenti2024_eos.csv", select={"model": "lrdmc_pbe_fsc"}, **start)
    entries = []
    # The table's coldest isotherm disagrees with its authors' published Hugoniot.
    for curve, lowest_T, label, style in (
        (pimc, 31250, "PIMC (Militzer 2021)", "s-"),
        (md, 0, "QMC MD (Tenti 2024)", "D--"),
    ):
        if any(lowest_T <= point.T for point in curve.points):
            look = {"fmt": style, "color": "0.15", "markerfacecolor": "white", "markersize": 3}
            entries.append((_curve(axes, curve, lowest_T, linewidth=0.7, **look), label))
    if like.isotope == "D" and like.P0 == 0 and math.isclose(like.rho0, EXPERIMENT_RHO0):
        lines = (REFERENCE_DATA / "experiment_hugoniot.csv").read_text("utf-8").splitlines()
        shots = list(csv.reader(line for line in lines if not line.startswith("#")))
        for source, (label, marker) in _EXPERIMENTS.items():
            cells = [[cell or "nan" for cell in shot[1:]] for shot in shots if shot[0] == source]
            x, dx, y, dy = np.array(cells, dtype=float).T
            look = {"fmt": marker, "color": "0.6", "ecolor": "0.8", "elinewidth": 0.6, "zorder": 1}
            entries.append((axes.errorbar(x, y, dy, dx, **look), label))  # type: ignore[arg-type]
    return entries


def hugoniot_figure(curves: Mapping[str, Hugoniot], *, references: bool = True) -> Figure:
    """Pressure against compression for labelled curves that share one initial state.

    Experiments cannot be moved to another initial density, so they appear only for deuterium
    from 0.167 g/cm³.
    """
    if len({(c.isotope, c.rho0, c.E0, c.P0) for c in curves.values()}) != 1:
        raise InputError("the curves of one figure need one isotope and one initial state")
    first = next(iter(curves.values()))
    with _style():
        figure, (axes,) = _panels(1, 1, 3.9)
        entries = []
        looks = zip(_colours(len(curves)), itertools.cycle(_MARKERS))
        for (label, curve), (colour, marker) in zip(curves.items(), looks, strict=True):
            line = _curve(axes, curve, fmt=f"{marker}-", color=colour, markersize=4, zorder=3)
            entries.append((line, label))
        entries += _references(axes, first) if references else []
        _log_axis(axes)
        highest = max((p.P for curve in curves.values() for p in curve.points), default=math.inf)
        axes.set_ylim(top=min(axes.get_ylim()[1], max(2.5 * highest, 400)))
        start = rf"{first.isotope}$_2$, $\rho_0$ = {first.rho0:g} g/cm$^3$"
        axes.set(xlabel=rf"compression $\rho/\rho_0$  ({start})", ylabel="$P$ (GPa)")
        _legend(figure, entries, loc="outside upper center", ncols=2, columnspacing=0.8)
    return figure
