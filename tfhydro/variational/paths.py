"""Paths of the electrons in the correlated states: several for each state, with probes on them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.networks.correlated import Correlated, Local, State
from tfhydro.networks.slater import Determinant
from tfhydro.numerics.kernels import compiled
from tfhydro.numerics.noise import fold
from tfhydro.orbitals.response import response
from tfhydro.physics.cell import wrap
from tfhydro.physics.hamiltonian import Hamiltonian
from tfhydro.sampling.diffusion import Point, Walk
from tfhydro.sampling.slater import Drawn, draw_slater
from tfhydro.variational.pipeline import Pipeline, Sampled

PATHS, STRIDE = 4, 8
"""The paths of each state, and the steps from one probe to the next."""
_STARTS, _MOVES = 16, 17  # streams of noise; the pipeline has those before


class Course(NamedTuple):
    """How paths are run."""

    theta: Any
    """[1 + D, size]: the parameters that they follow, and others to try at each probe."""
    force: Any
    """[terms]: what the thermal cost adds to E_loc, as a sum of U's terms."""
    tau: Any
    """The time step, in 1/Ha."""
    settling: Any
    """The strides that are discarded first."""


class Steps(NamedTuple):
    """[N, PATHS, steps, ...], in Ha per cell."""

    kinetic: Any
    """[..., 2]: the real and the imaginary part."""
    coulomb: Any
    added: Any
    force: Any
    moved: Any
    """As `Walk.step` gives it."""


class Probes(NamedTuple):
    """[N, PATHS, probes, ...], at the end of each stride. Complex values have a last axis of 2."""

    pulls: Any
    """[..., terms, 2]: ∂E_loc by each parameter of U."""
    log: Any
    kinetic: Any
    dilation: Any
    """These three are [..., 1 + D, ·]: fields of `Local`, for each θ."""


class Spread(NamedTuple):
    """U's terms f at some electrons, [N, PATHS, ·, terms], and the mean of ½ ∇f·∇f'."""

    terms: Any
    stiffness: Any


class Traced(NamedTuple):
    """What the paths of N states found."""

    steps: Steps
    probes: Probes
    spread: Spread
    """At the probes."""
    plain: Spread
    """At the starts, which are drawn from the determinants alone."""
    unsolved: Any
    """[N]: starts that were not found."""


def trace(
    psi: Correlated, course: Course, strides: int, pipeline: Pipeline, sampled: Sampled
) -> Traced:
    """An estimator, for a batch with one draw for each walker."""
    state = _first_states(psi, pipeline, sampled)
    repeated = tf.nest.map_structure(lambda x: tf.repeat(x, PATHS, axis=0), state.phi)
    starts, keys = (
        fold(fold(sampled.keys.samples, stream)[:, None], tf.range(PATHS))
        for stream in (_STARTS, _MOVES)
    )

    def draw(phi: Determinant, keys: tf.Tensor) -> Drawn:
        return draw_slater(psi.basis, phi, keys, psi.precision)

    drawn = pipeline.stage("starts", "wavefunction", draw, repeated, tf.reshape(starts, [-1]))
    x, unsolved = _by_state((drawn.z, tf.cast(~drawn.complete, tf.float64)))
    course = tf.nest.map_structure(tf.convert_to_tensor, course)
    follow = partial(_follow, psi, pipeline.hamiltonian, course, strides)
    steps, probes, spread, plain = pipeline.stage("paths", "wavefunction", follow, state, x, keys)
    return Traced(steps, probes, spread, plain, tf.reduce_sum(unsolved, axis=1))


