"""The shipped wide-range tables."""

import subprocess
import sys

import numpy as np
import pytest
from CoolProp.CoolProp import PropsSI
from scipy import constants, special
from scipy.ndimage import correlate1d
from scipy.optimize import brentq

from tfhydro.analysis.free_energy.equation_of_state import EquationOfState
from tfhydro.analysis.free_energy.state import COMPLEX_STEP, quantities
from tfhydro.analysis.rows.row import atomic_mass
from tfhydro.analysis.wide_range.electrons import thermal_electrons
from tfhydro.analysis.wide_range.table import DATA_FOLDER, Source, Table, file_name, shipped
from tfhydro.errors import InputError
from tfhydro.units import EV, GPA, KB, NUCLEAR_MASS

FLUIDS = {"H": "Hydrogen", "D": "Deuterium"}
both = pytest.mark.parametrize("isotope", FLUIDS)
BAR = 1e-4


def jets_of(isotope, x, y):
    x, y = np.broadcast_arrays(x, y)
    spline = EquationOfState.shipped(isotope).free_energy.spline
    return spline.jets(x.ravel(), y.ravel()).reshape(6, *x.shape)


def values(isotope, x, y):
    return quantities(jets_of(isotope, x, y), x, y, isotope)


def errors(isotope, x, y):
    table, x, y = shipped(isotope), np.atleast_1d(x), np.atleast_1d(y)
    jets = jets_of(isotope, x, y)[..., None] + 1j * COMPLEX_STEP * table.modes(x, y)
    return {
        q: np.linalg.norm(v.imag / COMPLEX_STEP, axis=-1)
        for q, v in quantities(jets, x[:, None], y[:, None], isotope).items()
    }


def place(isotope, rho, T):
    return np.log(atomic_mass(isotope) / np.asarray(rho)), np.log(T)


def at_pressure(isotope, P, T):
    y = np.log(T)
    return brentq(lambda x: values(isotope, x, y)["P"] - P, -3, 16), y


def hugoniot(isotope, start, temperatures):
    """x and y of the shocked states."""
    first, y = values(isotope, *start), np.log(temperatures)

    def jump(x, y):
        state = values(isotope, x, y)
        work = (state["P"] + first["P"]) / (2 * GPA) * (np.exp(start[0]) - np.exp(x))
        return state["E"] - first["E"] - work

    return np.array([brentq(jump, start[0] - 2, start[0], args=(z,)) for z in y]), y


def jupiter(P):
    S = values("H", *at_pressure("H", BAR, 166))["S"]
    T = brentq(lambda T: values("H", *at_pressure("H", P, T))["S"] - S, 150, 1e5, rtol=1e-6)
    return at_pressure("H", P, T)


@both
def test_every_state_is_stable(isotope):
    """At every knot and halfway between, which is finest where the liquid boils."""
    lines = [np.unique(t) for t in shipped(isotope).g.t]
    x, y = np.meshgrid(*(np.union1d(t, (t[1:] + t[:-1]) / 2) for t in lines), indexing="ij")
    corners = place(isotope, [1e3, 1e-6], [20, 1e8])
    assert all(z.min() < a and b < z.max() for z, (a, b) in zip((x, y), corners, strict=True))
    jets = jets_of(isotope, x, y)
    found = quantities(jets, x, y, isotope)
    assert np.isfinite([*found.values()]).all()
    assert found["Cv"].min() > 0.04
    assert (jets[3] > jets[1]).all()
    assert min(found["P"].min(), found["S"].min()) > 0
    electrons = (thermal_electrons(x, y + 1e-4) - thermal_electrons(x, y))[1] / (
        1e-4 * KB * np.exp(y)
    )
    assert electrons.min() > 0
    assert (electrons < found["Cv"]).all()
    assert (thermal_electrons(x, y)[2] < -jets[1]).all()


def test_jets_and_modes_are_derivatives():
    table, rng = shipped("D"), np.random.default_rng(0)
    x, y = rng.uniform(-3, 16, 200), rng.uniform(4, 18, 200)
    for f in (EquationOfState.shipped("D").free_energy.spline.jets, table.modes):
        jets = f(x, y)
        across, along = f(x + 1e-5, y) - f(x - 1e-5, y), f(x, y + 1e-5) - f(x, y - 1e-5)
        differences = np.array([across[0], along[0], across[1], along[1], along[2]]) / 2e-5
        assert (np.abs(differences - jets[1:]) < 1e-4 * np.abs(jets).max(axis=0)).all()


