"""What each source says of the free energy on a grid of x = ln V and y = ln T, and how surely.

Every source gives the six `KINDS`, each linear in F and in Ha/atom. Its error is an estimate of
what the source leaves out, which grows towards its edge.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import RectBivariateSpline

from tfhydro.analysis.free_energy.equation_of_state import EquationOfState
from tfhydro.analysis.free_energy.state import KM_PER_S
from tfhydro.analysis.rows.row import atomic_mass
from tfhydro.analysis.wide_range import dilute, pair_fluid, phases, plasma, reference_fluid
from tfhydro.analysis.wide_range.table import DATA_FOLDER, Source
from tfhydro.units import GPA, KB, NUCLEAR_MASS

KINDS = (
    {(0, 0): 1},
    {(0, 0): 1, (0, 1): -1},
    {(1, 0): -1},
    {(0, 1): 1, (0, 2): -1},
    {(1, 1): -1},
    {(2, 0): 1, (1, 0): -1},
)
"""F, E, PV, T Cv, TV ∂P/∂T and −V² ∂P/∂V, as multiples of F's derivatives in (x, y)."""
_LENGTH = 2.0
"""In x and y, over which a model's error changes by its own size, besides its growth."""


class Evidence(NamedTuple):
    """[kinds, x, y]. Where the source is silent, the error is infinite."""

    values: np.ndarray
    errors: np.ndarray


def cold_stiffness(x: np.ndarray) -> np.ndarray:
    """The rough size of −V² ∂P/∂V when cold. It only scales errors and penalties."""
    rs = plasma.radius(x)
    return 1.2 / (rs**2 * (1 + rs**2) * (1 + (rs / 2.6) ** 12))


def ignorance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The error of F where no source is near. A model that is worse than this is dropped."""
    cold = cold_stiffness(x)
    return KB * np.exp(y) / 2 + cold / (3 * (1 + 20 * cold) ** 0.6)


def _placed(values: np.ndarray, errors: np.ndarray, x: np.ndarray, y: np.ndarray) -> Evidence:
    """From the part of the grid that the masks x and y choose."""
    whole = Evidence(np.zeros((6, len(x), len(y))), np.full((6, len(x), len(y)), np.inf))
    i, j = np.ix_(x, y)
    whole.values[:, i, j], whole.errors[:, i, j] = values, errors
    return whole


def _of_model(F: np.ndarray, error: np.ndarray, x: np.ndarray, y: np.ndarray) -> Evidence:
    spline = RectBivariateSpline(x, y, F, kx=5, ky=5)
    values = [sum(c * spline(x, y, dx=i, dy=j) for (i, j), c in kind.items()) for kind in KINDS]
    p, q = np.gradient(np.log(error), x, y)
    across, along, heat = (np.hypot(power, 1 / _LENGTH) for power in (p, q, q - 1))
    rates = [np.ones_like(p), heat, across, along * heat, across * along]
    rates.append(across * np.hypot(p - 1, 1 / _LENGTH))
    return Evidence(np.array(values), error * np.array(rates))


def _molecular_reference(x: np.ndarray, y: np.ndarray, isotope: str) -> Evidence:
    inside = x > 3.5, y < np.log(2500)
    x, y = x[inside[0], None], y[inside[1]]
    excess, T = reference_fluid.excess(x, y, isotope), np.exp(y)
    P = np.maximum(-np.gradient(excess, x[:, 0], axis=0), 0) * np.exp(-x) * GPA
    share = 0.002 + 0.015 * (T / reference_fluid.HOTTEST[isotope]) ** 4 + 0.015 * (P / 2) ** 1.5
    share += (0.55 * phases.melting_temperature(P, isotope) / T) ** 12
    size = KB * T * 80 * np.exp(-x) + cold_stiffness(x) / 8
    error = 3e-4 * KB * T * (1 + (T / 1000) ** 12) + share * size
    found = _of_model(dilute.molecular_gas(x, y, isotope) + excess, error, x[:, 0], y)
    liquid, vapour = reference_fluid.coexistence(y, isotope)
    found.errors[:, (x > liquid + 0.06) & (x < vapour - 0.2)] = np.inf
    return _placed(*found, *inside)


def _chemical(x: np.ndarray, y: np.ndarray, isotope: str) -> tuple[Evidence, Evidence]:
    """With the second virial term, and with the dense fluid's. Two atoms count as a molecule."""
    inside = x > 2.8, y > -np.inf
    x, kT, T = x[inside[0], None], KB * np.exp(y), np.exp(y)
    mixture = dilute.mixture(x, y, isotope)
    neutral, crowding = (1 - mixture.ionised) ** 2, 40 * np.exp(-x)
    virial = kT * pair_fluid.second_virial(kT, isotope) * np.exp(-x) / 4
    dense = pair_fluid.excess(x[:, 0], y, isotope)
    size = neutral * np.hypot(dense, kT * crowding / (1 + T / 300))
    share = 0.1 + 0.5 * (mixture.atomic + mixture.ionised) + (60 / T) ** 2
    # Pressure breaks molecules, and sooner when they are hot.
    breaking = 0.05 * crowding**2 * (1 + (T / 3000) ** 2) / (1 + (T / 8000) ** 2)
    base = 3e-4 * kT + 0.005 * kT * mixture.atomic * (T / 5000) / (1 + T / 5000) + mixture.error
    gas, fluid = (
        _placed(*_of_model(mixture.F + neutral * F, base + size * error, x[:, 0], y), *inside)
        for F, error in ((virial, share + 4 * crowding), (dense, share + 0.02 + breaking))
    )
    return gas, fluid


