"""Check and time the kernels of export_kernels.py through JAX, on its default device.

It needs only JAX and NumPy, so it runs on a machine with a GPU but no TensorFlow.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np

TOLERANCE = 1e-3
"""Of an output's largest value, since the networks compute in float32."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")

    import jax
    from jax.extend import backend

    jax.config.update("jax_enable_x64", True)
    device, errors = jax.devices()[0], []
    options = backend.get_compile_options(1, 1)
    print(f"{device.device_kind}\nkernel        compile s  ms/sample  relative error")
    for path in sorted(args.folder.glob("*.mlir")):
        inputs = [jax.device_put(x) for x in np.load(path.with_suffix(".inputs.npz")).values()]
        expected = list(np.load(path.with_suffix(".outputs.npz")).values())
        start = time.perf_counter()
        program = device.client.compile_and_load(path.read_text(), [device], options)
        compiling = time.perf_counter() - start
        pairs = zip(program.execute(inputs), expected, strict=True)
        misses = [np.abs(np.asarray(x) - y).max() / np.abs(y).max() for x, y in pairs]
        errors.append(np.max(misses))
        start = time.perf_counter()
        for _ in range(args.repeats):
            jax.block_until_ready(program.execute(inputs))
        cost = 1e3 * (time.perf_counter() - start) / args.repeats / len(expected[0])
        print(f"{path.stem:14}{compiling:9.1f}{cost:11.3f}{errors[-1]:16.1e}", flush=True)
    if not errors:
        sys.exit(f"{args.folder} holds no kernels")
    sys.exit(0 if np.max(errors) < TOLERANCE else "a kernel's outputs differ")


if __name__ == "__main__":
    main()
