"""The basis functions of a cell, and orbitals made of them, at points in space."""

import math

import numpy as np
import tensorflow as tf

from tfhydro.numerics.forms import Part
from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.linalg import real_matmul
from tfhydro.numerics.trig import cas_turns, complex_type, phase_turns
from tfhydro.orbitals.basis import AtomicBasis

# Orders of differentiation along x, y and z: the value, the gradient, then xx, xy, xz, yy, yz, zz.
_UNIT = np.eye(3, dtype=int)
_ORDERS = np.concatenate([[[0, 0, 0]], _UNIT, (_UNIT[:, None] + _UNIT)[np.triu_indices(3)]])


class CellBasis(Part):
    """Bloch sums of Gaussians on the n nuclei, followed by waves exp(ik·r) cas(G·r) / √Ω.

    `waves` holds the integer vectors G L/2π, [count, 3], ordered so that reversing negates them.
    The twist k L/2π comes with each sample. Unless `twisted`, it is zero and everything is real.
    """

    def __init__(
        self, n: int, L: float, atomic: AtomicBasis | None, waves: np.ndarray, twisted: bool
    ) -> None:
        self.n, self.atomic, self.waves, self.twisted = n, atomic, waves, twisted
        self.L = tf.constant(L, tf.float64)
        self.gaussians = n * atomic.contraction.shape[1] if atomic else 0
        self.size = self.gaussians + len(waves)
        if not atomic:
            return
        exponents = atomic.exponents
        # How many periodic images of a Gaussian count on each side, in float32 and in float64.
        reaches = (math.sqrt(decay / exponents.min()) for decay in (14, 32))
        self._images = tuple(math.ceil(reach / L - 0.5) for reach in reaches)
        # The highest order of their Fourier series, rounded up so that like cells share kernels.
        order = math.sqrt(64 * exponents.max()) * L / (2 * math.pi)
        self.order = max(16 * math.ceil(order / 16), int(np.abs(waves).max(initial=0)))

    def field(self, real: tf.DType = tf.float64) -> tf.DType:
        """The type of the orbitals' values at this precision."""
        return complex_type(real) if self.twisted else real

    def orbitals(
        self,
        points: tf.Tensor,
        nuclei: tf.Tensor,
        twist: tf.Tensor,
        coefficients: tf.Tensor,
        derivatives: int = 0,
    ) -> tf.Tensor:
        """Orbitals [B, D, P, N] at points [B, P, 3], from coefficients [B, size, N].

        D is 1, 4 or 10 for 0, 1 or 2 `derivatives`: the value, the gradient and the Hessian's upper
        triangle. The precision is that of `points`.
        """
        orders = _ORDERS[: (1, 4, 10)[derivatives]]
        r = tf.transpose(points, [0, 2, 1]) * tf.cast(1 / self.L, points.dtype)
        twist = tf.cast(twist, r.dtype)
        coefficients, parts = tf.cast(coefficients, self.field(r.dtype)), []
        if self.atomic:
            centres = tf.transpose(tf.cast(nuclei / self.L, r.dtype), [0, 2, 1])
            values = self._gaussians(self.atomic, r, centres, twist, orders)
            parts.append(_combined(values, coefficients[:, : self.gaussians]))
        if len(self.waves):
            parts.append(self._waves(r, twist, orders, coefficients[:, self.gaussians :]))
        return tf.add_n(parts)

    def _gaussians(
        self,
        atomic: AtomicBasis,
        r: tf.Tensor,
        centres: tf.Tensor,
        twist: tf.Tensor,
        orders: np.ndarray,
    ) -> tf.Tensor:
        # A Gaussian's sum over images factorises. Axes: [B, xyz, primitive, nucleus, point].
        d = r[:, :, None, None, :] - centres[:, :, None, :, None]
        cell = tf.floor(d + 0.5)
        twist = twist[:, :, None, None, None]
        alpha = atomic.exponents[:, None, None]
        power = atomic.powers[:, :, None, None]
        images = self._images[r.dtype == tf.float64]
        shifts = np.arange(-images, images + 1.0).reshape(-1, 1, 1, 1, 1, 1)
        x = (barrier(d - cell) - shifts) * tf.cast(self.L, r.dtype)
        bell = barrier(tf.exp(-(x * x) * alpha))
        lead = x * power + (1 - power) if power.any() else tf.ones_like(x)
        slope = -lead * x * (2 * alpha) + power
        curvature = -(lead + x * (slope + power)) * (2 * alpha)
        weights = phase_turns(twist * shifts) if self.twisted else None

        def over_images(terms: tf.Tensor) -> tf.Tensor:
            if weights is None:
                return barrier(tf.add_n(tf.unstack(terms)))
            parts = (tf.math.real(weights), tf.math.imag(weights))
            return tf.complex(*(barrier(tf.add_n(tf.unstack(terms * part))) for part in parts))

        factors = (lead, slope, curvature)[: orders.max() + 1]
        lines = tf.stack([over_images(factor * bell) for factor in factors], axis=1)
        along = [tf.gather(lines[:, :, a], orders[:, a], axis=1) for a in range(3)]
        product = tf.reshape(barrier(along[0] * along[1] * along[2]), [*along[0].shape[:3], -1])
        contraction = tf.constant(atomic.contraction.T, product.dtype)
        values = tf.reshape(contraction @ product, [*product.shape[:2], -1, *d.shape[-2:]])
        if self.twisted:
            turns = twist * cell
            values *= phase_turns(turns[:, :1] + turns[:, 1:2] + turns[:, 2:])
        values = tf.transpose(values, [0, 1, 4, 3, 2])
        return tf.reshape(values, [*values.shape[:3], self.gaussians])

    def _waves(
        self, r: tf.Tensor, twist: tf.Tensor, orders: np.ndarray, coefficients: tf.Tensor
    ) -> tf.Tensor:
        """The waves' share of the orbitals. Derivatives act on the coefficients."""
        field, batch = coefficients.dtype, r.shape[0]
        unit, norm = tf.cast(2 * math.pi / self.L, field), tf.cast(self.L**-1.5, r.dtype)
        turns = tf.matmul(r, tf.constant(self.waves.T, r.dtype), transpose_a=True)

        def along(axes: np.ndarray, c: tf.Tensor) -> tf.Tensor:
            # ∇ cas(G·r) = G cas(-G·r). c is [B, waves, 1 or each of the axes, N].
            result = tf.reverse(c, [1]) * (unit * -self.waves[:, axes, None])
            if self.twisted:
                k = 1j * unit * tf.cast(tf.gather(twist, axes, axis=1), field)
                result += c * k[:, None, :, None]
            return barrier(result)

        columns, (first, second) = [coefficients[:, :, None]], np.triu_indices(3)
        if len(orders) > 1:
            columns.append(along(np.arange(3), columns[0]))
        if len(orders) > 4:
            columns.append(along(second, tf.gather(columns[1], first, axis=2)))
        columns = tf.reshape(tf.concat(columns, axis=2), [batch, len(self.waves), -1])
        values = _combined(barrier(cas_turns(turns) * norm), columns)
        if self.twisted:
            values *= phase_turns(tf.matmul(r, twist[:, :, None], transpose_a=True))
        return tf.transpose(tf.reshape(values, [*values.shape[:2], len(orders), -1]), [0, 2, 1, 3])


def _combined(values: tf.Tensor, coefficients: tf.Tensor) -> tf.Tensor:
    """values [B, ..., size] times coefficients [B, size, N]."""
    rows = real_matmul(tf.reshape(values, [values.shape[0], -1, values.shape[-1]]), coefficients)
    return tf.reshape(rows, [*values.shape[:-1], -1])
