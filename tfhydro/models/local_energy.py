"""The local kinetic energy and the scores of the backflow wavefunction.

With g = ∇_z ln Φ and J₀ = J frozen, y = g·z + ½ tr(J₀⁻¹J) has the first derivatives of ln Ψ, and

    ∇² ln Ψ = tr(H JJᵀ) + Σ_v [ vᵀ(∇∇y)v - ½ tr((J⁻¹ ∂_v J)²) ].

y is linear in everything but the pair functions and the activations. So vᵀ(∇∇y)v is the sum, over
those, of their cotangent times their own second derivative along v: one backward pass, which also
gives the scores, and one linearised forward pass per direction. The pair functions' share is summed
over all directions analytically. What is left is so small that one random v suffices.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.models.equivariant import tanh
from tfhydro.models.inversion import jacobian
from tfhydro.models.network import pack
from tfhydro.models.pairs import Dual
from tfhydro.models.slater import Determinant, Slater
from tfhydro.models.wavefunction import Wavefunction
from tfhydro.numerics.linalg import invert


class Kinetic(NamedTuple):
    """K_loc [B, C] in Ha and ∂θ ln Ψ [B, C, size or 0]. C is 1, or 2 for real and imaginary parts."""

    energy: tf.Tensor
    scores: tf.Tensor
    folded: tf.Tensor


def local_kinetic(
    psi: Wavefunction,
    flat: tf.Tensor,
    state: Determinant,
    x: tf.Tensor,
    probe: tf.Tensor | None,
    scores: bool,
) -> Kinetic:
    """K_loc = -½(∇² ln Ψ + ∇ ln Ψ·∇ ln Ψ) at x [B, n, 3].

    It is unbiased for a `probe` [B, n, 3] of random signs, and exact without one.
    """
    batch, n, net, dtype = x.shape[0], x.shape[1], psi.backflow, psi.precision
    w = psi.unpack(flat, batch if scores else 1)
    weights = list(w.values()) if scores else []
    inputs: list[Dual] = []
    outputs: list[Dual] = []

    def recorded(pre: Dual) -> Dual:
        inputs.append(pre)
        outputs.append(tanh(pre))
        return outputs[-1]

    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, weights])
        functions = net.pair_functions(w, net.separations(tf.concat([state.nuclei, x], 1), dtype))
        pairs = [function.at(True) for function in functions]
        moved = net.streams(w, pairs, recorded)

    J = jacobian(moved)
    z = x + tf.reshape(tf.cast(moved.value, tf.float64), x.shape)
    slater, inverse = Slater(psi.basis, state, z, 2), invert(J)
    g, frozen = _parts(slater.gradient()), tf.cast(inverse.matrix, dtype)
    seeds = [tf.cast(g[0], dtype), 0.5 * tf.linalg.matrix_transpose(frozen)]
    sources = (x, weights, pairs, outputs)
    backward = [tape.gradient(list(moved), sources, seeds)]
    if len(g) > 1:
        backward.append(tape.gradient(moved.value, sources, tf.cast(g[1], dtype)))

    def along(v: tf.Tensor) -> tf.Tensor:
        """What direction v adds to the Laplacian, [B, C], beyond the pair functions' share."""
        v = tf.pad(tf.cast(v, dtype), [[0, 0], [net.fixed, 0], [0, 0]])
        directions = net.targets(v[:, :, None, None] - v[:, None, None])
        seconds: list[Dual] = []

        def linearised(change: Dual) -> Dual:
            h, tangent = outputs[len(seconds)].value, inputs[len(seconds)].tangent
            a, slope = change.value, 1 - h * h
            bend = -2 * h * slope * a
            third = -2 * slope * (1 - 3 * h * h) * a * a
            seconds.append(Dual(bend * a, third * tangent + 2 * bend * change.tangent))
            return Dual(slope * a, slope * change.tangent + bend * tangent)

        changes = [f.along(d) for f, d in zip(functions, directions, strict=True)]
        ratio = frozen @ net.streams(w, changes, linearised, biased=False).tangent
        terms = [_contract(cotangents, seconds) for *_, cotangents in backward]
        terms[0] -= 0.5 * tf.reduce_sum(ratio * tf.linalg.matrix_transpose(ratio), axis=[1, 2])
        return tf.stack(terms, axis=1)

    if probe is None:
        axes = tf.broadcast_to(np.eye(3 * n).reshape(-1, 1, n, 3), [3 * n, *x.shape])
        laplacian = tf.reduce_sum(tf.map_fn(along, axes, fn_output_signature=dtype), axis=0)
    else:
        laplacian = along(probe)

    moving = (np.arange(net.fixed + n) >= net.fixed) * 1.0
    movers = (moving[:, None] + moving) * (1 - np.eye(len(moving)))  # in each pair
    ends = net.targets(movers[None, :, None, :, None])
    seconds = [
        Dual(*(part * count for part in f.laplacian()))
        for f, count in zip(functions, ends, strict=True)
    ]
    laplacian += tf.stack([_contract(cotangents, seconds) for _, _, cotangents, _ in backward], 1)
    laplacian = tf.cast(laplacian, tf.float64) + tf.stack(_parts(slater.curvature(J)), axis=1)

    slopes = [tf.reshape(b[0], part.shape) + part for b, part in zip(backward, g, strict=True)]
    slope = slopes[0] if len(g) == 1 else tf.complex(*slopes)
    energy = -0.5 * (laplacian + tf.stack(_parts(tf.reduce_sum(slope * slope, axis=1)), axis=1))
    rows = [pack(b[1]) if scores else tf.zeros([batch, 0], dtype) for b in backward]
    return Kinetic(energy, tf.stack(rows, axis=1), ~(inverse.sign > 0))


def _parts(x: tf.Tensor) -> list[tf.Tensor]:
    return [tf.math.real(x), tf.math.imag(x)] if x.dtype.is_complex else [x]


def _contract(cotangents: list[Dual], values: list[Dual]) -> tf.Tensor:
    pairs = zip(tf.nest.flatten(cotangents), tf.nest.flatten(values), strict=True)
    return tf.add_n([tf.reduce_sum(c * v, axis=[1, 2, 3, 4]) for c, v in pairs if c is not None])
