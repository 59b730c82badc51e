"""The choice of samples and draws for a target error."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfhydro.results.statistics import estimate
from tfhydro.training.effort import Scatter, cheapest, cost_in_draws


def draw(rng, sets, draws):
    """Values whose variance is 1 between the sets, and 36 within one."""
    return rng.normal(size=(sets, 1)) + 6 * rng.normal(size=(sets, draws))


@pytest.mark.parametrize(("cost", "expected"), [(4, 12), (60, 48), (600, 96)])
def test_the_choice_from_measured_variances_reaches_the_error(cost, expected):
    rng = np.random.default_rng(0)
    steps = draw(rng, 3200, 12)
    variance = steps.size * estimate(steps.mean(axis=1)).error ** 2
    scatter = Scatter.of(variance, steps.var(axis=1, ddof=1).mean(), 12)
    samples, draws = cheapest(scatter, 0.1, cost, 32, 12)
    means = [draw(rng, round(samples / draws), draws).mean() for _ in range(400)]
    assert draws == expected and np.std(means) == pytest.approx(0.1, rel=0.12)


@given(st.floats(0, 2), st.floats(1e-3, 1), st.floats(0.1, 1e3), st.integers(1, 64))
def test_the_choice_is_never_more_work_than_the_steps_own(within, error, cost, walkers):
    samples, draws = cheapest(Scatter.of(1.0, within, 3), error, cost, walkers, 3)
    assert samples / draws * (cost + draws) <= (cost + 3) / 3 / error**2 * (1 + 1e-9)
    assert walkers * 3 % draws == 0
    assert draws == 3 or (samples / draws >= 64 and walkers * 3 / draws >= 4)


def test_a_large_basis_makes_nuclei_costly():
    assert cost_in_draws(14, 1200) > 10 * cost_in_draws(14, 300) > 50 * cost_in_draws(32, 155)
