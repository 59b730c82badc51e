"""Orbitals of a local potential: `mixed` after a fixed number of cycles, `dft` at convergence."""

import copy
import math
from typing import Any

import tensorflow as tf

from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.trig import squared_modulus
from tfhydro.orbitals.basis import fermi_energy
from tfhydro.orbitals.grid import Grid, scaled
from tfhydro.orbitals.integrals import OneBody
from tfhydro.orbitals.lda import exchange_correlation, gradient_enhancement
from tfhydro.orbitals.levels import Orbitals
from tfhydro.orbitals.scf import Convergence, SelfConsistent

SURFACE_TERMS = (0.2, 1.0)
"""How much of each of `exchange_terms` brings the surface of `mixed` near to the full model's.

Local exchange alone binds molecules too weakly. scripts/fit_surface.py fits these to the local free
energy of trained models.
"""


class KohnSham(SelfConsistent):
    """The state is the density on the grid. The energy is Harris's, stationary in that density.

    `share` scales the exchange-correlation functional.
    """

    def __init__(
        self, grid: Grid, kT: float, convergence: Convergence, correlated: bool, share: float = 1.0
    ) -> None:
        super().__init__(grid, kT, convergence)
        self.correlated, self.share = correlated, tf.constant(share, grid.dtype)
        density, q2 = self.basis.n / float(self.basis.L) ** 3, grid.q2()
        rs = (3 / (4 * math.pi * density)) ** (1 / 3)
        # Thomas-Fermi screening, going over to Debye's when hot.
        screening = 4 * math.pi * density / math.hypot(2 / 3 * fermi_energy(rs), kT)
        self._kerker = tf.constant(q2 / (q2 + 0.5 * screening), grid.dtype)
        # Each nucleus starts in a cloud that screens it at long range and is atomic at short range.
        self._cloud = tf.constant(1 / (1 + q2 / (1.5 * screening) + q2**2 / 8), grid.dtype)

    def prepare(self, nuclei: tf.Tensor, twist: tf.Tensor, one: OneBody) -> tuple[Any, tf.Tensor]:
        charges = self.grid.point_charges(nuclei)
        fixed = (one.kinetic, self.grid.gaussians(nuclei, twist), charges)
        return fixed, self.grid.field(scaled(charges, self._cloud))

    def hamiltonian(self, fixed: Any, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kinetic, gaussians, charges = fixed
        grid, spectrum = self.grid, self.grid.spectrum(state)
        per_electron, potential = (
            self.share * x for x in exchange_correlation(state, self.correlated)
        )
        hartree = 0.5 * grid.volume * tf.reduce_sum(squared_modulus(spectrum) * grid.coulomb, 1)
        offset = (
            grid.volume_element * tf.reduce_sum(state * (per_electron - potential), 1) - hartree
        )
        potential += grid.field(scaled(spectrum - charges, grid.coulomb))
        return kinetic + grid.matrix(potential, gaussians), offset

    def correction(self, fixed: Any, state: tf.Tensor, density_matrix: tf.Tensor) -> tf.Tensor:
        change = self.grid.density(density_matrix, fixed[1]) - self.grid.spectrum(state)
        return self.grid.field(scaled(change, self._kerker))

    def surface(self, nuclei: tf.Tensor, twist: tf.Tensor) -> Orbitals:
        # The share suits the orbitals to the backflow, and would spoil the pretraining surface.
        unscaled = copy.copy(self)
        unscaled.share = tf.ones_like(self.share)
        orbitals, density = unscaled.iterate(nuclei, twist)
        if self.correlated:
            return orbitals
        shares = tf.constant(SURFACE_TERMS, tf.float64)
        extra = tf.linalg.matvec(self.exchange_terms(density), shares)
        return orbitals._replace(free_energy=orbitals.free_energy + extra)

    @compiled
    def exchange_terms(self, density: tf.Tensor) -> tf.Tensor:
        """Slater's exchange energy and PBE's gradient correction to it, [B, 2] in Ha per cell."""
        local = density * exchange_correlation(density, correlated=False)[0]
        gradient = local * gradient_enhancement(density, self.grid.squared_gradient(density))
        sums = tf.reduce_sum(tf.stack([local, gradient], axis=1), axis=2)
        return tf.cast(sums * self.grid.volume_element, tf.float64)
