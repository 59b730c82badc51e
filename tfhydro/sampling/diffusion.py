"""Steps of electrons that diffuse with the drift ∇ ln |ψ|, as in diffusion Monte Carlo.

There is no branching, and Metropolis's test keeps |ψ|² exactly stationary.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfhydro.networks.correlated import Local
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.noise import fold, uniform
from tfhydro.numerics.trig import cos_turns

_PATIENCE = 7
"""The steps for which a path may stay at its start."""


class Point(NamedTuple):
    """Electrons [B, n, 3], and ψ there."""

    x: tf.Tensor
    local: Local


class Walk(NamedTuple):
    """B paths in the state `psi`, with their noise keys and the time step `tau` in 1/Ha."""

    psi: Callable[[tf.Tensor], Local]
    keys: tf.Tensor
    tau: tf.Tensor

    def at(self, x: tf.Tensor) -> Point:
        return Point(x, self.psi(x))

    def step(
        self, here: Point, i: tf.Tensor, forced: tf.Tensor | bool = False
    ) -> tuple[Point, tf.Tensor]:
        """The point after step i, and whether it moved: 1 or 0, or NaN if ψ was not finite.

        Paths that are `forced` skip Metropolis's test.
        """
        trial = self.at(_propose(here, self.keys, i, self.tau))
        forced = tf.broadcast_to(forced, here.x.shape[:1])
        return _decide(here, trial, self.keys, i, self.tau, forced)

    def after(self, start: Point, steps: tf.Tensor) -> Point:
        """The point after the first steps, from a start that need not follow |ψ|².

        Beside a node all the electrons drift so far that the way back is too unlikely for any move
        to pass the test. A path hardly ever gets there, but it may start there, and is forced out.
        """

        def settle(i: tf.Tensor, here: Point) -> tuple[tf.Tensor, Point]:
            trapped = (i >= _PATIENCE) & tf.reduce_all(here.x == start.x, axis=[1, 2])
            return i + 1, self.step(here, i, trapped)[0]

        return tf.while_loop(lambda i, _: i < steps, settle, (tf.zeros_like(steps), start))[1]


def _drifted(point: Point, tau: tf.Tensor) -> tf.Tensor:
    # Beside a node the drift diverges (Umrigar, Nightingale and Runge, JCP 99, 2865 (1993)).
    drift = tf.cast(tf.linalg.matrix_transpose(point.local.slope[:, 0]), tf.float64)
    squared = tf.reduce_sum(drift * drift, axis=2, keepdims=True)
    return point.x + 2 * tau * drift / (1 + tf.sqrt(1 + squared * tau))


@compiled
def _propose(here: Point, keys: tf.Tensor, step: tf.Tensor, tau: tf.Tensor) -> tf.Tensor:
    a, b = tf.unstack(uniform(fold(keys, 2 * step), [2, *here.x.shape[1:]]), axis=1)
    return _drifted(here, tau) + tf.sqrt(-2 * tau * tf.math.log(a)) * cos_turns(b)


@compiled
def _decide(
    here: Point, trial: Point, keys: tf.Tensor, step: tf.Tensor, tau: tf.Tensor, forced: tf.Tensor
) -> tuple[Point, tf.Tensor]:
    there, back = (b.x - _drifted(a, tau) for a, b in ((here, trial), (trial, here)))
    odds = tf.reduce_sum(there**2 - back**2, axis=[1, 2]) / (2 * tau)
    odds += 2 * tf.cast(trial.local.log - here.local.log, tf.float64)[:, 0]
    moved = tf.math.log(uniform(fold(keys, 2 * step + 1), [1])[:, 0]) < odds
    moved |= forced & tf.math.is_finite(odds)

    def chosen(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.reshape(moved, [-1] + [1] * (len(new.shape) - 1)), new, old)

    outcome = tf.where(tf.math.is_finite(odds), tf.cast(moved, tf.float64), float("nan"))
    return tf.nest.map_structure(chosen, trial, here), outcome
