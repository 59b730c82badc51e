"""Recomputing what the JAX program computes for its stored walkers."""

import math

import numpy as np
import tensorflow as tf

from tfhydro.errors import InputError
from tfhydro.models.local_energy import local_kinetic
from tfhydro.models.slater import Determinant
from tfhydro.numerics.kernels import compiled
from tfhydro.orbitals.levels import Orbitals
from tfhydro.runs.model import Model
from tfhydro.units import RYDBERGS
from tfhydro.variational.pipeline import occupied


def check(
    model: Model,
    nuclei: np.ndarray,
    electrons: np.ndarray,
    occupations: np.ndarray,
    coefficients: np.ndarray,
    levels: np.ndarray,
) -> dict[str, list[float]]:
    """One value per walker, in float64 and with the exact Laplacian. Energies are Ry per cell.

    Positions are in bohr and `levels` in Ha. `coefficients` are the stored orbitals.
    """
    config, exact = model.config, model
    if config.precision != "float64":
        exact = Model(config.replace(precision="float64"), layout=model.layout)
        for block, arrays in model.arrays().items():
            exact.assign(block, arrays)
    psi, flats = exact.wavefunction, exact.flats()
    if coefficients.shape[1] != psi.basis.size:
        raise InputError(
            f"mo_coeff has {coefficients.shape[1]} rows, but basis {config.basis} has "
            f"{psi.basis.size} functions"
        )
    k = tf.constant(occupations, tf.int32)
    stored = tf.constant(coefficients, psi.basis.field())
    columns = occupied(Orbitals(stored, levels, None, None, None), k)
    twist = tf.constant([config.twist_shift], tf.float64)

    @compiled
    def walker(s: tf.Tensor, x: tf.Tensor, k: tf.Tensor, c: tf.Tensor, e: tf.Tensor) -> dict:
        state = Determinant(s, twist, c)
        uniform = -3 * config.n * math.log(psi.basis.L)
        kinetic = local_kinetic(psi, flats["wavefunction"], state, x, None, False).energy[:, 0]
        coulomb = exact.pipeline.ewald(s, x)._asdict()
        return {
            "log_det_flow": exact.flow.density(flats["flow"], s, False).log_p - uniform,
            "log_p_occupations": exact.occupations.log_prob(flats["occupations"], e, k, False)[0],
            "log_abs_psi": psi.amplitude(flats["wavefunction"], state, x).log_abs,
            **{f"{name}_ry": RYDBERGS * v for name, v in {"kinetic": kinetic, **coulomb}.items()},
        }

    parts = (nuclei, electrons, k, columns, levels)
    rows = [walker(*(tf.constant(part[i : i + 1]) for part in parts)) for i in range(len(nuclei))]
    return {name: [float(row[name][0]) for row in rows] for name in rows[0]}
