"""Look-ups, shocks and releases over the shipped table's whole range, and on a user's fit."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import command
from scipy import integrate
from scipy.interpolate import NdBSpline

from tfhydro.analysis import EquationOfState, hugoniot, isentrope, release
from tfhydro.analysis.free_energy.mesh import ORDERS
from tfhydro.analysis.free_energy.spline import Spline
from tfhydro.analysis.free_energy.state import STATE_QUANTITIES
from tfhydro.analysis.rows.reading import read_table
from tfhydro.analysis.rows.sources import SHIPPED
from tfhydro.analysis.wide_range.table import shipped
from tfhydro.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:this differs from")
SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.fixture(scope="module")
def own():
    return EquationOfState.fit("shipped")


def spread(count, rho, T):
    rng = np.random.default_rng(0)
    return {k: np.exp(rng.uniform(*np.log(ends), count)) for k, ends in (("rho", rho), ("T", T))}


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000))
def test_the_spline_has_scipys_derivatives(seed):
    rng = np.random.default_rng(seed)
    knots = [np.pad(np.cumsum(rng.uniform(0.1, 1, 9)), 5, "edge") for _ in "xy"]
    g = NdBSpline(tuple(knots), rng.normal(size=(13, 13)), 5)
    x, y = (np.append(rng.uniform(t[0], t[-1], 20), t[[0, 7, -1]]) for t in knots)
    a, ax, ay, axx, axy, ayy = (g(np.c_[x, y], nu=order) for order in ORDERS)
    exact = np.exp(y) * [a, ax, a + ay, axx, ax + axy, a + 2 * ay + ayy]
    np.testing.assert_allclose(Spline(g).jets(x, y), exact, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    ("table", "rho", "T"),
    [
        ("D", (1e-6, 1e3), (20, 1e8)),
        ("H", (1e-6, 1e3), (20, 1e8)),
        ("H", (0.01, 0.1), (20, 40)),
        ("own", (0.52, 2.45), (8000, 2.5e5)),
    ],
)
def test_every_inverse_returns_the_state_that_it_came_from(table, rho, T, own):
    eos = own if table == "own" else EquationOfState.shipped(table)
    state = eos.state(**spread(3000, rho, T), errors=False)
    known = {"rho": state.rho, "T": state.T} | {q: getattr(state, q).value for q in "PES"}
    assert (fluid := state.source != "extension").mean() > 0.2
    for pair in ("rho E", "rho S", "P T", "P S"):
        found = eos.state(**{name: known[name] for name in pair.split()}, errors=False)
        np.testing.assert_allclose([found.rho, found.T], [state.rho, state.T], rtol=1e-6)
        np.testing.assert_allclose(found.rho[fluid], state.rho[fluid], rtol=1e-8)
        np.testing.assert_allclose(found.T[fluid], state.T[fluid], rtol=1e-8)


def test_pressure_and_entropy_find_the_rows_at_the_edges(own):
    rows = read_table(SHIPPED)
    state = own.state(rs=[row.rs for row in rows], T=[row.T for row in rows], errors=False)
    found = own.state(P=state.P.value, S=state.S.value, errors=False)
    np.testing.assert_allclose([found.rho, found.T], [state.rho, state.T], rtol=1e-8)


def test_differences_of_f_give_p_e_and_s():
    eos, at, h = EquationOfState.shipped(), spread(500, (2e-6, 900), (45, 9e7)), 1e-4

    def F(rho=0.0, T=0.0):
        return eos.state(rho=at["rho"] * np.exp(rho), T=at["T"] * np.exp(T), errors=False).F.value

    state, kT = eos.state(**at, errors=False), at["T"] * 3.166811563e-6
    PV = state.P.value * 4 / 3 * np.pi * state.rs**3 / 29421.0157
    np.testing.assert_allclose((F(rho=h) - F(rho=-h)) / (2 * h), PV, rtol=1e-5)
    np.testing.assert_allclose((F(T=-h) - F(T=h)) / (2 * h * kT), state.S.value, atol=1e-4)
    np.testing.assert_allclose(F() + kT * state.S.value, state.E.value, atol=1e-6)


def test_states_outside_are_refused_or_marked():
    eos, asked = EquationOfState.shipped(), {"rho": [0.8, 0.05, 1e4, -1], "T": [4e4, 20, 4e4, 1e3]}
    full, fast = (eos.state(**asked, errors=errors, outside="nan") for errors in (True, False))
    assert list(full.inside) == [True, False, False, False] == list(np.isfinite(full.P.error))
    assert list(fast.source) == ["variational", "extension", "", ""]
    assert list(fast.inside) == [True, True, False, False] == list(np.isfinite(fast.P.value))
    assert fast.P.value[0] == full.P.value[0] and np.isnan(fast.P.error).all()
    assert eos.state(rho=[], T=[]).P.error.shape == (0,)
    assert not eos.state(rho=1e4, E=np.nan, outside="nan").inside
    for options, words in (
        ({"rho": 0.05, "T": 20}, "liquid with vapour"),
        ({"rho": 1e4, "T": 1e6, "errors": False}, "outside the data: at 1e.06 K"),
        ({"rho": 0.171, "E": -0.7, "errors": False}, "at this density they span E"),
        ({"P": 1e20, "S": 10}, "outside the data"),
        ({"P": 1, "E": 0}, "P with T or S"),
        ({"rho": [1, 2], "T": [1e4] * 3}, "shapes"),
        ({"rho": 1, "T": 1e4, "outside": "clip"}, "'nan' or 'extend'"),
    ):
        with pytest.raises(InputError, match=words):
            eos.state(**options)


@pytest.mark.parametrize("isotope", "HD")
def test_every_bound_that_a_refusal_names_is_accepted(isotope):
    eos = EquationOfState.shipped(isotope)
    assert eos.state(rho=[1e-6, 1e-6, 1e3], T=[20, 1e8, 1e8]).inside.all()
    for T in np.geomspace(20, 1e8, 25):
        for name, *ends in re.findall(r"(rho|rs|P) = (\S+) to ([-+\de.]+)", eos.extent(T)):
            eos.locate(T=T, **{name: np.array(ends, float)})
    for rho in (1e-6, 0.01, 0.171, 3, 1e3):
        for name in "ES":
            with pytest.raises(InputError) as refusal:
                eos.state(rho=rho, **{name: -5})
            ends = re.search(r"span . = (\S+) to (\S+)", str(refusal.value)).groups()
            eos.locate(rho=rho, **{name: np.array(ends, float)})


def test_where_our_rows_rule_the_budget_is_their_fits(own, monkeypatch):
    """It was stored by another machine, whose fit may round a scatter the other way."""
    at = spread(300, (0.52, 2.45), (8100, 2.48e5))
    joined, alone = EquationOfState.shipped().state(**at), own.state(**at)
    assert set(joined.source) == {"variational"} and not joined.budget["other_sources"]["P"].any()
    for part, errors in alone.budget.items():
        for name in "FEPS":
            gaps = (joined.budget[part][name] - errors[name]) / getattr(alone, name).error
            assert np.abs(gaps).max() < 0.02
    monkeypatch.setattr(own.free_energy, "uncertainty", shipped("D").own)
    for part, errors in own.state(**at).budget.items():
        for name in "FEPS":
            np.testing.assert_allclose(joined.budget[part][name], errors[name], rtol=1e-6)


def test_many_states_have_the_errors_of_each_alone():
    eos = EquationOfState.shipped()
    many = eos.state(**spread(20000, (0.2, 0.9), (6e3, 2e4)))
    few = eos.state(rho=many.rho[:30], T=many.T[:30])
    for name in STATE_QUANTITIES:
        np.testing.assert_allclose(getattr(many, name).error[:30], getattr(few, name).error, 0.05)


@pytest.mark.parametrize("pair", ["--rho 0.8 --E -0.3", "--rs 2 --S 12", "--P 200 --S 12"])
def test_the_commands_take_any_pair(pair):
    status, report, _ = command("state", *pair.split())
    assert status == 0 and report["source"] == "variational"
    again = EquationOfState.shipped().state(rho=report["rho"], T=report["T"])
    name, value = pair.split()[2:]
    assert getattr(again, name[2:]).value == pytest.approx(float(value))
    assert command("isentrope", *pair.split())[1]["T0"] == pytest.approx(report["T"])


@pytest.mark.parametrize(
    ("isotope", "start"),
    [
        ("D", {"P0": 1e-4}),
        ("H", {"P0": 1e-4}),
        ("H", {"P0": 0.5, "T0": 300}),
        ("D", {"rho0": 1e-3, "T0": 300}),
    ],
)
def test_a_weak_shock_is_a_sound_wave_and_a_strong_one_compresses_fourfold(isotope, start):
    eos = EquationOfState.shipped(isotope)
    curve = hugoniot(eos, **start)
    ahead = eos.state(rho=curve.rho0, T=start.get("T0", 20))
    (weak, next_weakest), strong = curve.points[:2], curve.points[-1]
    slope = (next_weakest.Us - weak.Us) / (next_weakest.up - weak.up)
    assert weak.Us - slope * weak.up == pytest.approx(ahead.sound_speed.value, rel=0.02)
    assert strong.T == 1e8 and strong.compression == pytest.approx(4, abs=0.01)
    assert pytest.approx(start.get("P0", curve.P0)) == curve.P0 and weak.compression_error < 0.01


def test_an_initial_state_is_given_one_way():
    with pytest.raises(InputError, match="with T0 the table gives"):
        hugoniot(T0=300, E0=-0.5)
    with pytest.raises(InputError, match="solid"):
        hugoniot(T0=30, rho0=2)
    assert hugoniot(T=1e4, E0=-0.58).E0 == -0.58


def test_a_release_keeps_its_entropy_and_gains_riemanns_speed(tmp_path):
    eos, curve = EquationOfState.shipped(), release(P=100)
    rho, _, T, _, P, _, up, up_error = np.transpose(curve.points)
    assert (P[0], up[0]) == pytest.approx((100, curve.first_shock.up)) and rho[-1] < 1e-5
    assert np.ptp(S := eos.state(rho=rho, T=T).S.value) < 1e-8
    x = np.linspace(np.log(rho[0]), np.log(rho[-1]), 2000)
    c = eos.state(rho=np.exp(x), S=S[0], errors=False).sound_speed.value
    assert up[-1] - up[0] == pytest.approx(-integrate.trapezoid(c, x), rel=2e-3)
    assert up_error[0] == pytest.approx(curve.first_shock.up_error) and up_error[-1] > up_error[0]
    files = "--out", tmp_path / "r.csv", "--plot", tmp_path / "r.png"
    status, report, _ = command("hugoniot", "--release", 100, *files)
    assert status == 0 and report["points"][5] == pytest.approx(curve.points[5]._asdict())
    assert command("hugoniot", "--release", 100, "--reshock", 50)[0] == 2


def test_an_isentropes_error_vanishes_at_its_start_and_grows_inwards():
    curve = isentrope(EquationOfState.shipped("H"), P=1e-4, T=166)
    errors = {point.T: point.T_error / point.T for point in curve.points}
    assert errors[166] < 1e-9 and 0.02 < next(e for T, e in errors.items() if T > 1e4) < 0.3


def run_script(name, *arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(SCRIPTS / name), run_name="__main__")
    return capsys.readouterr().out


def test_the_piston_drives_the_hugoniots_shock(monkeypatch, capsys):
    out = run_script("piston.py", monkeypatch=monkeypatch, capsys=capsys)
    found, expected = map(float, re.search(r"shock: (\S+) GPa.* (\S+) GPa", out).groups())
    assert found == pytest.approx(expected, rel=0.005)
    (dense, before), (thin, after) = np.array(re.findall(r": (\S+) g/cm3.*S = (\S+)", out), float)
    assert thin < 0.4 < 0.7 < dense and after == pytest.approx(before, abs=0.02)


def test_the_example_follows_jupiters_adiabat(monkeypatch, capsys, tmp_path):
    out = run_script(
        "jupiter.py", "--out", tmp_path / "a.png", monkeypatch=monkeypatch, capsys=capsys
    )
    rows = {
        float(P): (float(rho), float(T)) for P, rho, T, *_ in map(str.split, out.splitlines()[1:])
    }
    assert rows[1][1] == pytest.approx(2075, rel=0.04) and 4000 in rows
    assert (tmp_path / "a.png").stat().st_size > 10000


def test_an_isentrope_leaves_no_gap_where_molecules_break():
    rho = [point.rho for point in isentrope(EquationOfState.shipped("H"), P=1e-4, T=166).points]
    assert 0 < np.diff(np.log(rho)).min() < np.diff(np.log(rho)).max() < 0.12 and rho[-1] > 100
