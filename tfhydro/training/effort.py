"""How many samples reach a target error, and how they are best shared among sets of nuclei."""

from typing import NamedTuple

_UNRESOLVED = 0.1
"""A few steps fix a variance to about this share, so no smaller part of it is believed."""
_FEWEST_WALKERS, _FEWEST_SETS = 4, 64  # in a round, and for an error bar


class Scatter(NamedTuple):
    """The variance of F in (Ha/atom)²: `between` sets of nuclei, and `within` the draws of one."""

    between: float
    within: float

    @classmethod
    def of(cls, variance: float, within: float, draws: int) -> "Scatter":
        """`variance` is error² × samples, where each set of nuclei had so many `draws`."""
        within = min(within, (1 - _UNRESOLVED) * variance)
        return cls((variance - within) / draws, within)

    def sets(self, draws: int, error: float) -> float:
        """The sets of nuclei, with so many draws each, that give this error."""
        return (self.between + self.within / draws) / error / error


def cost_in_draws(n: int, size: int) -> float:
    """What a set of nuclei costs with its orbitals, in a basis of this size.

    Both formulas are fitted to the ms that the lean networks take on one core. The clock itself
    would make a seeded run's numbers depend on the machine's load.
    """
    return (0.025 * n**2 + 7e-4 * size**2 + 1.5e-6 * size**3) / (0.009 * n**2 + 3.5e-4 * n * size)


def cheapest(
    scatter: Scatter, error: float, cost: float, walkers: int, draws: int
) -> tuple[float, int]:
    """The samples that give this error, and their draws for each set of nuclei of this `cost`.

    The least work, sets × (cost + draws), lies at √(cost × within / between) draws. The choices
    are the ways to share a batch of `walkers` × `draws` among no more sets.
    """
    merged = (k * draws for k in range(2, walkers // _FEWEST_WALKERS + 1) if walkers % k == 0)
    sets = {draws: scatter.sets(draws, error)}
    sets |= {more: max(scatter.sets(more, error), _FEWEST_SETS) for more in merged}
    best = min(sets, key=lambda each: sets[each] * (cost + each))
    return sets[best] * best, best
