"""The outer sources of the wide-range table, and the parts of its fit."""

import numpy as np
import pytest
from CoolProp.CoolProp import PropsSI
from scipy import constants, optimize, sparse
from scipy.interpolate import BSpline

from tfhydro.analysis.rows.fermi_gas import fermi_energy
from tfhydro.analysis.rows.row import atomic_mass
from tfhydro.analysis.rows.screening import wave_free_energy
from tfhydro.analysis.wide_range import (
    dilute,
    molecule,
    pair_fluid,
    phases,
    plasma,
    reference_fluid,
)
from tfhydro.analysis.wide_range.electrons import thermal_electrons
from tfhydro.analysis.wide_range.splines import Line, least_squares, spaced
from tfhydro.analysis.wide_range.table import DATA_FOLDER
from tfhydro.units import GPA, KB

FLUIDS = {"H": "Hydrogen", "D": "Deuterium"}
STENCIL = np.array([-0.01, 0, 0.01])


def derived(free_energy, rho, T, isotope="H"):
    """F, E, P in GPa and Cv, by differences of a function of a column of x and a row of y."""
    x = np.log(atomic_mass(isotope) / rho)
    F = free_energy(x + STENCIL[:, None], np.log(T) + STENCIL)
    Fx, Fy, Fyy = (F[2, 1] - F[0, 1]) / 0.02, (F[1, 2] - F[1, 0]) / 0.02, np.diff(F[1], 2)[0] / 1e-4
    return F[1, 1], F[1, 1] - Fy, -Fx * np.exp(-x) * GPA, (Fy - Fyy) / (KB * T)


@pytest.mark.parametrize(("isotope", "measured"), [("H", 4161.166), ("D", 2993.617)])
def test_the_molecule_has_its_measured_vibration(isotope, measured):
    """Dickenson et al. (2013), second-hand."""
    _, energies = molecule.levels(isotope)
    assert (energies[1] - energies[0]) / molecule.WAVENUMBER == pytest.approx(measured, abs=1.5)


@pytest.mark.parametrize("isotope", FLUIDS)
@pytest.mark.parametrize("T", [20, 50, 166, 600])
def test_the_molecular_gas_has_the_normal_mixtures_heat_capacity(isotope, T):
    gas = derived(lambda x, y: dilute.molecular_gas(x, y, isotope), 1e-5, T, isotope)
    Cp = PropsSI("Cp0molar", "T", T, "Dmolar", 1, FLUIDS[isotope]) / constants.R
    assert 2 * gas[3] + 1 == pytest.approx(Cp, rel=2e-3)
    mixed = derived(lambda x, y: dilute.mixture(x, y, isotope).F, 1e-5, T, isotope)
    assert mixed == pytest.approx(gas, rel=1e-6)


def test_the_gas_dissociates_as_a_rigid_rotor_and_oscillator_do():
    kT, V, cm = KB * 2500, 1e7, molecule.WAVENUMBER
    internal = np.exp(36118 * cm / kT) * (kT / (2 * 59.3 * cm)) / -np.expm1(-4161 * cm / kT)
    pairs = internal / 4 * (4 * np.pi / (1837 * kT)) ** 1.5 / V
    share = optimize.brentq(lambda a: a + 2 * pairs * a**2 - 1, 0, 1)
    assert 0.01 < share < 0.5
    assert dilute.mixture(np.log(V), np.log(2500), "H").atomic == pytest.approx(share, rel=0.05)


def test_the_gas_ionises_as_saha_says():
    x, y = np.array([24.0]), np.log([10000.0])
    kT, found = KB * 1e4, dilute.mixture(x, y, "H")
    ratio = np.exp(x - 0.49973 / kT) * (kT / (2 * np.pi)) ** 1.5
    assert found.ionised**2 / found.atomic == pytest.approx(ratio, rel=0.02)
    assert thermal_electrons(x, y)[2] / kT == pytest.approx(found.ionised, rel=0.01)


def test_the_electrons_part_is_consistent():
    for rho, T in ((1e-5, 2e4), (1.0, 3e5), (0.1, 30)):
        x, y = np.log(atomic_mass("H") / rho), np.log(T)
        _, E, P, _ = derived(lambda x, y: thermal_electrons(x, y)[0], rho, T)
        expected = thermal_electrons(x, y)[1:]
        assert [E, P * np.exp(x) / GPA] == pytest.approx(expected, rel=1e-3)


def test_both_plasmas_have_debye_and_hueckels_limit():
    x, kT = np.array([20.0]), 30.0
    ideal = -kT * (2 * x + 2 + np.log(2) + 1.5 * np.log(1836.15267 * (kT / (2 * np.pi)) ** 2))
    limit = -2 / 3 * np.sqrt(8 * np.pi * np.exp(-x) / kT)
    y = np.log([kT / KB])
    assert plasma.free_energy(x, y, "H") - ideal == pytest.approx(limit, rel=0.01)
    assert dilute.mixture(x, y, "H").F - ideal == pytest.approx(limit, rel=0.01)


