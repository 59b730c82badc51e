"""F against training time, from scratch and from a neighbour's weights, on the same noise.

Times include compilation and pretraining, and leave out the evaluations.
"""

import argparse
import time

import tfhydro

MARKS = (5, 20, 50, 100)


def curve(name: str, config: tfhydro.Config, steps: int, samples: int) -> None:
    started = time.monotonic()

    def report(step: int, metrics: dict[str, float], trainer: tfhydro.Trainer) -> None:
        nonlocal started
        if step in MARKS:
            now = time.monotonic()
            F = trainer.model.evaluate(samples, seed=1).F_excess
            print(f"{name}: step {step:3}, {now - started:4.0f} s, F_excess = {F}", flush=True)
            started += time.monotonic() - now

    tfhydro.Trainer(config, callbacks=[report]).run(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", nargs="?", default="n14-rs1.86-T31250")
    parser.add_argument("options", nargs="*", default=["rs=2"], metavar="NAME=VALUE")
    parser.add_argument("--samples", type=int, default=4096)
    args = parser.parse_args()

    config = tfhydro.Config(samples=256, **dict(option.split("=", 1) for option in args.options))
    curve("warm", config.replace(weights=args.weights), 20, args.samples)
    curve("cold", config, MARKS[-1], args.samples)


if __name__ == "__main__":
    main()