@both
def test_the_sound_speed_has_no_step_or_ripple(isotope):
    """By second differences of ln c in steps of 4% in V and T, in the fluid above 80 K.

    A step in c would show at its full size. Where dense molecules break, and the fluid meets our
    coldest rows, c has a valley, whose rims bend more.
    """
    x, y = np.meshgrid(np.arange(-3.7, 16.2, 0.04), np.arange(4.4, 18.4, 0.04), indexing="ij")
    found, fluid = values(isotope, x, y), shipped(isotope).source(x, y) != Source.EXTENSION
    log_speed = np.log(found["sound_speed"])
    bends = np.abs([correlate1d(log_speed, [1, -2, 1], axis) for axis in (0, 1)]).max(axis=0)
    bends, valley = bends[1:-1, 1:-1], (x > 2.4) & (x < 5.5) & (y > 7) & (y < 10)
    assert bends[(fluid & ~valley)[1:-1, 1:-1]].max() < 0.01
    assert bends[fluid[1:-1, 1:-1]].max() < 0.04
    # With a positive fundamental derivative, no shock splits and no release steepens.
    across, along = np.gradient(log_speed, 0.04)
    assert (1 - across + found["gruneisen"] * along)[fluid].min() > 0


@both
def test_our_rows_rule_where_we_have_them(isotope):
    rows = EquationOfState.fit("shipped", isotope=isotope)
    y = np.linspace(*rows.region.y_range, 25)
    x, y = np.broadcast_arrays(np.linspace(*rows.region.span(y, margin=0), 15), y)
    alone, joined = rows.state(rho=rows.density(x), T=np.exp(y)), values(isotope, x, y)
    for name in "FEP":
        value, error = getattr(alone, name)
        misses = np.abs(joined[name] - value) / error
        assert misses.max() < 1
        assert np.sqrt(np.mean(misses**2)) < 0.1
    assert (shipped(isotope).source(x, y)[1:-1, 1:-1] == Source.VARIATIONAL).all()
    stored = EquationOfState.shipped(isotope).state(rho=alone.rho, T=alone.T)
    for name in "FEPS":
        np.testing.assert_allclose(getattr(stored, name).error, getattr(alone, name).error, 0.02)


@both
@pytest.mark.parametrize(("P", "T"), [(BAR, 20), (30 * BAR, 28), (BAR, 166), (0.1, 100), (1, 300)])
def test_the_molecular_fluid_is_coolprops(isotope, P, T):
    x, y = at_pressure(isotope, P, T)
    rho, speed = PropsSI(["D", "A"], "P", P * 1e9, "T", T, FLUIDS[isotope]) / 1e3
    assert atomic_mass(isotope) * np.exp(-x) == pytest.approx(rho, rel=0.005)
    assert values(isotope, x, y)["sound_speed"] == pytest.approx(speed, rel=0.03)
    assert shipped(isotope).source(x, y) == Source.MOLECULAR_REFERENCE


@both
def test_a_liquid_that_expands_boils_at_its_vapour_pressure(isotope):
    for T in (20, 25, 30):
        x, y = place(isotope, 0.03, T)
        P = PropsSI("P", "T", T, "Q", 0, FLUIDS[isotope]) / 1e9
        assert values(isotope, x, y)["P"] == pytest.approx(P, rel=0.02)
        assert shipped(isotope).source(x, y) == Source.EXTENSION


@pytest.mark.parametrize(("isotope", "standard"), [("H", 130.7), ("D", 145.0)])
def test_the_gas_has_its_entropy(isotope, standard):
    """The standard entropy in J/mol/K at 298.15 K, from ChemPRIME, carried to 166 K by CoolProp."""
    warm, cold = (PropsSI("Smolar", "T", T, "P", 1e5, FLUIDS[isotope]) for T in (298.15, 166))
    found = values(isotope, *at_pressure(isotope, BAR, 166))["S"]
    assert found == pytest.approx((standard + cold - warm) / (2 * constants.R), abs=0.01)


