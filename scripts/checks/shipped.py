"""The shipped table.

Deuterium's shock compression, and E and P at one density, against PIMC (at 31250 K and from
62500 K) and Tenti et al. Bold references differ by more than our error plus twice theirs.
"""

import dataclasses
import timeit
from pathlib import Path

import numpy as np
from scipy.interpolate import RectBivariateSpline

from checks import number, table
from tfhydro.analysis import EquationOfState, hugoniot
from tfhydro.analysis.free_energy.references import reference_rows
from tfhydro.analysis.rows.sources import REFERENCE_DATA

DOCS = Path(__file__).parents[2] / "docs"
CASES = ["references", "experiments", "cold", "lookup"]


def references(eos: EquationOfState) -> list:
    """It also draws the two figures of the docs."""
    draw_figures(eos)
    (pimc, dynamics), found = reference_rows().values(), []
    for T in (8000, 10000, 15000, 20000, 31250, 35000, 62500, 125000, 250000, 1000000):
        rows = [row for row in (*pimc, *dynamics) if row.T == T]
        (row,) = (row for row in rows if row.rs == (2 if rows[0] in pimc else 1.9))
        state = eos.state(rs=row.rs, T=T)
        ours, theirs = (hugoniot(source, T=T).points[0][1:3] for source in (eos, rows))
        pairs = [(ours, theirs), (state.E, row.values["E"]), (state.P, row.values["P"])]
        found.append([T, row.rs, *([list(a), list(b)] for a, b in pairs)])
    return found


def experiments(eos: EquationOfState) -> dict:
    shots = np.genfromtxt(REFERENCE_DATA / "experiment_hugoniot.csv", delimiter=",", skip_header=4)
    measured, error, P = np.nan_to_num(shots[:, 1:4]).T
    points = hugoniot(eos, rho0=0.167, T=np.geomspace(2000, 1e5, 200)).points
    gap = np.interp(P, [p.P for p in points], [p.compression for p in points]) - measured
    missed = np.abs(gap) > 0.2 + 2 * error
    span = [P[missed].min(), P[missed].max()] if missed.any() else None
    return {"shots": len(P), "missed": int(missed.sum()), "span": span, "worst": gap.max()}


def cold(eos: EquationOfState) -> dict:
    from CoolProp.CoolProp import PropsSI

    liquid, light = eos.state(P=1e-4, T=20), EquationOfState.shipped("H")
    reference = PropsSI(["D", "A"], "P", 1e5, "T", 20, "Deuterium") / 1e3
    jupiter = light.state(P=1, S=light.state(P=1e-4, T=166).S.value)
    shares = np.array([liquid.rho, liquid.sound_speed.value]) / reference - 1
    return {"liquid": shares.tolist(), "jupiter": [jupiter.T, jupiter.rho]}


def lookup(eos: EquationOfState) -> dict:
    """1000 states by density and energy, beside SciPy's bicubic splines of three quantities."""
    rho, T = np.geomspace(0.01, 10, 100), np.geomspace(3e3, 1e6, 100)
    grid, rng = eos.state(rho=rho[:, None], T=T, errors=False), np.random.default_rng(0)
    tables = grid.P.value, grid.E.value, grid.sound_speed.value
    splines = [RectBivariateSpline(np.log(rho), np.log(T), values) for values in tables]
    x, y = (rng.uniform(*np.log(axis[[0, -1]]), 1000) for axis in (rho, T))
    asked = {"rho": np.exp(x), "E": eos.state(rho=np.exp(x), T=np.exp(y), errors=False).E.value}
    calls = lambda: eos.state(**asked, errors=False), lambda: [s.ev(x, y) for s in splines]
    ours, theirs = (min(timeit.repeat(call, number=1, repeat=500)) for call in calls)
    return {"ms": 1e3 * ours, "ratio": ours / theirs}


def draw_figures(eos: EquationOfState) -> None:
    from matplotlib.colors import ListedColormap, LogNorm
    from matplotlib.patches import Patch

    from tfhydro.analysis import plots
    from tfhydro.analysis.plots.style import COLOURS, legend, panels, style

    curve = hugoniot(eos, rho0=plots.EXPERIMENT_RHO0, T=np.geomspace(1500, 6e5, 90))
    figure = plots.hugoniot_figure({"tfhydro": dataclasses.replace(curve, continuous=True)})
    figure.axes[0].set_xlim(2, 6)
    plots.save(figure, DOCS / "hugoniot.png")

    rho, T = np.geomspace(1e-6, 1e3, 300), np.geomspace(20, 1e8, 240)
    names, index = np.unique(
        eos.state(rho=rho, T=T[:, None], errors=False).source, return_inverse=True
    )
    P = eos.state(rho=rho, T=T[:, None], outside="nan").P
    shades = dict(
        zip([x for x in names if x != "extension"], [*COLOURS[1:6], "0.6", COLOURS[0]], strict=True)
    )
    shades = [shades.get(name, "0.92") for name in names]
    with style():
        figure, (left, right) = panels(1, 2, 3.3)
        left.pcolormesh(rho, T, index, cmap=ListedColormap(shades))
        drawn = right.pcolormesh(rho, T, P.error / P.value, norm=LogNorm(1e-4, 1))
        figure.colorbar(drawn, label="relative error of $P$")
        for axes in (left, right):
            axes.set(xscale="log", yscale="log", xlabel="density of D (g/cm³)", ylabel="$T$ (K)")
        keys = [(Patch(color=shade), name) for shade, name in zip(shades, names, strict=True)]
        legend(figure, keys, loc="outside upper center", ncols=4)
    plots.save(figure, DOCS / "sources.png")


