"""Time whole processes with the cache of kernels cold and warm, beside another checkout.

The jobs are `tfhydro evaluate` of a shipped model, and the first training step of the defaults.
The exit status is 1 if a warm cache changes any digit of a result.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]
STEP = """
import hashlib, json, tfhydro
trainer = tfhydro.Trainer(tfhydro.Config(pretrain=0))
trainer.step()
weights = [w.tobytes() for block in trainer.model.arrays().values() for w in block.values()]
print(json.dumps({"weights": hashlib.sha256(b"".join(weights)).hexdigest()}))
"""
EVALUATE = "-m tfhydro evaluate n14-rs1.86-T31250-twist --samples 256 --json"
JOBS = {"evaluate": EVALUATE.split(), "step": ["-c", STEP]}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(job: str, checkout: Path, cache: str) -> tuple[float, float, dict]:
    """Wall seconds, CPU seconds and the result."""
    settings = {"PYTHONPATH": str(checkout), "TFHYDRO_CACHE": cache, "TF_CPP_MIN_LOG_LEVEL": "3"}
    wall, cpu = time.perf_counter(), cpu_seconds()
    output = subprocess.check_output(
        [sys.executable, *JOBS[job]],
        cwd=checkout,
        env={"TF_ENABLE_ONEDNN_OPTS": "0", **os.environ, **settings},
    )
    return time.perf_counter() - wall, cpu_seconds() - cpu, json.loads(output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the checkout that the ratios refer to")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--off", action="store_true", help="also run with the cache off")
    args = parser.parse_args()
    changed = False
    print("job       run    wall s  ratio   CPU s  ratio")
    for job in args.jobs:
        with tempfile.TemporaryDirectory() as cache:
            runs = [("other", args.other.resolve(), "off"), ("cold", HERE, cache)]
            runs += [("warm", HERE, cache)] + [("off", HERE, "off")] * args.off
            found = {}
            for name, checkout, setting in runs:
                wall, cpu, result = found[name] = run(job, checkout, setting)
                ratios = wall / found["other"][0], cpu / found["other"][1]
                times = f"{wall:6.1f} {ratios[0]:6.2f} {cpu:7.1f} {ratios[1]:6.2f}"
                differs = name == "warm" and result != found["cold"][2]
                changed |= differs
                print(f"{job:9} {name:6} {times}{'  result differs' * differs}", flush=True)
    return int(changed)


if __name__ == "__main__":
    sys.exit(main())
