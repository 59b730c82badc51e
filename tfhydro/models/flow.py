"""The distribution of the nuclei: a normalizing flow on the torus."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.models.equivariant import Equivariant
from tfhydro.models.inversion import jacobian, solve
from tfhydro.models.network import Network, Weights, pack, scope
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.linalg import invert


class Density(NamedTuple):
    """ln p(s) [B], normalised over the box, with ∇ ln p [B, n, 3] and ∂θ ln p [B, size or 0]."""

    log_p: tf.Tensor
    gradient: tf.Tensor
    scores: tf.Tensor
    folded: tf.Tensor


class Flow(Network):
    """A stack of equivariant maps between uniform points u and nuclei s.

    It runs from u to s, so that it can empty the space around a nucleus without folding. The
    classic flow runs from s to u. The end that the stack starts from is called its `source`.
    """

    def __init__(
        self, layer: Equivariant, steps: int, rng: np.random.Generator, precision: tf.DType
    ) -> None:
        arrays = {f"step{i}/{k}": v for i in range(steps) for k, v in layer.initial(rng).items()}
        super().__init__(arrays, precision)
        self.layer, self.steps = layer, steps

    @compiled
    def push(self, flat: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
        """The image [B, n, 3] of points under the stack."""

        def step(x: tf.Tensor, w: Weights) -> tf.Tensor:
            moved = self.layer.displace(w, x, False).value
            return x + tf.reshape(tf.cast(moved, tf.float64), x.shape)

        return tf.foldl(step, self._stacked(flat), source)

    @compiled
    def pull(self, flat: tf.Tensor, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The points with this image, and whether they were found."""

        def step(state: tuple, w: Weights) -> tuple:
            x, solved = solve(lambda x, j: self.layer.displace(w, x, j), state[0], self.precision)
            return x, solved & state[1]

        return tf.foldr(step, self._stacked(flat), (image, tf.ones(image.shape[:1], tf.bool)))

    @compiled
    def density(self, flat: tf.Tensor, source: tf.Tensor, scores: bool) -> Density:
        """The density of the nuclei that belong to `source`. Scores are at fixed nuclei."""
        batch, n = source.shape[:2]
        uniform = tf.fill([batch], tf.constant(-3 * n * math.log(self.layer.L), tf.float64))
        copies = batch if scores else 1
        if self.layer.classic:
            return self._towards_uniform(self.unpack(flat, copies), source, uniform, scores)

        def step(state: tuple, w: Weights) -> tuple:
            # With q = ∇ ln p before the map and q' = J⁻ᵀ(q - ∇ ln det J) after it,
            # ∂θ ln p = -∂θ ln det J - q'·∂θ g.
            x, before = state
            weights = [w[name] for name in self._layer_names()] if scores else []
            with tf.GradientTape() as tape:
                tape.watch([x, weights])
                moved, inverse, log_det = self._linearised(w, x)
            slope, *direct = tape.gradient(log_det, [x, *weights])
            q = tf.linalg.matvec(inverse.matrix, tf.reshape(before.gradient - slope, [batch, -1]))
            rows = before.scores
            if scores:
                with tf.GradientTape() as tape:
                    tape.watch(weights)
                    alone = self.layer.displace(w, x, False).value
                carried = tape.gradient(alone, weights, tf.cast(q, moved.dtype))
                rows = -pack(direct) - pack(carried)
            after = Density(
                before.log_p - inverse.log_det,
                tf.reshape(q, x.shape),
                rows,
                before.folded | ~(inverse.sign > 0),
            )
            return x + tf.reshape(tf.cast(moved, tf.float64), x.shape), after

        rows = tf.zeros([batch, self.size // self.steps if scores else 0], self.precision)
        start = (source, Density(uniform, tf.zeros_like(source), rows, tf.zeros([batch], tf.bool)))
        _, path = tf.scan(step, self._stacked(flat, copies), start)
        last = Density(*(part[-1] for part in path))
        return last._replace(scores=tf.concat(tf.unstack(path.scores), axis=1))

    def _towards_uniform(
        self, w: Weights, nuclei: tf.Tensor, uniform: tf.Tensor, scores: bool
    ) -> Density:
        weights = list(w.values()) if scores else []
        x, log_p, folded, total = nuclei, uniform, tf.zeros_like(uniform, tf.bool), 0
        with tf.GradientTape() as tape:
            tape.watch([nuclei, weights])
            for i in range(self.steps):
                moved, inverse, log_det = self._linearised(scope(w, f"step{i}/"), x)
                x += tf.reshape(tf.cast(moved, tf.float64), x.shape)
                log_p, total = log_p + inverse.log_det, total + log_det
                folded |= ~(inverse.sign > 0)
        gradient, *rows = tape.gradient(total, [nuclei, *weights], unconnected_gradients="zero")
        empty = tf.zeros([nuclei.shape[0], 0], self.precision)
        return Density(log_p, gradient, pack(rows) if scores else empty, folded)

    def _linearised(self, w: Weights, x: tf.Tensor) -> tuple:
        """The displacement, J⁻¹, and tr(J₀⁻¹J), whose derivatives are those of ln det J."""
        moved = self.layer.displace(w, x, True)
        inverse = invert(tf.stop_gradient(jacobian(moved)))
        frozen = tf.stop_gradient(tf.cast(inverse.matrix, self.precision))
        log_det = tf.reduce_sum(tf.linalg.matrix_transpose(frozen) * moved.tangent)
        return moved.value, inverse, log_det

    def _layer_names(self) -> list[str]:
        return [name.removeprefix("step0/") for name in self.names if name.startswith("step0/")]

    def _stacked(self, flat: tf.Tensor, copies: int = 1) -> dict[str, tf.Tensor]:
        """One layer's named weights, with a first axis over the steps."""
        w = self.unpack(flat, copies)
        return {
            name: tf.stack([w[f"step{i}/{name}"] for i in range(self.steps)])
            for name in self._layer_names()
        }