def test_the_liquid_has_the_energy_that_shocks_start_from():
    assert values("D", *place("D", 0.171, 20))["E"] * EV == pytest.approx(-15.886, abs=0.003)


@both
def test_the_limits(isotope):
    def check(rho, T, **expected):
        x, y = place(isotope, rho, T)
        found = values(isotope, x, y)
        found["PV"] = found["P"] * np.exp(x) / GPA
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.005)

    check(1e-6, 300, PV=KB * 150)
    check(1e-6, 7000, PV=KB * 7000, E=-0.5 + 1.5 * KB * 7000)
    for rho, T in ((1e-6, 1e6), (1e-6, 1e8), (1, 1e7), (100, 1e8)):
        kT, V = KB * T, atomic_mass(isotope) / rho
        S = 5 + np.log(2 * V**2) + 1.5 * np.log(NUCLEAR_MASS[isotope] * (kT / (2 * np.pi)) ** 2)
        check(rho, T, PV=2 * kT, E=3 * kT, S=S, Cv=3)
    # Degenerate electrons with exchange and correlation, and a lattice with classical vibrations.
    rs, kT = (3 * atomic_mass(isotope) / (4e3 * np.pi)) ** (1 / 3), KB * 1e5
    kinetic, coulomb = 1.10495 / rs**2, -(0.458165 + 0.895929) / rs
    E = kinetic + coulomb + 0.0311 * np.log(rs) - 0.047 + 3 * kT
    check(1e3, 1e5, PV=(2 * kinetic + coulomb) / 3 + 1.5 * kT, E=E)


@pytest.mark.parametrize(
    ("isotope", "rho", "T"),
    [("D", 0.171, 20), ("D", 0.167, 20), ("D", 0.167, 22), ("H", 0.0708, 20)],
)
def test_the_principal_hugoniot_is_fluid_and_its_shock_speeds_up(isotope, rho, T):
    start = place(isotope, rho, T)
    x, y = hugoniot(isotope, start, np.geomspace(24, 1e7, 90))
    assert Source.EXTENSION not in [shipped(isotope).source(*start), *shipped(isotope).source(x, y)]
    assert (np.diff(values(isotope, x, y)["P"] / -np.expm1(x - start[0])) > 0).all()
    assert np.exp(start[0] - x[-1]) == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize(
    ("low", "high"),
    [
        pytest.param(20, 100, marks=pytest.mark.xfail(reason="our coldest rows are too soft")),
        (100, 200),
    ],
)
def test_the_hugoniot_meets_the_experiments(low, high):
    start = place("D", 0.167, 22)
    x, y = hugoniot("D", start, np.geomspace(3000, 6e4, 60))
    rows = np.genfromtxt(DATA_FOLDER / "experiment_hugoniot.csv", delimiter=",", skip_header=4)
    measured, error, P = np.nan_to_num(rows[(low < rows[:, 3]) & (rows[:, 3] < high), 1:4]).T
    ours = np.interp(P, values("D", x, y)["P"], np.exp(start[0] - x))
    assert (np.abs(ours - measured) < 0.2 + 2 * error).all()


def test_jupiters_adiabat():
    x, y = np.transpose([jupiter(P) for P in (1, 10, 30, 100, 300, 1000, 4000)])
    assert np.exp(y[0]) == pytest.approx(2075, rel=0.04)
    published = place("H", 0.072, 2075)
    assert values("H", *published)["P"] == pytest.approx(1, abs=errors("H", *published)["P"][0])
    assert Source.EXTENSION not in shipped("H").source(x, y)
    assert (np.diff(x) < 0).all()


@pytest.mark.xfail(reason="the reference equation and CCSD(T) pairs are both 7% stiffer there")
def test_jupiters_density_at_one_gigapascal():
    assert atomic_mass("H") * np.exp(-jupiter(1)[0]) == pytest.approx(0.072, rel=0.04)


