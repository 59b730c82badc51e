"""Three-body displacements: radial heads whose strength depends on a particle's surroundings.

A gate is tanh of a smooth count of a particle's neighbours. Three heads are scaled by the gates of
the particle that is moved, and a fourth by the first gate of the particle that moves it.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks.pairs import FEATURE_RANGES
from tfhydro.numerics.fusion import barrier

HEADS = 4


class Gate(NamedTuple):
    """What is counted, within what σ in bohr, and a slope and offset that suit rs near 2."""

    counted: str
    sigma: float
    slope: float
    offset: float

    def weights(self, groups: tuple[int, ...]) -> np.ndarray:
        """What a particle of each group counts for: nuclei come first, and spins last."""
        weights = np.zeros(len(groups))
        weights[slice(0, 1) if self.counted == "nuclei" else slice(-2, None)] = self.slope
        return weights


BACKFLOW = (
    Gate("nuclei", 0.35, 1.5, -0.3),
    Gate("nuclei", 0.8, 0.8, -0.7),
    Gate("electrons", 0.8, 0.8, -0.6),
)
ELECTRON_GAS = (
    Gate("electrons", 1.6, 0.8, -1.2),
    Gate("electrons", 1.6, 0.3, -0.6),
    Gate("electrons", 0.8, 0.8, -0.6),
)
FLOW = (
    Gate("nuclei", 0.35, 8, -0.7),
    Gate("nuclei", 0.8, 1.5, -1.8),
    Gate("nuclei", 0.35, 2, -0.5),
)


def slopes(gates: tuple[Gate, ...], groups: tuple[int, ...], features: int) -> np.ndarray:
    """The gates as fixed weights on the groups' mean features."""
    weights = np.zeros((len(groups), features, len(gates)))
    for i, gate in enumerate(gates):
        weights[:, list(FEATURE_RANGES).index(gate.sigma), i] = gate.weights(groups) * groups
    return weights.reshape(1, -1, len(gates))


def at_fixed_gates(heads: tf.Tensor, gates: tf.Tensor) -> tf.Tensor:
    """Σ gate · head, a pair jet [B, 3, ·, i, j].

    `heads` are pair jets [B, 3, ·, i, head, j] and `gates` particle jets [B, j, ·, gate].
    """
    values = barrier(tf.linalg.matrix_transpose(gates[:, :, 0]))
    source = tf.pad(values[:, 0], [[0, 0], [heads.shape[3] - heads.shape[5], 0]])
    total = heads[..., -1, :] * source[:, None, None, :, None]
    for gate in range(HEADS - 1):
        total += heads[..., gate, :] * values[:, gate, None, None, None]
    return barrier(total)


def through_gates(heads: tf.Tensor, gates: tf.Tensor) -> tf.Tensor:
    """What the gates' tangents add to the displacement's jet, [B, j, 1 + 3n, 3]."""
    values, tangents = heads[:, :, 0], gates[:, :, 1:]
    own = barrier(tf.einsum("baihj->bjha", values[..., :-1, :]))
    others = barrier(values[:, :, -heads.shape[5] :, -1])
    total = barrier(tangents) @ own + tf.einsum("bik,baij->bjka", barrier(tangents[..., 0]), others)
    return tf.pad(total, [[0, 0], [0, 0], [1, 0], [0, 0]])
