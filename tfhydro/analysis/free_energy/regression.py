"""A free energy from noisy values of F, E and PV, by Gaussian-process regression.

With x = ln V and y = ln T, E = F − ∂F/∂y and PV = −∂F/∂x are linear in F. The prior on F is a
baseline plus `energy_scale` times two processes: one of long waves, so broad that it prefers none
of them, and one for the detail.

Besides their stated and systematic errors, F, E and PV each have an unknown scatter, which
differs between groups of rows that were measured in different ways. On each isotherm, PV may also
be inconsistent with E by a smooth amount, as it is where E lacks some heat or P is a virial. These
sizes, and the detail's amplitude and lengths, are those of greatest posterior probability under
broad priors.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from tfhydro.analysis.free_energy.baseline import energy_scale
from tfhydro.analysis.free_energy.mesh import Mesh
from tfhydro.analysis.rows.budget import waves
from tfhydro.analysis.rows.observations import Observations, square_root
from tfhydro.units import KB

_BROAD = 0.5
_CENTRE = np.log([0.05, 3.0, 2.0, 1e-3, 3e-4, 2e-3, 2e-3])
_WIDTHS = np.array([1.5, 1.0, 1.0, 2.0, 1.5, 1.5, 1.5])
"""Of the priors, in the logarithms of the amplitude, the two lengths, the inconsistency, which is
in kT, and a group's three scatters."""
_SEARCH_ROWS = 150
"""So many rows are enough to find those numbers."""
_GAPS_PER_LENGTH = 1.5
"""With detail as short as the gaps between isotherms, the fit could reconcile any E and P by
swinging there."""


class Fit(NamedTuple):
    """A function on a `Mesh`. Each column of a set of modes is one independent error of it."""

    mean: np.ndarray
    parts: dict[str, np.ndarray]
    """Modes [size, ·] by cause: "statistics" from the stated errors, "fit" from the scatter and
    the freedom between the rows, and each systematic error."""
    scatter: np.ndarray
    """Of F, E and PV, as shares of `energy_scale`, in the group where it is largest."""
    inconsistency: float
    """Of PV with E, in kT."""
    surprises: np.ndarray
    """[rows, 3]: each value less its prediction from the other rows, in standard errors."""


