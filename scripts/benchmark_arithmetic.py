"""Count each stage's arithmetic, and give the share of this CPU's measured peak that it reaches.

The kernels' code runs one operation at a time, so loops count as often as they really turn. A
transcendental function counts as one operation, and moving data as none.
"""

import argparse
import math
import timeit
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

import tfhydro
from tfhydro.devices.replicas import Replica
from tfhydro.numerics.derivatives import by_hand
from tfhydro.tools.benchmark import watched_batch
from tfhydro.training.optimizers import training_step

EACH = {"AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Floor", "Square", "Pow", "Sqrt"}
EACH |= {"Rsqrt", "Exp", "Log", "Log1p", "Tanh", "TanhGrad", "Sigmoid", "Erfc", "Softmax"}
ROWS = 8  # of each stage's batch


def arithmetic(kind: str, inputs: list, outputs: list) -> float:
    a, out = inputs[0], outputs[0]
    size, dense = math.prod(out.shape), 4 if a.dtype.is_complex else 1
    if "MatMul" in kind:
        inner = math.prod(a.shape[-2:]) // max(out.shape[-2], 1)
        return 2 * dense * size * inner
    if kind == "Einsum" and len(inputs) == 2:  # Ours are all batches of matrix products.
        return 2 * dense * math.sqrt(size * math.prod(a.shape) * math.prod(inputs[1].shape))
    if kind in ("SelfAdjointEigV2", "Cholesky"):
        return dense * (1 / 3 if kind == "Cholesky" else 9) * math.prod(a.shape) * a.shape[-1]
    if kind in ("Sum", "Mean", "AddN", "Einsum"):
        return dense**0.5 * (math.prod(a.shape) * (len(inputs) if kind == "AddN" else 1) - size)
    return size * (dense * 1.5 if kind == "Mul" and dense > 1 else dense**0.5) * (kind in EACH)


def counted(function: Callable[..., Any], *arguments: Any) -> float:
    total = []

    def count(kind: str, inputs: list, _: Any, outputs: list, *rest: Any, **named: Any) -> None:
        if inputs and outputs and outputs[0].dtype.real_dtype.is_floating:
            tensors = [tf.convert_to_tensor(x) for x in inputs]
            total.append(arithmetic(tf.compat.as_str(kind), tensors, outputs))

    op_callbacks.add_op_callback(count)
    with by_hand():
        function(*arguments)
    op_callbacks.remove_op_callback(count)
    return sum(total)


def measure(model: tfhydro.Model) -> dict:
    """The `peak` in FLOP/s, and the operations and ms of a sample in each of the `stages`."""
    config, pipeline, plain = model.config, model.pipeline, model.pipeline.stage
    report, operations = tfhydro.bench(model, steps=5), Counter()
    square = np.ones((3000, 3000), np.float32)
    peak = 2 * 3000**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=5))

    def stage(name: str, block: str, function: Callable[..., Any], *inputs: Any) -> Any:
        for i in range(ROWS):
            row = tf.nest.map_structure(lambda x, i=i: x[i : i + 1], inputs)
            operations[name] += counted(function, *row) * len(tf.nest.flatten(inputs)[0]) / ROWS
        return plain(name, block, function, *inputs)

    step = training_step(config, pipeline)
    batch = watched_batch(step, config.walkers, stage)
    operations["update"] = counted(step.propose, batch, Replica(), tf.ones([], tf.float64))
    operations["step"] = operations.total()
    stages = {
        name: [total / config.batchsize, report["stages"].get(name, report)["ms_per_sample"]]
        for name, total in operations.items()
    }
    return {"peak": peak, "stages": stages}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="n14-rs1.86-T31250-twist")
    parser.add_argument("options", nargs="*", metavar="NAME=VALUE", help="such as wfn_depth=0")
    args = parser.parse_args()
    model = tfhydro.load(args.model, **dict(option.split("=", 1) for option in args.options))
    peak, stages = measure(model).values()
    print(f"peak of a float32 matrix product: {peak / 1e9:.0f} GFLOP/s")
    print("for each sample       MFLOP      ms  of peak")
    for name, (each, ms) in stages.items():
        print(f"{name:20}{each / 1e6:7.1f} {ms:7.2f} {1e3 * each / ms / peak:8.1%}")


if __name__ == "__main__":
    main()