def squared_misses(name):
    """The means for E and P beyond our rows, in errors. Each is about one smooth error's draw."""
    if name == "pimc":
        rows = np.loadtxt(DATA_FOLDER / "pimc_eos.csv", delimiter=",", skiprows=7)[:, [1, 3, 6, 4]]
    else:
        rows = np.loadtxt(DATA_FOLDER / "cozza2025_eos.csv", delimiter=",", skiprows=5)
        rows = rows[np.isin(rows[:, 0], [5000, 8000])][:, [1, 0, 2, 4]]
    rows = rows[shipped("H").source(*place("H", *rows.T[:2])) != Source.VARIATIONAL]
    x, y = place("H", *rows.T[:2])
    ours, error = ([f("H", x, y)[q] for q in "EP"] for f in (values, errors))
    return np.mean(((ours - rows.T[2:]) / error) ** 2, axis=1)


@pytest.mark.parametrize("name", ["pimc", "cozza"])
def test_the_errors_cover_the_misses_of_simulations_that_are_no_source(name):
    assert squared_misses(name).max() < 2**2


@pytest.mark.parametrize(
    "name",
    ["pimc", pytest.param("cozza", marks=pytest.mark.xfail(reason="too wide at 5000 K"))],
)
def test_the_errors_are_not_much_wider_than_those_misses(name):
    assert squared_misses(name).mean() > 0.4**2


def test_the_errors_are_small_in_the_gas_and_the_liquid():
    gas, liquid = at_pressure("D", BAR, 166), at_pressure("D", BAR, 20)
    assert errors("D", *gas)["P"] < 1e-3 * BAR
    assert errors("D", *liquid)["P"] < 10 * BAR
    assert errors("D", *liquid)["E"] * EV < 1e-4


@pytest.mark.parametrize(
    ("rho", "T", "source"),
    [
        (1e-5, 1e4, Source.DILUTE),
        (10, 1e6, Source.PLASMA),
        (0.12, 2000, Source.MOLECULAR),
        (1, 2500, Source.SIMULATION),
        (0.03, 4e4, Source.INTERPOLATION),
        (0.3, 100, Source.EXTENSION),
        (100, 1000, Source.EXTENSION),
    ],
)
def test_sources(rho, T, source):
    assert shipped("H").source(*place("H", rho, T)) == source


def test_the_files_are_small_and_read_back(tmp_path):
    assert sum((DATA_FOLDER / file_name(isotope)).stat().st_size for isotope in FLUIDS) < 5e6
    shipped("H").save(tmp_path / "copy.npz")
    copy = Table.load(tmp_path / "copy.npz")
    assert copy.g([3.0, 9.0]) == shipped("H").g([3.0, 9.0])
    assert copy.corrections == shipped("H").corrections
    np.testing.assert_equal(copy.own.parts, shipped("H").own.parts)
    with pytest.raises(InputError, match="H or D"):
        shipped("T")


def test_the_reader_is_light():
    code = (
        "import sys; from tfhydro.analysis.wide_range.table import shipped; shipped('D');"
        "assert not {'CoolProp', 'pyscf', 'tensorflow'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@both
def test_the_errors_cover_the_fluid_next_to_boiling(isotope):
    rng = np.random.default_rng(0)
    P, T = np.exp(rng.uniform(np.log(0.05), np.log(50), 400)), rng.uniform(21, 45, 400)
    state = EquationOfState.shipped(isotope).state(P=P * BAR, T=T, outside="nan")
    Cv, speed = PropsSI(["Cvmolar", "A"], "P", P * 1e5, "T", T, FLUIDS[isotope]).T
    for (value, error), exact in (
        (state.Cv, Cv / 2 / constants.R),
        (state.sound_speed, speed / 1e3),
    ):
        assert np.nanmax(np.abs(value - exact) / error) < 4
        assert np.nanmax(np.abs(value / exact - 1)) > 0.2 and np.nanmedian(error / value) < 0.03


def test_the_error_covers_the_relativity_that_is_left_out():
    """Jüttner's gas has E/mc² = K₁/K₂(1/θ) + 3θ − 1 for each electron, at θ = kT/mc²."""
    theta = KB * 1e8 * constants.alpha**2
    exact = (special.kve(1, 1 / theta) / special.kve(2, 1 / theta) + 3 * theta - 1) / theta + 1.5
    value, error = EquationOfState.shipped().state(rho=1e-3, T=1e8).E
    assert exact * KB * 1e8 - value == pytest.approx(error, rel=0.05)
