"""Markov chains on TensorFlow Probability's kernels: random walk, MALA and HMC."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfhydro.models.flow import Flow
from tfhydro.models.slater import Determinant
from tfhydro.models.wavefunction import Wavefunction
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.noise import fold
from tfhydro.sampling.protocol import Draw

TARGET_ACCEPTANCE = {"mcmc": 0.35, "mala": 0.57, "hmc": 0.8}
"""What the widths adapt towards."""


class Markov(ABC):
    """`moves` moves of all particles at once. HMC takes `leapfrogs` steps of the width in each."""

    def __init__(self, algorithm: str, moves: int, leapfrogs: int) -> None:
        import tensorflow_probability as tfp  # slow to import, and only chains need it

        self._mcmc = tfp.mcmc
        self.algorithm, self.moves, self.leapfrogs = algorithm, moves, leapfrogs

    @abstractmethod
    def log_density(self, flat: tf.Tensor, context: Any, x: tf.Tensor) -> tuple:
        """The log density [B] of x [B, n, 3], and its gradient."""

    def source(self, flat: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`Draw.source`, and whether it was found."""
        return x, tf.ones(x.shape[:1], tf.bool)

    @compiled
    def __call__(
        self, flat: tf.Tensor, context: Any, walkers: tf.Tensor, width: tf.Tensor, keys: tf.Tensor
    ) -> Draw:
        @tf.function(autograph=False)  # traced once, however often the kernel calls it
        def both(x: tf.Tensor) -> tuple:
            return self.log_density(flat, context, x)

        @tf.custom_gradient
        def target(x: tf.Tensor) -> tuple:
            value, gradient = both(tf.stop_gradient(x))
            return value, lambda up: up[:, None, None] * gradient

        def level(results: Any) -> tf.Tensor:
            return results.accepted_results.target_log_prob

        def move(i: tf.Tensor, x: tf.Tensor, last: Any, count: tf.Tensor, half: tf.Tensor) -> tuple:
            half = tf.where(i == self.moves // 2, level(last), half)
            x, last = kernel.one_step(x, last, seed=tf.bitcast(fold(keys[0], i), tf.int32))
            return i + 1, x, last, count + tf.cast(last.is_accepted, tf.float64), half

        kernel, zero = self._kernel(target, width), tf.zeros(keys.shape, tf.float64)
        start = (0, walkers, kernel.bootstrap_results(walkers), zero, zero)
        _, x, last, count, half = tf.while_loop(lambda i, *_: i < self.moves, move, start)
        source, solved = self.source(flat, x)
        unsolved = tf.cast(~solved, tf.float64)
        return Draw(x, source, unsolved, zero, count / self.moves, level(last) - half)

    def _kernel(self, target: Callable[[tf.Tensor], tf.Tensor], width: tf.Tensor) -> Any:
        if self.algorithm == "mcmc":
            return self._mcmc.RandomWalkMetropolis(target, self._mcmc.random_walk_normal_fn(width))
        if self.algorithm == "mala":
            return self._mcmc.MetropolisAdjustedLangevinAlgorithm(target, step_size=width**2)
        return self._mcmc.HamiltonianMonteCarlo(target, width, num_leapfrog_steps=self.leapfrogs)


class MarkovNuclei(Markov):
    """Samples p(s). A flow that starts from uniform points is inverted at every move."""

    def __init__(self, flow: Flow, algorithm: str, moves: int, leapfrogs: int) -> None:
        super().__init__(algorithm, moves, leapfrogs)
        self.flow = flow

    def source(self, flat: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return super().source(flat, x) if self.flow.layer.classic else self.flow.pull(flat, x)

    def log_density(self, flat: tf.Tensor, context: tuple, x: tf.Tensor) -> tuple:
        density = self.flow.density(flat, self.source(flat, x)[0], False)
        return density.log_p, density.gradient


class MarkovElectrons(Markov):
    """Samples |Ψ|²."""

    def __init__(self, psi: Wavefunction, algorithm: str, moves: int, leapfrogs: int) -> None:
        super().__init__(algorithm, moves, leapfrogs)
        self.psi = psi

    def log_density(self, flat: tf.Tensor, context: Determinant, x: tf.Tensor) -> tuple:
        amplitude = self.psi.amplitude(flat, context, x)
        return 2 * amplitude.log_abs, 2 * amplitude.gradient
