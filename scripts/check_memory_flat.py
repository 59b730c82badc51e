"""Train a small system for many steps, with logs and checkpoints, and check that memory is flat."""

import argparse
import sys
import tempfile

import numpy as np
import psutil

import tfhydro


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--limit", type=float, default=20.0, help="growth allowed, in MB")
    args = parser.parse_args()
    if args.steps < 10:
        parser.error("--steps must be at least 10")

    config = tfhydro.Config(
        n=4, batchsize=32, flow_h1size=8, wfn_h1size=8, pretrain=10, save_every=50, samples=32
    )
    process = psutil.Process()
    resident: list[float] = []
    watch = tfhydro.Track(lambda metrics: resident.append(process.memory_info().rss / 1e6))
    with tempfile.TemporaryDirectory() as out:
        tfhydro.Trainer(config, out=out, callbacks=[watch]).run(args.steps)

    tenths = [float(np.median(part)) for part in np.array_split(resident, 10)]
    print("resident MB in each tenth of the run:", " ".join(f"{mb:.0f}" for mb in tenths))
    growth = tenths[-1] - tenths[1]  # The first tenth fills the allocator's pools.
    print(f"growth from the second tenth to the last: {growth:.1f} MB (limit {args.limit:g})")
    sys.exit(int(growth > args.limit))


if __name__ == "__main__":
    main()
