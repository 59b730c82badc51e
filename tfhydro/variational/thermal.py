"""What heat does to the correlation: each mode of the electrons counts as an oscillator.

A mode that relaxes at the rate γ along a path has the frequency ω, with ω tanh(βω/2) = γ. That
meets the bound of Falk and Bruch (Phys. Rev. 180, 442 (1969)), and is exact when cold or classical.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

_NEGLIGIBLE = 1e-6  # of the largest variance, among terms of unit variance
_LAMBDAS, _WEIGHTS = (np.polynomial.legendre.leggauss(4) + np.array([[1], [0]])) / 2
_MOST_SCREENED = 0.9


def response(rates: np.ndarray, beta: float) -> np.ndarray:
    """g and ∂(βg)/∂β, [2, ...], where a potential with unit variance in a mode lowers F by g.

    It goes from 1/rate when cold to β/2 when hot.
    """
    x = beta * rates / 2
    y = np.sqrt(x * (1 + x))
    y = optimize.newton(lambda y: y * np.tanh(y) - x.ravel(), y.ravel(), rtol=1e-12).reshape(
        x.shape
    )
    g, tanh = rates * (beta / (2 * y)) ** 2, np.tanh(y)
    return np.stack([g, g * (3 - 2 * tanh / (tanh + y * (1 - tanh**2)))])


def lag_weights(lags: int, step: float, beta: float) -> np.ndarray:
    """w [2, lags], such that Σ w_j exp(-rate j step) is the `response`: a trapezoid rule.

    So no spectrum needs to be fitted. The kernel under the integral is 1 at first, and fades after
    β/2. Its Laplace transform is a short series in a/(rate + a), which is exact when cold, and
    otherwise within 2% of g and 10% of its slope. A longer series would make the kernel oscillate.
    """
    a, orders, rates = 3 / beta, np.arange(5), np.geomspace(1e-2, 1e3, 64) / beta
    series = (a / (rates[:, None] + a)) ** orders[1:]
    shares = np.linalg.lstsq(series, (response(rates, beta) * (rates + a)).T - 1)[0]
    poisson = stats.poisson.pmf(orders, a * step * np.arange(lags)[:, None])
    kernel = poisson @ np.r_[[[1, 1]], shares]
    return step * kernel.T * np.r_[0.5, np.ones(lags - 1)]


def price(rates: np.ndarray, beta: float) -> np.ndarray:
    """κ and ∂(βκ)/∂β, [2, ...], where a Jastrow factor of unit variance costs entropy worth κ.

    The states overlap, which lowers their entropy. κ = 2ω/sinh βω goes from 0 to 2kT.
    """
    g, slope = response(rates, beta)
    return np.stack([1 / g - rates, (2 * g - slope) / g**2 - rates])


class Modes(NamedTuple):
    """Sums of terms that have unit variance and relax independently, the slowest first."""

    rates: np.ndarray
    shapes: np.ndarray
    """[terms, modes]."""
    shares: np.ndarray
    """[modes, terms]: how much of each a sum of terms holds."""


def modes(covariance: np.ndarray, stiffness: np.ndarray) -> Modes:
    """Of terms f with this covariance within a state, and with this mean of ½ ∇f·∇f'."""
    scale = np.diag(stiffness).clip(np.finfo(float).tiny) ** -0.5
    sizes, axes = np.linalg.eigh(scale * stiffness * scale[:, None])
    kept = sizes > _NEGLIGIBLE * sizes[-1]
    white = scale[:, None] * axes[:, kept] / np.sqrt(sizes[kept])
    times, turns = np.linalg.eigh(white.T @ covariance @ white)
    times, turns = times[::-1].clip(_NEGLIGIBLE * times[-1]), turns[:, ::-1]
    shapes = white @ turns
    return Modes(1 / times, shapes / np.sqrt(times), (stiffness @ shapes * np.sqrt(times)).T)


def rates_of(shapes: np.ndarray, covariance: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
    """Those of some modes, under another distribution of the electrons."""
    variance, slopes = (
        np.einsum("im,ij,jm->m", shapes, x, shapes) for x in (covariance, stiffness)
    )
    return slopes / variance.clip(_NEGLIGIBLE)


def cost(moments: np.ndarray, beta: float) -> np.ndarray:
    """The thermal cost C of U = Σ f, and ∂(βC)/∂β.

    `moments` are the covariance and the stiffness of the f, the same for the determinants alone,
    and the cumulant of f, f' and U. The states' probabilities belong to the determinants, so their
    rates set the price. As λU is switched on, a density wave's variance falls as 1/(1 - a + aλ)²,
    and the cumulant gives a.
    """
    _, shapes, shares = modes(*moments[:2])
    a = -np.einsum("im,ij,jm->m", shapes, moments[4], shapes).clip(-_MOST_SCREENED, _MOST_SCREENED)
    variances = (shares.sum(axis=1) / (1 - a * (1 - _LAMBDAS[:, None]))) ** 2
    return price(rates_of(shapes, *moments[2:4]), beta) @ (2 * _LAMBDAS * _WEIGHTS @ variances)
