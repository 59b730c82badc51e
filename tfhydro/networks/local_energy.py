"""The local kinetic energy and the scores of the backflow wavefunction.

With g = ∇_z ln Φ and J₀ = J frozen, y = g·z + ½ tr(J₀⁻¹J) has the first derivatives of ln Ψ, and

    ∇² ln Ψ = tr(H JJᵀ) + Σ_v [ vᵀ(∇∇y)v - ½ tr((J⁻¹ ∂_v J)²) ].

y is linear in everything but the pair functions, the activations and the gates' product. So
vᵀ(∇∇y)v is the sum, over those, of their cotangent times their own second derivative along v: one
backward pass, which also gives the scores, and one linearised forward pass per direction. The pair
functions' share is summed over all directions analytically. What is left is so small that one
random v suffices.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks.equivariant import Equivariant
from tfhydro.networks.inversion import jacobian
from tfhydro.networks.jets import Bilinear, tanh, value_row
from tfhydro.networks.network import Weights, dtype_of, pack
from tfhydro.networks.slater import Determinant, Slater
from tfhydro.numerics.fusion import barrier
from tfhydro.numerics.linalg import invert_near_identity
from tfhydro.orbitals.functions import CellBasis


class Kinetic(NamedTuple):
    """K_loc [B, C] in Ha and ∂θ ln Ψ [B, C, size or 0]. C counts real and imaginary parts."""

    energy: tf.Tensor
    scores: tf.Tensor
    log_abs: tf.Tensor
    """ln |Ψ|, [B]."""
    drift: tf.Tensor
    """∇ ln |Ψ|, [B, n, 3]."""
    folded: tf.Tensor


def local_kinetic(
    net: Equivariant,
    basis: CellBasis,
    w: Weights,
    phi: Determinant,
    x: tf.Tensor,
    probe: tf.Tensor | None,
    scores: bool,
    phase: bool,
) -> Kinetic:
    """K_loc = -½(∇² ln Ψ + ∇ ln Ψ·∇ ln Ψ) at x [B, n, 3].

    It is unbiased for a `probe` [B, n, 3] of random signs, and exact without one. For
    `scores`, w holds one copy of the weights for each sample. Without `phase`, the imaginary parts
    are left out, which saves a pass.
    """
    batch, n, dtype = x.shape[0], x.shape[1], dtype_of(w)
    forward = _Pass(net, w, phi, x, scores, tangents=True)
    J = jacobian(forward.moved)
    slater, inverse = Slater(basis, phi, forward.moved.applied_to(x)), invert_near_identity(J)
    g, frozen = _parts(slater.gradient()), tf.cast(inverse.matrix, dtype)
    backward = [forward.backward(g[0], 0.5 * tf.linalg.matrix_transpose(frozen))]
    if len(g) > 1 and phase:  # Im y = Im g·z does not involve J.
        backward.append(_Pass(net, w, phi, x, scores, tangents=False).backward(g[1]))

    def along(v: tf.Tensor) -> tf.Tensor:
        """What direction v adds to the Laplacian, [B, C], beyond the pair functions' share."""
        v = tf.pad(tf.cast(v, dtype), [[0, 0], [net.fixed, 0], [0, 0]])
        directions = net.pair_vectors(net.separations(v))
        seconds: list[tf.Tensor] = []

        def linearised(change: tf.Tensor) -> tf.Tensor:
            # With T = tanh'(a) A, whose factors have the derivatives a_v and A_v along v.
            change, jet = barrier(change), forward.activations[len(seconds)]
            h, a, tangents = jet[:, :, :1], change[:, :, :1], 1 - value_row(jet)
            bend, third = barrier(-2 * h * a), barrier(-2 * (1 - 3 * h * h) * a * a)
            scaled = (1 - h * h) * change
            seconds.append(third * jet * tangents + bend * scaled * (1 + tangents))
            return barrier(scaled + bend * jet * tangents)

        def product_rule(product: Bilinear, da: tf.Tensor, db: tf.Tensor) -> tf.Tensor:
            a, b = forward.factors[len(seconds)]
            seconds.append(2 * product(da, db))
            return product(da, b) + product(a, db)

        changes = [f.along(d) for f, d in zip(forward.functions, directions, strict=True)]
        ratio = frozen @ net.streams(w, changes, linearised, product_rule, biased=False).tangent
        zero = tf.zeros([batch], dtype)  # Heads with no gates have no activations.
        terms = [zero + _contract(each.activations, seconds) for each in backward]
        terms[0] -= 0.5 * tf.reduce_sum(ratio * tf.linalg.matrix_transpose(ratio), axis=[1, 2])
        return tf.stack(terms, axis=1)

    if probe is None:
        axes = tf.broadcast_to(np.eye(3 * n).reshape(-1, 1, n, 3), [3 * n, *x.shape])
        laplacian = tf.reduce_sum(tf.map_fn(along, axes, fn_output_signature=dtype), axis=0)
    else:
        laplacian = along(probe)

    moving = (np.arange(net.fixed + n) >= net.fixed) * 1.0
    movers = net.targets((moving[:, None] + moving) * (1 - np.eye(len(moving))))  # in each pair
    seconds = [f.laplacian(count) for f, count in zip(forward.functions, movers, strict=True)]
    laplacian += tf.stack([_contract(each.pairs, seconds) for each in backward], axis=1)

    slopes = [tf.reshape(backward[0].x, g[0].shape) + g[0]]
    slopes += [tf.linalg.matvec(J, part) for part in g[1:]]
    slope = slopes[0] if len(g) == 1 else tf.complex(*slopes)
    rest = _parts(slater.curvature(J) + tf.reduce_sum(slope * slope, axis=1))[: len(backward)]
    energy = -0.5 * (tf.cast(laplacian, tf.float64) + tf.stack(rest, axis=1))
    rows = [pack(b.weights) if scores else tf.zeros([batch, 0], dtype) for b in backward]
    log_abs, drift = slater.log_abs + 0.5 * inverse.log_det, tf.reshape(slopes[0], x.shape)
    return Kinetic(energy, tf.stack(rows, axis=1), log_abs, drift, ~(inverse.sign > 0))


