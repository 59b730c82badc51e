"""Orbitals with their levels, and their thermal filling."""

from typing import NamedTuple, Protocol

import tensorflow as tf

from tfhydro.orbitals.functions import CellBasis

MASKED_LEVEL = 1e4
"""The level, in Ha, of a direction dropped from a nearly dependent basis. Its orbital is zero."""
ORTHONORMAL = 1e-6
"""The most that C†SC may change an entry of a vector of unit entries."""


class Orbitals(NamedTuple):
    """One mean field per sample. Energies are Ha per cell, without the nuclei's repulsion."""

    coefficients: tf.Tensor
    """[B, basis size, levels]."""
    levels: tf.Tensor
    """Ascending, [B, levels]."""
    energy: tf.Tensor
    free_energy: tf.Tensor
    converged: tf.Tensor
    orthonormal: tf.Tensor
    """Whether they are, to `ORTHONORMAL`. If not, F is no bound."""


class FieldTerms(NamedTuple):
    """What the nuclei's surface takes from a mean field, [B] each in Ha per cell."""

    free_energy: tf.Tensor
    """With the whole of its exchange."""
    exchange: tf.Tensor
    """Slater's, of a local potential's density."""
    gradient: tf.Tensor
    """PBE's correction to that."""
    heat: tf.Tensor
    """TS."""

    @classmethod
    def of(cls, orbitals: Orbitals) -> "FieldTerms":
        """Those that need no density."""
        zero = tf.zeros_like(orbitals.energy)
        return cls(orbitals.free_energy, zero, zero, orbitals.energy - orbitals.free_energy)


class MeanField(Protocol):
    """A way to choose `count` orthonormal orbitals for given nuclei."""

    basis: CellBasis
    count: int

    def __call__(self, nuclei: tf.Tensor, twist: tf.Tensor) -> Orbitals:
        """Orbitals for nuclei [B, n, 3] and twists [B, 3]."""

    def with_terms(self, nuclei: tf.Tensor, twist: tf.Tensor) -> tuple[Orbitals, FieldTerms]:
        """The same, and their terms of the nuclei's surface."""


def fermi_filling(levels: tf.Tensor, n: int, kT: tf.Tensor | float) -> tuple[tf.Tensor, tf.Tensor]:
    """Electrons in each level [B, levels], n in all, and their entropy [B] in kB."""
    fermi = levels[:, n // 2 - 1 : n // 2]
    x = (levels - fermi) / kT

    def narrow(step: tf.Tensor, mu: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        trials = mu + step * tf.range(1, 16, dtype=tf.float64)
        counts = tf.reduce_sum(1 / (1 + tf.exp(x[:, None] - trials[..., None])), axis=2)
        below = tf.reduce_sum(tf.cast(counts < n / 2, tf.float64), axis=1, keepdims=True)
        return step / 16, mu + step * below

    start = (tf.constant(8, tf.float64), tf.zeros_like(fermi) - 64)
    _, mu = tf.while_loop(lambda step, _: step > 1e-14, narrow, start)
    f = tf.sigmoid(mu - x)
    entropy = -tf.reduce_sum(tf.math.xlogy(f, f) + tf.math.xlogy(1 - f, 1 - f), axis=1)
    return 2 * f, 2 * entropy
