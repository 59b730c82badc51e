"""Which orbitals are occupied: free fermions, corrected by an autoregressive transformer."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.models.free_fermions import FORBIDDEN, conditionals
from tfhydro.models.network import Network, Weights, dense_layer, linear, pack
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.noise import uniform

_LEVEL_FEATURES = 6


class TransformerSizes(NamedTuple):
    """Layers, model width, attention heads, and the width inside each layer's perceptron."""

    layers: int
    width: int
    heads: int
    hidden: int


def layer_shapes(sizes: TransformerSizes, count: int, classic: bool) -> dict[str, tuple[int, int]]:
    """Inputs and outputs of each dense layer, for `count` levels."""
    layers, width, _, hidden = sizes
    shapes = {"embedding": (1 if classic else _LEVEL_FEATURES + 2, width)}
    for i in range(layers):
        shapes |= {f"layer{i}/{k}": (width, width) for k in ("query", "key", "value", "mix")}
        shapes |= {f"layer{i}/widen": (width, hidden), f"layer{i}/narrow": (hidden, width)}
    shapes["output"] = (width, count if classic else width)
    if not classic:
        shapes["levels"] = (_LEVEL_FEATURES, width)
    return shapes


class Occupations(Network):
    """p(k|s) for k [B, n]: ascending level indices of the up spins, then of the down spins.

    The transformer reads and scores levels by their energies, and learns a scale on β, so its
    weights fit any number of levels. The `classic` one reads indices and has one output for each
    of the `count` levels, which its oldest runs ordered from the top (`descending`).
    """

    def __init__(
        self,
        sizes: TransformerSizes,
        n: int,
        count: int,
        kT: float,
        rng: np.random.Generator,
        precision: tf.DType,
        classic: bool = False,
        descending: bool = False,
    ) -> None:
        gain = math.sqrt(0.02 / sizes.layers) if classic else 1.0
        shapes = layer_shapes(sizes, count, classic)
        arrays: dict[str, np.ndarray] = {}
        for name, (inputs, outputs) in shapes.items():
            scale = 0 if name == "output" and not classic else gain / math.sqrt(inputs)
            arrays |= dense_layer(rng, name, inputs, outputs, scale)
        arrays["first"] = np.zeros(shapes["output"][1])
        if not classic:
            arrays["log_scale"] = np.zeros(1)
        super().__init__(arrays, precision)
        self.sizes, self.n, self.kT = sizes, n, kT
        self.classic, self.descending = classic, descending

    @compiled
    def sample(self, flat: tf.Tensor, levels: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """Draw k for ascending levels [B, M] in Ha, one electron at a time."""
        w = self.unpack(flat)
        free, _, features = self._prior(w, levels)
        table = self._table(w, features)
        chances = uniform(keys, [self.n])

        def draw(i: tf.Tensor, k: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            def row(x: tf.Tensor) -> tf.Tensor:
                return tf.gather(x, [i], axis=1)

            context = row(self._context(w, features, k))
            logits = self._logits(row(free), context, table, row(self._floors(k)))[:, 0]
            total = tf.cumsum(tf.exp(logits - tf.reduce_max(logits, 1, keepdims=True)), axis=1)
            choice = tf.reduce_sum(tf.cast(total < row(chances) * total[:, -1:], tf.int32), axis=1)
            return i + 1, tf.where(tf.range(self.n) == i, choice[:, None], k)

        start = (0, tf.zeros([levels.shape[0], self.n], tf.int32))
        return self._renumber(tf.while_loop(lambda i, _: i < self.n, draw, start)[1], levels)

    @compiled
    def log_prob(self, flat: tf.Tensor, levels: tf.Tensor, k: tf.Tensor, scores: bool) -> tuple:
        """ln p(k|s) [B], and ∂θ ln p [B, size or 0]."""
        w, k = self.unpack(flat, k.shape[0] if scores else 1), self._renumber(k, levels)
        free, slopes, features = self._prior(w, levels)
        with tf.GradientTape() as tape:
            tape.watch(w)
            if not self.classic:
                change = tf.cast(w["log_scale"] - tf.stop_gradient(w["log_scale"]), tf.float64)
                free += change[:, :, None] * slopes
            context, table = self._context(w, features, k), self._table(w, features)
            logits = tf.nn.log_softmax(self._logits(free, context, table, self._floors(k)))
            chosen = tf.one_hot(k, levels.shape[1], dtype=tf.float64)
            log_p = tf.reduce_sum(logits * chosen, axis=[1, 2])
        if not scores:
            return log_p, tf.zeros([k.shape[0], 0], self.precision)
        return log_p, pack(tape.gradient(log_p, list(w.values())))

    def _renumber(self, k: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
        """Between indices of ascending levels and the transformer's own."""
        if not self.descending:
            return k
        spins = tf.reshape(levels.shape[1] - 1 - k, [-1, 2, self.n // 2])
        return tf.reshape(tf.reverse(spins, [2]), k.shape)

    def _prior(self, w: Weights, levels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Free fermions' logits [B, n, M], their slopes in ln β, and each level's features."""
        half = self.n // 2
        middle = levels[:, half - 1 : half + 1]
        energy = levels - tf.reduce_mean(middle, axis=1, keepdims=True)
        x = energy / self.kT
        scaled = x if self.classic else x * tf.exp(tf.cast(w["log_scale"], tf.float64))
        tables = conditionals(tf.reverse(scaled, [1]) if self.descending else scaled, half)
        above = tf.zeros_like(x) + (np.arange(levels.shape[1]) + 0.5 - half)
        features = tf.stack([x, x / 4, 2 * energy, energy / 2, above, above / self.n], axis=-1)
        logits, slopes = (tf.tile(table, [1, 2, 1]) for table in tables)
        return logits, slopes, tf.tanh(tf.cast(features, self.precision))

    def _table(self, w: Weights, features: tf.Tensor) -> tf.Tensor | None:
        """What a context is multiplied with to score each level, [B, M, width]."""
        return None if self.classic else tf.tanh(_layer(w, "levels", features))

    def _floors(self, k: tf.Tensor) -> tf.Tensor:
        """The lowest index open to each electron, [B, n]."""
        following = tf.pad(k[:, :-1] + 1, [[0, 0], [1, 0]])
        return tf.where(np.arange(self.n) % (self.n // 2) == 0, 0, following)

    @staticmethod
    def _logits(
        free: tf.Tensor, context: tf.Tensor, table: tf.Tensor | None, floors: tf.Tensor
    ) -> tf.Tensor:
        correction = context if table is None else tf.matmul(context, table, transpose_b=True)
        allowed = tf.range(free.shape[-1]) >= floors[..., None]
        return tf.where(allowed, free + tf.cast(correction, tf.float64), FORBIDDEN)

    def _context(self, w: Weights, features: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
        """The transformer's output. Row i depends only on the electrons before i."""
        batch, n, (layers, width, heads, _) = k.shape[0], self.n, self.sizes
        if self.classic:
            tokens = tf.cast(k, self.precision)[..., None]
        else:
            spin, rank = np.divmod(np.arange(1, n + 1), n // 2)  # of the electron to be chosen
            place = np.tile(np.stack([2.0 * spin - 1, 4 * rank / n - 1], axis=-1), (batch, 1, 1))
            tokens = tf.gather(features, k, batch_dims=1)
            tokens = tf.concat([tokens, tf.constant(place, self.precision)], axis=-1)
        h = tf.tanh(_layer(w, "embedding", tokens))
        future = np.triu(np.full((n, n), FORBIDDEN), 1)
        for i in range(layers):
            query, key, value = (
                tf.transpose(
                    tf.reshape(_layer(w, f"layer{i}/{name}", h), [batch, n, heads, -1]),
                    [0, 2, 1, 3],
                )
                for name in ("query", "key", "value")
            )
            match = tf.matmul(query, key, transpose_b=True) / math.sqrt(width // heads)
            attended = tf.transpose(tf.nn.softmax(match + future) @ value, [0, 2, 1, 3])
            h += _layer(w, f"layer{i}/mix", tf.reshape(attended, h.shape))
            h += _layer(w, f"layer{i}/narrow", tf.tanh(_layer(w, f"layer{i}/widen", h)))
        output = _layer(w, "output", tf.tanh(h))
        first = tf.broadcast_to(w["first"][:, None], [batch, 1, output.shape[-1]])
        return tf.concat([first, output[:, :-1]], axis=1)


def _layer(w: Weights, name: str, x: tf.Tensor) -> tf.Tensor:
    return linear(x, w[f"{name}/w"], w[f"{name}/b"])