def _roots(mesh: Mesh, lengths: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Of a process's covariance along each axis, [nodes, ·], for these lengths in x and y.

    In x its functions are analytic in a strip, as a fluid's free energy is. In y they have a little
    at half their length, and next to nothing shorter than `floor`.
    """
    dx, dy = ((axis.nodes[:, None] - axis.nodes) ** 2 / 2 for axis in (mesh.x, mesh.y))
    along = np.exp(-dy / lengths[1] ** 2) + 0.2 * np.exp(-dy / max(lengths[1] / 2, floor) ** 2)
    return square_root(1 / (1 + dx / lengths[0] ** 2)), square_root(along)


def _process(roots: tuple[np.ndarray, np.ndarray], least: float) -> np.ndarray:
    """Its modes on the mesh, [size, ·], without those under `least` of the largest."""
    modes = np.kron(*roots)
    sizes = np.linalg.norm(modes, axis=0)
    return modes[:, sizes > least * sizes.max()]


def _floor(data: Observations) -> float:
    """The least length in y, from the gap between rows that a temperature lies in on average."""
    gaps = np.diff(np.sort(data.y))
    return _GAPS_PER_LENGTH * float(gaps @ gaps / max(gaps.sum(), 1e-9))


def _search(
    mesh: Mesh,
    data: Observations,
    groups: np.ndarray,
    design: np.ndarray,
    fixed: np.ndarray,
    apart: np.ndarray,
) -> np.ndarray:
    """Those numbers, for `data` less the baseline. `design` takes the detail to the rows.
    `apart` has the inconsistency's modes, and `fixed` all the others. Each is [rows, 3, ·]."""
    some = np.sort(np.random.default_rng(0).permutation(len(data.x))[:_SEARCH_ROWS])
    known = np.isfinite(data.values[some])
    row, kind = np.nonzero(known)
    residual, scale = data.values[some][known], energy_scale(data.x, data.y)[some][row]
    shaped = design[some][known].reshape(-1, mesh.x.count, mesh.y.count)
    noise = linalg.block_diag(*data.covariance[some])[np.ix_(known.ravel(), known.ravel())]
    noise += fixed[some][known] @ fixed[some][known].T
    apart = apart[some][known] @ apart[some][known].T
    order = [0, 1, 2, 3, *[4, 5, 6] * (groups.max() + 1)]
    centre, widths = _CENTRE[order], _WIDTHS[order]

    def cost(logs: np.ndarray) -> float:
        across, along = _roots(mesh, np.exp(logs[1:3]), _floor(data))
        seen = np.exp(logs[0]) * (across.T @ shaped @ along).reshape(len(row), -1)
        scatter = np.exp(logs[4:]).reshape(-1, 3)[groups[some][row], kind] * scale
        lower = np.linalg.cholesky(
            seen @ seen.T + noise + np.diag(scatter**2) + np.exp(2 * logs[3]) * apart
        )
        whitened = linalg.solve_triangular(lower, residual, lower=True, check_finite=False)
        pulls = (logs - centre) / widths
        return float((whitened @ whitened + pulls @ pulls) / 2 + np.log(np.diag(lower)).sum())

    # The mesh cannot hold shorter lengths, nor rounding a smaller scatter.
    shortest = [4 * (axis.high - axis.low) / axis.count for axis in (mesh.x, mesh.y)]
    shortest[1] = max(shortest[1], _floor(data))
    bounds = np.log([(1e-5, 10), *((low, 100) for low in shortest), *[(3e-6, 1)] * 4])[order]
    # Stopped sooner, the search would end where a table's last digits take it.
    options = {"eps": 1e-4, "ftol": 1e-10, "maxiter": 100}
    # From a small inconsistency the search would see no gain in it, and settle for a swing.
    start = np.r_[centre[:3], np.log(0.1), centre[4:]].clip(*bounds.T)
    found = optimize.minimize(cost, start, method="L-BFGS-B", bounds=bounds, options=options).x
    # The cost is so flat in the inconsistency that this search leaves it where rounding takes it.
    found[3] = optimize.minimize_scalar(
        lambda x: cost(np.r_[found[:3], x, found[4:]]),
        bounds=(found[3] + np.array([-1, 1])).clip(*bounds[3]),
        options={"xatol": 0.01},
    ).x
    return np.exp(np.round(found * 20) / 20)  # So that a table's last digits do not move them.


def regress(
    mesh: Mesh,
    data: Observations,
    groups: np.ndarray,
    prior: np.ndarray,
    systematic: Mapping[str, np.ndarray],
    usual: np.ndarray,
) -> Fit:
    """The posterior about `prior`, for rows whose errors have these `systematic` modes.
    `groups` [rows] counts from 0.

    `usual` has all those modes, [rows, 3, ·], as they would be if each row had the commonest kind
    of cell. The process is fitted to that kind. Only rows of another kind can then show how large
    its errors are, and what they show is taken off.
    """
    known, envelope = np.isfinite(data.values), energy_scale(*mesh.nodes)[:, None]
    F, Fx, Fy = mesh.basis(data.x, data.y, orders=3)
    design = np.stack([F, F - Fy, -Fx], axis=1) * known[..., None]
    data = data._replace(
        values=data.values - design @ prior, covariance=np.nan_to_num(data.covariance)
    )
    broad = _BROAD * envelope * waves(*mesh.nodes)[0]
    biases = (np.dstack([usual[..., :0], *systematic.values()]) - usual) * known[..., None]
    smooth = F @ _process(_roots(mesh, np.array([3.0, 0.4]), 0.4), 1e-2)
    smooth *= KB * np.exp(data.y)[:, None]
    smooth *= np.ptp(data.y) > 0.01 or known[:, 0].any()  # Else nothing could contradict PV.
    apart = np.stack([0 * smooth, 0 * smooth, smooth], axis=1)
    fixed = np.dstack([design @ broad, biases])
    found = _search(mesh, data, groups, design * envelope.T, fixed, apart)

    root = np.hstack(
        [found[0] * envelope * _process(_roots(mesh, found[1:3], _floor(data)), 1e-7), broad]
    )
    stated, seen = square_root(data.covariance), design @ root
    apart, shares = found[3] * apart, found[4:].reshape(-1, 3)
    scatter = shares[groups] * energy_scale(data.x, data.y)[:, None]
    lower = np.linalg.cholesky(stated @ stated.mT + scatter[..., None] ** 2 * np.eye(3))
    whiten, rows, free = np.linalg.inv(lower), len(data.x), root.shape[1]
    columns = np.concatenate(whiten @ np.dstack([seen, apart, biases]))
    Q, R = np.linalg.qr(np.vstack([columns, np.eye(columns.shape[1])]))
    Q = Q[: 3 * rows].reshape(rows, 3, -1)
    # [modes, rows, 3] and [size, rows, 3]: how each weight and the function follow each value.
    weights = (
        linalg.solve_triangular(R, np.concatenate(whiten.mT @ Q).T).reshape(-1, rows, 3) * known
    )
    gain = np.tensordot(root, weights[:free], 1)
    gain -= np.tensordot(np.tensordot(gain, usual, 2), weights[free + apart.shape[2] :], 1)

    def through(modes: np.ndarray) -> np.ndarray:
        return np.tensordot(gain, modes, 2)

    residual = np.nan_to_num(data.values)[..., None]
    parts = {
        "statistics": np.einsum("sri,rij->srj", gain, stated).reshape(len(root), -1),
        "fit": np.hstack(
            [root - through(seen), through(apart), (gain * scatter).reshape(len(root), -1)]
        ),
        **{name: through(modes) for name, modes in systematic.items()},
    }
    # A row's residual, and its variance, grow by 1/(1 − H) when the fit goes without it.
    misfit = whiten @ residual - Q @ np.tensordot(Q, whiten @ residual, ((0, 1), (0, 1)))
    growth = lower @ np.linalg.pinv(np.eye(3) - Q @ Q.mT, rtol=1e-14, hermitian=True)
    surprises = (growth @ misfit)[..., 0] / np.sqrt(np.abs(np.einsum("rij,rij->ri", growth, lower)))
    return Fit(
        mean=prior + through(residual)[:, 0],
        parts={name: _fewest(modes) for name, modes in parts.items()},
        scatter=np.where(known.any(axis=0), shares.max(axis=0), np.nan),
        inconsistency=float(found[3]),
        surprises=np.where(known, surprises, np.nan),
    )


def _fewest(modes: np.ndarray) -> np.ndarray:
    """The same errors in no more modes than a function has numbers."""
    return (
        modes if modes.shape[1] <= len(modes) else linalg.qr(modes.T, mode="r")[0][: len(modes)].T
    )
