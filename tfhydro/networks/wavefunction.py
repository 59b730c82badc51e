"""The wavefunction Ψ(x) = Φ(z) |det J|^½, with a backflow z = f(x; s) and J = ∂z/∂x."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks.equivariant import Displacement, Equivariant
from tfhydro.networks.inversion import jacobian, solve
from tfhydro.networks.local_energy import Kinetic, local_kinetic
from tfhydro.networks.network import Network
from tfhydro.networks.pairs import HEAD_RANGES
from tfhydro.networks.slater import Determinant, log_slater
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.linalg import log_determinant
from tfhydro.orbitals.functions import CellBasis

CUSP_CONDITIONS = np.array([1 - 2 / HEAD_RANGES, 2 + 8 / HEAD_RANGES, 2 + 24 / HEAD_RANGES])
"""A row of the radial head gives Kato's cusp if its product with the same row of this is one.

The rows are for a nucleus, the opposite spin and the same spin.
"""
_CUSPS_ALONE = np.eye(len(HEAD_RANGES))[[0, 2, 2]] / CUSP_CONDITIONS
"""A fresh head has one term for each cusp: short for nuclei, and else longer."""


class Amplitude(NamedTuple):
    """ln Ψ = log_abs + i angle, [B] each. ∫|Ψ|² is (n/2)!², as the determinants lack 1/√(n/2)!."""

    log_abs: tf.Tensor
    angle: tf.Tensor


class Wavefunction(Network, ABC):
    """Because f is a bijection, orthonormal determinants stay orthonormal."""

    block = "wavefunction"
    basis: CellBasis

    @abstractmethod
    def displace(
        self, flat: tf.Tensor, nuclei: tf.Tensor, x: tf.Tensor, tangents: bool
    ) -> Displacement:
        """f(x; s) - x for positions [B, n, 3], and with `tangents` its derivative."""

    @abstractmethod
    def kinetic(
        self,
        flat: tf.Tensor,
        phi: Determinant,
        x: tf.Tensor,
        probe: tf.Tensor | None,
        scores: bool,
        phase: bool = True,
    ) -> Kinetic:
        """K_loc = -½ ∇²Ψ/Ψ. A `probe` [B, n, 3] of random signs allows an unbiased estimate.

        Without `phase`, the imaginary parts may be left out.
        """

    @staticmethod
    @abstractmethod
    def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
        """A function that calls this wavefunction, compiled if it can be."""

    def electrons(self, flat: tf.Tensor, nuclei: tf.Tensor, z: tf.Tensor) -> tuple:
        """x with f(x; s) = z, [B, n, 3], and whether it was found."""
        return solve(lambda x, j: self.displace(flat, nuclei, x, j), z, self.precision)

    def amplitude(self, flat: tf.Tensor, phi: Determinant, x: tf.Tensor) -> Amplitude:
        """Ψ at x [B, n, 3] in plain operations, with exact derivatives up to the fourth."""
        moved = self.displace(flat, phi.nuclei, x, True)
        log_abs, angle = log_slater(self.basis, phi, moved.applied_to(x))
        return Amplitude(log_abs + 0.5 * log_determinant(jacobian(moved))[0], angle)


class NeuralWavefunction(Wavefunction):
    """The backflow is an `Equivariant` network, with derivatives by hand."""

    kernel = staticmethod(compiled)

    def __init__(
        self, backflow: Equivariant, basis: CellBasis, rng: np.random.Generator, precision: tf.DType
    ) -> None:
        arrays, rows = backflow.initial(rng), slice(3 - backflow.kinds, 3)
        if backflow.kinds:
            arrays["radial"] = _CUSPS_ALONE[rows]
        super().__init__(arrays, precision)
        self.backflow, self.basis, self.cusps = backflow, basis, CUSP_CONDITIONS[rows]

    def scale(self, factor: float) -> None:
        """Scale what the displacement adds to the cusps alone."""
        for name, weight in zip(self.names, self.weights, strict=True):
            if name.endswith(("head/w", "radial")):
                cusps = _CUSPS_ALONE[-self.backflow.kinds :] if name == "radial" else 0
                weight.assign(cusps + factor * (weight - cusps))

    def displace(
        self, flat: tf.Tensor, nuclei: tf.Tensor, x: tf.Tensor, tangents: bool
    ) -> Displacement:
        return self.backflow.displace(self.unpack(flat), tf.concat([nuclei, x], axis=1), tangents)

    @compiled
    def kinetic(
        self,
        flat: tf.Tensor,
        phi: Determinant,
        x: tf.Tensor,
        probe: tf.Tensor | None,
        scores: bool,
        phase: bool = True,
    ) -> Kinetic:
        w = self.unpack(flat, x.shape[0] if scores else 1)
        return local_kinetic(self.backflow, self.basis, w, phi, x, probe, scores, phase)
