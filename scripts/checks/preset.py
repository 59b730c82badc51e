"""The cases of the check `speed` that concern `--preset eos`."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import tfhydro
from checks import RUNS, options
from tfhydro.training.presets import with_preset

HERE, RELEASE = Path(__file__).resolve().parents[2], "9d1cc95"
POINT = {"rs": 1.9, "T": 8000}
START = "n14-rs1.86-T10000-learned"
"""The shipped model that the release's preset takes there."""
CORNERS = ["n=14 rs=0.8 T=5000", "n=14 rs=0.8 T=500000", "n=14 rs=0.85 T=20000 isotope=H"]
CORNERS += ["n=14 rs=2.3 T=6000", "n=14 rs=3 T=31250", "n=14 rs=3 T=250000"]
WALKERS = {14: (64, 32), 32: (64, 32), 54: (32, 16), 128: (8, 4)}
"""Of a step, there and here. Large cells are timed with fewer than the presets have."""
WORKER = """
import json, sys, time, tfhydro
trainer = tfhydro.Trainer(tfhydro.Config(**json.loads(sys.argv[1])))
start = 0
for samples in map(int, sys.stdin):
    error = trainer.model.evaluate(samples).F.error if samples else trainer.step()["F_error"]
    print(json.dumps([time.process_time() - start, error]), flush=True)
    start = time.process_time()
"""


@contextlib.contextmanager
def worker(checkout: Path, config: dict, cache: str) -> Iterator[Callable[[int], list[float]]]:
    """A process. Asked for samples, or 0 for a step, it gives CPU seconds and F's error."""
    settings = {"PYTHONPATH": str(checkout), "TFHYDRO_CACHE": cache}
    command, pipe = [sys.executable, "-c", WORKER, json.dumps(config)], subprocess.PIPE
    with subprocess.Popen(
        command, cwd=checkout, env=os.environ | settings, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def ask(samples: int) -> list[float]:
            print(samples, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def beside_release(n: int) -> dict:
    """[there, here] for each figure. The two presets take their steps in turns."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # Idle threads would add CPU time.
    there, here = WALKERS[n]
    ours = with_preset("eos", POINT | {"n": n}) | {"walker": here}
    batches = [there * 4, here * ours["batch"]]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE)
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        theirs = POINT | {"n": n, "twist_shift": 0.25, "walker": there, "batch": 4}
        # The release's start flow folds in the larger cells, so it gets a fresh one there.
        starts = ["weights"] if n <= 32 else ["load_van", "load_wfn"]
        theirs |= dict.fromkeys(starts, f"weights/learned/{START}.pkl")
        jobs = (Path(folder), theirs, f"{folder}/there"), (HERE, ours, f"{folder}/here")
        asks = [stack.enter_context(worker(*job)) for job in jobs]
        first, *steps = ([ask(0)[0] for ask in asks] for _ in range(3))
        found = {"first": first, "ms": list(1e3 * np.mean(steps, axis=0) / batches)}
        if n == 32:
            for ask, batch in zip(asks, batches, strict=True):
                ask(batch)  # It compiles.
            costs = [ask(k * b) for ask, k, b in zip(asks, (5, 7), batches, strict=True)]
            found["cost"] = [seconds * error**2 for seconds, error in costs]
    return found


def arithmetic() -> dict:
    import benchmark_arithmetic

    config = tfhydro.Config(**with_preset("eos", POINT | {"n": 32}))
    return benchmark_arithmetic.measure(tfhydro.Trainer(config).model)


def against_streams() -> dict:
    """What the backflow's streams gain from one start over the same steps, on the same samples."""
    preset = with_preset("eos", POINT | {"n": 32, "samples": 384, "states": 0})
    lean = tfhydro.Config(**preset | {"weights": START})
    first = tfhydro.Trainer(lean, out=RUNS / "lean")
    first.run()
    starts = {
        "weights": None,
        "load_flow": str(RUNS / "lean"),
        "load_van": START,
        "load_wfn": START,
    }
    full = lean.replace(**starts, wfn_depth=None, freeze="flow", epoch=first.iteration, overtime=0)
    second = tfhydro.Trainer(full, out=RUNS / "streams")
    second.run()
    a, b = (x.model.sample(640, energies=12).energies["free_energy"].value for x in (first, second))
    return {"loss": [np.mean(a - b) / 32, np.std(a - b, ddof=1) / np.sqrt(len(a)) / 32]}


def corner(case: str) -> dict:
    """One run of the preset, with a short evaluation and no correction."""
    config = tfhydro.Config(**with_preset("eos", options(case) | {"samples": 1536, "states": 0}))
    trainer = tfhydro.Trainer(config, out=RUNS / case.replace(" ", "-"))
    result = trainer.run()
    found = {"steps": trainer.iteration, "F": list(result.F), "seconds": time.process_time()}
    return found | {"converged": result.converged, "failed": result.failed_samples}
