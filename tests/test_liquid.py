"""The classical liquid that replaces a poor flow in the correction."""

import numpy as np
import pytest
import tensorflow as tf
from graphs import without_gpu_kernel
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from tfhydro.networks.flow import Nuclei
from tfhydro.variational import liquid_fit
from tfhydro.variational.liquid_fit import Fitted, bennett, regression
from tfhydro.variational.relaxing import Relaxed

pytestmark = pytest.mark.filterwarnings("ignore::tfhydro.TfhydroWarning")


def test_bennett_finds_a_gaussians_integral_within_its_error():
    """p is the unit Gaussian and q = exp(3x + 2) p, so ln ∫q = 6.5."""
    p, q = np.random.default_rng(0).normal(size=(2, 300, 256))
    found, errors = np.transpose(
        [bennett(3 * a + 2, 3 * b + 11) for a, b in zip(p, q, strict=True)]
    )
    assert found.mean() == pytest.approx(6.5, abs=3 * found.std() / 300**0.5)
    assert errors.mean() == pytest.approx(found.std(), rel=0.15)


def test_the_regression_ignores_each_twists_offset_and_foresees_its_misfit():
    rng = np.random.default_rng(0)
    terms, truth = rng.normal(size=(2, 800, 200)), np.r_[1, rng.normal(size=199)]
    surface = terms @ truth + 0.5 * rng.normal(size=(2, 800))
    found, expected = regression(terms[0], surface[0] + np.repeat(rng.normal(0, 9, 100), 8), 8)
    assert found[0] == 1 and np.abs(found - truth).max() < 0.1
    assert expected == pytest.approx(np.var(surface[1] - terms[1] @ found), rel=0.15)


@pytest.fixture(scope="module")
def melted(reference):
    """The correction of an untrained flow at 20000 K, and a shelf that says how poor that is."""
    correction = reference.fresh(T=20000).correction
    shelf = {"relaxed": Relaxed(*[None] * 7, misfit=9.0)._asdict()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(liquid_fit, "_NUCLEI", 128)
        return correction, shelf, correction.nuclei(correction.pipeline, shelf)


def test_the_liquid_has_the_boltzmann_distribution_that_uniform_points_give(melted):
    correction, shelf, drawing = melted
    liquid, L, fitted = drawing.pipeline.flow, correction.system.L, Fitted(**shelf["liquid"])
    assert drawing.misfit < 0.3 and drawing.spares == 0
    uniform = tf.constant(np.random.default_rng(0).uniform(0, L, (40000, 4, 3)))
    log_p = correction.pipeline.stage("", "occupations", liquid.potential, uniform).numpy()
    log_p = -log_p @ fitted.coefficients - fitted.log_z
    total = special.logsumexp(log_p, b=L**12 / len(log_p))
    assert abs(total) < 3 * fitted.log_z_error < 0.4

    survey = liquid_fit._Survey(drawing.pipeline, correction.size, correction.guard, (), 8)
    drawn = survey.nuclei(99).terms.log_p_nuclei
    error, exact = drawn.std() / len(drawn) ** 0.5, special.softmax(log_p) @ log_p
    assert abs(drawn.mean() - exact) < 3 * error < (exact - log_p.mean()) / 3
    assert not without_gpu_kernel(*survey._traced._list_all_concrete_functions())


def test_a_chain_gets_out_of_a_core(melted, monkeypatch):
    correction, _, drawing = melted
    liquid, size = drawing.pipeline.flow, drawing.pipeline.chunks["flow"].size
    start = np.random.default_rng(0).uniform(0, correction.system.L, (size, 4, 3))
    start[:, 1] = start[:, 0] + 0.03
    monkeypatch.setattr(liquid.flow, "draw", lambda *_: Nuclei(tf.constant(start), (), ()))
    moved = liquid((), (), (), (), tf.range(size, dtype=tf.int64))
    assert np.min(moved.acceptance) > 0.3 and not np.any(moved.unsolved)


@given(seed=st.integers(0, 2**32))
def test_the_potential_has_the_cells_symmetries_and_only_its_core_is_unbounded(melted, seed):
    potential, L = melted[2].pipeline.flow.potential, melted[0].system.L
    rng = np.random.default_rng(seed)
    s = rng.uniform(0, L, (32, 4, 3))
    moved = -rng.permutation(s, axis=1)[..., [1, 0, 2]] + L * rng.integers(-1, 2, s.shape) + 0.3
    own, same, crushed = (potential(tf.constant(x)).numpy() for x in (s, moved, s * 1e-4))
    np.testing.assert_allclose(same, own, rtol=1e-3, atol=1e-3)
    assert crushed[:, 0].min() > 1e4 and np.abs(crushed[:, 1:]).max() < 30


@pytest.mark.parametrize(
    ("flow", "liquid", "melts", "spares"), [(1.9, 0.1, 0, 0), (5, 2.5, 1, 1), (7, 8, 0, 4)]
)
def test_the_better_of_flow_and_liquid_is_taken(melted, flow, liquid, melts, spares):
    correction, shelf, _ = melted
    shelf = {k: shelf[k] | {"misfit": x} for k, x in (("relaxed", flow), ("liquid", liquid))}
    drawing = correction.nuclei(correction.pipeline, shelf)
    assert (drawing.pipeline is not correction.pipeline, drawing.spares) == (melts, spares)
    assert drawing.log_z_error == melts * shelf["liquid"]["log_z_error"]
