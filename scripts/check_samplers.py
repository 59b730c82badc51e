"""On one frozen small model: all four samplers agree, and their error bars are honest."""

import argparse
import sys

import numpy as np

import tfhydro

SYSTEM = tfhydro.Config(
    n=2, Emax=2, scf_cycles=0, Nf=2, flow_depth=2, flow_h1size=8, wfn_depth=2, wfn_h1size=8
).replace(batchsize=64, chunk=32, mc_width_p=0.3, mc_width_e=0.3, lf_steps_p=3, lf_steps_e=3)
MOVES = {"direct": (1, 1), "mcmc": (4, 60), "mala": (4, 30), "hmc": (2, 12)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    args = parser.parse_args()

    trainer = tfhydro.Trainer(SYSTEM.replace(pretrain=10))
    trainer.run(20)
    passed, results = True, {}
    for algorithm, (nuclear, electronic) in MOVES.items():
        model = trainer.model
        if algorithm != "direct":
            model = tfhydro.Model(
                SYSTEM.replace(mc_alg=algorithm, mc_steps_p=nuclear, mc_steps_e=electronic)
            )
            for block, arrays in trainer.model.arrays().items():
                model.assign(block, arrays)
        results[algorithm] = model.evaluate(8192, seed=100)
        for name in ("E", "P"):
            found, direct = getattr(results[algorithm], name), getattr(results["direct"], name)
            sigmas = (found.value - direct.value) / np.hypot(found.error, direct.error)
            passed &= abs(sigmas) < 3
            print(f"{algorithm:7} {name} = {found}, {sigmas:+.1f} σ from direct", flush=True)
        if algorithm in ("direct", "mcmc"):
            runs = [model.evaluate(384, seed=seed) for seed in range(args.seeds)]
            for name in ("F", "E", "P"):
                values, errors = np.transpose([getattr(run, name) for run in runs])
                share = np.mean(np.abs(values - values.mean()) < errors)
                passed &= 0.55 <= share <= 0.8
                print(f"{algorithm:7} {name}: {share:.0%} of seeds within one error", flush=True)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
