"""Local potentials and densities on a uniform grid.

These only choose the orbitals, so a coarse grid or float32 never touches the variational bound.
"""

import math

import numpy as np
import tensorflow as tf

from tfhydro.numerics.forms import Part
from tfhydro.numerics.fourier import analyse, synthesise
from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.trig import complex_type, phase_turns
from tfhydro.orbitals.functions import CellBasis
from tfhydro.orbitals.integrals import hermitian, series

_MIRRORS = np.array([[-1, 1, 1], [1, -1, 1], [1, 1, -1], [-1, -1, -1]])
_SHARES = np.array([0.5, 0.5, 0.5, -0.5])


def _along_axes(matrix: np.ndarray, cubes: tf.Tensor) -> tf.Tensor:
    """`matrix` [m, k] applied to each axis of cubes [B, F, k³], which gives [B, F, m³]."""
    (m, k), count = matrix.shape, cubes.shape[0] * cubes.shape[1]
    lines = tf.broadcast_to(tf.constant(matrix, cubes.dtype), [count, m, k])

    def across(x: tf.Tensor) -> tf.Tensor:
        return barrier(barrier(lines) @ tf.reshape(x, [count, k, -1]))

    def within(x: tf.Tensor) -> tf.Tensor:
        return barrier(tf.reshape(x, [-1, k * k]) @ np.kron(matrix, matrix).T)

    # The planes' product is the larger, so it comes where there are fewer of them.
    result = within(across(cubes)) if m < k else across(within(cubes))
    return tf.reshape(result, [*cubes.shape[:2], m**3])


