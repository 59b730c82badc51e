"""The fitted free energy, against a free energy whose derivatives are taken by differences."""

import itertools
import math
from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
from reading import ROWS_WITH_TERMS
from scipy import constants

from tfhydro.analysis import EquationOfState, eos, hugoniot, isentrope
from tfhydro.analysis.free_energy.state import STATE_QUANTITIES
from tfhydro.analysis.rows.bulk import measurement
from tfhydro.analysis.rows.reading import read_table
from tfhydro.analysis.rows.row import Row
from tfhydro.analysis.rows.sources import REFERENCE_DATA
from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.results.statistics import Estimate
from tfhydro.units import GPA, KB

MASS = 2.014101778 * constants.m_u
HARTREE = constants.physical_constants["Hartree energy"][0]


def free_energy(V, T):
    """Ideal nuclei, a cold curve, and a level that fills with heat: unlike the fit's baseline."""
    kT = KB * T
    levels = -0.9 * kT * np.log1p(0.4 * V * kT**0.5 * np.exp(-0.15 / kT))
    return -kT * (np.log(V * kT**1.5) + 10.6) - 0.5 + 9 / V**2 + 0.2 / V + levels


def exact(rs, T):
    def slope(f, V, T, dV=0.0, dT=0.0):
        return (f(V * (1 + dV), T * (1 + dT)) - f(V * (1 - dV), T * (1 - dT))) / (
            2 * (V * dV + T * dT)
        )

    def P(V, T):
        return -slope(free_energy, V, T, dV=1e-4)

    def E(V, T):
        return free_energy(V, T) - T * slope(free_energy, V, T, dT=1e-4)

    V = 4 / 3 * np.pi * rs**3
    F, Cv, P_T = free_energy(V, T), slope(E, V, T, dT=1e-3), slope(P, V, T, dT=1e-3)
    squared = V**2 * (T * P_T**2 / Cv - slope(P, V, T, dV=1e-3)) * HARTREE / MASS
    found = {"F": F, "E": E(V, T), "P": P(V, T) * GPA, "S": (E(V, T) - F) / (KB * T), "Cv": Cv / KB}
    return found | {"sound_speed": np.sqrt(squared) / 1e3, "gruneisen": V * P_T / Cv}


def noisy_rows(seed, names="FEP", scatter=0.0, noise=1.0):
    rng, rows = np.random.default_rng(seed), []
    for rs, T in itertools.product((1.5, 1.75, 2.0, 2.3), np.geomspace(8e3, 2.5e5, 6)):
        true, errors = exact(rs, T), {"F": 3e-4 * noise, "E": 6e-4 * noise, "P": noise}
        values = {k: Estimate(true[k] + errors[k] * rng.normal(), errors[k]) for k in names}
        values["E"] = values["E"]._replace(value=values["E"].value + scatter * rng.normal())
        rows.append(Row(rs=rs, T=T, values=values, isotope="D"))
    return rows


@pytest.fixture(scope="module")
def fits():
    return [EquationOfState.fit(noisy_rows(seed, scatter=0.002 * (seed % 2))) for seed in range(6)]


@pytest.fixture(scope="module")
def shipped():
    return EquationOfState.fit("shipped")


def bounds(fit):
    """Its rows without their second-order terms."""
    return [replace(measurement(row), second_order=None) for row in fit.rows]


def test_every_derivative_is_recovered_within_its_error(fits):
    rng = np.random.default_rng(0)
    rs, T = rng.uniform(1.5, 2.3, 40), np.exp(rng.uniform(*np.log([8e3, 2.5e5]), 40))
    true, states = exact(rs, T), [fit.state(rs=rs, T=T) for fit in fits]
    for name in STATE_QUANTITIES:
        values, errors = np.transpose([getattr(state, name) for state in states], (1, 0, 2))
        assert 0.5 < np.sqrt(np.mean(((values - true[name]) / errors) ** 2)) < 1.4, name
        assert np.median(errors / np.abs(true[name])) < 0.03, name


