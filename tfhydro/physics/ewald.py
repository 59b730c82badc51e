"""Coulomb energies of unit charges in a periodic cube, each species with a uniform background."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.numerics.forms import Part
from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.trig import cas_turns
from tfhydro.physics.cell import integer_cube, minimum_image

MADELUNG = -2.837297479480620
"""The potential of a charge's own images and background, times L."""


class Coulomb(NamedTuple):
    """Ha per cell, [B] each. `vpp` and `vee` include their Madelung terms."""

    vpp: tf.Tensor
    vep: tf.Tensor
    vee: tf.Tensor


class Ewald(Part):
    """Ewald sums with splitting parameter `kappa` (in 1/L) and wave vectors up to `Gmax` (2π/L).

    Whichever is left out is chosen so that both sums stop where their Gaussian factor is
    exp(-decay²): by default, for an error below 1e-8 Ha per particle. The sums run in the unit
    cube, and scale as 1/L.
    """

    def __init__(
        self, L: float, kappa: float | None = None, Gmax: int | None = None, decay: float = 4.5
    ) -> None:
        if kappa is None:
            kappa = 2 * decay if Gmax is None else min(2 * decay, math.pi * Gmax / decay)
        if Gmax is None:
            Gmax = math.ceil(kappa * decay / math.pi)
        self.L, self.kappa = tf.constant(L, tf.float64), kappa
        self._images = integer_cube(math.ceil(decay / kappa - 0.5 - 1e-9)).astype(float)
        self._modes = np.arange(-Gmax, Gmax + 1.0)
        m2 = (integer_cube(Gmax) ** 2).sum(axis=1)
        weights = np.exp(-((math.pi / kappa) ** 2) * m2) / (math.pi * np.maximum(m2, 1))
        self._roots = np.sqrt(weights * (m2 > 0) * (m2 <= Gmax**2))

    @compiled
    def __call__(self, nuclei: tf.Tensor, electrons: tf.Tensor) -> Coulomb:
        """The three energies of positions [B, n, 3] in bohr."""
        nuclei, electrons = nuclei / self.L, electrons / self.L
        (pp, ep), (_, ee) = self._long_range(nuclei, electrons)
        vep = -self._short_range(nuclei, electrons, same=False) - ep
        return Coulomb(self._among(nuclei, pp), vep / self.L, self._among(electrons, ee))

    @compiled
    def energy(self, charges: tf.Tensor) -> tf.Tensor:
        """The energy [B] of one species at positions [B, n, 3]."""
        return self._among(charges / self.L, self._long_range(charges / self.L)[0][0])

    def _among(self, x: tf.Tensor, long_range: tf.Tensor) -> tf.Tensor:
        pairs = self._short_range(x, x, same=True) + long_range
        return (0.5 * pairs - x.shape[1] * self.kappa / math.sqrt(math.pi)) / self.L

    def _structure_factor(self, x: tf.Tensor) -> tf.Tensor:
        # Products of Hartley functions serve as well as plane waves, since the weights are even
        # along each axis, and they keep the sum real and separable.
        a, b, c = tf.unstack(barrier(cas_turns(x[..., None] * self._modes)), axis=2)
        plane = barrier(b[..., :, None] * c[..., None, :])
        plane = tf.reshape(plane, [*x.shape[:2], b.shape[-1] ** 2])
        factor = barrier(tf.linalg.matrix_transpose(a)) @ plane
        return barrier(tf.reshape(factor, [x.shape[0], 1, -1]) * self._roots)

    def _long_range(self, *species: tf.Tensor) -> list[list[tf.Tensor]]:
        """The sums [B] over wave vectors, with the backgrounds, between each two species."""
        factors = [(self._structure_factor(x), x.shape[1]) for x in species]
        background = math.pi / self.kappa**2
        return [
            [tf.matmul(f, g, transpose_b=True)[:, 0, 0] - m * n * background for g, n in factors]
            for f, m in factors
        ]

    def _short_range(self, x: tf.Tensor, y: tf.Tensor, same: bool) -> tf.Tensor:
        d = minimum_image(x[:, :, None] - y[:, None], 1.0)[..., None, :] + self._images
        r = tf.sqrt(tf.reduce_sum(d * d, axis=-1))
        terms = tf.math.erfc(self.kappa * r) / r
        if same:
            itself = np.eye(x.shape[1], dtype=bool)[..., None] & ~self._images.any(axis=1)
            terms = tf.where(itself, tf.zeros_like(terms), terms)
        return tf.reduce_sum(terms, axis=[1, 2, 3])
