import numpy as np
import oracle
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from pyscf.dft import libxc

from tfhydro import Config, scf
from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.model import parts
from tfhydro.orbitals.basis import load_basis
from tfhydro.orbitals.integrals import one_body
from tfhydro.orbitals.lda import exchange_correlation
from tfhydro.orbitals.levels import MASKED_LEVEL, fermi_filling

TWIST = (0.25, -0.1, 0.4)


def tensors(config, nuclei):
    return tf.constant(nuclei[None]), tf.constant([config.twist_shift], tf.float64)


@pytest.mark.parametrize(
    "options",
    [
        {"orbital": "hf", "T": 2000},
        {"orbital": "hf", "T": 40000, "twist_shift": TWIST},
        {"orbital": "dft", "T": 10000, "twist_shift": TWIST, "basis": "gth-dzvp", "n": 2},
    ],
)
def test_scf_matches_pyscf(options):
    config = Config(**{"n": 4} | options)
    nuclei = oracle.disordered(config)
    energy, free_energy, levels = oracle.mean_field(config, nuclei)
    found = scf(nuclei, config)
    assert found["converged"]
    assert found["energy"] == pytest.approx(energy, abs=1e-4 * config.n)
    assert found["free_energy"] == pytest.approx(free_energy, abs=1e-4 * config.n)
    assert found["levels"][: config.n] == pytest.approx(levels[: config.n], abs=1e-3)
    assert found["electrons"] == pytest.approx(config.n, abs=1e-12)


def test_gaussians_and_their_matrices_match_pyscf():
    config = Config(n=2, rs=1.5, orbital="hf", basis="gth-dzvp", twist_shift=TWIST)
    nuclei, basis = oracle.disordered(config) + [0, 5, -9], parts.cell_basis(config)
    cell, k = oracle.cell_of(config, nuclei)
    cell.precision, cell.rcut = 1e-13, 40
    one = one_body(basis, *tensors(config, nuclei))
    np.testing.assert_allclose(one.overlap[0], cell.pbc_intor("int1e_ovlp", kpt=k), atol=1e-9)
    np.testing.assert_allclose(one.kinetic[0], cell.pbc_intor("int1e_kin", kpt=k), atol=1e-9)
    points = np.random.default_rng(1).normal(size=(5, 3)) * 3
    identity = tf.eye(basis.size, batch_shape=[1], dtype=tf.complex128)
    values = basis.orbitals(tf.constant(points[None]), *tensors(config, nuclei), identity, 2)
    expected = cell.pbc_eval_gto("GTOval_sph_deriv2", points, kpt=k)
    np.testing.assert_allclose(values[0], expected, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{"orbital": "mixed", "twist_shift": TWIST}, {"orbital": "mixed"}, {"orbital": "hf"}]
)
def test_orbitals_are_orthonormal_in_a_hard_cell(options):
    """Two nuclei 0.1 bohr apart at rs = 1, by quadrature of the orbitals' values."""
    config = Config(n=2, rs=1, **options)
    s, twist = tensors(config, np.array([[0.3, 0.2, 0.1], [0.3, 0.3, 0.1]]))
    field = parts.mean_field(config)
    orbitals, L, side = field(s, twist), float(field.basis.L), 20
    points = tf.constant(np.indices([side] * 3).reshape(1, 3, -1).swapaxes(1, 2) * L / side)
    kept = orbitals.levels[0].numpy() < MASKED_LEVEL / 2
    values = field.basis.orbitals(points, s, twist, orbitals.coefficients)[0, 0].numpy()[:, kept]
    overlap = values.conj().T @ values * (L / side) ** 3
    assert kept.sum() >= 2
    assert np.abs(overlap - np.eye(kept.sum())).max() < 1e-10