class _Nodes(NamedTuple):
    """The tensors whose cotangents are needed, or those cotangents."""

    x: tf.Tensor
    weights: list[tf.Tensor]
    pairs: list[tf.Tensor]
    activations: list[tf.Tensor]


class _Pass:
    """A recorded forward pass of the backflow."""

    def __init__(
        self,
        net: Equivariant,
        w: Weights,
        phi: Determinant,
        x: tf.Tensor,
        scores: bool,
        tangents: bool,
    ) -> None:
        self.activations: list[tf.Tensor] = []
        self.factors: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}
        """Of the activations that are products, by their index."""

        def recorded(jet: tf.Tensor) -> tf.Tensor:
            self.activations.append(tanh(jet))
            return self.activations[-1]

        def multiplied(product: Bilinear, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
            self.factors[len(self.activations)] = a, b
            self.activations.append(product(a, b))
            return self.activations[-1]

        weights = list(w.values()) if scores else []
        with tf.GradientTape() as self._tape:
            self._tape.watch([x, weights])
            self.functions = net.pair_functions(w, tf.concat([phi.nuclei, x], axis=1))
            pairs = [function.at(tangents) for function in self.functions]
            self.moved = net.streams(w, pairs, recorded, multiplied)
        self._nodes = _Nodes(x, weights, pairs, self.activations)

    def backward(self, *seeds: tf.Tensor) -> _Nodes:
        """Cotangents, from those of the displacement and, if it was carried, of its Jacobian."""
        cast = [tf.cast(seed, self.moved.value.dtype) for seed in seeds]
        return self._tape.gradient(list(self.moved[: len(seeds)]), self._nodes, cast)


def _parts(x: tf.Tensor) -> list[tf.Tensor]:
    return [tf.math.real(x), tf.math.imag(x)] if x.dtype.is_complex else [x]


def _contract(cotangents: list[tf.Tensor], jets: list[tf.Tensor]) -> tf.Tensor:
    """Σ cotangent · jet for each sample, over the rows that the cotangents have."""
    products = (
        barrier(c * jet[:, :, : c.shape[2]]) for c, jet in zip(cotangents, jets, strict=True)
    )
    return sum(tf.reduce_sum(tf.reshape(p, [p.shape[0], -1]), axis=1) for p in products)