def test_the_electron_gas_is_libxcs():
    from pyscf.dft import libxc

    rs = np.array([0.5, 1.0, 2.0, 5.0])
    theirs = libxc.eval_xc("LDA_X,LDA_C_PW", 3 / (4 * np.pi * rs**3))[0]
    assert plasma.exchange_correlation(rs, 1e-3 * fermi_energy(rs)) == pytest.approx(theirs, 5e-3)


def test_the_one_component_plasma_nears_the_lattices_energy():
    energy = np.diff(plasma.one_component(175 * np.exp([-1e-3, 1e-3])))[0] / 2e-3
    assert 1.5 < energy + 0.895929 * 175 < 2.6


def test_screening_is_the_random_phase_approximations_when_weak():
    rs, kT = 0.3, 30.0
    k = np.geomspace(1e-2, 300, 80)
    added = wave_free_energy(k, rs, kT, True) - wave_free_energy(k, rs, kT, False)
    added -= kT / 2 * np.log1p(3 / (rs**3 * kT * k**2))
    integral = np.trapezoid(added * k**3, np.log(k)) * 2 * rs**3 / (3 * np.pi)
    assert kT * plasma.screening(rs, 1 / (rs * kT)) == pytest.approx(integral, rel=0.15)


def test_the_plasma_is_near_simulations_where_dense_or_hot():
    dense = derived(
        lambda x, y: plasma.free_energy(x, y, "H") - plasma.quantum_nuclei(x, y, "H"), 2.6, 5000
    )
    assert dense[2] == pytest.approx(2068.54, rel=0.025)  # Cozza et al.
    hot = derived(lambda x, y: plasma.free_energy(x, y, "H"), 0.337057, 1e6)
    assert hot[1:3] == pytest.approx((9.0367, 5430), rel=0.01)  # Militzer et al.


def test_the_hard_spheres_touch_as_percus_and_yevick_say():
    eta = np.array([0.1, 0.3, 0.5])
    contact = pair_fluid.hard_sphere_pairs(eta, np.ones(1))[:, 0]
    assert contact == pytest.approx((1 + eta / 2) / (1 - eta) ** 2, rel=2e-3)


def pairs(x, y, isotope="H"):
    return pair_fluid.excess(x[:, 0], y, isotope)


def test_the_pair_fluid_starts_with_its_second_virial_term():
    virial = KB * 1000 * pair_fluid.second_virial(KB * 1000, "H") * 1e-3 / atomic_mass("H") / 4
    assert derived(pairs, 1e-3, 1000)[0] == pytest.approx(virial, rel=0.03)


@pytest.mark.parametrize(("rho", "T"), [(0.03, 1000), (0.08, 300), (0.13, 600)])
def test_the_pair_fluid_is_near_the_reference_equation(rho, T):
    theirs = derived(lambda x, y: reference_fluid.excess(x, y, "H"), rho, T)
    assert derived(pairs, rho, T)[2] == pytest.approx(theirs[2], rel=0.12)


def test_the_pair_fluid_is_near_the_simulations_where_they_start():
    T, rho, E, _, P, _ = np.loadtxt(DATA_FOLDER / "cozza2025_eos.csv", delimiter=",", skiprows=5)[0]
    found = derived(lambda x, y: dilute.molecular_gas(x, y, "H") + pairs(x, y), rho, T)
    assert found[1] == pytest.approx(E, abs=0.003)
    assert found[2] == pytest.approx(P, rel=0.2)


@pytest.mark.parametrize("isotope", FLUIDS)
def test_the_reference_fluid_is_converted_rightly(isotope):
    def whole(x, y):
        return dilute.molecular_gas(x, y, isotope) + reference_fluid.excess(x, y, isotope)

    rho = PropsSI("D", "T", 100, "P", 1e8, FLUIDS[isotope]) / 1e3
    assert derived(whole, rho, 100, isotope)[2] == pytest.approx(0.1, rel=1e-3)


def test_melting_is_near_coolprops_line_for_parahydrogen():
    from CoolProp import CoolProp

    state = CoolProp.AbstractState("HEOS", "ParaHydrogen")
    for T in (20, 100):
        P = state.melting_line(CoolProp.iP, CoolProp.iT, T) / 1e9
        assert phases.melting_temperature(P, "H") == pytest.approx(T, rel=0.05)


def test_a_convex_polygon_makes_a_convex_spline():
    rng, line = np.random.default_rng(0), Line(spaced(0, 3, [0, 3], [0.02, 0.3]))
    bends = rng.random(line.count - 2) ** 20 + 1e-3
    spline = BSpline(line.knots, np.linalg.lstsq(line.convexity(), bends)[0], 5)
    z = np.linspace(0, 3, 3000)
    assert (spline(z, 2) > spline(z, 1)).all()
    assert (line.convexity() @ line.through(-line.centres))[4:-4] == pytest.approx(1, rel=0.05)


def test_least_squares_keeps_its_bounds():
    data, ones = np.random.default_rng(1).normal(size=30) + np.arange(30) / 10, np.ones(30)
    rising = sparse.csr_array(np.diff(np.eye(30), axis=0))
    terms = [(sparse.eye_array(30, format="csr"), data, ones)]
    found = least_squares(terms, (rising, 0 * ones[1:], 1e6 * ones[1:]))
    assert found == pytest.approx(optimize.isotonic_regression(data).x, abs=1e-4)
