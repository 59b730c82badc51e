import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from reading import CASES
from scipy import integrate, optimize, special

from tfhydro.analysis import eos
from tfhydro.analysis.rows import fermi_gas, finite_size, screening
from tfhydro.analysis.rows.row import Row
from tfhydro.results.statistics import Estimate
from tfhydro.units import GPA, KB, box_length

MADELUNG = 2.837297479


def row(**changes):
    values = dict.fromkeys(
        ("F", "F_excess", "E", "P", "S", "K", "Vpp", "Vep", "Vee"), Estimate(0, 1)
    )
    plain = Row(rs=1.86, T=31250, n=14, isotope="D", twist=(0.25,) * 3, values=values)
    return replace(plain, **changes)


@pytest.mark.parametrize("nuclei", [False, True])
def test_a_hot_plasma_has_debye_and_hueckels_size_effect(nuclei):
    """By Poisson's formula, ∫ − Σ of ln(1 + κ²/k²) is a sum over images of a screened potential."""
    n, rs, kT = 200, 100.0, 0.05
    kappa_L = math.sqrt((1 + nuclei) * 3 / (rs**3 * kT)) * box_length(n, rs)
    R = np.linalg.norm(list(itertools.product(range(-4, 5), repeat=3)), axis=1)
    R = R[R > 0]

    def up_to_a_constant(x):
        return math.log(x) + np.sum((1 + x * R) * np.exp(-x * R) / R**3) / (4 * math.pi)

    exact = up_to_a_constant(kappa_L) - up_to_a_constant(2 * kappa_L)
    found = [screening.missing_free_energy(n, rs, t, nuclei) / t for t in (kT, kT / 4)]
    assert found[0] - found[1] == pytest.approx(exact, abs=1e-3)


def test_weak_coupling_leaves_the_madelung_term():
    n, rs, kT = 14, 1e3, 1e4
    found = screening.missing_free_energy(n, rs, kT, nuclei=True)
    assert found == pytest.approx(2 * n * MADELUNG / (2 * box_length(n, rs)), rel=1e-3)


def test_the_ground_state_has_the_plasmon_and_the_next_term():
    """At small k, g = ω_p/2 + (k kF/2π) ∫ ln[3u² (1 − u arctan 1/u)] du.

    The integral less the sum of |m| is 5.264/2π², with the constant of Drummond, Needs, Sorouri
    and Foulkes (PRB 78, 125106) for a cube.
    """
    n, rs = 2 * 10**6, 2.0
    slope = integrate.quad(lambda u: math.log(3 * u**2 * (1 - u * math.atan(1 / u))), 0, 300)[0]
    slope = (slope - 0.6 / 300) * (9 * math.pi / 4) ** (1 / 3) / rs / (2 * math.pi)
    following = slope * 2 * math.pi / box_length(n, rs) * 5.264 / (2 * math.pi**2)
    found = screening.missing_free_energy(n, rs, 1e-7, nuclei=False)
    assert found - math.sqrt(3 / rs**3) / 2 == pytest.approx(following, rel=0.01)


@pytest.mark.parametrize("twist", [(0, 0, 0), (0.25, 0.1, -0.4)])
def test_free_electrons_in_a_cell_match_enumeration(twist):
    L, kT = 5.0, 0.3
    waves = np.array(list(itertools.product(range(-3, 4), repeat=3))) + twist
    levels = np.sort((2 * math.pi / L) ** 2 / 2 * (waves**2).sum(axis=1))[:100]
    states = levels[np.array(list(itertools.combinations(range(100), 3)))].sum(axis=1)
    exact = -2 * kT * special.logsumexp(-states / kT)
    assert fermi_gas.cell_free_energy(6, L, kT, twist) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("theta", [0.02, 0.5, 30])