def test_rows_left_out_are_predicted_as_often_as_they_should_be(fits, shipped):
    surprises = np.abs([fit.free_energy.surprises for fit in fits])
    assert 0.62 < np.mean(surprises < 1) < 0.76 and 0.92 < np.mean(surprises < 2) < 0.99
    assert 0.5 < np.mean(np.abs(shipped.free_energy.surprises) < 1) < 0.9
    assert not shipped.problems and not any(fit.problems for fit in fits)


def test_the_surprise_of_a_row_is_that_of_a_fit_without_it(fits):
    rows = list(fits[0].rows)
    row = rows.pop(9)
    found, own = EquationOfState.fit(rows).state(rs=row.rs, T=row.T).P, row.values["P"]
    surprise = (own.value - found.value) / math.hypot(own.error, found.error)
    assert surprise == pytest.approx(fits[0].free_energy.surprises[9, 2], abs=0.3)


def test_a_table_of_e_and_p_gives_all_but_a_constant():
    fit = EquationOfState.fit(noisy_rows(1, names="EP"))
    rs, T = np.array([1.6, 2.1]), np.array([2e4, 1e5])
    with pytest.warns(TfhydroWarning, match="S lacks a constant"):
        state = fit.state(rs=rs, T=T)
    true = exact(rs, T)
    assert np.isnan([state.F.error, state.S.error]).all() and not fit.absolute_entropy
    assert np.diff(state.S.value) == pytest.approx(np.diff(true["S"]), abs=0.03)
    assert (np.abs(state.Cv.value - true["Cv"]) < 3 * state.Cv.error).all()


def test_a_poor_fit_is_reported():
    rows = noisy_rows(0)
    wrong = [
        replace(r, values=r.values | {"P": Estimate(1.5 * r.values["P"].value, 1)}) for r in rows
    ]
    with pytest.warns(TfhydroWarning, match="the fit is poor"):
        assert "PV differs" in " ".join(EquationOfState.fit(wrong).problems)
    rows[9] = replace(
        rows[9], values=rows[9].values | {"E": Estimate(rows[9].values["E"].value + 0.02, 6e-4)}
    )
    with pytest.warns(TfhydroWarning, match="E at rs = 1.75, .* standard errors"):
        EquationOfState.fit(rows)


def test_what_cannot_be_fitted_or_answered_is_refused(shipped):
    for options in ({"rho": 0.1}, {"rs": 0.7}, {"P": 9e4}, {"rho": -1}, {"rs": [1.9, math.nan]}):
        with pytest.raises(InputError, match="outside the data: at 62500 K they span"):
            shipped.state(T=62500, **options)
    with pytest.raises(InputError, match="they span T = 5000 to 500000 K"):
        shipped.state(rho=0.8, T=0)
    with pytest.raises(InputError, match="one of rho and rs"):
        shipped.state(rho=0.8, rs=2, T=4e4)
    gas = [replace(r, system="electron_gas", isotope=None, fixed_nuclei=True) for r in shipped.rows]
    for solver in (EquationOfState.fit, hugoniot):
        with pytest.raises(InputError, match="electron gas"):
            solver(gas)


def test_one_state_is_the_same_however_it_is_asked_for(shipped):
    one = shipped.state(rho=0.8, T=4e4)
    many = shipped.state(P=[[one.P.value], [170.0]], T=[3.9e4, 4e4])
    assert many.rho.shape == (2, 2) and many.rho[0, 1] == pytest.approx(0.8)
    assert many.Cv.error[0, 1] == pytest.approx(one.Cv.error)
    assert math.hypot(*(part["P"] for part in one.budget.values())) == pytest.approx(one.P.error)
    light = EquationOfState.fit("shipped", isotope="H").state(rs=one.rs, T=4e4)
    assert pytest.approx(one.P.value, rel=1e-4) == light.P.value
    assert light.sound_speed.value / one.sound_speed.value == pytest.approx(1.41367, rel=1e-3)
    assert one.S.value - light.S.value == pytest.approx(1.5 * math.log(1.999), rel=1e-3)