def settled(
    psi: Correlated, course: Course, pipeline: Pipeline, sampled: Sampled
) -> tuple[tf.Tensor, tf.Tensor]:
    """An estimator: the electrons of each walker's first draw, moved into its correlated state, and
    the mean E_loc of the later half of their path.

    An energy has settled at that half, but the longest density waves have not.
    """
    state, course = (
        _first_states(psi, pipeline, sampled),
        Course(*(tf.constant(np.asarray(x)) for x in course)),
    )

    def follow(state: State, x: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        walk = Walk(partial(psi, course.theta[0], state), keys, course.tau)
        half = course.settling * STRIDE

        def step(i: tf.Tensor, before: Point, total: tf.Tensor) -> tuple:
            here = walk.step(before, i)[0]
            coulomb, added = _potentials(pipeline.hamiltonian, state.phi.nuclei, here.x)
            return i + 1, here, total + tf.cast(here.local.kinetic[:, 0], x.dtype) + coulomb + added

        start = half, walk.after(walk.at(x), half), tf.zeros(x.shape[:1], x.dtype)
        _, end, total = tf.while_loop(lambda i, *_: i < 2 * half, step, start)
        return end.x, total / tf.cast(half, x.dtype)

    x = sampled.electrons[:: sampled.k.shape[0] // sampled.keys.samples.shape[0]]
    x, energy = pipeline.stage(
        "paths", "wavefunction", follow, state, x, fold(sampled.keys.samples, _MOVES)
    )
    return wrap(x, pipeline.hamiltonian.system.L), energy


def _potentials(
    hamiltonian: Hamiltonian, nuclei: tf.Tensor, x: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    added = hamiltonian.added(nuclei, wrap(x, hamiltonian.system.L))
    return tf.add_n(hamiltonian.coulomb(nuclei, x)), added


def _first_states(psi: Correlated, pipeline: Pipeline, sampled: Sampled) -> State:
    orbitals = sampled.nuclear.orbitals
    draws = sampled.k.shape[0] // orbitals.levels.shape[0]
    phi, k = tf.nest.map_structure(lambda x: x[::draws], (sampled.phi, sampled.k))
    inputs = phi.nuclei, phi.twist, orbitals.coefficients, orbitals.levels, k
    return State(phi, pipeline.stage("response", "orbitals", partial(response, psi.basis), *inputs))


def _by_state(nest: Any) -> Any:
    def split(x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [x.shape[0] // PATHS, PATHS, *x.shape[1:]])

    return tf.nest.map_structure(split, nest)


def _swapped(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [1, 0, *range(2, len(x.shape))])


def _follow(
    psi: Correlated,
    hamiltonian: Hamiltonian,
    course: Course,
    strides: int,
    state: State,
    x: tf.Tensor,
    keys: tf.Tensor,
) -> tuple[Steps, Probes, Spread, Spread]:
    """For N states, from the first electrons and the keys, [N, PATHS, ...] each."""
    walk = Walk(partial(psi, course.theta[0], state), tf.reshape(keys, [-1]), course.tau)
    nuclei, first = tf.repeat(state.phi.nuclei, PATHS, axis=0), course.settling * STRIDE
    start = walk.at(tf.reshape(x, [-1, *x.shape[2:]]))

    def step(before: tuple, i: tf.Tensor) -> tuple[Point, Steps]:
        here, moved = walk.step(before[0], i)
        coulomb, added = _potentials(hamiltonian, nuclei, here.x)
        force = tf.linalg.matvec(tf.cast(here.local.terms.value, tf.float64), course.force)
        return here, Steps(here.local.kinetic, coulomb, added, force, moved)

    def probe(here: Point) -> tuple[Probes, Spread]:
        def tried(local: Local) -> tuple:
            return local.log, local.kinetic, local.dilation

        others = tf.map_fn(
            lambda theta: tried(psi(theta, state, here.x)),
            course.theta[1:],
            fn_output_signature=(psi.precision,) * 3,
            parallel_iterations=1,
        )
        pairs = zip(tried(here.local), others, strict=True)
        pulls, spread = _of_terms(here.local)
        return Probes(pulls, *(_swapped(tf.concat([a[None], b], 0)) for a, b in pairs)), spread

    zero = tf.zeros(start.x.shape[:1], tf.float64)
    blank = Steps(start.local.kinetic, zero, zero, zero, zero)

    def stride(before: tuple, indices: tf.Tensor) -> tuple[Point, Steps]:
        points, steps = tf.scan(step, indices, (before[0], blank))
        return tf.nest.map_structure(lambda x: x[-1], points), steps

    indices = first + tf.reshape(tf.range(strides * STRIDE, dtype=first.dtype), [strides, STRIDE])
    blanks = tf.nest.map_structure(lambda x: tf.stack([x] * STRIDE), blank)
    points, steps = tf.scan(stride, indices, (walk.after(start, first), blanks))
    steps = tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), steps)
    kinds = Probes(*[psi.precision] * 4), Spread(*[psi.precision] * 2)
    probed = tf.map_fn(probe, points, fn_output_signature=kinds, parallel_iterations=1)
    plain = tf.nest.map_structure(lambda x: x[None], _of_terms(start.local)[1])
    steps, probes, *both = _by_state(tf.nest.map_structure(_swapped, (steps, *probed, plain)))
    spread, plain = (Spread(terms, tf.reduce_mean(stiffness, [1, 2])) for terms, stiffness in both)
    return steps, probes, spread, plain


@compiled
def _of_terms(local: Local) -> tuple[tf.Tensor, Spread]:
    """-½∇²f - ∇f·∇ ln ψ, [B, terms, 2], and each sample's own `Spread`."""
    value, gradient, laplacian = local.terms
    gradient, slope = (tf.reshape(x, [*x.shape[:2], -1]) for x in (gradient, local.slope))
    pulls = laplacian[..., None] * [-0.5, 0] - tf.matmul(gradient, slope, transpose_b=True)
    return pulls, Spread(value, 0.5 * tf.matmul(gradient, gradient, transpose_b=True))
