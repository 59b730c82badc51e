"""Figures for a paper, as matplotlib objects."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfhydro.analysis.eos_plots import EXPERIMENT_RHO0, hugoniot_figure, isotherm_figure
from tfhydro.analysis.figures import check_figure_path, colours, legend, panels, save, style
from tfhydro.analysis.samples import Samples
from tfhydro.analysis.structure import PAIRS, available_pairs, pair_correlation, structure_factor
from tfhydro.analysis.surface_plots import grid_figure, isentrope_figure, state_figure
from tfhydro.analysis.table import ENERGY_UNITS
from tfhydro.errors import InputError
from tfhydro.units import RYDBERGS

__all__ = [
    "EXPERIMENT_RHO0",
    "check_figure_path",
    "grid_figure",
    "hugoniot_figure",
    "isentrope_figure",
    "isotherm_figure",
    "save",
    "state_figure",
    "structure_figure",
    "training_figure",
]


def training_figure(logs: Mapping[str, Mapping[str, np.ndarray]], unit: str = "Ha") -> Figure:
    """Labelled logs against the step, in bands of one standard error, with a running mean if long.

    Logs of `read_history` show F, E, P and S as results define them. If any is a plain `read_log`,
    all show the columns of data.txt, which have no ideal gas of nuclei.
    """
    energy, entropy = f"({unit}/atom)", r"($k_\mathrm{B}$/atom)"
    if all("F" in log for log in logs.values()):
        scale = ENERGY_UNITS[unit]
        shown = {
            "F": f"$F$ {energy}",
            "E": f"$E$ {energy}",
            "P": "$P$ (GPa)",
            "S": f"$S$ {entropy}",
        }
    else:
        scale = ENERGY_UNITS[unit] / RYDBERGS
        shown = {"f": f"$f$ {energy}", "e vpp": rf"$e + v_\mathrm{{pp}}$ {energy}"}
        shown |= {"p": "$p$ (GPa)", "se": rf"$s_\mathrm{{e}}$ {entropy}"}
    with style():
        figure, all_axes = panels(2, 2, 4.2 + 0.15 * math.ceil(len(logs) / 2))
        entries = {}
        for axes, (terms, title), factor in zip(
            all_axes, shown.items(), (scale, scale, 1, 1), strict=True
        ):
            for (label, log), colour in zip(logs.items(), colours(len(logs)), strict=True):
                if all(name in log for name in terms.split()):
                    values = factor * np.sum([log[name] for name in terms.split()], axis=0)
                    errors = factor * log.get(f"{terms}_err", 0.0)
                    entries[label] = _trace(axes, log["epoch"], values, errors, colour)
            axes.set(xlabel="step", ylabel=title)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        pairs = [(line, label) for label, line in entries.items()]
        legend(figure, pairs, loc="outside upper center", ncols=2)
    return figure


def _trace(axes: Axes, steps: np.ndarray, values: np.ndarray, errors: Any, colour: Any) -> Any:
    axes.fill_between(steps, values - errors, values + errors, color=colour, alpha=0.2, linewidth=0)
    window = len(steps) // 20
    if window > 1:
        axes.plot(steps, values, color=colour, alpha=0.25, linewidth=0.5)
        kernel = np.full(window, 1 / window)
        steps, values = np.convolve(steps, kernel, "valid"), np.convolve(values, kernel, "valid")
    return axes.plot(steps, values, color=colour, marker="." if len(steps) < 20 else "")[0]


def _resolved_correlation(samples: Samples, pair: str, bins: int) -> np.ndarray:
    """(r, g, error) without the innermost bins, where one stray pair would set the scale."""
    curve = np.array(pair_correlation(samples, pair, bins=bins))
    count, n = len(samples.nuclei), max(samples.nuclei.shape[1], samples.electrons.shape[1])
    # The pairs of opposite spin that an ideal gas would put in each bin.
    expected = count * n**2 / 4 * 4 * math.pi * curve[0] ** 2 / (2 * bins * samples.L**2)
    return curve[:, min(int(np.sum(expected < 5)), bins // 4) :]


def structure_figure(sets: Mapping[str, Samples], *, bins: int) -> Figure:
    """g(r) for each kind of pair, and S(k) of the nuclei or else of the electrons, with errors."""
    pairs = [p for p in PAIRS if p != "ee" and any(p in available_pairs(s) for s in sets.values())]
    main, has_electrons = "pp" if "pp" in pairs else "ee", "antiparallel" in pairs
    if not all(main in available_pairs(samples) for samples in sets.values()):
        raise InputError("cannot mix samples of the electron gas with those of hydrogen")
    names = [("g", main), ("S", main)] + [("g", "ep"), ("g", "ee")] * ("ep" in pairs)
    with style():
        figure, axes = panels(len(names) // 2, 2, 0.6 + len(names))
        by_name, entries = dict(zip(names, axes, strict=True)), []
        for (label, samples), colour in zip(sets.items(), colours(len(sets)), strict=True):
            k, S, error = structure_factor(samples, main)
            axes[1].errorbar(k, S, error, fmt="o-", color=colour, markersize=2.5, elinewidth=0.7)
            for pair in (pair for pair in pairs if pair in available_pairs(samples)):
                panel = by_name["g", pair if pair in ("pp", "ep") else "ee"]
                r, g, error = _resolved_correlation(samples, pair, bins)
                panel.plot(r, g, "--" if pair == "parallel" else "-", color=colour)
                panel.fill_between(r, g - error, g + error, color=colour, alpha=0.25, linewidth=0)
            entries.append((axes[0].plot([], [], color=colour)[0], label))
        for (function, pair), panel in by_name.items():
            x, unit = ("r", "bohr") if function == "g" else ("k", "1/bohr")
            panel.axhline(1, color="0.7", linewidth=0.5, zorder=0)
            panel.set(xlabel=f"${x}$ ({unit})", ylabel=rf"${function}_\mathrm{{{pair}}}({x})$")
            panel.set(xlim=(0, None), ylim=(0, None))
        if has_electrons:
            spins = (("-", "antiparallel"), ("--", "parallel"))
            panel = by_name["g", "ee"]
            keys = [(panel.plot([], [], dash, color="0.2")[0], PAIRS[p]) for dash, p in spins]
            legend(panel, keys, loc="best")
        legend(figure, entries, loc="outside upper center", ncols=3)
    return figure
