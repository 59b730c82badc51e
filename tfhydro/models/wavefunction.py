"""The backflow wavefunction Ψ(x) = Φ(z) |det J|^½, with z = f(x; s) and J = ∂z/∂x."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.models.equivariant import Displacement, Equivariant
from tfhydro.models.inversion import jacobian, solve
from tfhydro.models.network import Network
from tfhydro.models.pairs import HEAD_RANGES
from tfhydro.models.slater import Determinant, Slater
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.linalg import invert
from tfhydro.orbitals.functions import CellBasis


class Amplitude(NamedTuple):
    """ln |Ψ| and Ψ/|Ψ|, [B], without 1/√n!, and ∇ ln |Ψ|, [B, n, 3]."""

    log_abs: tf.Tensor
    phase: tf.Tensor
    gradient: tf.Tensor


CUSP_CONDITIONS = np.array([1 - 2 / HEAD_RANGES, 2 + 8 / HEAD_RANGES, 2 + 24 / HEAD_RANGES])
"""A row of the radial head gives Kato's cusp if its product with the same row of this is one.

The rows are for a nucleus, the opposite spin and the same spin.
"""


def cusp_strengths() -> np.ndarray:
    """The first radial head: one term for each cusp, short for nuclei and longer for electrons."""
    return np.eye(len(HEAD_RANGES))[[0, 2, 2]] / CUSP_CONDITIONS


class Wavefunction(Network):
    """Because f is a bijection, orthonormal determinants stay orthonormal."""

    def __init__(
        self, backflow: Equivariant, basis: CellBasis, rng: np.random.Generator, precision: tf.DType
    ) -> None:
        arrays = backflow.initial(rng)
        if not backflow.classic:
            arrays["radial"] = cusp_strengths()
        super().__init__(arrays, precision)
        self.backflow, self.basis = backflow, basis

    @compiled
    def electrons(self, flat: tf.Tensor, nuclei: tf.Tensor, z: tf.Tensor) -> tuple:
        """x with f(x; s) = z, [B, n, 3], and whether it was found."""
        w = self.unpack(flat)

        def displace(x: tf.Tensor, tangents: bool) -> Displacement:
            return self.backflow.displace(w, tf.concat([nuclei, x], axis=1), tangents)

        return solve(displace, z, self.precision)

    def amplitude(self, flat: tf.Tensor, state: Determinant, x: tf.Tensor) -> Amplitude:
        """Ψ at x [B, n, 3]. Inside a kernel, the parts that are not used cost nothing."""
        with tf.GradientTape() as tape:
            tape.watch(x)
            moved = self.backflow.displace(self.unpack(flat), tf.concat([state.nuclei, x], 1), True)
        z = x + tf.reshape(tf.cast(moved.value, tf.float64), x.shape)
        slater, inverse = Slater(self.basis, state, z, 1), invert(jacobian(moved))
        g = tf.math.real(slater.gradient())
        seeds = [g, 0.5 * tf.linalg.matrix_transpose(inverse.matrix)]
        indirect = tape.gradient(list(moved), x, [tf.cast(s, self.precision) for s in seeds])
        gradient = indirect + tf.reshape(g, x.shape)
        return Amplitude(slater.log_abs + 0.5 * inverse.log_det, slater.phase, gradient)
