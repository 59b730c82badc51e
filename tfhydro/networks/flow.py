"""The distribution of the nuclei: a normalizing flow on the torus, or fixed positions."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks.equivariant import Equivariant
from tfhydro.networks.inversion import jacobian, solve
from tfhydro.networks.network import Network, Weights, dtype_of, pack, scope
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.linalg import invert, invert_near_identity, log_determinant
from tfhydro.numerics.noise import uniform

_CHORD_STEPS = 3


class Nuclei(NamedTuple):
    """Positions [B, n, 3], the `source` that `density` takes for them, and whether it was found."""

    positions: tf.Tensor
    source: tf.Tensor
    solved: tf.Tensor


class Density(NamedTuple):
    """ln p(s) [B], normalised over the box, with ∇ ln p [B, n, 3] and ∂θ ln p [B, size or 0].

    `strain` [B, maps] is the most that each shortens a direction: 0 for the identity, 1 at a fold.
    """

    log_p: tf.Tensor
    gradient: tf.Tensor
    scores: tf.Tensor
    folded: tf.Tensor
    strain: tf.Tensor


class Flow(Network):
    """A stack of equivariant maps from uniform points u, its source, to nuclei s.

    In that direction it can empty the space around a nucleus without folding.
    """

    block = "flow"

    def __init__(
        self, layer: Equivariant, steps: int, rng: np.random.Generator, precision: tf.DType
    ) -> None:
        arrays = {f"step{i}/{k}": v for i in range(steps) for k, v in layer.initial(rng).items()}
        super().__init__(arrays, precision)
        self.layer, self.steps = layer, steps

    @compiled
    def draw(self, flat: tf.Tensor, keys: tf.Tensor) -> Nuclei:
        """One independent sample for each key [B]."""
        return self.from_uniform(flat, self.layer.L * uniform(keys, [*self.layer.groups, 3]))

    def from_uniform(self, flat: tf.Tensor, u: tf.Tensor) -> Nuclei:
        """The nuclei that belong to uniform points [B, n, 3]."""
        return Nuclei(self.push(flat, u), u, tf.ones(u.shape[:1], tf.bool))

    def at(self, flat: tf.Tensor, nuclei: tf.Tensor) -> Nuclei:
        """Given nuclei [B, n, 3], with their source."""
        return Nuclei(nuclei, *self.pull(flat, nuclei))

    @compiled
    def push(self, flat: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
        """The image [B, n, 3] of points under the stack."""
        return tf.foldl(lambda x, w: self._moved(w, x), self._stacked(flat), source)

    @compiled
    def pull(self, flat: tf.Tensor, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The points with this image, and whether they were found."""

        def step(carry: tuple, w: Weights) -> tuple:
            x, solved = solve(lambda x, j: self.layer.displace(w, x, j), carry[0], flat.dtype)
            return x, solved & carry[1]

        return tf.foldr(step, self._stacked(flat), (image, tf.ones(image.shape[:1], tf.bool)))

    @compiled
    def density(self, flat: tf.Tensor, source: tf.Tensor, scores: bool) -> Density:
        """The density of the nuclei that belong to `source`. Scores are at fixed nuclei."""
        batch = source.shape[0]

        def step(carry: tuple, w: Weights) -> tuple:
            # With q = ∇ ln p before the map and q' = J⁻ᵀ(q - ∇ ln det J) after it,
            # ∂θ ln p = -∂θ ln det J - q'·∂θ g.
            x, before = carry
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
                carried = tape.gradient(alone, weights, tf.cast(q, alone.dtype))
                rows = -pack(direct) - pack(carried)
            after = Density(
                before.log_p - inverse.log_det,
                tf.reshape(q, x.shape),
                rows,
                before.folded | ~(inverse.sign > 0),
                _strain(tf.cast(inverse.matrix, flat.dtype)),
            )
            return moved.applied_to(x), after

        rows = tf.zeros([batch, self.size // self.steps if scores else 0], flat.dtype)
        zero = tf.zeros([batch], tf.float64)
        start = Density(self._uniform(source), tf.zeros_like(source), rows, zero > 0, zero)
        _, path = tf.scan(step, self._stacked(flat, batch if scores else 1), (source, start))
        last = Density(*(part[-1] for part in path))
        rows = tf.concat(tf.unstack(path.scores), axis=1)
        return last._replace(scores=rows, strain=tf.transpose(path.strain))

    def scale(self, step: int, factor: float) -> None:
        """Scale one map's displacement, and so its strain. Both are linear in its heads."""
        for name, weight in zip(self.names, self.weights, strict=True):
            if name.startswith(f"step{step}/") and name.endswith(("head/w", "radial")):
                weight.assign(weight * factor)

    def log_prob(self, flat: tf.Tensor, nuclei: tf.Tensor) -> tf.Tensor:
        """ln p(s) [B] in plain operations, with exact derivatives up to the third.

        Each map is inverted at frozen weights. Every chord step from there makes one more order of
        the inverse's derivatives exact. The result is NaN where a map cannot be inverted.
        """
        weights, x, log_p = self.unpack(flat), nuclei, self._uniform(nuclei)
        for i in reversed(range(self.steps)):
            w, image = scope(weights, f"step{i}/"), x
            frozen = tf.nest.map_structure(tf.stop_gradient, (w, image))
            x, inverse = _inverted(self.layer, *frozen)
            for _ in range(_CHORD_STEPS):
                miss = tf.reshape(self._moved(w, x) - image, [x.shape[0], 1, -1])
                x -= tf.reshape(miss @ inverse, x.shape)
            log_p -= self._mapped(w, x)[1]
        return log_p

    def _uniform(self, x: tf.Tensor) -> tf.Tensor:
        return tf.fill(x.shape[:1], -3 * x.shape[1] * tf.math.log(self.layer.L))

    def _moved(self, w: Weights, x: tf.Tensor) -> tf.Tensor:
        return self.layer.displace(w, x, False).applied_to(x)

    def _mapped(self, w: Weights, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The image of x under one map, and ln |det J|."""
        moved = self.layer.displace(w, x, True)
        return moved.applied_to(x), log_determinant(jacobian(moved))[0]

    def _linearised(self, w: Weights, x: tf.Tensor) -> tuple:
        """The displacement, J⁻¹, and tr(J₀⁻¹J), whose derivatives are those of ln det J."""
        moved = self.layer.displace(w, x, True)
        inverse = invert_near_identity(tf.stop_gradient(jacobian(moved)))
        frozen = tf.stop_gradient(tf.cast(inverse.matrix, moved.value.dtype))
        log_det = tf.reduce_sum(tf.linalg.matrix_transpose(frozen) * moved.tangent)
        return moved, inverse, log_det

    def _layer_names(self) -> list[str]:
        return [name.removeprefix("step0/") for name in self.names if name.startswith("step0/")]

    def _stacked(self, flat: tf.Tensor, copies: int = 1) -> dict[str, tf.Tensor]:
        """One layer's named weights, with a first axis over the steps."""
        w = self.unpack(flat, copies)
        return {
            name: tf.stack([w[f"step{i}/{name}"] for i in range(self.steps)])
            for name in self._layer_names()
        }


def _strain(inverse: tf.Tensor) -> tf.Tensor:
    """One less the smallest modulus of J's eigenvalues, from the growth of the powers of J⁻¹."""
    eighth = inverse
    for _ in range(3):
        eighth = eighth @ eighth
    low, high = (tf.reduce_sum(x * x, axis=[1, 2]) for x in (eighth, eighth @ inverse))
    return tf.cast(tf.where(tf.math.is_finite(high), 1 - tf.sqrt(low / high), 1), tf.float64)


@compiled
def _inverted(layer: Equivariant, w: Weights, image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The points that one map sends to `image`, or NaN, and J⁻¹ there."""
    x, solved = solve(lambda x, j: layer.displace(w, x, j), image, dtype_of(w))
    x = tf.where(solved[:, None, None], x, np.nan)
    return x, invert(jacobian(layer.displace(w, x, True))).matrix


class FixedNuclei(Network):
    """Stands in for a flow where the nuclei are at `positions` [·, 3], or where there are none."""

    block, steps = "flow", 0

    def __init__(self, positions: np.ndarray, precision: tf.DType) -> None:
        super().__init__({}, precision)
        self.positions = tf.constant(positions, tf.float64)

    def draw(self, flat: tf.Tensor, keys: tf.Tensor) -> Nuclei:
        return self.at(flat, tf.repeat(self.positions[None], keys.shape[0], axis=0))

    def at(self, flat: tf.Tensor, nuclei: tf.Tensor) -> Nuclei:
        return Nuclei(nuclei, nuclei, tf.ones(nuclei.shape[:1], tf.bool))

    def log_prob(self, flat: tf.Tensor, nuclei: tf.Tensor) -> tf.Tensor:
        return tf.zeros(nuclei.shape[:1], tf.float64)

    def density(self, flat: tf.Tensor, source: tf.Tensor, scores: bool) -> Density:
        zero = self.log_prob(flat, source)
        nothing = tf.zeros([*zero.shape, 0], tf.float64)
        return Density(zero, tf.zeros_like(source), tf.cast(nothing, flat.dtype), zero > 0, nothing)