def scaled(spectrum: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Complex values times real ones."""
    return tf.complex(tf.math.real(spectrum) * factor, tf.math.imag(spectrum) * factor)


def grid_side(L: float, spacing: float, waves: np.ndarray) -> int:
    """Points along one axis, near L/spacing: odd, and enough for the product of two waves."""
    return 1 + 2 * max(2 * int(np.abs(waves).max(initial=0)), math.floor(L / spacing / 2), 2)


class Grid(Part):
    """Fields are [B, side³]. A field's spectrum holds its Fourier coefficients, in FFT order."""

    def __init__(self, basis: CellBasis, spacing: float, dtype: tf.DType) -> None:
        self.basis, self.dtype = basis, dtype
        L, waves = float(basis.L), basis.waves
        self.side = side = grid_side(L, spacing, waves)
        self.volume = tf.constant(L**3, dtype)
        self.volume_element = tf.constant((L / side) ** 3, dtype)
        self._modes = np.fft.fftfreq(side, 1 / side)
        self.coulomb = tf.constant(np.concatenate([[0], 4 * math.pi / self.q2()[1:]]), dtype)
        # 2 cas(a + b + c) is a sum of four products cas(±a) cas(±b) cas(±c), with these signs.
        highest = int(np.abs(waves).max(initial=0))
        orders = np.arange(-highest, highest + 1)
        angle = 2 * math.pi / side * np.outer(orders, np.arange(side))
        self._cas = np.cos(angle) + np.sin(angle)
        places = (_MIRRORS[:, None] * waves + highest) @ [len(orders) ** 2, len(orders), 1]
        self._products = places.astype(np.int32)
        self._shares = tf.constant(_SHARES[:, None, None] * L**-1.5, dtype)
        strides = [side**2, side, 1]
        self._difference = ((waves[:, None] - waves) % side @ strides).astype(np.int32)

    def q2(self) -> np.ndarray:
        """The squared wave numbers in 1/bohr², [side³]. Kernels cannot call this."""
        m2, unit = self._modes**2, 2 * math.pi / float(self.basis.L)
        return np.asarray((m2[:, None, None] + m2[:, None] + m2).ravel() * unit**2)

    def spectrum(self, field: tf.Tensor) -> tf.Tensor:
        """Fourier coefficients of fields [..., side³]."""
        return analyse(field, self.side)

    def field(self, spectrum: tf.Tensor) -> tf.Tensor:
        """The real field with these coefficients."""
        return synthesise(spectrum, self.side)

    def squared_gradient(self, field: tf.Tensor) -> tf.Tensor:
        """|∇f|² of fields [B, side³]."""
        modes = np.reshape(np.meshgrid(*[self._modes] * 3, indexing="ij"), [3, -1])
        slopes = self.field(self.spectrum(field)[:, None] * (2j * math.pi * modes))
        return tf.reduce_sum(slopes * slopes, axis=1) * tf.cast(self.basis.L**-2, self.dtype)

    def point_charges(self, positions: tf.Tensor) -> tf.Tensor:
        """The spectrum of unit charges at positions [B, n, 3]."""
        turns = tf.cast(positions / self.basis.L, self.dtype)[..., None] * -self._modes
        x, y, z = tf.unstack(phase_turns(turns), axis=2)
        plane = tf.reshape(y[..., :, None] * z[..., None, :], [*y.shape[:2], -1])
        total = tf.matmul(x, plane, transpose_a=True)
        return scaled(tf.reshape(total, [positions.shape[0], -1]), 1 / self.volume)

    def gaussians(self, nuclei: tf.Tensor, twist: tf.Tensor) -> tf.Tensor:
        """The Gaussians' periodic parts, cut to the grid's band, [B, ·, side³]: see `joined`."""
        assert self.basis.atomic
        highest, field = self.side // 2, self.basis.field(self.dtype)
        c = tf.cast(series(self.basis, nuclei, twist, highest)[0], complex_type(self.dtype))
        turns = np.outer(np.arange(-highest, highest + 1), np.arange(self.side)) / self.side
        lines = tf.reshape(c, [-1, self.side]) @ tf.constant(np.exp(2j * math.pi * turns), c.dtype)
        lines = tf.reshape(lines if self.basis.twisted else tf.math.real(lines), c.shape)
        x, y, z = tf.unstack(lines, axis=1)
        x = x[..., None, :] * tf.constant(self.basis.atomic.contraction[..., None], field)
        plane = tf.reshape(y[..., :, None] * z[..., None, :], [*y.shape[:3], -1])
        x = tf.linalg.matrix_transpose(tf.reshape(x, [*x.shape[:3], -1]))
        x = tf.concat([x, 1j * x], axis=3) if self.basis.twisted else x
        plane = barrier(self._split(plane, axis=2))
        parts = tf.split(self._split(x, axis=1), 1 + self.basis.twisted, axis=1)
        values = tf.concat([barrier(part) @ plane for part in parts], axis=1)
        return barrier(tf.reshape(values, [nuclei.shape[0], -1, self.side**3]))

    def _split(self, x: tf.Tensor, axis: int) -> tf.Tensor:
        """Real parts, then any imaginary parts. Real products are several times faster."""
        return tf.concat([tf.math.real(x), tf.math.imag(x)], axis) if self.basis.twisted else x

    def joined(self, x: tf.Tensor, axis: int) -> tf.Tensor:
        """The values whose real and imaginary parts follow each other along `axis`."""
        return tf.complex(*tf.split(x, 2, axis)) if self.basis.twisted else x

    def matrix(self, potential: tf.Tensor, gaussians: tf.Tensor) -> tf.Tensor:
        """The matrix [B, size, size] of a local potential."""
        weighted = barrier(gaussians * barrier(potential * self.volume_element)[:, None])
        matrix = self.joined(tf.matmul(gaussians, weighted, transpose_b=True), axis=2)
        if self.basis.twisted:
            real, imaginary = tf.split(matrix, 2, axis=1)
            matrix = real - 1j * imaginary
        if len(self.basis.waves):
            products = barrier(tf.linalg.matrix_transpose(_along_axes(self._cas, weighted)))
            products = tf.gather(products, self._products, axis=1)
            across = self.joined(tf.reduce_sum(products * self._shares, axis=1), axis=2)
            # cas(a) cas(b) = cos(a - b) + sin(a + b)
            shifted = tf.gather(self.spectrum(potential), self._difference, axis=1)
            among = tf.math.real(shifted) - tf.reverse(tf.math.imag(shifted), [2])
            matrix = hermitian(matrix, across, tf.cast(among, matrix.dtype))
        return tf.cast(matrix, self.basis.field())

    def density(self, density_matrix: tf.Tensor, gaussians: tf.Tensor) -> tf.Tensor:
        """The spectrum of the density Σ D_ab φ_a φ_b*."""
        count, d = self.basis.gaussians, density_matrix
        rows = tf.math.conj(d[:, :count, :count])
        rows = tf.concat([rows, 1j * rows], axis=2) if self.basis.twisted else rows
        paired = barrier(self._split(rows, axis=1)) @ gaussians
        spectrum = 0
        if len(self.basis.waves):
            across = tf.transpose(self._split(2 * tf.math.conj(d[:, :count, count:]), 1), [2, 0, 1])
            shares = across * self._shares[..., None]
            products = tf.math.unsorted_segment_sum(shares, self._products, len(self._cas) ** 3)
            paired += _along_axes(self._cas.T, barrier(tf.transpose(products, [1, 2, 0])))
            among = tf.transpose(tf.math.real(d[:, count:, count:]), [1, 2, 0])
            terms = scaled(tf.complex(among, -tf.reverse(among, [1])), 1 / self.volume)
            spectrum = tf.transpose(
                tf.math.unsorted_segment_sum(terms, self._difference, self.side**3)
            )
        return self.spectrum(tf.reduce_sum(barrier(paired * gaussians), axis=1)) + spectrum
