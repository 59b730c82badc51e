"""Each formula of the budget, against differences of the free energy that it stands for."""

import math
from dataclasses import replace

import numpy as np
import pytest
from reading import ROWS_WITH_TERMS

from tfhydro.analysis import EquationOfState, eos
from tfhydro.analysis.rows import finite_size
from tfhydro.analysis.rows.budget import budget, waves
from tfhydro.analysis.rows.fermi_gas import shell_effect
from tfhydro.analysis.rows.observations import measured, terms
from tfhydro.analysis.rows.row import Row, Term
from tfhydro.results.statistics import Estimate
from tfhydro.units import GPA, KB

NAMES = ("F", "F_excess", "E", "P", "S", "K", "Vpp", "Vep", "Vee")
ROW = Row(
    rs=1.9,
    T=3e4,
    n=14,
    isotope="D",
    twist=(0.25,) * 3,
    finite_size="rpa",
    values=dict.fromkeys(NAMES, Estimate(0.0, 0.0)),
)
VOLUME, KT = 4 / 3 * math.pi * 1.9**3, KB * 3e4


def test_waves_have_the_covariance_of_a_gaussian_process():
    x, y = np.array([0.3, 1.3, 0.3, 1.3]), np.array([9.0, 9.0, 10.0, 8.0])
    wave, along_x, along_y = waves(x, y, (2.0, 1.0))
    assert wave[0] @ wave.T == pytest.approx(np.exp([0, -1 / 8, -1 / 2, -5 / 8]), abs=1e-3)
    assert (along_x[0] @ along_x[0], along_y[0] @ along_y[0]) == pytest.approx((1 / 4, 1))


@pytest.mark.parametrize("changes", [{}, {"twist": (0, 0, 0)}, {"finite_size": None}])
def test_each_mode_moves_e_and_pv_as_the_slopes_of_its_f(changes):
    h = 0.02
    moves = [(0, 0), (h, 0), (-h, 0), (0, h), (0, -h)]
    rows = [
        replace(ROW, rs=1.9 * math.exp(a / 3), T=3e4 * math.exp(b), **changes) for a, b in moves
    ]
    for name, modes in budget(rows).parts.items():
        (F, E, PV), (larger, smaller, hot, cold) = modes[0], modes[1:, 0]
        size = 2e-3 * np.abs(modes).max()
        np.testing.assert_allclose(E, F - (hot - cold) / (2 * h), atol=size, err_msg=name)
        np.testing.assert_allclose(PV, (smaller - larger) / (2 * h), atol=size, err_msg=name)


def sizes(row):
    return {name: np.linalg.norm(x[0], axis=1) for name, x in budget([row]).parts.items()}


def test_the_sizes_are_those_that_the_docs_state():
    found, frequency = sizes(ROW), math.sqrt(4 * math.pi / VOLUME)
    plasmon = frequency * (0.5 + 1 / math.expm1(frequency / KT)) / 14
    assert found["cell_size"][0] == pytest.approx(plasmon / 4, rel=1e-4)
    assert sizes(replace(ROW, n=56))["cell_size"][0] == pytest.approx(plasmon / 16, rel=1e-4)
    assert found["basis"][0] == pytest.approx(0.001 + 0.01 * KT)
    assert sizes(replace(ROW, T=125000))["basis"][1] == pytest.approx(0.005, rel=0.02)
    # A nucleus among uniform electrons is an oscillator, with ΔF = 3 (ħω)² / 24 kT.
    assert found["quantum_nuclei"][0] == pytest.approx(3 / (3670.483 * 1.9**3) / (24 * KT))
    assert found["second_order"][0] == pytest.approx(math.hypot(0.017, 0.006, 0.017 / 2))
    shell = finite_size.shifts(ROW)["F"] - finite_size.shifts(replace(ROW, twist=(0, 0, 0)))["F"]
    for twist, share in (((0, 0, 0), 0.5), (None, 1)):
        size = sizes(replace(ROW, twist=twist))["cell_size"][0]
        assert size == pytest.approx(math.hypot(plasmon / 4, share * shell), rel=1e-4)
    size = sizes(replace(ROW, finite_size=None))["cell_size"][0]
    assert size == pytest.approx(math.hypot(plasmon / 4, finite_size.shifts(ROW)["F"]), rel=1e-4)


def test_a_dense_cells_error_holds_the_shells_that_survive_at_the_quiet_twist():
    row, kT = replace(ROW, n=54, rs=1.0, T=1e4), KB * 1e4
    free, plasmon = shell_effect(54, 1.0, kT, ROW.twist) / 54, finite_size.plasmon(54, 1.0, kT)
    assert free > plasmon / 4
    expected = math.hypot(plasmon / 4, 0.705 * free)
    assert sizes(row)["cell_size"][0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("rs", "T", "size"),
    [(1.9, 4000, 0.007), (1.9, 9000, 0.0035), (0.95, 8500, 0), (1.9, 3e4, 0), (2, 8e4, 0.0085)],
)
def test_the_unexplained_error_of_e_has_a_cold_and_a_hot_step(rs, T, size):
    cold, _, hot = budget([replace(ROW, rs=rs, T=T), ROW]).parts["unexplained"][0, 1]
    assert math.hypot(cold, hot) == pytest.approx(size, abs=1e-5)