@pytest.mark.parametrize("twist", [0, TWIST])
def test_mixed_matrices_and_density_match_quadrature(twist):
    config = Config(n=2, twist_shift=twist, grid=0.12, precision="float64", Emax=2)
    field, (s, k) = parts.mean_field(config), tensors(config, oracle.disordered(config))
    basis, grid, rng = field.basis, field.grid, np.random.default_rng(0)
    r = np.indices([grid.side] * 3).reshape(3, -1).T * float(basis.L) / grid.side
    identity = tf.eye(basis.size, batch_shape=[1], dtype=basis.field())
    values = basis.orbitals(tf.constant(r[None]), s, k, identity, 2)[0].numpy()
    phi, laplacian = values[0], values[4] + values[7] + values[9]
    bra = phi.conj().T * float(grid.volume_element)
    np.testing.assert_allclose(one_body(basis, s, k).kinetic[0], -0.5 * bra @ laplacian, atol=1e-7)
    potential, gaussians = rng.normal(size=len(r)), grid.gaussians(s, k)
    matrix = grid.matrix(tf.constant(potential[None]), gaussians)[0]
    np.testing.assert_allclose(matrix, bra * potential @ phi, atol=1e-7)
    c = rng.normal(size=basis.size) + (1j * rng.normal(size=basis.size) if twist else 0)
    density = grid.field(grid.density(tf.constant(np.outer(c, c.conj())[None]), gaussians))
    np.testing.assert_allclose(density[0], np.abs(phi @ c) ** 2, atol=1e-7)


@given(st.integers(0, 10**6), st.floats(-5, 1), st.sampled_from([2, 6, 14]))
def test_smearing_keeps_the_electron_count(seed, log_kT, n):
    levels = np.sort(np.random.default_rng(seed).normal(size=(2, 20)).round(1))
    filling, _ = fermi_filling(tf.constant(levels), n, 10**log_kT)
    np.testing.assert_allclose(filling.numpy().sum(axis=1), n, rtol=0, atol=1e-11)


def test_lda_matches_libxc():
    density = np.logspace(-4, 1, 12)
    energy, (potential, *_), *_ = libxc.eval_xc("lda,vwn", density)
    found = exchange_correlation(tf.constant(density), correlated=True)
    np.testing.assert_allclose(found, [energy, potential], atol=1e-8)


def test_the_surface_has_libxcs_exchange_terms():
    config = Config(n=2, Emax=2, grid=0.4, scf_cycles=0, precision="float64")
    field, inputs = parts.mean_field(config), tensors(config, oracle.disordered(config))
    side, q = field.grid.side, 2 * np.pi / float(field.basis.L) * np.array([1, -2, 1])
    angle = q @ np.indices([side] * 3).reshape(3, -1) * float(field.basis.L) / side
    density = np.vstack([0.05 + 0.04 * np.sin(angle), 0.04 * q[:, None] * np.cos(angle)])
    slater, pbe = (
        libxc.eval_xc(name, rows)[0] @ density[0] * float(field.grid.volume_element)
        for name, rows in (("lda,", density[0]), ("pbe,", density))
    )
    assert field.exchange_terms(density[:1])[0].numpy() == pytest.approx([slater, pbe - slater])
    terms = field.terms(orbitals := field(*inputs))
    own = field.exchange_terms(orbitals.density)
    np.testing.assert_allclose(np.transpose(terms[1:3]), own)


def test_exchange_scales_the_potential_and_leaves_the_surface():
    config = Config(n=2, Emax=2, grid=0.4, scf_cycles=0, precision="float64")
    inputs = tensors(config, oracle.disordered(config))
    none, half, full = (parts.mean_field(config.replace(exchange=x)) for x in (0, 0.5, 1))
    levels = [float(field(*inputs).levels[0, 0]) for field in (none, half, full)]
    assert levels[2] - levels[0] < -0.1
    assert levels[1] == pytest.approx((levels[0] + levels[2]) / 2, abs=0.002)
    own = half(*inputs), full(*inputs)
    whole = half.terms(own[0]), full.terms(own[1])
    assert float(own[0].free_energy[0] - own[1].free_energy[0]) > 0.2
    assert float(whole[0][0][0] - whole[1][0][0]) == pytest.approx(0, abs=0.005)


def test_troubles_are_reported():
    config = Config(n=2, orbital="hf", T=60000, scf_cycles=1, grid=0.5)
    with pytest.warns(TfhydroWarning) as caught:
        assert not scf(oracle.disordered(config), config)["converged"]
    assert "too small" in str(caught[0].message) and "not converge" in str(caught[1].message)


@pytest.mark.parametrize("name", ["nonsense", "cc-pvtz", "H S\n 1.0 __import__('os')", __file__])
def test_a_basis_is_only_ever_a_supported_name(name):
    with pytest.raises(InputError, match="basis"):
        load_basis(name)