def test_the_bulk_fermi_gas_matches_quadrature(theta):
    def moment(f, eta):
        return (
            1.5 * theta**1.5 * integrate.quad(lambda e: e**0.5 * f(eta - e), 0, 99, points=[50])[0]
        )

    eta = optimize.brentq(lambda eta: moment(special.expit, eta) - 1, -9, 60)
    kT = theta * fermi_gas.fermi_energy(2.0)
    exact = kT * (eta - moment(lambda z: np.logaddexp(0, z), eta))
    assert fermi_gas.bulk_free_energy(2.0, kT) == pytest.approx(exact, rel=1e-7)


def test_a_hot_cell_has_no_shell_effect_and_stirlings_remainder():
    assert fermi_gas.shell_effect(14, 1.86, 1.0, (0, 0, 0)) / 14 == pytest.approx(0, abs=1e-5)
    stirling = 2 * (math.lgamma(8) - 7 * math.log(7) + 7)
    assert fermi_gas.fixed_number_cost(14, 1.86, 1e4) / 1e4 == pytest.approx(stirling, rel=1e-5)


def test_a_dense_electron_gas_is_taken_from_its_cell_to_the_free_bulk():
    rs, kT, twist = 1e-3, 1e5, (0, 0, 0)
    gas = row(rs=rs, T=kT / KB, system="electron_gas", fixed_nuclei=True, twist=twist)
    cell = fermi_gas.cell_free_energy(14, box_length(14, rs), kT, twist) / 14
    shift = finite_size.shifts(gas)["F"]
    assert shift == pytest.approx(fermi_gas.bulk_free_energy(rs, kT) - cell, rel=0.02)


@pytest.mark.parametrize(("twist", "kelvin"), [((0.25,) * 3, 125000), ((0, 0, 0), 31250)])
def test_every_shift_follows_from_that_of_the_free_energy(twist, kelvin):
    def F(T=1.0, V=1.0):
        return finite_size.shifts(row(twist=twist, T=kelvin * T, rs=1.86 * V ** (1 / 3)))["F"]

    (found,) = eos(row(twist=twist, T=kelvin), finite_size=True, raw=True)
    shift = {name: value for name, (value, _) in found.values.items()}
    volume = 4 / 3 * math.pi * 1.86**3
    assert shift["S"] * KB * kelvin == pytest.approx((F(T=0.98) - F(T=1.02)) / 0.04, abs=2e-5)
    assert shift["P"] * volume / GPA == pytest.approx((F(V=0.98) - F(V=1.02)) / 0.04, abs=2e-5)
    assert sum(shift[name] for name in ("K", "Vpp", "Vep", "Vee")) == pytest.approx(shift["E"])
    assert {error for _, error in found.values.values()} == {1}


def test_corrected_sizes_are_extrapolated_with_no_second_stirling_term():
    rows = [replace(finite_size.in_bulk(row(n=n)), values=row().values) for n in (14, 32)]
    (limit,) = eos(rows, n=math.inf, raw=True, finite_size=True)
    assert limit.values["F"].value == 0 and limit.finite_size == "rpa"


def test_a_table_with_the_old_correction_gets_the_present_one():
    """Commit 91f825c wrote both files from the same two results, one with `--finite_size`."""
    old, plain = (CASES.parent / "tables" / f"91f825c_{x}.csv" for x in ("plasmon", "plain"))
    for options in ({}, {"raw": True}):
        for name in ("E", "P", "K", "Vee", "P_err"):
            assert eos(old, **options)[name] == pytest.approx(eos(plain, **options)[name])


def test_the_nuclei_gain_the_entropy_of_an_open_cell():
    shift = finite_size.shifts(row())
    exact = -KB * 31250 * math.log(math.factorial(14) * math.exp(14) / 14**14) / 14
    assert shift["F"] - shift["F_excess"] == pytest.approx(exact)


def test_the_shifts_keep_the_virial_theorem():
    shift = finite_size.shifts(row())
    virial = 2 * shift["K"] + shift["Vpp"] + shift["Vep"] + shift["Vee"]
    assert virial == pytest.approx(4 * math.pi * 1.86**3 * shift["P"] / GPA)