@pytest.mark.parametrize(
    ("rs", "T", "size"), [(0.8, 5e3, 0), (1, 12000, 0.00125), (1.9, 3e4, 0.0025)]
)
def test_the_unexplained_error_of_pv_has_a_warm_step(rs, T, size):
    assert sizes(replace(ROW, rs=rs, T=T))["unexplained"][2] == pytest.approx(size, abs=2e-5)


def with_term(row, F, E, P, errors=(1e-4, 1e-4, 0.1), correlations=(0, 0, 0)):
    return replace(row, second_order=Term(*map(Estimate, (F, E, P), errors), correlations))


def test_a_known_term_is_recovered_between_the_rows_that_have_it():
    def exact(row):  # F = −0.03/rs − 0.01 kT
        F = -0.03 / row.rs
        return F - 0.01 * KB * row.T, F, F / (4 * math.pi * row.rs**3) * GPA

    cells = [replace(row, second_order=None) for row in eos(ROWS_WITH_TERMS, raw=True)]
    rows = [row if row.T == 31250 else with_term(row, *exact(row)) for row in cells]
    for best, bound in zip(eos(rows), eos(cells), strict=True):
        for name, shift, limit in zip("FEP", exact(best), (5e-4, 1e-3, 1), strict=True):
            found = best.values[name].value - bound.values[name].value
            assert found == pytest.approx(shift, abs=limit)
    after, before = (EquationOfState.fit(x).state(rs=1.9, T=31250) for x in (rows, cells))
    assert after.F.value - before.F.value == pytest.approx(exact(ROW)[0], abs=5e-4)
    assert after.budget["second_order"]["F"] == pytest.approx(0.0095, abs=1e-3)


def test_the_term_reaches_every_quantity_consistently():
    (best,) = eos(with_term(ROW, -0.03, -0.02, 4.0))
    F, F_excess, E, P, S, K, Vpp, Vep, Vee = (best.values[name].value for name in NAMES)
    assert pytest.approx((-0.03, -0.02, 4.0), rel=0.02) == (F, E, P) and F_excess == F
    assert (E - KT * S, K + Vpp + Vep + Vee) == pytest.approx((F, E))
    assert (2 * K + Vee) / (3 * VOLUME) * GPA == pytest.approx(P)
    modes = np.dstack(list(budget([with_term(ROW, -0.03, -0.02, 4.0)]).parts.values()))[0]
    covariance = modes @ modes.T
    assert best.cov_EP == pytest.approx(covariance[1, 2] * GPA / VOLUME)
    assert best.values["S"].error == pytest.approx(np.linalg.norm(modes[1] - modes[0]) / KT)
    assert best.values["F"].error > 0.015  # Half of a large term.


def test_correlated_shifts_are_weighted_as_such():
    """Where the errors of F and E are one and the same, their difference is known well."""

    def entropy_error(correlations):
        row = with_term(ROW, -0.01, -0.01, 0, (0.01, 0.01, 5), correlations)
        modes = budget([row]).parts["second_order"][0]
        return np.linalg.norm(modes[1] - modes[0])

    shared, apart, opposed, unknown = map(entropy_error, [(1, 0, 0), (0, 0, 0), (-1, 0, 0), None])
    assert shared < 0.7 * apart and apart < opposed < unknown
    covariance = terms([with_term(ROW, 0, 0, 0, (1, 2, 3), (0.1, 0.2, 0.3))]).covariance[0]
    assert covariance[[0, 0, 1], [1, 2, 2]] == pytest.approx(
        [0.2, *np.array([0.6, 1.8]) * VOLUME / GPA]
    )


def test_the_covariance_of_a_row_is_that_of_its_samples():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 100000))
    E, F, P = 2 * a, 1.5 * a + b, 30 * a + 20 * c
    series = {"F": F, "E": E, "P": P, "S": (E - F) / KT}
    values = {name: Estimate(0.0, x.std()) for name, x in series.items()}
    found = measured([replace(ROW, values=values, cov_EP=np.cov(E, P)[0, 1])]).covariance[0]
    np.testing.assert_allclose(found, np.cov([F, E, P * VOLUME / GPA]), rtol=0.02)


def test_cells_of_like_size_share_their_error():
    def correlation(n):
        modes = budget([ROW, replace(ROW, n=n)]).parts["cell_size"][:, 0]
        return modes[0] @ modes[1] / np.prod(np.linalg.norm(modes, axis=1))

    assert correlation(16) > 0.98 and 0.6 < correlation(32) < 0.8 and correlation(256) < 0.05


def test_a_term_of_a_small_cell_says_less_of_a_large_one():
    rows = [with_term(ROW, -0.015, -0.015, 0), replace(ROW, n=32)]
    small, large = budget(rows).correlation[:, 0]
    assert large / small == pytest.approx(math.exp(-0.5 * (math.log(32 / 14) / 1.5) ** 2))


def test_a_shift_with_no_error_counts_as_far_as_the_prior_does():
    unknown = (math.nan,) * 3
    shift = budget([with_term(ROW, -0.02, math.nan, math.nan, unknown)]).correlation[0, 0]
    prior = 0.017**2 + 0.006**2
    assert shift == pytest.approx(-0.02 * prior / (prior + 0.017**2), rel=1e-3)


def test_an_entropy_stands_in_for_the_free_energy():
    values = {"E": Estimate(-0.3, 0.003), "P": Estimate(100, 1), "S": Estimate(12, 0.004 / KT)}
    found = measured([replace(ROW, values=values)])
    assert (found.values[0, 0], found.covariance[0, 0, 0]) == pytest.approx((-0.3 - 12 * KT, 25e-6))
