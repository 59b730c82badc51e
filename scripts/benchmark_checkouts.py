"""Time a training step, and the way to an error bar, in turns with another checkout.

A machine's speed drifts, so two processes take short turns, and the ratios are those of their sums.
The last columns are error² × seconds, the other checkout's over ours.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parents[1]
MODELS = ["n14-rs1.86-T10000-twist", "n14-rs1.86-T31250-twist", "n14-rs2-T125000-twist"]
WORKER = """
import json, sys, time, tfhydro
job, name, samples = sys.argv[1:]
model = tfhydro.load(name)
trainer = tfhydro.Trainer(model) if job == "step" else None
for seed in sys.stdin:
    start = time.perf_counter()
    found = trainer.step() if trainer else model.evaluate(int(samples), seed=int(seed))
    print(json.dumps([time.perf_counter() - start, *([] if trainer else [*found.E, *found.P])]))
"""


def in_turns(other: Path, turns: int, *job: str) -> np.ndarray:
    """[checkout, turn, (seconds, then any E, its error, P and its error)], after a first turn."""
    workers = [
        subprocess.Popen(
            [sys.executable, "-uc", WORKER, *job],
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout), "TF_CPP_MIN_LOG_LEVEL": "3"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for checkout in (other.resolve(), HERE)
    ]
    for worker in workers:
        print(0, file=worker.stdin, flush=True)
    for worker in workers:
        worker.stdout.readline()
    rows = []
    for seed in range(1, turns + 1):
        for worker in workers:
            print(seed, file=worker.stdin, flush=True)
            rows.append(json.loads(worker.stdout.readline()))
    for worker in workers:
        worker.communicate()
    return np.reshape(rows, (turns, 2, -1)).swapaxes(0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the checkout that the ratios refer to")
    parser.add_argument("job", choices=["step", "evaluate"])
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--samples", default="2048", help="in each turn of evaluate")
    args = parser.parse_args()
    for name in args.models:
        rows = in_turns(args.other, args.turns, args.job, name, args.samples)
        seconds = rows[..., 0].mean(axis=1)
        line = (
            f"{name}: {seconds[0]:.3f} s there, {seconds[1]:.3f} s here, {np.divide(*seconds):.2f}"
        )
        for quantity, column in (("E", 1), ("P", 3)) if args.job == "evaluate" else ():
            values, variances = rows[..., column], np.mean(rows[..., column + 1] ** 2, axis=1)
            shift = np.diff(values.mean(axis=1))[0] / np.sqrt(variances[0] / args.turns)
            scatter = values[1].std(ddof=1) / np.sqrt(variances[1])
            line += f"; {quantity} moves by {shift:+.1f} errors, scatters by {scatter:.2f}, "
            line += f"gains {np.divide(*variances * seconds):.2f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
