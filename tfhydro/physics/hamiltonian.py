"""The Hamiltonian: kinetic energy, Coulomb interactions, and a user's added potential."""

from collections.abc import Callable

import tensorflow as tf

from tfhydro.errors import InputError
from tfhydro.physics.ewald import Ewald
from tfhydro.physics.system import System

Potential = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
"""From nuclei and electrons, float64 [B, n, 3] in bohr, to an energy [B] in Ha per cell."""


class Hamiltonian:
    """H = -½ Σ∇² + Vpp + Vep + Vee + the added `potential`.

    A wavefunction gives its own local kinetic energy. `coulomb` gives the next three terms.
    """

    def __init__(self, system: System, coulomb: Ewald, potential: Potential | None = None) -> None:
        self.system, self.coulomb, self.potential = system, coulomb, potential
        if potential is not None and not callable(potential):
            raise InputError(f"potential must be a function, not {potential!r:.60}")

    @property
    def name(self) -> str:
        """What results are labelled with, so that those of different Hamiltonians never mix."""
        return self.system.name + ("" if self.potential is None else " + potential")

    def added(self, nuclei: tf.Tensor, electrons: tf.Tensor) -> tf.Tensor:
        """The added potential [B], for positions inside the cell."""
        if self.potential is None:
            return tf.zeros(electrons.shape[:1], tf.float64)
        energy = tf.convert_to_tensor(self.potential(nuclei, electrons))
        if not energy.dtype.is_floating or not energy.shape.is_compatible_with(electrons.shape[:1]):
            raise InputError(
                f"potential must return one real energy for each sample, {electrons.shape[:1]}, "
                f"not {energy.dtype.name} of shape {energy.shape}"
            )
        return tf.reshape(tf.cast(energy, tf.float64), electrons.shape[:1])
