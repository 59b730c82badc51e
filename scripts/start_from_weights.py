"""Start from shipped weights or a colleague's pickle, and train on at another temperature."""

import argparse
import logging

import tfhydro


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", nargs="?", default="n14-rs1.86-T31250")
    parser.add_argument("--T", type=float, default=40000.0, help="the new temperature in K")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--samples", type=int, default=1024, help="of each evaluation")
    parser.add_argument("--out", help="a run folder to keep the training in")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tfhydro").setLevel(logging.INFO)  # Says which blocks were loaded.

    try:
        model = tfhydro.load(args.weights, T=args.T, samples=args.samples)
        print(f"as loaded: F = {model.evaluate(args.samples).F} Ha/atom")
        result = tfhydro.Trainer(model, out=args.out).run(args.steps)
    except tfhydro.InputError as error:
        parser.error(str(error))
    print(f"after {args.steps} steps: F = {result.F} Ha/atom, P = {result.P} GPa")


if __name__ == "__main__":
    main()
