"""The estimators of the correction, on exactly solved models."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal, special, stats

from tfhydro.errors import RunError, TfhydroWarning, recorded_warnings
from tfhydro.physics.system import System
from tfhydro.results.result import SecondOrder
from tfhydro.results.thermodynamics import ideal_free_energy
from tfhydro.units import GPA, KB
from tfhydro.variational.paths import Probes, Spread, Steps, Traced
from tfhydro.variational.relaxing import Relaxed, limited_solution
from tfhydro.variational.reweighting import Reweighting
from tfhydro.variational.second_order import _costs, second_order
from tfhydro.variational.states import STRETCH, States, along_paths
from tfhydro.variational.thermal import cost, lag_weights, price, response

pytestmark = pytest.mark.filterwarnings("ignore::tfhydro.TfhydroWarning")

TAU, KT, ATOMS, RS = 0.1, 0.1, 20, 1.5
CELL = System("hydrogen", ATOMS, RS, KT / KB, ATOMS, False, "D", (0, 0, 0))
UNITS = np.array([1, 1, GPA / (4 * np.pi * RS**3)]) / ATOMS
"""From F, E and -∂F/∂ ln L of the cell."""


def slope(function, x, h=1e-3):
    return (function(x + h) - function(x - h)) / (2 * h)


def values(found):
    return np.array([x.value for x in found.corrected.values()]) / UNITS


def states_of(label, log_p, energy, slopes, lagged=None, moments=None):
    count = len(label)
    return States(
        label=label,
        log_p=np.c_[log_p, 0 * log_p],
        nuclei=np.zeros((count, 1, 1)),
        controls=np.zeros((count, 1)),
        failed=np.zeros(count),
        energy=energy + np.zeros((count, 4)),
        slope=slopes + np.zeros((count, 4)),
        lagged=np.zeros((count, 2, 4)) if lagged is None else lagged,
        moments=np.tile(mode(1e-12, 1) if moments is None else moments, (count, 1, 1, 1)),
        acceptance=np.ones(count),
    )


def mode(variance, rate):
    return np.reshape([variance, variance * rate, variance, variance * rate, 0], (5, 1, 1))


def test_the_mean_over_every_group_is_the_expansion_of_an_exact_free_energy():
    """Two states of probability 2/3 and 1/3, each with a missed energy and a slope in ln L."""
    log_p, missed, slopes = np.log([2 / 3, 1 / 3]), np.array([0.1, -0.05]), np.array([1.1, 0.4])
    energy = 0.7 - KT * log_p + missed

    def exact(x):
        weights = special.softmax(log_p - x * missed / KT)
        F = 0.7 - KT * special.logsumexp(log_p - x * missed / KT)
        return np.array([F, weights @ energy, -weights @ slopes])

    second = slope(lambda x: slope(exact, x), 0)
    series = exact(0) + slope(exact, 0) + second / 2 * [1, 0, 0]
    i = np.ravel(list(itertools.product([0, 0, 1], repeat=8)))
    states = states_of(i, log_p[i], energy[i, None], slopes[i, None])
    np.testing.assert_allclose(values(second_order(states, TAU, CELL)), series, rtol=1e-4)


@pytest.mark.parametrize("moving", [False, True])
def test_E_and_P_are_the_slopes_of_one_states_F(moving):
    """In a larger cell rates fall as 1/L², the residual's variance too, and U stays.

    The lags' weights give the slope of the gain, which is 0.3, within a tenth.
    """

    def found(kT, L):
        system = System("hydrogen", ATOMS, RS * L, kT / KB, ATOMS, moving, "D", (0, 0, 0))
        lagged = np.outer([0.9, 0.3], np.exp(-4 / L**2 * 0.002 * np.arange(2000))) / L**2
        lagged, log_p = np.tile(lagged, (16, 1, 1)), np.full(16, -3 * ATOMS * np.log(system.L))
        states = states_of(0 * log_p, log_p * moving, 2 / L, -2 / L, lagged, mode(0.8, 0.3 / L**2))
        return second_order(states, 0.002, system)

    (F, E, virial), parts = values(found(KT, 1)), found(KT, 1).parts
    assert pytest.approx(slope(lambda b: b * values(found(1 / b, 1))[0], 1 / KT), abs=0.025) == E
    assert virial == pytest.approx(-slope(lambda L: values(found(KT, L))[0], 1), abs=0.05)
    gain, overlap = response(np.array(4.0), 1 / KT)[0], price(np.array(0.3), 1 / KT)[0]
    exact = {"thermal": 0.8 * overlap, "within": -0.9 * gain, "phase": -0.3 * gain, "between": 0}
    assert {k: ATOMS * x.value for k, x in parts.items()} == pytest.approx(exact, rel=0.02)
    ideal = moving * ATOMS * ideal_free_energy(ATOMS, RS, KT / KB, "D")
    assert pytest.approx(2 + ideal + sum(exact.values()), abs=0.006) == F


@given(st.floats(0.05, 20), st.floats(0.01, 100))
def test_the_response_is_an_oscillators(omega, beta):
    """A force f lowers F by f²/2ω², and ⟨x²⟩ = coth(βω/2)/2ω relaxes at the rate 1/2⟨x²⟩."""
    variance = 1 / (2 * omega * np.tanh(beta * omega / 2))
    rates = np.array([1 / (2 * variance)])
    g, slope = response(rates, beta)[:, 0]
    assert variance * g == pytest.approx(1 / (2 * omega**2))
    ends = [b * response(rates, b)[0, 0] for b in (beta * 1.0001, beta * 0.9999)]
    assert slope == pytest.approx(np.subtract(*ends) / (2e-4 * beta), rel=1e-5)


@given(st.floats(0.05, 5), st.floats(0, 6))
def test_the_weights_of_the_lags_give_the_response(rate, log_beta):
    found = lag_weights(10**5, 0.01, 10**log_beta) @ np.exp(-rate * 0.01 * np.arange(10**5))
    misses = np.abs(found / response(np.array([rate]), 10**log_beta)[:, 0] - 1)
    assert (misses < ([0.02, 0.1] if log_beta < 5 else 0.002)).all()


@pytest.mark.parametrize("beta", [0.5, 2, 5])
def test_the_price_is_the_entropy_that_an_oscillators_overlapping_states_lose(beta):
    x = np.diag(np.sqrt(np.arange(1, 80) / 2), 1)
    p, states = special.softmax(-beta * np.arange(80)), linalg.expm(0.003 * (x + x.T))
    states /= np.linalg.norm(states, axis=0)
    lost = (
        special.entr(p).sum() - special.entr(linalg.eigvalsh(states * p @ states.T).clip(0)).sum()
    )
    variance = 0.5 / np.tanh(beta / 2)
    assert cost(mode(0.003**2 * variance, 0.5 / variance), beta)[0] == pytest.approx(
        lost / beta, rel=2e-3
    )


@given(st.floats(0.25, 1.3), st.floats(0.25, 1.3), st.floats(-0.4, 0.4))
def test_the_classical_cost_is_the_relative_entropy_of_narrowed_gaussians(r, s, mixing):
    """2U = -(1/r - 1) x²/2 for two unit Gaussians, in terms that mix the two."""
    ratios, rates, mix = np.array([r, s]), np.array([1.0, 7.0]), [[1 - mixing, 0], [mixing, 1]]
    u = -(1 / ratios - 1) / 4 - 1e-4
    plain = [2 * u**2, 2 * u**2 * rates]
    moments = [plain[0] * ratios**2, plain[1] * ratios, *plain, 8 * (u * ratios) ** 3]
    exact = 0.5 * (ratios - 1 - np.log(ratios)).sum()
    found = cost(np.array([mix @ np.diag(x) @ np.transpose(mix) for x in moments]), 1e-4) * 1e-4
    assert found[0] == pytest.approx(exact, rel=0.01, abs=1e-3) and abs(found[1]) < 1e-3


def toy(seed, states=256, spread=0.1, rate=2.0, size=0.3, acceptance=1.0, strides=12):
    """E_loc = w + size u + i v/4, for modes u and v and a state's mean F_loc w = spread ln p.

    U has the one term f = u/2 + (u² - 1)/10. A larger cell adds 2w + u to E_loc for each ln L,
    0.7u - 0.4iv to ln ψ, and 0.6f to U. The thermal force is 0.05u.
    """
    rng, steps, decay = np.random.default_rng(seed), 8 * strides, np.exp(-rate * TAU)
    log_p, moved = (
        rng.normal(size=states) * bool(spread),
        rng.random((states, 4, steps)) < acceptance,
    )
    kicks = rng.normal(size=(2, states, 4, steps + 1)) * np.r_[1, [(1 - decay**2) ** 0.5] * steps]
    u, v = np.take_along_axis(signal.lfilter([1], [1, -decay], kicks), moved.cumsum(2)[None], 3)
    w, zero, a, b = spread * log_p[:, None, None], 0 * u, u[..., 7::8, None], v[..., 7::8, None]
    energy = np.stack([w - KT * log_p[:, None, None] + size * u, v / 4], axis=-1)
    h = np.array([0, STRETCH, -STRETCH])
    real = (energy[:, :, 7::8, :1] - 3 + h * (2 * w[..., None] + a) + 3 * h / (1 + h)) * (
        1 + h
    ) ** 2
    probes = Probes((), np.stack([0.7 * h * a, np.pi - 0.4 * h * b], -1), real[..., None], ())
    one = np.ones((1, 1))
    spread = Spread(a / 2 + (a * a - 1) / 10, np.ones((states, 1, 1)))
    traced = Traced(
        Steps(energy - [3, 0], zero + 3, zero, u / 20, moved), probes, spread, spread, ()
    )
    found = along_paths(traced, Relaxed(one[0], 0.6 * one[0], one, one[0], one, TAU, 2))
    return states_of(log_p, log_p, 0, 0)._replace(**found)


@given(curvature=st.floats(-0.02, 3) | st.just(-0.03 + 1e-9))
def test_a_solution_is_damped_only_where_it_would_pass_its_limit(curvature):
    metric = np.diag([4.0, 2.0])
    x = limited_solution(metric * [1, curvature], metric, metric @ [0.1, 0.2], limit=1)
    least = np.array([0.1, 0.2]) / [1.03, curvature + 0.03]
    if least @ metric @ least < 1:
        np.testing.assert_allclose(x, least)
    else:
        assert 0.2 < x @ metric @ x < 1
        assert (x > 0).all()


@pytest.mark.parametrize("acceptance", [1, 0.7])
def test_short_paths_give_each_states_moments_without_bias(acceptance):
    states = toy(0, 6000, spread=0, acceptance=acceptance, strides=6)
    pulay = 2 * (0.7 * 0.3 - 0.4 / 4 + 0.6 / 2 / 20)
    assert states.slope.mean() == pytest.approx(pulay, abs=0.012)
    # The third cumulant of au + b(u² - 1) is 6a²b + 8b³.
    np.testing.assert_allclose(states.moments.mean(0).ravel(), [0.27, 1, 0.27, 1, 0.158], atol=0.01)
    lags, decay = np.arange(32), np.exp(-2 * TAU)
    exact = (1 - acceptance + acceptance * decay) ** lags - (1 - acceptance) ** lags * (lags > 0)
    np.testing.assert_allclose(
        states.lagged.mean(0), np.outer([0.35**2, 1 / 16], exact), atol=0.005
    )
    within = second_order(states, TAU, CELL).parts["within"].value * ATOMS
    assert within == pytest.approx(-(0.35**2) * response(np.array(2.0), 1 / KT)[0], rel=0.05)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, []),
        ({"spread": 0.5}, ["too large"]),
        ({"size": 1.0, "rate": 4}, ["too poor"]),
        ({"rate": 0.05, "size": 0.15}, ["too short"]),
    ],
)
def test_warnings(options, words):
    with recorded_warnings() as said:
        second_order(toy(0, **options), TAU, CELL)
    assert len(said) == len(words) and all(a in b for a, b in zip(words, said, strict=True))


def test_failed_states_are_counted_and_only_groups_that_are_not_finite_are_left_out():
    states = toy(0, states=128)
    rest = second_order(States(*(x[16:] for x in states)), TAU, CELL)
    states.failed[[3, 20, 90]], states.lagged[3, 1, 1], states.slope[9, 2] = True, np.nan, np.inf
    with pytest.warns(TfhydroWarning, match="4 states"):
        found = second_order(states, TAU, CELL)
    assert (found.failed_states, found.states, found.corrected) == (4, 112, rest.corrected)
    assert SecondOrder.from_dict(found.to_dict()) == found
    assert second_order(States(*(x[:32] for x in states)), TAU, CELL).correlations is None
    with pytest.raises(RunError, match="not finite"):
        second_order(States(*(x[:24] for x in states)), TAU, CELL)


def test_noise_biases_nothing_and_the_errors_match_the_scatter_over_seeds():
    """For a Gaussian ln p the series is exact: the weights move its mean by -spread/kT."""

    def run(seed):
        rng = np.random.default_rng(seed)
        log_p, (a, b) = rng.normal(size=256), 0.3 * rng.normal(size=(2, 256, 4))
        states = states_of(log_p, log_p, 0.05 * log_p[:, None] + a, 0.4 * log_p[:, None] + a + b)
        return second_order(states._replace(controls=log_p[:, None]), TAU, CELL)

    runs = [run(seed) for seed in range(120)]
    found, errors = np.transpose([list(x.corrected.values()) for x in runs]) / UNITS[:, None]
    exact, limit = [-(0.15**2) / (2 * KT), -0.05 * 1.5, 0.4 * 1.5], 3 * found.std(1) / 120**0.5
    assert (abs(found.mean(axis=1) - exact) < limit).all() and (limit < np.abs(exact) / 5).all()
    chances = stats.chi2.cdf(119 * found.var(axis=1, ddof=1) / np.mean(errors**2, axis=1), 119)
    assert (np.abs(chances - 0.5) < 0.498).all()
    scatter = np.corrcoef(found)[[0, 0, 1], [1, 2, 2]]
    stated = np.mean([x.correlations for x in runs], axis=0)
    np.testing.assert_allclose(np.arctanh(stated), np.arctanh(scatter), atol=3 / 117**0.5)


@pytest.mark.parametrize("misfit", [0.25, 0.45])
def test_nuclei_are_reweighted_to_all_orders_and_the_errors_cover(misfit):
    """The flow gives 24 modes unit variance, where their true stiffnesses are 1 ± misfit."""
    stiffness = 1 + misfit * np.resize([1, -1], 24)

    def run(seed):
        rng = np.random.default_rng(seed)
        halves = rng.chisquare(12, (512, 5, 2)) / 2
        noise, log_p = 0.1 * rng.normal(size=(2, 512, 4)), -halves[:, 0].sum(-1)
        energy, slopes = KT * halves[:, 0] @ stiffness[:2, None], halves[:, 0, :1]
        guess = 0.7 * KT * halves @ (stiffness[:2, None] - 1)
        states = states_of(log_p, log_p, energy + noise[0], slopes + noise[1])
        return second_order(states._replace(nuclei=np.dstack([guess, halves])), TAU, CELL).corrected

    found, errors = np.transpose([[*run(seed).values()] for seed in range(40)]) / UNITS[:, None]
    exact = [KT * np.log(stiffness).sum() / 2, 12 * KT, -6 / stiffness[0]]
    limit, covered = 3 * found.std(axis=1) / 40**0.5, errors.mean(axis=1) / found.std(axis=1)
    assert (abs(found.mean(axis=1) - exact) < limit).all()
    assert (covered > 0.8).all() and (covered < 2).all()
    assert abs(exact[2] + 6 * (1 - misfit)) > 2 * limit[2]  # The first order would fail.


def test_the_scatter_of_hot_occupations_does_not_drown_the_reweighting_of_the_nuclei():
    """In kT, the model misses 0.8x of the nuclei and 0.1c of occupations whose energy is 20c."""

    def run(seed):
        x, c = np.random.default_rng(seed).normal(size=(2, 1024, 1))
        states = states_of(c[:, 0], -20 * c[:, 0], KT * (0.8 * x + 20.1 * c), x + c)
        states = states._replace(nuclei=np.dstack([0.5 * KT * x, x]), controls=c)
        return second_order(states, TAU, CELL).corrected

    found, errors = np.transpose([[*run(seed).values()] for seed in range(40)]) / UNITS[:, None]
    exact, scatter = [-KT * 0.65 / 2, -KT * (0.64 + 2.01), 0.9], found.std(axis=1)
    assert (abs(found.mean(axis=1) - exact) < 3 * scatter / 40**0.5).all()
    assert errors.mean(axis=1) == pytest.approx(scatter, rel=0.35)
    assert scatter[1] < KT * 0.8 * 20 / 1024**0.5 / 3  # a third of the noise of 0.8x times 20c


def test_the_error_of_the_normalisation_widens_that_of_F_alone():
    plain, wider = (second_order(toy(0), TAU, CELL, error) for error in (0, 2))
    F = np.hypot(plain.corrected["F"].error, 2 * KT / ATOMS)
    assert wider.corrected == plain.corrected | {
        "F": (plain.corrected["F"].value, pytest.approx(F))
    }
    shrink = [plain.corrected["F"].error / F] * 2 + [1]
    np.testing.assert_allclose(wider.correlations, np.multiply(plain.correlations, shrink))


def test_each_state_pays_its_own_thermal_cost():
    moments = np.array([mode(0.8 * x, 0.3 / x) for x in (0.99, 1.01)])
    exact = np.array([cost(x, 1 / KT) for x in moments])
    np.testing.assert_allclose(np.diff(_costs(moments, 1 / KT).T), np.diff(exact.T), rtol=0.01)


def test_a_gain_that_follows_ln_p_moves_the_states_as_an_energy_does():
    log_p = np.random.default_rng(0).normal(size=64)
    lagged = np.outer([0.3, 0], np.exp(-4 * TAU * np.arange(64)))
    plain = states_of(log_p, log_p, (0.03 - KT) * log_p[:, None], 0, np.tile(lagged, (64, 1, 1)))
    gain, share = second_order(plain, TAU, CELL).parts["within"].value * ATOMS, 0.2 * log_p
    gaining = plain._replace(lagged=plain.lagged * (1 + share[:, None, None]))
    lowered = plain._replace(energy=plain.energy + gain * share[:, None])
    a, b, c = (second_order(x, TAU, CELL).parts["between"].value for x in (gaining, lowered, plain))
    assert a == pytest.approx(b, rel=1e-3) and a != pytest.approx(c, rel=0.1)


def test_cumulants_finish_a_reweighting_that_goes_part_of_the_way():
    """For x of the gamma distribution with shape 9, ⟨exp(-x)⟩ = 2⁻⁹, and x then averages 4.5."""
    x = stats.gamma.ppf((np.arange(10**5) + 0.5) / 10**5, 9)
    partly = SimpleNamespace(_share=0.7)
    found = Reweighting._shifts(partly, np.c_[x, x][None]) + x.mean()
    assert found == pytest.approx([9 * np.log(2), 4.5], abs=0.03)
    assert found[0] == pytest.approx(9 * np.log(2), abs=0.003)
