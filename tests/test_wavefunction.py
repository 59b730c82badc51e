"""Hand-written derivatives against finite differences of ln Ψ, and the symmetries of Ψ."""

import itertools

import numpy as np
import pytest
import small
import tensorflow as tf

from tfhydro.networks.inversion import jacobian
from tfhydro.networks.slater import Determinant
from tfhydro.numerics.derivatives import by_hand

CASES = {
    "real": {"wfn_depth": 3},
    "twisted": {"twist_shift": (0.25, -0.1, 0.4), "Emax": 1},
    "gated": {"gated": True, "twist_shift": 0.25, "Emax": 1},
    "gas": {"system": "electron_gas", "gated": True, "Emax": 1},
    "lean": {"wfn_depth": 0, "gated": True, "twist_shift": 0.25, "Emax": 1},
    "classic": {"ansatz": "classic", "basis": "gth-dzvp", "mc_alg": "direct"},
}


class Case:
    def __init__(self, options):
        self.model = small.model(precision="float64", **options)
        self.psi, self.flat = self.model.wavefunction, self.model.wavefunction.flat()
        basis, rng = self.psi.basis, np.random.default_rng(1)
        self.L = float(basis.L)
        self.s, self.x = rng.random((2, 4, 3)) * self.L
        self.x[0] = self.s[0] + [0.1, 0.15, -0.1]  # within reach of the cusp
        self.s = self.s[: self.model.system.nuclei]
        c = rng.normal(size=(2, 2, basis.size, 2))
        self.c = c[0] + 1j * c[1] if basis.twisted else c[0]

    def state(self, count, s=None):
        parts = (self.s if s is None else s, np.array(self.model.config.twist_shift), self.c)
        return Determinant(*(tf.constant(np.stack([part] * count)) for part in parts))

    def value(self, x, flat=None, s=None):
        flat = self.flat if flat is None else flat
        with by_hand():  # Nothing is compiled in this scope.
            found = self.psi.amplitude(flat, self.state(len(x), s), tf.constant(x))
        return np.exp(tf.complex(*found).numpy())

    def kinetic(self, probes=None, scores=False):
        count = 1 if probes is None else len(probes)
        x = tf.constant(np.stack([self.x] * count))
        with by_hand():
            return self.psi.kinetic(self.flat, self.state(count), x, probes, scores)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(CASES[request.param])


def as_complex(parts):
    return parts[0] + (1j * parts[1] if len(parts) > 1 else 0)


def test_jacobian_matches_autodiff(case):
    x, w = tf.constant(case.x[None]), case.psi.unpack(case.flat)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        moved = case.psi.backflow.displace(w, tf.concat([case.s[None], x], 1), True)
        coordinates = tf.unstack(moved.value[0])
    expected = np.eye(12) + np.stack([tape.gradient(c, x).numpy().ravel() for c in coordinates], 1)
    np.testing.assert_allclose(jacobian(moved)[0], expected, atol=1e-12)


def test_kinetic_energy_and_gradient_match_finite_differences(case):
    h, axes = 2e-3, np.eye(12).reshape(12, 4, 3)
    points = np.concatenate([case.x + h * step * axes for step in (-2, -1, 0, 1, 2)])
    values = case.value(points).reshape(5, 12)
    laplacian = (np.array([-1, 16, -30, 16, -1]) @ values / values[2]).sum() / (12 * h * h)
    kinetic = case.kinetic()
    assert as_complex(kinetic.energy[0].numpy()) == pytest.approx(-laplacian / 2, rel=1e-6)
    slope = np.array([1, -8, 0, 8, -1]) @ values / values[2] / (12 * h)
    np.testing.assert_allclose(kinetic.drift.numpy().ravel(), slope.real, atol=1e-6)


def test_probes_average_to_the_exact_sum(case):
    """The rows of a Hadamard matrix have exactly the second moments of random signs."""
    signs = [[(-1) ** (i & j).bit_count() for j in range(12)] for i in range(16)]
    probed = case.kinetic(tf.constant(np.reshape(signs, (16, 4, 3)), tf.float64)).energy.numpy()
    assert probed[:, 0].std() > 1e-6
    np.testing.assert_allclose(probed.mean(axis=0), case.kinetic().energy[0], atol=1e-10)


def test_scores_match_finite_differences(case):
    scores = as_complex(case.kinetic(tf.ones([2, 4, 3], tf.float64), scores=True).scores[1].numpy())
    for seed in range(2):
        step = 1e-6 * np.random.default_rng(seed).normal(size=len(scores))
        up, down = (case.value(case.x[None], case.flat + sign * step)[0] for sign in (1, -1))
        assert scores @ step == pytest.approx(np.log(up / down + 0j) / 2, rel=1e-6)


def test_antisymmetry_and_bloch_periodicity(case):
    images = np.zeros((4, 3))
    images[2] = [1, -2, 1]
    points = [case.x, case.x[[1, 0, 2, 3]], case.x[[1, 0, 3, 2]], case.x + case.L * images]
    values = case.value(np.stack(points))
    bloch = np.exp(2j * np.pi * images[2] @ case.model.config.twist_shift)
    np.testing.assert_allclose(values / values[0], [1, -1, 1, bloch], atol=1e-9)


def test_backflow_ignores_translations_and_the_order_of_nuclei(case):
    orders = itertools.islice(itertools.cycle(itertools.permutations(range(len(case.s)))), 0, 24, 7)
    y = np.stack(
        [np.concatenate([case.s[list(p)], case.x]) + i * 0.7 for i, p in enumerate(orders)]
    )
    moved = case.psi.backflow.displace(case.psi.unpack(case.flat), tf.constant(y), False).value
    assert np.abs(moved[0]).max() > 1e-3
    np.testing.assert_allclose(moved, np.broadcast_to(moved[0], moved.shape), atol=1e-12)


def test_cusps_cancel_the_coulomb_singularities():
    case = Case({"amount": 0, "Emax": 1})
    start = case.x.copy()
    for partner in (case.s[1], start[2], start[1]):  # a nucleus, opposite spin, same spin
        energies = []
        for gap in (1e-2, 1e-3):
            case.x = start.copy()
            case.x[0] = partner + gap * np.array([0.6, 0, 0.8])
            coulomb = case.model.hamiltonian.coulomb(
                case.state(1).nuclei, tf.constant(case.x[None])
            )
            energies.append(float(case.kinetic().energy[0, 0] + sum(coulomb)[0]))
        # The bare potential changes by 900 Ha. The rest of the head shifts the cusp slightly.
        assert abs(energies[1] - energies[0]) < 90