def measure(case: str) -> object:
    return globals()[case](EquationOfState.shipped())


def section(results: dict) -> str:
    def cells(ours: list, theirs: list, digits: int) -> list[str]:
        bold = "**" * (abs(ours[0] - theirs[0]) > ours[1] + 2 * theirs[1])
        return [
            f"{number(ours[0], digits)}({ours[1] * 10**digits:.0f})",
            f"{bold}{number(theirs[0], digits)}{bold}",
        ]

    rows = [
        [T, *cells(*shock, 2), rs, *cells(*E, 3), *cells(*P, 0)]
        for T, rs, shock, E, P in results["references"]
    ]
    shots, (density, speed) = results["experiments"], results["cold"]["liquid"]
    where = " between {:.0f} and {:.0f} GPa".format(*shots["span"]) if shots["span"] else ""
    (T, rho), fast = results["cold"]["jupiter"], results["lookup"]
    return f"""{table(["T", "compression", "ref.", "rs", "E", "ref.", "P", "ref."], rows)}

- **The references disagree too.** Near 40 GPa, Tenti et al. and the experiments have 4.3 to 4.5,
  but the quantum Monte Carlo of Tubman et al. (arXiv:1408.6523) has 4.85 near 50 GPa. Tenti et al.
  appear to have ground-state electrons at 8000 K, which is worth 0.003 in E and 0.1 in compression.
- From 8000 to 20000 K our P is 1 to 2 GPa below theirs, which raises our compression. At
  rs = 1.9 up to 15000 K, [54 atoms give](#cell-size) 1.3(6) more than 32, and the fit lies between
  them. Going on to 128 adds −0.1(9), and leaves us 1.1(7) lower at 10000 and 15000 K, with their
  own number of atoms. We know no cause for that, so our error covers the whole gap. At 8000 K, 32
  and 54 atoms give 39.9(3) and 41.1(6), thermal PBE in the cell of 32 gives 39(1), Cozza et al.
  40.8, and Tenti et al. 41.9.
- **At 35000 K Tenti's rows are low**, and our error does not cover that. Take E at rs = 1.94, less
  that of the PBE table H-REOS.3 (Becker et al., ApJS 215, 21). From 20000 K it falls by 0.008 in
  their QMC and by 0.004 in their own PBE, but by 0.001 here. Too few bands would do that. On one of
  our snapshots, one band for each atom costs Quantum ESPRESSO 0.006 and 3 GPa at 35000 K, and
  0.0002 and 0.1 at 20000 K. Their repository has no inputs, so this cause is unconfirmed.
- Nor does our error cover restricted PIMC below 62500 K, where we take it for no reference.
  At 31250 K its P is 8% above H-REOS.3's, and 12% above ours.
- If PIMC has 32 atoms at Γ and no size correction, which we could not confirm, ours would add
  0.012 to its E at 125000 K.
- Of {shots["shots"]} measured shocks, {shots["missed"]}{where} differ by more than 0.2 plus
  twice their error. Our compression is up to {shots["worst"]:.1f} too high.
- Liquid deuterium at 20 K and 1 bar has CoolProp's density within {abs(density):.3%}, and its sound
  speed within {abs(speed):.1%}. The tests hold the dilute, hot and dense limits to 0.5%.
- At 1 GPa, Jupiter's adiabat has {T:.0f} K and {rho:.4f} g/cm³. Published ones have 2075 and 0.072.
  There we have 1.07 GPa, and a fluid with PySCF's CCSD(T) pair potential has 1.05 to 1.08.
- A fast look-up of 1000 states takes {fast["ms"]:.1f} ms, {fast["ratio"]:.1f} times as long as
  SciPy's bicubic splines of three quantities.

Other programs read the default exports of both isotopes, outside this repository. The table gives
the worst look-up's share of 2000 random fluid states within 1%, and the worst miss on the Hugoniot
from 300 K and on the adiabat. SWIFT, FLASH and the planet codes were not run.

{table(["reader", "within 1%", "Hugoniot", "adiabat"], results["readers"])}"""
