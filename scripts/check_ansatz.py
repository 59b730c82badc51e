"""Whether the second-order term's errors cover, and its sum with the bound forgets the ansatz.

A shipped model is made poorer by giving its orbitals another `exchange`. All take the same noise.
"""

import argparse
import math

import numpy as np

import tfhydro


def corrected(name: str, exchange: float, states: int) -> None:
    result = tfhydro.load(name, exchange=exchange).evaluate(8 * states, second_order=True)
    print(f"{name} with exchange {exchange:g}, from {states} states")
    for quantity, shifted in (("F_excess", "F"), ("P", "P")):
        own, shift = getattr(result, quantity), getattr(result.second_order, shifted)
        total = f"{own.value + shift.value:.4f} ± {math.hypot(own.error, shift.error):.4f}"
        print(f"  {quantity}: {own}, shifted by {shift} to {total}", flush=True)


def coverage(name: str, seeds: int, states: int) -> None:
    model = tfhydro.load(name)
    found = [
        model.evaluate(8 * states, seed=1 + seed, second_order=True).second_order
        for seed in range(seeds)
    ]
    print(f"{name}: {seeds} seeds of {states} states")
    for quantity in "FEP":
        values, errors = np.transpose([getattr(each, quantity) for each in found])
        scatter, stated = values.std(ddof=1), math.sqrt(np.mean(errors**2))
        print(
            f"  the shift of {quantity} is {values.mean():.4f}; it scatters by {scatter:.4f}, "
            f"and its stated error is {stated:.4f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="n14-rs1.86-T31250-twist")
    parser.add_argument("--exchange", nargs="*", type=float, default=[0.5, 1, 2])
    parser.add_argument("--states", type=int, default=256)
    parser.add_argument("--seeds", type=int, default=0, help="repeat the model as it is")
    args = parser.parse_args()
    for exchange in args.exchange:
        corrected(args.model, exchange, args.states)
    if args.seeds:
        coverage(args.model, args.seeds, args.states)


if __name__ == "__main__":
    main()
