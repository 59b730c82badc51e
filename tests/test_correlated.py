"""The correlated states' derivatives by hand, against automatic ones."""

import numpy as np
import pytest
import small
import tensorflow as tf
from scipy import linalg

from tfhydro.model import parts
from tfhydro.networks import factors
from tfhydro.networks.correlated import Correlated, State
from tfhydro.networks.slater import Determinant, log_slater
from tfhydro.orbitals.integrals import one_body
from tfhydro.orbitals.response import response

CONFIG = small.config(Emax=2, twist_shift=0.25)
BASIS = parts.cell_basis(CONFIG)
PSI = Correlated(BASIS, CONFIG.rs, 4, tf.float64)
RNG = np.random.default_rng(0)
NUCLEI, X = (tf.constant(float(BASIS.L) * RNG.random((count, 4, 3))) for count in (1, 2))
COEFFICIENTS = tf.constant(RNG.normal(size=(2, 1, 2, BASIS.size, 2, 2)) @ [1, 1j])
STATE = State(
    Determinant(NUCLEI, tf.constant([[0.25] * 3], tf.float64), COEFFICIENTS[0]), COEFFICIENTS[1]
)
THETA = PSI.cusps + 0.1 * RNG.normal(size=PSI.size) * (PSI.cusps == 0)


def local(x, theta=THETA):
    return Correlated.__call__.__wrapped__(PSI, tf.constant(theta), STATE, x)


def derivatives(function):
    """The gradient [B, 3, n] and the Laplacian at X, from a copy of X for each coordinate."""
    x, axes = tf.repeat(X, 12, axis=0), np.tile(np.eye(12), (2, 1)).reshape(-1, 4, 3)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            value = function(x)
        slopes = inner.gradient(value, x) * axes
    first, second = (
        np.reshape(y, (2, 12, 4, 3)) for y in (slopes, outer.gradient(slopes, x) * axes)
    )
    return first.sum(axis=1).mT, second.sum(axis=(1, 2, 3))


def moved(x):
    """z, from the formula."""
    L, same = float(BASIS.L), np.kron(np.eye(2, dtype=int), np.ones((2, 2), int))
    among, nuclear = np.split(THETA[PSI.terms : -1], [8])
    z = x
    for sources, ranges, strengths, self in (
        (x, PSI.ranges[0][-3:], among.reshape(4, 2).T[same], np.eye(4)),
        (NUCLEI, PSI.ranges[1][-3:], nuclear, 0),
    ):
        angle = np.pi / L * (x[:, :, None] - sources[:, None])
        t = L / np.pi * tf.sqrt(tf.reduce_sum(tf.sin(angle) ** 2, -1) + self)[..., None] / ranges
        R = tf.reduce_sum((1 + t) * tf.exp(-t) * strengths[..., :3], -1) + strengths[..., 3]
        z += tf.reduce_sum(L / (2 * np.pi) * tf.sin(2 * angle) * R[..., None], axis=2)
    return z


def plain_log(x):
    phi = STATE.phi._replace(coefficients=COEFFICIENTS[0] + THETA[-1] * COEFFICIENTS[1])
    phi = tf.nest.map_structure(lambda y: tf.repeat(y, len(x), axis=0), phi)
    log_abs, angle = log_slater(BASIS, phi, moved(x))
    nuclei = tf.repeat(NUCLEI, len(x), axis=0)
    among, pairs = PSI._pairs(x, x, PSI.ranges[0]), PSI._pairs(x, nuclei, PSI.ranges[1])
    terms = [factors.electron_terms(among, 2), factors.nuclear_terms(pairs, 1)]
    terms.append(factors.site_terms(pairs, PSI._pairs(NUCLEI, NUCLEI, PSI.ranges[1]), slice(2, 4)))
    return log_abs + tf.linalg.matvec(factors.joined(terms).value, THETA[: PSI.terms]), angle


def test_the_drift_and_the_kinetic_energy_are_those_of_automatic_derivatives():
    found, (log_abs, angle) = local(X), plain_log(X)
    np.testing.assert_allclose(
        np.exp(found.log.numpy() @ [1, 1j]), np.exp(log_abs.numpy() + 1j * angle.numpy())
    )
    real, imaginary = (derivatives(lambda x, part=part: plain_log(x)[part]) for part in (0, 1))
    slope, laplacian = (a + 1j * b for a, b in zip(real, imaginary, strict=True))
    np.testing.assert_allclose(found.slope, np.stack([slope.real, slope.imag], axis=1), atol=1e-9)
    kinetic = -0.5 * (laplacian + (slope**2).sum(axis=(1, 2)))
    np.testing.assert_allclose(found.kinetic.numpy() @ [1, 1j], kinetic, rtol=1e-9)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(X)
        z = moved(X)
    strain = np.reshape(
        tape.batch_jacobian(z, X, experimental_use_pfor=False), (2, 12, 12)
    ) - np.eye(12)
    np.testing.assert_allclose(found.dilation, np.einsum("bii->b", strain - strain @ strain / 2))


@pytest.mark.parametrize(("partner", "charge"), [(X[0, 1], 1), (X[0, 2], 1), (NUCLEI[0, 3], -1)])
def test_the_cusps_cancel_each_coulomb_singularity(partner, charge):
    r, x = np.array([1e-3, 1e-4]), np.array([X[0], X[0]])
    x[:, 0] = partner + r[:, None] * [0.6, 0, 0.8]
    theta = THETA * (np.arange(PSI.size) < PSI.terms)
    kinetic = local(tf.constant(x), theta).kinetic.numpy()[:, 0]
    assert np.ptp(kinetic + charge / r) < 0.01 * np.ptp(1 / r)


def test_the_response_is_the_orbitals_change_in_a_stronger_potential():
    overlap, kinetic = (x[0].numpy() for x in one_body(BASIS, NUCLEI, STATE.phi.twist))
    _, orbitals = linalg.eigh(
        kinetic + overlap @ np.diag(RNG.normal(size=BASIS.size)) @ overlap, overlap
    )
    levels, k = 10.0 * np.arange(BASIS.size), np.array([0, 1, 0, 5], np.int32)
    inputs = (tf.constant(x[None]) for x in (orbitals, levels, k))
    found = np.hstack(response(BASIS, NUCLEI, STATE.phi.twist, *inputs)[0])
    _, turned = linalg.eigh(np.diag(levels) - 1e-6 * orbitals.conj().T @ kinetic @ orbitals)
    change = orbitals @ (turned / np.diag(turned) - np.eye(BASIS.size))[:, k] / 1e-6
    np.testing.assert_allclose(found, change, atol=1e-3 * abs(change).max())