def test_weakly_coupled_nuclei_lack_only_their_madelung_energy():
    shift = finite_size.shifts(row(rs=100.0, T=1e8))
    madelung = MADELUNG / (2 * box_length(14, 100))
    assert (shift["Vpp"] / madelung, shift["Vep"] / madelung) == pytest.approx((1, 0), abs=0.02)


def test_hydrogen_takes_the_free_electrons_difference_between_twists():
    L, kT, twists = box_length(14, 1.86), KB * 31250, [(0, 0, 0), (0.25,) * 3]
    shifts = [finite_size.shifts(row(twist=twist))["F"] for twist in twists]
    cells = [fermi_gas.cell_free_energy(14, L, kT, twist) / 14 for twist in twists]
    assert np.diff(shifts) == pytest.approx(-np.diff(cells), rel=1e-3)


def test_the_gas_averages_its_shell_effect_over_the_whole_zone():
    twists = itertools.product((np.arange(7) + 0.3) / 7, repeat=3)
    mean = np.mean([fermi_gas.shell_effect(14, 2.0, 0.05, twist) for twist in twists])
    assert finite_size.shell(14, 2.0, 0.05, "average", True) == pytest.approx(mean, abs=1e-4)


@pytest.mark.parametrize("n", [2000, 200000])
def test_a_degenerate_gas_pays_for_its_fixed_number_as_a_gaussian_does(n):
    """In an open cell, the number of each spin has the variance (3/2)(n/2) T/T_F."""
    kT = 0.02 * fermi_gas.fermi_energy(2.0)
    exact = kT * math.log(2 * math.pi * 0.75 * n * 0.02)
    assert fermi_gas.fixed_number_cost(n, 2.0, kT) == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("rs", [0.1, 2.0, 30.0])
def test_the_shell_effect_is_cut_off_only_once_it_has_faded(rs):
    for kT in np.array([0.1, 0.5, 2]) * fermi_gas.fermi_energy(rs):
        smooth = 14 * fermi_gas.bulk_free_energy(rs, kT) + fermi_gas.fixed_number_cost(14, rs, kT)
        exact = fermi_gas.cell_free_energy(14, box_length(14, rs), kT, (0, 0, 0)) - smooth
        assert fermi_gas.shell_effect(14, rs, kT, (0, 0, 0)) == pytest.approx(exact, abs=1e-4 * kT)


def test_the_nuclear_energies_are_the_slopes_of_the_static_free_energy():
    """With strengths a for nucleus-nucleus and b for electron-nucleus, each wave of classical
    charges holds (kT/2) ln[(1 + e)(1 + a p) − b² e p], where e and p are their responses."""
    n, rs, kT, h = 14, 1.86, 0.1, 1e-30
    radii, weights = screening.integral_less_sum()
    k = 2 * math.pi / box_length(n, rs) * radii
    e, p = screening._response(k, np.zeros(1), rs, kT)[:, 0], 3 / (rs**3 * kT * k**2)

    def F(a, b):
        return kT / 2 * weights @ np.log((1 + e) * (1 + a * p) - b**2 * e * p)

    exact = np.imag([F(1 + 1j * h, 1), F(1, 1 + 1j * h)]) / h
    shift = finite_size.shifts(row(T=kT / KB))
    assert [n * shift["Vpp"], n * shift["Vep"]] == pytest.approx(exact, rel=1e-5)


def test_the_integral_over_frequencies_is_their_sum():
    k, rs, kT, count = np.array([0.3, 1.5]), 2.0, 0.01, 40000
    terms = np.log1p(screening._response(k, 2 * math.pi * kT * np.arange(count), rs, kT))
    exact = kT * (terms.sum(axis=1) - terms[:, 0] / 2 + count * terms[:, -1])
    assert screening.wave_free_energy(k, rs, kT, nuclei=False) == pytest.approx(exact, rel=1e-5)
