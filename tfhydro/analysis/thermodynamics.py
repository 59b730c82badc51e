"""From per-sample energies and log probabilities to thermodynamic averages."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfhydro.analysis.results import Estimate, Result, as_twist
from tfhydro.units import GPA, KB, RYDBERGS, box_length, thermal_wavelength

__all__ = ["COLUMNS", "log_row", "summarise"]

COLUMNS = ("kinetic", "vpp", "vep", "vee", "log_p_nuclei", "log_p_occupations")
"""Per cell, in Ha. `log_p_nuclei` is ln p(s), normalised over the box in bohr."""


def _per_atom(values: ArrayLike, n: int) -> np.ndarray:
    """[units, 6] per cell -> [6, units] per atom."""
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 2 or array.shape[1] != len(COLUMNS) or not len(array):
        raise ValueError(f"expected values of shape [units, {len(COLUMNS)}], not {array.shape}")
    return array.T / n


def _covariance_of_means(a: np.ndarray, b: np.ndarray) -> float:
    if len(a) < 2:
        return math.nan
    return float((a - a.mean()) @ (b - b.mean()) / (len(a) * (len(a) - 1)))


def _estimate(series: np.ndarray) -> Estimate:
    return Estimate(float(series.mean()), math.sqrt(_covariance_of_means(series, series)))


def volume_per_atom(rs: float) -> float:
    """4π rs³/3, in bohr³."""
    return 4 * math.pi * rs**3 / 3


def _virial(kinetic: np.ndarray, potential: np.ndarray, rs: float) -> np.ndarray:
    """(2K + V) / 3v in GPa, from energies per atom."""
    return (2 * kinetic + potential) / (3 * volume_per_atom(rs)) * GPA


def ideal_free_energy(n: int, rs: float, T: float, isotope: str) -> float:
    """Of n classical nuclei, in Ha/atom: kT (3 ln(λ/L) + ln(n!)/n)."""
    ratio = thermal_wavelength(T, isotope) / box_length(n, rs)
    return KB * T * (3 * math.log(ratio) + math.lgamma(n + 1) / n)


def summarise(
    values: ArrayLike,
    *,
    n: int,
    rs: float,
    T: float,
    isotope: str,
    twist: Any,
    fixed_nuclei: bool,
    samples: int,
    failed_samples: int,
    diagnostics: Mapping[str, float] | None = None,
) -> Result:
    """Means and standard errors of `values`, [independent units, 6] in the order of `COLUMNS`.

        F = ⟨E_loc + kT ln p(s) + kT ln p(k|s)⟩ + kT (3n ln λ + ln n!)
        E = ⟨E_loc⟩ + 3n kT/2,   P = (2K + V)/3L³ + n kT/L³,   S = (E − F)/T

    Fixed nuclei have none of the ideal terms. A single unit gives errors of NaN.
    """
    kinetic, vpp, vep, vee, log_p_nuclei, log_p_occupations = _per_atom(values, n)
    kT = KB * T
    energy = kinetic + vpp + vep + vee
    pressure = _virial(kinetic, vpp + vep + vee, rs)
    free = excess = energy + kT * log_p_occupations
    entropy = -log_p_occupations
    if not fixed_nuclei:
        nuclear_excess = log_p_nuclei + 3 * math.log(box_length(n, rs))
        ideal = ideal_free_energy(n, rs, T, isotope)
        excess = excess + kT * nuclear_excess
        free = excess + ideal
        energy = energy + 1.5 * kT
        pressure = pressure + kT / volume_per_atom(rs) * GPA
        entropy = entropy - nuclear_excess + 1.5 - ideal / kT
    return Result(
        n=n,
        rs=rs,
        T=T,
        isotope=isotope,
        twist=as_twist(twist),
        samples=samples,
        failed_samples=failed_samples,
        F=_estimate(free),
        F_excess=_estimate(excess),
        E=_estimate(energy),
        K=_estimate(kinetic),
        Vpp=_estimate(vpp),
        Vep=_estimate(vep),
        Vee=_estimate(vee),
        P=_estimate(pressure),
        S=_estimate(entropy),
        S_electrons=_estimate(-log_p_occupations),
        cov_EP=_covariance_of_means(energy, pressure),
        fixed_nuclei=fixed_nuclei,
        diagnostics=dict(diagnostics or {}),
    )


def log_row(
    values: ArrayLike, *, n: int, rs: float, T: float, fixed_nuclei: bool
) -> dict[str, float]:
    """The columns of data.txt from `f` to `se_err`: Ry/atom, GPa and kB/atom, no ideal terms.

    e = k + vep + vee, f = e + vpp − kT (sp + se), and sp = −⟨ln p(s)⟩/n with lengths in rs·bohr.
    """
    kinetic, vpp, vep, vee, log_p_nuclei, log_p_occupations = _per_atom(values, n)
    sp = np.zeros_like(vpp) if fixed_nuclei else -log_p_nuclei - 3 * math.log(rs)
    se = -log_p_occupations
    energy = kinetic + vep + vee
    pressure = _virial(kinetic, vpp + vep + vee, rs)
    series = {
        "f": RYDBERGS * (energy + vpp - KB * T * (sp + se)),
        "e": RYDBERGS * energy,
        "k": RYDBERGS * kinetic,
        "vpp": RYDBERGS * vpp,
        "vep": RYDBERGS * vep,
        "vee": RYDBERGS * vee,
        "p": pressure,
        "sp": sp,
        "se": se,
    }
    row: dict[str, float] = {}
    for name, column in series.items():
        row[name], row[f"{name}_err"] = _estimate(column)
        if name == "p":
            row["ep_cov"] = _covariance_of_means(series["e"], pressure)
    return row
