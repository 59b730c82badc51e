"""A classical potential of the nuclei, linear in its coefficients and far cheaper than orbitals."""

import numpy as np
import tensorflow as tf

from tfhydro.numerics.forms import Part
from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.trig import cos_turns, sin_turns
from tfhydro.physics.cell import integer_ball, minimum_image
from tfhydro.physics.system import System

_SHELLS, _NEAREST = 10, 0.8
_ARMS, _ARM_WIDTH, _SCREENING = np.array([1.4, 2.2, 3.2]), 0.25, 0.7
"""A shell or an arm is a Gaussian in ln r. Lengths are in bohr, and shrink below `_DENSE` in rs."""
_DENSE = 1.5
_UPPER = np.flatnonzero(np.triu(np.ones((len(_ARMS), len(_ARMS)))))
_WAVES = np.array([m for m in integer_ball(9) if tuple(m) > (0, 0, 0)])
_KINDS = np.unique([min(sorted(m), sorted(-m)) for m in _WAVES], axis=0, return_inverse=True)[1]
"""Waves that a twist along the cell's diagonal cannot tell apart."""


class Classical(Part):
    """Its terms, in kT: a screened core, pairs, density waves, and three and four bodies.

    All but the core are bounded. So nuclei never meet, while the core's coefficient stays one.
    """

    size = 1 + _SHELLS + _KINDS.max() + 1 + 2 * len(_UPPER) * (1 + len(_ARMS))

    def __init__(self, system: System, precision: tf.DType) -> None:
        scale = min(1, system.rs / _DENSE)
        shells = np.log(np.geomspace(_NEAREST * scale, system.L / 2, _SHELLS))
        centres = np.r_[shells, np.log(_ARMS * scale)]
        widths = np.r_[[shells[1] - shells[0]] * _SHELLS, [_ARM_WIDTH] * len(_ARMS)]
        self.L, self.beta, self.rate, self.centres, self.widths = (
            tf.constant(x, precision)
            for x in (system.L, 1 / system.kT, 1 / (_SCREENING * scale), centres, widths)
        )

    @compiled
    def __call__(self, nuclei: tf.Tensor) -> tf.Tensor:
        """[B, size], for nuclei [B, n, 3]."""
        (batch, n, _), s = nuclei.shape, tf.cast(nuclei, self.L.dtype)
        x = tf.linalg.matrix_transpose(s)
        d = barrier(minimum_image(x[..., None] - x[:, :, None], self.L))
        r = barrier(tf.sqrt(tf.reduce_sum(d * d, axis=1, keepdims=True) + np.eye(n)))
        fade = barrier(tf.nn.relu(1 - (2 * r / self.L) ** 2) ** 2 * (1 - np.eye(n)))
        apart = (barrier(tf.math.log(r)) - self.centres[:, None, None]) / self.widths[:, None, None]
        shells, arms = tf.split(barrier(tf.exp(-0.5 * apart**2) * fade), [_SHELLS, -1], axis=1)
        core = self.beta * tf.exp(-self.rate * r) / r * fade
        pairs = [0.5 * tf.reduce_sum(tf.reshape(x, [batch, -1, n * n]), 2) for x in (core, shells)]

        turns = barrier(s @ tf.constant(_WAVES.T, s.dtype) / self.L)
        power = tf.add_n([tf.reduce_sum(f(turns), axis=1) ** 2 for f in (cos_turns, sin_turns)])
        waves = power @ tf.one_hot(_KINDS, _KINDS.max() + 1, dtype=s.dtype) / n

        # Each nucleus counts what lies on each arm, and in which direction. The counts saturate,
        # or a fit would favour clusters that it has never seen.
        counts = barrier(tf.reduce_sum(arms, axis=2))
        leaning = barrier(tf.reduce_sum(arms[:, :, None] * barrier(d / r)[:, None], axis=3))
        crowding = 1 / (1 + tf.reduce_sum(counts, axis=1, keepdims=True))
        counts, leaning = barrier(counts * crowding), barrier(leaning * crowding[:, None])
        angles = tf.reduce_sum(leaning[:, None] * leaning[:, :, None], axis=3)
        both = [
            tf.reshape(x, [batch, -1, n]) for x in (counts[:, None] * counts[:, :, None], angles)
        ]
        triples = tf.concat([tf.gather(x, _UPPER, axis=1) for x in both], axis=1)
        fourth = tf.concat([tf.ones_like(counts[:, :1]), counts], axis=1)
        bodies = tf.reshape(tf.matmul(triples, fourth, transpose_b=True), [batch, -1])
        return tf.cast(tf.concat([*pairs, waves, bodies], axis=1), tf.float64)