def _plasma(x: np.ndarray, y: np.ndarray, isotope: str) -> Evidence:
    """Its error is that of linear screening, or where less, that of the bound states."""
    inside = x < np.inf, y > np.log(1000)
    x, y = x[:, None], y[inside[1]]
    rs, kT = plasma.radius(x), KB * np.exp(y)
    bound = dilute.log_bound_states(kT, isotope) - dilute.log_states(1, kT) - x
    error = 1 / (1 / (0.02 * rs**1.5) + np.exp(-bound) / (4 * kT))
    error += kT * (1e-4 + 0.05 * np.abs(plasma.screening(rs, 1 / (rs * kT))))
    frozen = (phases.coulomb_melting(x, isotope) / np.exp(y)) ** 2
    error += plasma.quantum_nuclei(x, y, isotope) * (0.03 + 0.2 * frozen)
    return _placed(*_of_model(plasma.free_energy(x, y, isotope), error, x[:, 0], y), *inside)


def _simulation(x: np.ndarray, y: np.ndarray, isotope: str, molecular: Evidence) -> Evidence:
    """Cozza et al.'s isotherms of 2000 to 4000 K, which have no F, with quantum nuclei added.

    The functional's offset in E is taken from the molecular fluid, where the two first meet.
    """
    rows = np.loadtxt(DATA_FOLDER / "cozza2025_eos.csv", delimiter=",", skiprows=5)
    T, rho, E, _, P, _ = rows[rows[:, 0] <= 4000].reshape(3, -1, 6)[:, ::-1].T
    V = atomic_mass("H") / rho
    lines = np.log(V[:, 0]), np.log(T[0])
    inside = [(z > line[0]) & (z < line[-1]) for z, line in zip((x, y), lines, strict=True)]
    x, y = x[inside[0]], y[inside[1]]
    energy, log_PV = (RectBivariateSpline(*lines, z, ky=2) for z in (E, np.log(P * V / GPA)))
    PV, kT = np.exp(log_PV(x, y)), KB * np.exp(y)
    slopes = [energy(x, y, dy=1), PV * log_PV(x, y, dy=1), PV * (1 - log_PV(x, y, dx=1))]
    shift = plasma.quantum_nuclei(x[:, None], y, isotope)
    quantum = _of_model(shift, 0.3 * shift, x, y)
    values = np.array([0 * PV, energy(x, y), PV, *slopes]) + quantum.values
    values[1] += molecular.values[1][np.ix_(*inside)][-1, 0] - values[1, -1, 0]
    own = np.broadcast_arrays(np.inf, 0.004, 0.02 * PV, 0.2 * kT, 0.3 * kT, 0.15 * PV)
    edges = [
        0.02 * np.ptp(ends) / (z - ends[0]) / (ends[-1] - z)
        for z, ends in zip((x, y), lines, strict=True)
    ]
    return _placed(values, np.hypot(own, quantum.errors) * (1 + np.add.outer(*edges)), *inside)


def outer(x: np.ndarray, y: np.ndarray, isotope: str) -> dict[Source, Evidence]:
    """All but our own rows, on the grid of the lines x and y."""
    gas, fluid = _chemical(x, y, isotope)
    return {
        Source.DILUTE: gas,
        Source.MOLECULAR: fluid,
        Source.MOLECULAR_REFERENCE: _molecular_reference(x, y, isotope),
        Source.PLASMA: _plasma(x, y, isotope),
        Source.SIMULATION: _simulation(x, y, isotope, fluid),
    }


def own_rows(rows: EquationOfState, x: np.ndarray, y: np.ndarray) -> Evidence:
    """The fit to our rows alone, inside their convex hull."""
    i, j = np.nonzero(in_hull(rows, x, y))
    state = rows.state(rs=plasma.radius(x[i]), T=np.exp(y[j]))
    heat = np.array(state.Cv) * KB * state.T
    found = Evidence(np.zeros((6, len(x), len(y))), np.full((6, len(x), len(y)), np.inf))
    speed = np.array(state.sound_speed) / KM_PER_S
    adiabatic = (NUCLEAR_MASS[rows.isotope] + 1) * speed[0] * speed * [[1], [2]]
    stiffness = adiabatic - state.gruneisen[0] ** 2 * heat[0] * [[1], [0]]
    PV, push = state.P * np.exp(x[i])[None] / GPA, state.gruneisen * heat[:1]
    kinds = state.F, state.E, PV, heat, push, stiffness
    found.values[:, i, j], found.errors[:, i, j] = np.swapaxes(kinds, 0, 1)
    return found


def in_hull(rows: EquationOfState, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether each state [x, y] lies among our rows."""
    low, high = rows.region.span(y)
    return (x[:, None] > low) & (x[:, None] < high)
