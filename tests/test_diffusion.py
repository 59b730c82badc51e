"""Paths in a state with a plane node: ψ = u exp(-x²/2), where u is x along the diagonal."""

import numpy as np
import tensorflow as tf

from tfhydro.networks.correlated import Local
from tfhydro.numerics.noise import fold
from tfhydro.sampling.diffusion import Walk

PATHS, N = 512, 54


def diagonal(x):
    return tf.reduce_sum(x, axis=[1, 2]) / (3 * N) ** 0.5


def psi(x):
    u = diagonal(x)
    log = tf.math.log(tf.abs(u)) - tf.reduce_sum(x**2, axis=[1, 2]) / 2
    slope = tf.linalg.matrix_transpose(1 / (u[:, None, None] * (3 * N) ** 0.5) - x)
    log, slope = (tf.stack([part, 0 * part], axis=1) for part in (log, slope))
    return Local(log, slope, kinetic=u, terms=u, dilation=u)


def test_paths_that_start_beside_a_node_settle():
    """Metropolis's test alone keeps them there. Under |ψ|², u² has mean and variance 3/2."""
    x = np.random.default_rng(0).normal(size=(PATHS, N, 3)) / 2**0.5
    x += 1e-4 - x.mean(axis=(1, 2), keepdims=True)
    keys = fold(tf.constant(0, tf.int64), tf.range(PATHS))
    walk = Walk(psi, keys, tf.constant(0.05, tf.float64))
    here = start = walk.at(tf.constant(x))
    for i in tf.range(16):
        here = walk.step(here, i)[0]
    np.testing.assert_array_equal(here.x, x)
    squares = diagonal(walk.after(start, tf.constant(160)).x).numpy() ** 2
    assert abs(squares.mean() - 1.5) < 3 * (1.5 / PATHS) ** 0.5
