"""Lattice constants are the standard ones; the two protons are QMCPACK's case bccH_1x1x1_ae."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfhydro.physics.ewald import Ewald
from tfhydro.units import box_length

BCC = np.array([[0, 0, 0], [0.5, 0.5, 0.5]])
FCC = np.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
LATTICES = [
    (np.zeros((1, 3)), 2.0, -2.837297479480620 / 4),
    (BCC, box_length(2, 1), 2 * -0.895929255682),
    (FCC, box_length(4, 1), 4 * -0.895873615195),
]


@pytest.mark.parametrize(
    "kappa, Gmax", [(None, None), (2.5, None), (12, None), (None, 6), (10, 15)]
)
@pytest.mark.parametrize("sites, L, energy", LATTICES)
def test_lattice_constants(sites, L, energy, kappa, Gmax):
    positions = tf.constant([sites * L, sites * L + [0.3, -7.1, 2.9]])
    np.testing.assert_allclose(Ewald(L, kappa, Gmax).energy(positions), energy, rtol=0, atol=1e-8)


@given(st.integers(0, 10**6), st.floats(3, 12))
def test_energies_ignore_origin_order_images_and_splitting(seed, kappa):
    rng, L = np.random.default_rng(seed), 5.0
    s, x = rng.random((2, 1, 4, 3)) * L
    shift = rng.normal(size=3) + L * rng.integers(-2, 3, size=(4, 3))
    moved = Ewald(L, kappa)(tf.constant(s + shift), tf.constant(x[:, ::-1] + shift))
    np.testing.assert_allclose(moved, Ewald(L)(tf.constant(s), tf.constant(x)), rtol=0, atol=1e-8)


def test_two_protons():
    """QMCPACK's figure is itself 9e-8 from what the bcc constant gives for its cell."""
    L = 3.77945227
    energy = float(Ewald(L).energy(tf.constant(L * BCC[None]))[0])
    assert energy == pytest.approx(2 * -0.895929255682 * box_length(2, 1) / L, abs=1e-8)
    assert energy == pytest.approx(-0.96289961022, abs=1e-7)


def test_caesium_chloride_checks_the_attraction():
    total = sum(Ewald(1.0)(tf.constant(BCC[None, :1]), tf.constant(BCC[None, 1:])))
    assert float(total[0]) == pytest.approx(-1.762674773 * 2 / np.sqrt(3), abs=1e-8)
