"""Export the hot kernels as StableHLO, with inputs and expected outputs, for run_kernels.py.

Usage: export_kernels.py FOLDER [NAME=VALUE ...]. `chunk` is the batch of each kernel.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfhydro
from tfhydro.networks.correlated import Correlated, State
from tfhydro.networks.liquid import Classical
from tfhydro.networks.slater import Determinant, determinants
from tfhydro.numerics.derivatives import by_hand
from tfhydro.orbitals.response import response
from tfhydro.variational.pipeline import make_keys


def export(path: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    """Write one kernel's files, and return its outputs."""
    kernel = tf.function(by_hand()(function), jit_compile=True, autograph=False)
    outputs = kernel(*arguments)
    traced = kernel.get_concrete_function(*arguments)
    values = {variable.handle.ref(): variable.numpy() for variable in traced.variables}
    inputs = tf.nest.flatten(arguments) + [values.get(x.ref(), x) for x in traced.captured_inputs]
    path.with_suffix(".mlir").write_text(
        kernel.experimental_get_compiler_ir(*arguments)(stage="stablehlo")
    )
    np.savez(path.with_suffix(".inputs.npz"), *inputs)
    np.savez(path.with_suffix(".outputs.npz"), *tf.nest.flatten(outputs))
    print(f"wrote {path.name}")
    return outputs


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    folder, options = Path(sys.argv[1]), dict(option.split("=", 1) for option in sys.argv[2:])
    folder.mkdir(parents=True, exist_ok=True)
    model = tfhydro.load("n14-rs1.86-T31250", **{"chunk": 16} | options)
    pipeline, flats, size = model.pipeline, model.flats(), max(model.config.chunk, 2)
    keys = make_keys(tf.zeros([1], tf.int64), tf.range(size), 1).samples
    twist = tf.constant([model.config.twist_shift] * size, tf.float64)

    def nuclei(flat: tf.Tensor, keys: tf.Tensor) -> tuple:
        drawn = pipeline.sampling.nuclei(flat, (), (), (), keys)
        density = model.flow.density(flat, drawn.source, True)
        return drawn.positions, density.log_p, density.scores

    def electrons(flat: tf.Tensor, phi: Determinant, keys: tf.Tensor) -> tf.Tensor:
        return pipeline.sampling.electrons(flat, phi, (), (), keys).positions

    def local_energy(flat: tf.Tensor, phi: Determinant, x: tf.Tensor) -> tuple:
        kinetic = model.wavefunction.kinetic(flat, phi, x, tf.ones_like(x), True)
        return kinetic.energy, kinetic.scores, *model.hamiltonian.coulomb(phi.nuclei, x)

    s, *_ = export(folder / "flow", nuclei, flats["flow"], keys)
    # An eigenvector's sign is arbitrary, so this kernel returns only what has a definite value.
    export(folder / "orbitals", lambda *x: model.orbitals(*x).free_energy, s, twist)
    orbitals = pipeline.stage("orbitals", "orbitals", model.orbitals, s, twist)
    draw = model.occupations.sample
    k = export(
        folder / "occupations", lambda *x: draw(*x), flats["occupations"], orbitals.levels, keys
    )
    phi = determinants(s, twist, orbitals.coefficients, k)
    x = export(folder / "electrons", electrons, flats["wavefunction"], phi, keys)
    export(folder / "local_energy", local_energy, flats["wavefunction"], phi, x)
    psi = Correlated(
        model.orbitals.basis, model.system.rs, model.system.nuclei, model.flow.precision
    )
    state = State(phi, response(psi.basis, s, twist, orbitals.coefficients, orbitals.levels, k))
    export(folder / "paths", lambda *x: psi(*x).kinetic, tf.constant(psi.cusps + 0.01), state, x)
    export(folder / "liquid", Classical(model.system, psi.precision).__call__, s)


if __name__ == "__main__":
    main()
