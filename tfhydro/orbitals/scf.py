"""The self-consistent field loop that Hartree-Fock and density functionals share."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.numerics.eigen import eigh
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.linalg import invert, real_matmul
from tfhydro.orbitals.grid import Grid
from tfhydro.orbitals.integrals import OneBody, one_body
from tfhydro.orbitals.levels import MASKED_LEVEL, ORTHONORMAL, MeanField, Orbitals, fermi_filling

SMALLEST_OVERLAP = 1e-5
"""Directions with less overlap are dropped: errors in the potential grow as its inverse.

Beside plane waves the limit is ten times this, since the overlap is then a small difference.
"""
_HISTORY = 8


class Convergence(NamedTuple):
    """At most `cycles` updates of the field. With no `tolerance`, exactly that many."""

    cycles: int
    tolerance: float | None = None


class Span(NamedTuple):
    """The Gaussians made orthonormal to each other and to the waves, [B, size, gaussians].

    `penalty` [B, size] lifts the levels of the directions that were dropped.
    """

    vectors: tf.Tensor
    penalty: tf.Tensor


class SelfConsistent(MeanField):
    """Thermal mean field. A subclass defines the iterated `density`, a real vector [B, ·]."""

    def __init__(self, grid: Grid, kT: float, convergence: Convergence) -> None:
        self.grid, self.kT, self.convergence = grid, tf.constant(kT, tf.float64), convergence
        self.basis, self.count = grid.basis, grid.basis.size

    @abstractmethod
    def prepare(self, nuclei: tf.Tensor, twist: tf.Tensor, one: OneBody) -> tuple[Any, tf.Tensor]:
        """What stays fixed during the loop, and the first density."""

    @abstractmethod
    def hamiltonian(self, fixed: Any, density: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The matrix, and what must be added to the sum of levels to give the energy."""

    @abstractmethod
    def correction(self, fixed: Any, density: tf.Tensor, density_matrix: tf.Tensor) -> tf.Tensor:
        """The change of density that these orbitals call for: zero at self-consistency."""

    def error(self, fixed: Any, correction: tf.Tensor) -> tf.Tensor:
        """A correction as convergence and mixing judge it."""
        return correction

    def __call__(self, nuclei: tf.Tensor, twist: tf.Tensor) -> Orbitals:
        fixed, density, overlap, remainder = self._start(nuclei, twist)
        span = self._span(overlap, *eigh(remainder))

        def solve(density: tf.Tensor) -> Orbitals:
            matrix, offset = self._reduced(fixed, density, span)
            return self._fill(span, overlap, offset, *eigh(matrix))._replace(density=density)

        def residual(density: tf.Tensor) -> tf.Tensor:
            matrix, _ = self._reduced(fixed, density, span)
            return self._residual(fixed, density, span, *eigh(matrix))

        cycles, tolerance = self.convergence
        if tolerance is None:
            for _ in range(cycles):
                density += residual(density)
            return solve(density)

        def cycle(i: tf.Tensor, density: tf.Tensor, done: tf.Tensor, history: tuple) -> tuple:
            return i + 1, *self._extrapolate(i, fixed, density, residual(density), done, history)

        empty = tf.zeros([density.shape[0], _HISTORY, density.shape[1]], density.dtype)
        _, density, done, _ = tf.while_loop(
            lambda i, _, done, history: (i < cycles) & ~tf.reduce_all(done),
            cycle,
            (tf.constant(0), density, tf.zeros(density.shape[:1], tf.bool), (empty, empty)),
        )
        return solve(density)._replace(converged=done)

    @compiled
    def _start(self, nuclei: tf.Tensor, twist: tf.Tensor) -> tuple:
        one, count = one_body(self.basis, nuclei, twist), self.basis.gaussians
        # The waves are orthonormal already, so only what the Gaussians add to them is diagonalised.
        projection = one.overlap[:, count:, :count]
        remainder = one.overlap[:, :count, :count]
        remainder -= tf.matmul(projection, projection, adjoint_a=True)
        return *self.prepare(nuclei, twist, one), one.overlap, remainder

    @compiled
    def _span(self, overlap: tf.Tensor, overlaps: tf.Tensor, vectors: tf.Tensor) -> Span:
        count, waves = self.basis.gaussians, len(self.basis.waves)
        kept = overlaps > SMALLEST_OVERLAP * (10 if waves else 1)
        scale = tf.where(kept, tf.math.rsqrt(tf.abs(overlaps)), 0)
        vectors *= tf.cast(scale, vectors.dtype)[:, None]
        columns = tf.concat([vectors, -overlap[:, count:, :count] @ vectors], axis=1)
        penalty = tf.pad(tf.cast(~kept, tf.float64) * MASKED_LEVEL, [[0, 0], [0, waves]])
        return Span(columns, penalty)

    def _expand(self, span: Span, vectors: tf.Tensor, adjoint: bool = False) -> tf.Tensor:
        """X @ vectors or X† @ vectors, using that X is the identity on the waves."""
        count, columns = self.basis.gaussians, span.vectors
        if adjoint:
            return tf.concat(
                [real_matmul(tf.linalg.adjoint(columns), vectors), vectors[:, count:]], 1
            )
        waves = tf.pad(vectors[:, count:], [[0, 0], [count, 0], [0, 0]])
        return real_matmul(columns, vectors[:, :count]) + waves

    @compiled
    def _reduced(self, fixed: Any, density: tf.Tensor, span: Span) -> tuple:
        matrix, offset = self.hamiltonian(fixed, density)
        half = tf.linalg.adjoint(self._expand(span, matrix, adjoint=True))
        penalty = tf.linalg.diag(tf.cast(span.penalty, matrix.dtype))
        return self._expand(span, half, adjoint=True) + penalty, offset

    @compiled
    def _residual(
        self, fixed: Any, density: tf.Tensor, span: Span, levels: tf.Tensor, vectors: tf.Tensor
    ) -> tf.Tensor:
        filling, _ = fermi_filling(levels, self.basis.n, self.kT)
        weighted = self._expand(span, vectors) * tf.cast(tf.sqrt(filling), vectors.dtype)[:, None]
        weighted = tf.cast(weighted, self.basis.field(self.grid.dtype))
        return self.correction(fixed, density, real_matmul(weighted, tf.linalg.adjoint(weighted)))

    @compiled
    def _fill(
        self,
        span: Span,
        overlap: tf.Tensor,
        offset: tf.Tensor,
        levels: tf.Tensor,
        vectors: tf.Tensor,
    ) -> Orbitals:
        filling, entropy = fermi_filling(levels, self.basis.n, self.kT)
        energy = tf.reduce_sum(filling * levels, axis=1) + tf.cast(offset, tf.float64)
        finite = tf.math.is_finite(energy)
        coefficients = self._expand(span, vectors)
        # Freivalds's check, with signs that follow no pattern of the orbitals.
        signs = np.sign(np.sin(np.arange(1, self.count + 1) ** 2))
        trial = tf.cast(tf.cast(levels < MASKED_LEVEL / 2, tf.float64) * signs, vectors.dtype)
        image = tf.linalg.matvec(overlap, tf.linalg.matvec(coefficients, trial))
        miss = tf.linalg.matvec(coefficients, image, adjoint_a=True) - trial
        orthonormal = tf.reduce_max(tf.abs(miss), axis=1) < ORTHONORMAL
        free_energy = energy - self.kT * entropy
        return Orbitals(coefficients, levels, energy, free_energy, finite, orthonormal)

    @compiled
    def _extrapolate(
        self,
        i: tf.Tensor,
        fixed: Any,
        density: tf.Tensor,
        change: tf.Tensor,
        done: tf.Tensor,
        history: tuple,
    ) -> tuple:
        """Pulay's mixing: the combination of recent densities with the smallest residual."""
        slots, residual = tf.range(_HISTORY), self.error(fixed, change)
        newest = (slots == i % _HISTORY)[:, None]
        targets = tf.where(newest, (density + change)[:, None], history[0])
        residuals = tf.where(newest, residual[:, None], history[1])
        wide = tf.cast(residuals, tf.float64)
        gram = tf.matmul(wide, wide, transpose_b=True)
        used = tf.cast(slots <= i, tf.float64)
        gram += tf.linalg.diag(1e-7 * tf.linalg.diag_part(gram) + 1e-60 + (1 - used))
        weights = tf.linalg.matvec(invert(gram).matrix, used)
        weights = tf.cast(weights / tf.reduce_sum(weights, axis=1, keepdims=True), density.dtype)
        done |= tf.reduce_max(tf.abs(residual), axis=1) < self.convergence.tolerance
        mixed = tf.linalg.matvec(targets, weights, transpose_a=True)
        return tf.where(done[:, None], density, mixed), done, (targets, residuals)
