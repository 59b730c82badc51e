"""Control variates: quantities of zero mean that follow the noise of the energies.

For any periodic f and any density p, ∇²f + ∇f·∇ ln p has zero mean, being a divergence over p
(Assaraf and Caffarel, PRL 83, 4682 (1999)). Here f is a sum over pairs of exp(-r/σ), whose cusp
gives the 1/r of the Coulomb energy.
"""

import numpy as np
import tensorflow as tf

from tfhydro.models.pairs import Geometry
from tfhydro.numerics.kernels import compiled

_RANGES = np.array([0.1, 0.2, 0.4, 0.8, 1.6, 3.2])
"""σ, in bohr."""


@compiled
def controls(
    L: tf.Tensor,
    moving: bool,
    nuclei: tf.Tensor,
    slope: tf.Tensor,
    electrons: tf.Tensor,
    drift: tf.Tensor,
) -> tf.Tensor:
    """[B, C], from nuclei with ∇ ln p(s) and electrons with ∇ ln |Ψ|, [B, n, 3] each."""
    n = electrons.shape[1]
    spin = np.arange(n) < n // 2
    same = (spin[:, None] == spin) * 1.0
    found = [_pairs(L, electrons, 2 * drift, electrons, [same - np.eye(n), 1 - same])]
    if nuclei.shape[1]:
        found.append(_pairs(L, electrons, 2 * drift, nuclei, [np.ones((n, n))]))
    if moving:
        found.append(_pairs(L, nuclei, slope, nuclei, [1 - np.eye(n)]))
    return tf.concat(found, axis=1)


def _pairs(
    L: tf.Tensor, x: tf.Tensor, slope: tf.Tensor, others: tf.Tensor, kinds: list[np.ndarray]
) -> tf.Tensor:
    batch, n = x.shape[:2]
    d = tf.transpose(x[:, :, None] - others[:, None], [0, 3, 1, 2])
    g = Geometry(tf.reshape(d, [batch, 3, 1, -1]), L, sum(kinds).ravel())
    along = tf.reduce_sum(g.v * tf.repeat(tf.transpose(slope, [0, 2, 1]), n, 2)[:, :, None], 1)
    r, v2, rate = g.r[:, 0], g.v2[:, 0], 1 / _RANGES[:, None]
    terms = tf.exp(-r * rate) / r * ((1 / r + rate) * v2 / r - g.trace[:, 0] - along)
    return tf.reshape(terms @ np.reshape(kinds, (len(kinds), -1)).T, [batch, -1])
