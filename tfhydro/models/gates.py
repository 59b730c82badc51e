"""Three-body backflow: radial heads whose strength depends on an electron's surroundings.

A gate is tanh of a smooth count of an electron's neighbours. Three heads are scaled by the gates of
the electron that is moved, and a fourth by the first gate of the electron that moves it.
"""

import numpy as np
import tensorflow as tf

from tfhydro.models.pairs import FEATURE_RANGES
from tfhydro.numerics.fusion import stored

HEADS = 4
_GATES = (("nuclei", 0.35, 1.5), ("nuclei", 0.8, 0.8), ("electrons", 0.8, 0.8))
"""What each gate counts, within what σ in bohr, and with what slope."""
OFFSETS = np.array([-0.3, -0.7, -0.6])
"""These centre the gates near rs = 2."""


def slopes(groups: tuple[int, ...], features: int) -> np.ndarray:
    """The gates as fixed weights on the mean features of nuclei, up spins and down spins."""
    weights = np.zeros((len(groups), features, len(_GATES)))
    for gate, (counted, sigma, slope) in enumerate(_GATES):
        rows = slice(0, 1) if counted == "nuclei" else slice(1, None)
        weights[rows, list(FEATURE_RANGES).index(sigma), gate] = slope * np.array(groups[rows])
    return weights.reshape(1, -1, len(_GATES))


def at_fixed_gates(heads: tf.Tensor, gates: tf.Tensor) -> tf.Tensor:
    """Σ gate · head, a pair jet [B, 3, ·, i, j].

    `heads` are pair jets [B, 3, ·, i, head, j] and `gates` particle jets [B, j, ·, gate].
    """
    values = stored(tf.linalg.matrix_transpose(gates[:, :, 0]))
    source = tf.pad(values[:, 0], [[0, 0], [heads.shape[3] - heads.shape[5], 0]])
    total = heads[..., -1, :] * source[:, None, None, :, None]
    for gate in range(len(_GATES)):
        total += heads[..., gate, :] * values[:, gate, None, None, None]
    return stored(total)


def through_gates(heads: tf.Tensor, gates: tf.Tensor) -> tf.Tensor:
    """What the gates' tangents add to the displacement's jet, [B, j, 1 + 3n, 3]."""
    values, tangents = heads[:, :, 0], gates[:, :, 1:]
    own = stored(tf.einsum("baihj->bjha", values[..., :-1, :]))
    others = stored(values[:, :, -heads.shape[5] :, -1])
    total = stored(tangents) @ own + tf.einsum("bik,baij->bjka", stored(tangents[..., 0]), others)
    return tf.pad(total, [[0, 0], [0, 0], [1, 0], [0, 0]])