def test_the_shipped_fit_is_stable_and_its_table_is_current(shipped):
    y = np.linspace(math.log(8e3), math.log(2.5e5), 50)
    state = shipped.state(
        rho=shipped.density(np.linspace(*shipped.region.span(y, 0), 20)), T=np.exp(y)
    )
    assert (state.Cv.value > 1.48).all() and (np.diff(state.P.value, axis=0) < 0).all()
    index = read_table(resources.files("tfhydro.weights") / "eos/index.csv")
    rows = {row.labels["name"]: row for row in index}
    names = [row.labels["name"] for row in shipped.rows]
    assert sorted(rows) == sorted(names)
    fresh = eos([rows[name] for name in names])
    for name in ("F", "E", "P", "P_err", "second_order_F"):
        np.testing.assert_allclose(eos("shipped")[name], fresh[name], rtol=1e-7)


def test_shocks_conserve_mass_momentum_and_energy(shipped):
    second = hugoniot(shipped, reshock=80)
    assert pytest.approx(80) == second.first_shock.P and second.rho0 == pytest.approx(
        second.first_shock.rho
    )
    for curve in (
        hugoniot(shipped, T=[2e4, 1e5]),
        second,
        hugoniot(REFERENCE_DATA / "pimc_eos.csv"),
    ):
        assert curve.points
        for p in curve.points:
            assert p.rho * (p.Us - p.up) == pytest.approx(curve.rho0 * p.Us)
            assert pytest.approx(curve.rho0 * p.Us * p.up, rel=1e-6) == p.P - curve.P0
            heat = (p.P + curve.P0) / 2 * (1 / curve.rho0 - 1 / p.rho) * 1e6 * MASS / HARTREE
            assert pytest.approx(heat, rel=1e-6) == p.E - curve.E0
    weak, ahead = second.points[0], shipped.state(rho=second.rho0, T=second.first_shock.T)
    assert weak.Us == pytest.approx(ahead.sound_speed.value, rel=0.03)
    assert weak.compression_error < 0.005


def test_the_errors_of_paths_match_the_scatter_between_tables(fits):
    def found(fit):
        first = hugoniot(fit, T=5e4, E0=-0.55).points[0]
        second = hugoniot(fit, reshock=100, E0=-0.55)
        path = isentrope(fit, rs=2, T=3e4).points
        rho, _, T, T_error, *_ = np.transpose(path)
        return [
            (first.compression, first.compression_error),
            (first.Us, first.Us_error),
            (second.first_shock.compression, second.first_shock.compression_error),
            (np.interp(1.3, rho, T), np.interp(1.3, rho, T_error)),
        ]

    values, errors = np.transpose([found(fit) for fit in fits])
    ratios = values.std(axis=1, ddof=1) / np.sqrt((errors**2).mean(axis=1))
    assert ((ratios > 0.35) & (ratios < 1.7)).all(), ratios


def test_an_isentrope_keeps_the_true_entropy(fits):
    curve = isentrope(fits[0], rs=2, T=3e4)
    _, rs, T, *_ = np.transpose(curve.points)
    assert rs.max() > 2.29 and rs.min() < 1.51 and 3e4 in T
    np.testing.assert_allclose(exact(rs, T)["S"], exact(2.0, 3e4)["S"], atol=0.02)


def test_a_start_on_an_isotherm_is_not_returned_as_a_shock():
    rows = [row for row in bounds(EquationOfState.fit(ROWS_WITH_TERMS)) if row.rs >= 1.86]
    (first,) = (point for point in hugoniot(rows).points if point.T == 31250)
    start = {"rho0": round(first.rho, 2), "E0": round(first.E, 3), "P0": round(first.P)}
    for curve in (hugoniot(rows, **start), hugoniot(EquationOfState.fit(rows), T=31250, **start)):
        assert not curve.points
        assert any("31250 K: no shock" in str(gap) for gap in curve.unbracketed)
