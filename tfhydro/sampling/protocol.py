"""What direct and Markov samplers have in common."""

from typing import Any, NamedTuple, Protocol

import tensorflow as tf


class Draw(NamedTuple):
    """New positions [B, n, 3], and how the drawing went, [B] each, in float64."""

    positions: tf.Tensor
    source: tf.Tensor
    """Where the flow's stack starts for these nuclei; for electrons, the positions again."""
    unsolved: tf.Tensor
    """1 where a map could not be inverted, or the sampler gave up."""
    breaches: tf.Tensor
    acceptance: tf.Tensor
    drift: tf.Tensor
    """The rise in log density over the second half of a chain: zero on average in equilibrium."""


class Sampler(Protocol):
    """Draws from a network with weights `flat`, given the `context` it is conditioned on."""

    def __call__(
        self, flat: tf.Tensor, context: Any, walkers: tf.Tensor, width: tf.Tensor, keys: tf.Tensor
    ) -> Draw:
        """Only chains use `walkers`, the last positions, and `width`, the step in bohr."""
