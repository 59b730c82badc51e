import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tfhydro.numerics.eigen import eigh
from tfhydro.numerics.fourier import analyse, synthesise
from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.linalg import invert, invert_near_identity
from tfhydro.numerics.noise import fold, uniform
from tfhydro.numerics.trig import sin_turns


@given(st.integers(1, 7), st.booleans(), st.integers(0, 10**6))
def test_inverse_and_determinant_match_numpy(size, is_complex, seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=(3, size, size))
    a = a + 1j * rng.normal(size=a.shape) if is_complex else a
    if size > 1:
        a[0, 0, 0] = 0  # needs pivoting
    found, (sign, log_det) = invert(tf.constant(a)), np.linalg.slogdet(a)
    np.testing.assert_allclose(found.matrix, np.linalg.inv(a), rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(found.log_det, log_det, atol=1e-10)
    np.testing.assert_allclose(found.sign, sign, atol=1e-10)


@pytest.mark.parametrize("size", [6, 18])
def test_the_inverse_by_blocks_matches_numpy_on_both_sides_of_a_fold(size):
    a = np.eye(size) + 0.6 * np.random.default_rng(0).normal(size=(8, size, size))
    found, (sign, log_det) = invert_near_identity(tf.constant(a)), np.linalg.slogdet(a)
    assert set(sign) == {-1, 1}
    np.testing.assert_allclose(found.matrix, np.linalg.inv(a), rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(found.log_det, log_det, atol=1e-10)
    np.testing.assert_equal(found.sign.numpy(), sign)


@pytest.mark.parametrize("off", [False, True])
def test_with_the_cache_off_no_private_op_is_used(off, tmp_path, monkeypatch):
    monkeypatch.setenv("TFHYDRO_CACHE", "off" if off else str(tmp_path))
    spec = tf.TensorSpec([3, 4, 4], tf.float64)
    graphs = (
        tf.function(function, jit_compile=jit).get_concrete_function(spec).graph
        for function, jit in ((barrier, True), (eigh, False))
    )
    used = [bool(re.search('op: "Xla', str(graph.as_graph_def()))) for graph in graphs]
    assert used == [not off] * 2


@pytest.mark.parametrize(("batch", "off"), [(1, False), (3, False), (3, True)])
def test_eigenvectors_are_orthonormal_on_every_route(batch, off, tmp_path, monkeypatch):
    monkeypatch.setenv("TFHYDRO_CACHE", "off" if off else str(tmp_path))
    rng = np.random.default_rng(0)
    a = rng.normal(size=(batch, 20, 20)) + 1j * rng.normal(size=(batch, 20, 20))
    a = a + a.conj().swapaxes(1, 2)
    values, vectors = (x.numpy() for x in eigh(tf.constant(a)))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(a), atol=1e-6)
    assert np.abs(vectors.conj().swapaxes(1, 2) @ vectors - np.eye(20)).max() < 1e-13


def test_float32_sine_and_its_gradient():
    t = tf.constant(np.linspace(-3, 3, 4001), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(t)
        y = sin_turns(t)
    angle = 2 * np.pi * t.numpy().astype(float)
    np.testing.assert_allclose(y, np.sin(angle), atol=5e-7)
    np.testing.assert_allclose(tape.gradient(y, t), 2 * np.pi * np.cos(angle), atol=1e-5)


def test_noise_is_uniform_uncorrelated_and_the_same_when_compiled():
    keys = fold(tf.constant(7, tf.int64), tf.range(20000))
    u = uniform(keys, [4]).numpy()
    assert 0.001 < stats.kstest(u.ravel(), "uniform").pvalue < 0.999
    neighbours = np.concatenate([u[1:], u[:-1]], axis=1)
    assert np.abs(np.corrcoef(neighbours.T) - np.eye(8)).max() < 4 / np.sqrt(len(u))
    compiled = tf.function(lambda k: uniform(k, [4]), jit_compile=True)
    np.testing.assert_array_equal(compiled(keys[5:9]), u[5:9])


@given(st.integers(2, 7), st.integers(0, 1000))
def test_fourier_products_match_the_fft(side, seed):
    cubes = np.random.default_rng(seed).normal(size=(2, side, side, side))
    fields = tf.constant(cubes.reshape(2, -1))
    spectrum = analyse(fields, side)
    expected = np.fft.fftn(cubes, axes=(1, 2, 3), norm="forward")
    np.testing.assert_allclose(spectrum, expected.reshape(2, -1), atol=1e-13)
    np.testing.assert_allclose(synthesise(spectrum, side), fields, atol=1e-13)
