"""Step time and memory for several configs, each in a process of its own, beside the plan.

Each argument is one config, such as "n=32 batchsize=32". The ratio is to the first one's time.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import time

import psutil

import tfhydro

DEFAULTS = [
    "n=14",
    "twist_shift=0.25",
    "batchsize=2560",
    "n=32 batchsize=64",
    "n=54 batchsize=32",
    "n=128 batchsize=8",
]


def measure(options: str, steps: int) -> tuple[float, float, float, float, float]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    config = tfhydro.Config(**dict(option.split("=", 1) for option in options.split()))
    planned = tfhydro.plan(config)["peak_bytes"]
    idle, times = psutil.Process().memory_info().rss, [time.perf_counter()]
    trainer = tfhydro.Trainer(config)
    for _ in range(1 + steps):
        trainer.step()
        times.append(time.perf_counter())
    step = statistics.median(b - a for a, b in zip(times[1:], times[2:], strict=False))
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cost = 1e3 * step / (config.batchsize * config.acc_steps)
    return cost, times[1] - times[0], peak / 1e9, (peak - idle) / 1e9, planned / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=DEFAULTS)
    parser.add_argument("--steps", type=int, default=3, help="after the first")
    args = parser.parse_args()
    print("ms/sample  ratio  first step s  peak GB  above idle  planned  config")
    unit = None
    for options in args.configs:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            cost, first, peak, used, planned = pool.apply(measure, (options, args.steps))
        unit = unit or cost
        memory = f"{peak:8.2f} {used:11.2f} {planned:8.2f}"
        print(f"{cost:9.1f} {cost / unit:6.2f} {first:13.0f} {memory}  {options}", flush=True)


if __name__ == "__main__":
    main()
