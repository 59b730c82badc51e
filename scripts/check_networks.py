"""What each network adds to a model: F with that network frozen at its first weights.

Every variant uses the same noise. Without the backflow's training the nuclei, occupations and z are
then the same, and in float64 the samples are the same up to rounding.
"""

import argparse

import numpy as np

import tfhydro


def free_energies(model: tfhydro.Model, samples: int) -> np.ndarray:
    """Per atom, up to a constant, for each independent nuclear sample."""
    rounds = model.evaluation.rounds(samples, 1, model.config.draws)
    record, labels = model.evaluation.joined(list(rounds))
    local = record.terms.free_energy(model.system.kT) / model.config.n
    return np.bincount(labels, local) / np.bincount(labels)


def report(name: str, change: np.ndarray) -> None:
    error = change.std(ddof=1) / np.sqrt(len(change))
    print(f"{name:24} F changes by {change.mean():+.2e} ± {error:.1e} Ha/atom", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="n14-rs1.86-T31250")
    parser.add_argument("--samples", type=int, default=4096)
    parser.add_argument("--blocks", nargs="*", default=["flow", "occupations", "wavefunction"])
    parser.add_argument("--float64", action="store_true", help="also compare the precisions")
    args = parser.parse_args()

    model = tfhydro.load(args.model)
    trained, first = model.arrays(), tfhydro.Model(model.config).arrays()
    reference = free_energies(model, args.samples)
    for block in args.blocks:
        model.assign(block, first[block])
        report(f"{block} frozen", free_energies(model, args.samples) - reference)
        model.assign(block, trained[block])
    if args.float64:
        exact = free_energies(tfhydro.load(args.model, precision="float64"), args.samples // 4)
        report("in float64", exact - reference[: len(exact)])


if __name__ == "__main__":
    main()
