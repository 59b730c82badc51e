"""Which orbitals are occupied: free fermions, corrected by an autoregressive transformer."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks.free_fermions import FORBIDDEN, conditionals
from tfhydro.networks.network import Network, Weights, dense_layers, linear, pack
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.noise import uniform

_LEVEL_FEATURES = 6


class TransformerSizes(NamedTuple):
    """Layers, model width, attention heads, and the width inside each layer's perceptron."""

    layers: int
    width: int
    heads: int
    hidden: int


class Occupancy(NamedTuple):
    """ln p(k|s) [B], and ∂θ ln p [B, size or 0]."""

    log_p: tf.Tensor
    scores: tf.Tensor
    surprise: tf.Tensor
    """[B, 2]: how far each choice raised the expected βΣε, and ln p, summed. Its mean is zero."""


class Occupations(Network):
    """p(k|s) for k [B, n]: ascending level indices of the up spins, then of the down spins.

    The transformer reads and scores levels by their energies, and learns a scale on β, so its
    weights fit any `count` of levels.
    """

    block = "occupations"

    def __init__(
        self,
        sizes: TransformerSizes,
        n: int,
        count: int,
        kT: float,
        rng: np.random.Generator,
        precision: tf.DType,
    ) -> None:
        super().__init__(self.initial(sizes, count, rng), precision)
        self.sizes, self.n, self.kT = sizes, n, tf.constant(kT, tf.float64)

    @staticmethod
    def layers(sizes: TransformerSizes, count: int) -> dict[str, tuple[int, int]]:
        """Inputs and outputs of each dense layer."""
        layers, width, _, hidden = sizes
        shapes = {"embedding": (_LEVEL_FEATURES + 2, width)}
        for i in range(layers):
            shapes |= {f"layer{i}/{k}": (width, width) for k in ("query", "key", "value", "mix")}
            shapes |= {f"layer{i}/widen": (width, hidden), f"layer{i}/narrow": (hidden, width)}
        return shapes | {"output": (width, width), "levels": (_LEVEL_FEATURES, width)}

    @classmethod
    def initial(
        cls, sizes: TransformerSizes, count: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Fresh weights: free fermions."""
        arrays = dense_layers(rng, cls.layers(sizes, count), lambda inputs: 1 / math.sqrt(inputs))
        arrays["output/w"] *= 0
        return arrays | {"first": np.zeros(sizes.width), "log_scale": np.zeros(1)}

    @compiled
    def sample(self, flat: tf.Tensor, levels: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """Draw k for ascending levels [B, M] in Ha, one electron at a time."""
        w = self.unpack(flat)
        free, _, features = self._prior(w, levels)
        chances = uniform(keys, [self.n])

        def draw(i: tf.Tensor, k: tf.Tensor, context: tf.Tensor, seen: list[tf.Tensor]) -> tuple:
            def row(x: tf.Tensor) -> tf.Tensor:
                return tf.gather(x, [i], axis=1)

            correction = self._correction(w, features, context)
            logits = _logits(row(free), correction, row(self._floors(k)))[:, 0]
            total = tf.cumsum(tf.exp(logits - tf.reduce_max(logits, 1, keepdims=True)), axis=1)
            choice = tf.reduce_sum(tf.cast(total < row(chances) * total[:, -1:], tf.int32), axis=1)
            k = tf.where(order == i, choice[:, None], k)
            now_seen: list[tf.Tensor] = []

            def with_earlier(x: tf.Tensor) -> tf.Tensor:
                now_seen.append(tf.where(order[:, None] == i, x, seen[len(now_seen)]))
                return now_seen[-1]

            future = tf.cast(order > i, flat.dtype) * FORBIDDEN
            context = self._transformed(w, row(self._tokens(features, k)), future, with_earlier)
            return i + 1, k, context, now_seen

        batch, order, (layers, width, heads, _) = levels.shape[0], tf.range(self.n), self.sizes
        unseen = [tf.zeros([batch, heads, self.n, width // heads], flat.dtype)] * 2 * layers
        start = (0, tf.zeros([batch, self.n], tf.int32), self._first(w, batch), unseen)
        return self._renumber(tf.while_loop(lambda i, *_: i < self.n, draw, start)[1], levels)

    @compiled
    def density(self, flat: tf.Tensor, levels: tf.Tensor, k: tf.Tensor, scores: bool) -> Occupancy:
        """The probability of k [B, n] among ascending levels [B, M]."""
        w, k = self.unpack(flat, k.shape[0] if scores else 1), self._renumber(k, levels)
        free, slopes, features = self._prior(w, levels)
        chosen = tf.one_hot(k, levels.shape[1], dtype=tf.float64)
        with tf.GradientTape() as tape:
            tape.watch(w)
            scale = self._log_scale(w)
            free += (scale - tf.stop_gradient(scale))[:, :, None] * slopes
            choices = self._log_choices(w, free, features, k)
            log_p = tf.reduce_sum(choices * chosen, axis=[1, 2])
        rows = tf.zeros([k.shape[0], 0], flat.dtype)
        if scores:
            rows = pack(tape.gradient(log_p, list(w.values())))
        unexpected = chosen - tf.exp(choices)
        surprise = [tf.reduce_sum(unexpected * x, axis=[1, 2]) for x in (-slopes, choices)]
        return Occupancy(log_p, rows, tf.stack(surprise, axis=1))

    def log_prob(self, flat: tf.Tensor, levels: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
        """ln p(k|s) [B] in plain operations, for TensorFlow to differentiate."""
        w, k = self.unpack(flat), self._renumber(k, levels)
        free, _, features = self._prior(w, levels)
        chosen = tf.one_hot(k, levels.shape[1], dtype=tf.float64)
        return tf.reduce_sum(self._log_choices(w, free, features, k) * chosen, axis=[1, 2])

    def _log_choices(
        self, w: Weights, free: tf.Tensor, features: tf.Tensor, k: tf.Tensor
    ) -> tf.Tensor:
        """ln p of each level for each electron, given those before it, [B, n, M]."""
        correction = self._correction(w, features, self._context(w, features, k))
        return tf.nn.log_softmax(_logits(free, correction, self._floors(k)))

    def _renumber(self, k: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
        """Between indices of ascending levels and the transformer's own."""
        return k

    def _reorder(self, x: tf.Tensor) -> tf.Tensor:
        """Values [B, M] of ascending levels in the transformer's own order."""
        return x

    def _log_scale(self, w: Weights) -> tf.Tensor:
        return tf.cast(w["log_scale"], tf.float64)

    def _prior(self, w: Weights, levels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Free fermions' logits [B, n, M], their slopes in ln β, and each level's features."""
        half = self.n // 2
        middle = levels[:, half - 1 : half + 1]
        energy = levels - tf.reduce_mean(middle, axis=1, keepdims=True)
        x = energy / self.kT
        tables = conditionals(self._reorder(x * tf.exp(self._log_scale(w))), half)
        above = tf.zeros_like(x) + (np.arange(levels.shape[1]) + 0.5 - half)
        features = tf.stack([x, x / 4, 2 * energy, energy / 2, above, above / self.n], axis=-1)
        logits, slopes = (tf.tile(table, [1, 2, 1]) for table in tables)
        return logits, slopes, tf.tanh(tf.cast(features, w["first"].dtype))

    def _correction(self, w: Weights, features: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        """What the transformer adds to each level's logit, [B, ·, M]."""
        return tf.matmul(context, tf.tanh(_layer(w, "levels", features)), transpose_b=True)

    def _floors(self, k: tf.Tensor) -> tf.Tensor:
        """The lowest index open to each electron, [B, n]."""
        following = tf.pad(k[:, :-1] + 1, [[0, 0], [1, 0]])
        return tf.where(np.arange(self.n) % (self.n // 2) == 0, 0, following)

    def _tokens(self, features: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
        """Each chosen level's features, with the spin and rank of the electron after it."""
        spin, rank = np.divmod(np.arange(1, self.n + 1), self.n // 2)
        place = np.stack([2.0 * spin - 1, 4 * rank / self.n - 1], axis=-1)
        place = tf.constant(np.tile(place, (k.shape[0], 1, 1)), features.dtype)
        return tf.concat([tf.gather(features, k, batch_dims=1), place], axis=-1)

    def _context(self, w: Weights, features: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
        """The transformer's output. Row i depends only on the electrons before i."""
        future = np.triu(np.full((self.n, self.n), FORBIDDEN), 1)
        output = self._transformed(w, self._tokens(features, k), future, lambda x: x)
        return tf.concat([self._first(w, k.shape[0]), output[:, :-1]], axis=1)

    @staticmethod
    def _first(w: Weights, batch: int) -> tf.Tensor:
        return tf.broadcast_to(w["first"][:, None], [batch, 1, w["first"].shape[-1]])

    def _transformed(
        self, w: Weights, tokens: tf.Tensor, future: tf.Tensor, with_earlier: Callable
    ) -> tf.Tensor:
        """The output for some rows. `with_earlier` turns their keys and values into all rows'."""
        layers, width, heads, _ = self.sizes
        h = tf.tanh(_layer(w, "embedding", tokens))
        for i in range(layers):
            parts = (_layer(w, f"layer{i}/{name}", h) for name in ("query", "key", "value"))
            query, key, value = (
                tf.transpose(tf.reshape(x, [*h.shape[:2], heads, -1]), [0, 2, 1, 3]) for x in parts
            )
            key, value = with_earlier(key), with_earlier(value)
            match = tf.matmul(query, key, transpose_b=True) / math.sqrt(width // heads)
            attended = tf.transpose(tf.nn.softmax(match + future) @ value, [0, 2, 1, 3])
            h += _layer(w, f"layer{i}/mix", tf.reshape(attended, h.shape))
            h += _layer(w, f"layer{i}/narrow", tf.tanh(_layer(w, f"layer{i}/widen", h)))
        return _layer(w, "output", tf.tanh(h))


def _logits(free: tf.Tensor, correction: tf.Tensor, floors: tf.Tensor) -> tf.Tensor:
    allowed = tf.range(free.shape[-1]) >= floors[..., None]
    return tf.where(allowed, free + tf.cast(correction, tf.float64), FORBIDDEN)


def _layer(w: Weights, name: str, x: tf.Tensor) -> tf.Tensor:
    return linear(x, w[f"{name}/w"], w[f"{name}/b"])
