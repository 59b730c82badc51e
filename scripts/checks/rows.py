"""The shipped rows.

These figures are of the fit to our rows alone, with no outer source.
"""

import numpy as np

from checks import number, table
from tfhydro.analysis import EquationOfState, hugoniot
from tfhydro.analysis.free_energy.references import reference_rows
from tfhydro.analysis.rows.reading import read_table
from tfhydro.analysis.rows.sources import REFERENCE_DATA, SHIPPED

CASES = ["cozza", "monte_carlo", "left_out", "halves", "precision"]
SHOCKS = (10000, 15000, 20000, 35000, 62500, 125000)
COMPARED = {"PIMC": (62500, 500000, 0.012, 0.015), "Tenti et al.": (10000, 20000, 0.004, 0.05)}
"""For each of `reference_rows`: a range of T, and the gaps in E and in ln P that we aim under."""


def cozza() -> list:
    """For each isotherm: T, the densities that we cover, and our P over theirs, less 1."""
    fit, found = EquationOfState.fit("shipped", isotope="H"), []
    rows = np.loadtxt(REFERENCE_DATA / "cozza2025_eos.csv", delimiter=",", skiprows=5)
    for T in np.unique(rows[:, 0]):
        rho, P = rows[rows[:, 0] == T][:, [1, 4]].T
        state = fit.state(rho=rho, T=T, outside="nan")
        if (inside := state.inside).any():
            gaps, errors = state.P.value / P - 1, state.P.error / P
            found.append([T, *(x[inside].tolist() for x in (rho, gaps, errors))])
    return found


def monte_carlo() -> dict:
    """For each reference, at the rows that we cover: our E less theirs, our P over theirs less 1,
    and their errors of both."""
    fit, found = EquationOfState.fit("shipped"), {}
    for name, rows in zip(COMPARED, reference_rows().values(), strict=True):
        rows = [row for row in rows if COMPARED[name][0] <= row.T <= COMPARED[name][1]]
        state = fit.state(rs=[row.rs for row in rows], T=[row.T for row in rows], outside="nan")
        (E, of_E), (P, of_P) = (np.transpose([row.values[q] for row in rows]) for q in "EP")
        columns = np.array([[state.E.value - E, of_E], [state.P.value / P - 1, of_P / P]])
        found[name] = columns[..., state.inside].round(5).tolist()
    return found


def left_out() -> list:
    """Each row's F, E and P less what the others predict, in the errors of both."""
    return EquationOfState.fit("shipped").free_energy.surprises.round(3).tolist()


def halves() -> list:
    """Every row has its own seed. The halves take them in turns, by T and rs."""
    rows = sorted(read_table(SHIPPED), key=lambda row: (row.T, row.rs, row.n))
    curves = [hugoniot(EquationOfState.fit(rows[i::2]), T=SHOCKS).points for i in (0, 1)]
    return [
        [a.T, a.compression - b.compression] for a in curves[0] for b in curves[1] if a.T == b.T
    ]


def precision() -> dict:
    fit = EquationOfState.fit("shipped")
    state = fit.state(rho=0.8, T=np.geomspace(10000, 62500, 40))
    y = np.linspace(*fit.region.y_range, 200)
    x, y = np.linspace(*fit.region.span(y), 100).ravel(), np.tile(y, 100)
    found = {"E": state.E.error.max(), "P": np.max(state.P.error / state.P.value)}
    return found | {"Cv": fit.values(x, y)["Cv"].min()}


def measure(case: str) -> object:
    return globals()[case]()


def section(results: dict) -> str:
    lines = [
        [
            f"{T:g}",
            f"{rho[0]:g} to {rho[-1]:g}",
            f"{number(100 * min(gaps), 1)} to {number(100 * max(gaps), 1)}",
            f"{np.sum(np.abs(gaps) <= errors)} of {len(gaps)}",
        ]
        for T, rho, gaps, errors in results["cozza"]
    ]
    aims = []
    for name, found in results["monte_carlo"].items():
        low, high, *limits = COMPARED[name]
        for (gaps, errors), limit, (quantity, scale) in zip(
            np.array(found), limits, {"E, mHa": 1e3, "P, %": 100}.items(), strict=True
        ):
            span = " to ".join(number(scale * x, 1) for x in (gaps.min(), gaps.max()))
            met = [f"{np.sum(np.abs(gaps) <= limit + k * errors)} of {len(gaps)}" for k in (0, 2)]
            aims.append([f"{name}, {low} to {high} K", quantity, span, f"{scale * limit:g}", *met])
    sigmas, fine = np.abs(results["left_out"]), results["precision"]
    T, gaps = np.transpose(results["halves"])
    return f"""{table(["T", "g/cm³ of H", "P above Cozza et al.'s, %", "within our error"], lines)}

{table(["against", "in", "ours less theirs", "aim", "within it", "plus twice their error"], aims)}

- Left out in turn, the {len(sigmas)} rows have {np.mean(sigmas < 1):.0%} of their F, E and P \
predicted within one error, and {np.mean(sigmas < 2):.0%} within two.
  Chance gives 68% and 95%.
- Alternate rows give two Hugoniots, whose compressions differ by at most {np.abs(gaps).max():.3f} \
from {T[0]:g} to {T[-1]:g} K.
- At 0.8 g/cm³ of D, from 10000 to 62500 K, the whole error is at most {fine["E"]:.4f} in E and \
{fine["P"]:.1%} in P.
- The least Cv is {fine["Cv"]:.2f} kB. The fit holds it above the 1.5 of classical nuclei."""
