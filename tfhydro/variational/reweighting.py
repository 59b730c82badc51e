"""Where the nuclei would go, if they followed the states' free energies and not the flow.

Those energies are too noisy to be weights. So they are fitted by the features of the surface, as is
whatever is averaged, and the fits are reweighted over further nuclei that have no electrons.
"""

import numpy as np
from scipy import optimize, special

_FEWEST_EFFECTIVE = 100
_UNSEEN = 1.0
"""Uneven weights have a tail that a sample mostly misses. So leaving groups out shows up to this
much more than their own scatter, which makes the errors cover for a model of Gaussian modes."""


class Reweighting:
    """For groups of states that share a twist. Energies are in kT.

    Args:
        nuclei: [groups, states, 1 + spares, ·], each state's own first. The columns are the model's
            own estimate of the free energy, and then any features.
        values: [groups, states, ·]: the free energy, and then what is to be averaged.
        controls: [groups, states, ·], of zero mean for any nuclei. They are fitted too, since the
            occupations' scatter would drown what the nuclei do to a hot cell.
        noise: the variance of that free energy for given nuclei.
        twists: one, or one for each group. Their own weights never change.
    """

    def __init__(
        self,
        nuclei: np.ndarray,
        values: np.ndarray,
        controls: np.ndarray,
        noise: float,
        twists: int,
    ) -> None:
        shape = len(nuclei), -1, nuclei.shape[-1]
        everyone = _centred(nuclei.reshape(twists, *shape[1:])).reshape(shape)
        flat = np.concatenate(everyone)
        scale = 1 / flat.std(axis=0).clip(1e-9)
        _, sizes, axes = np.linalg.svd(flat * scale / len(flat) ** 0.5, full_matrices=False)
        kept = sizes > 1e-4
        # The estimate itself, and combinations of unit variance that share one unit between them.
        mixing = scale[:, None] * axes[kept].T / sizes[kept] / max(kept.sum(), 1) ** 0.5
        mixing = np.c_[np.eye(len(scale))[0], mixing]
        controls = _centred(controls) / controls.std(axis=(0, 1)).clip(1e-9)
        self._everyone, self._nuclear = everyone @ mixing, mixing.shape[1]
        self._own = np.dstack([_centred(nuclei[:, :, 0]) @ mixing, controls])
        self._values, self._ridges = _centred(values), [1 + noise] + [1.0] * (values.shape[2] - 1)
        self._whole = self._everyone @ self._fit(np.full(len(nuclei), True))[: self._nuclear]
        free = self._whole[..., 0].ravel()
        self._share = _tempered(free)
        self._caution = _UNSEEN * (1 - _effective(free) / len(free)) ** 4

    def _fit(self, groups: np.ndarray) -> np.ndarray:
        x, y = np.concatenate(self._own[groups]), np.concatenate(self._values[groups])
        gram = x.T @ x + np.multiply.outer(self._ridges, np.eye(x.shape[1]))
        return np.linalg.solve(gram, (y.T @ x)[..., None])[..., 0].T

    def __call__(self, groups: np.ndarray) -> np.ndarray:
        """Each value's shift from these groups, less what the states' covariances give of it.

        Their products of a nuclear part with a control are noise alone, and are taken off too.
        """
        x, fit, m = np.concatenate(self._own[groups]), self._fit(groups), self._nuclear
        own, occupied = x @ fit, x[:, m:] @ fit[m:]
        first = (own[:, 0] @ own - occupied[:, 0] @ occupied) / len(own)
        first[0] /= 2
        luck = self._shifts(self._whole[groups]) - self._shifts(self._whole)
        shifts = self._shifts(self._everyone[groups] @ fit[:m])
        return np.asarray(shifts + first + self._caution * luck)

    def _shifts(self, values: np.ndarray) -> np.ndarray:
        """The weights go as far as enough nuclei still count, and cumulants the rest of the way."""
        values, rest = np.concatenate(values), 1 - self._share
        values -= values.mean(axis=0)  # The states' plain means already hold this.
        exponents = -self._share * values[:, 0]
        weights = special.softmax(exponents)
        mean = weights @ values
        centred = values - mean
        second, third = (weights * centred[:, 0] ** power @ centred for power in (1, 2))
        shifts = mean - rest * second + rest**2 / 2 * third
        shifts[0] = rest * mean[0] - rest**2 / 2 * second[0] + rest**3 / 6 * third[0]
        shifts[0] -= special.logsumexp(exponents, b=1 / len(values))
        return np.asarray(shifts)


def one_of_each(free: np.ndarray, seed: int) -> np.ndarray:
    """Flat indices: one from each row of `free`, with odds exp(−free). NaN has none."""
    keys = np.random.default_rng(seed).gumbel(size=free.shape) - np.nan_to_num(free, nan=np.inf)
    return np.asarray(np.arange(0, free.size, free.shape[1]) + keys.argmax(axis=1))


def _effective(free: np.ndarray) -> float:
    return float(1 / (special.softmax(-free) ** 2).sum())


def _centred(x: np.ndarray) -> np.ndarray:
    """Along the second axis, with the variance that it had."""
    return np.asarray((x - x.mean(axis=1, keepdims=True)) / (1 - 1 / x.shape[1]) ** 0.5)


def _tempered(free: np.ndarray) -> float:
    """The largest share of `free`, up to all, whose weights leave enough effective samples."""

    def spare(share: float) -> float:
        return _effective(share * free) - min(_FEWEST_EFFECTIVE, len(free) / 2)

    return 1.0 if spare(1) >= 0 else float(optimize.brentq(spare, 0, 1))
