"""Speed and memory.

Machines of one name differ twofold in speed, so each ratio was taken on one of them.
"""

import tempfile

import benchmark_sizes
import benchmark_startup
from kept_rows import INDEX, rows_of

import tfhydro
from checks import concise, preset, table

SIZES = ["n=14", "batchsize=2560", "n=32 batchsize=64", "n=54 batchsize=32", "n=128 batchsize=8"]
BESIDE_JAX = {"classic": "ansatz=classic batchsize=16 mc_therm=0", "defaults": ""}
PRESET = [*(f"preset n={n}" for n in preset.WALKERS), "arithmetic", "streams", *preset.CORNERS]
CORRECTED = ["n32-rs1.9-T8000-eos", "n32-rs1.9-T31250-eos"]
CASES = [*SIZES, *BESIDE_JAX, "startup", "five minutes", *PRESET, *CORRECTED]
JAX = """python main.py num=14 rs=1.86 T=31250 flow.depth=3 flow.h1size=64 mc.steps_e=400 \\
    mc.therm=0 batchsize=16 lcao.batchsize=16 epoch=3"""
"""Gives the stored case "jax": the faster of the two steps after the first. It ran on JAX 0.10.2,
with its calls of `jax.tree_map` and `jnp.clip` brought up to date."""


def measure(case: str) -> dict:
    if case.startswith("preset n="):
        return preset.beside_release(int(case.removeprefix("preset n=")))
    if case in preset.CORNERS:
        return preset.corner(case)
    if case == "arithmetic":
        return preset.arithmetic()
    if case == "streams":
        return preset.against_streams()
    if case == "five minutes":
        trainer = tfhydro.Trainer(tfhydro.Config(max_minutes=5))
        trainer.run()
        return {"steps": trainer.iteration, "F": list(trainer.model.evaluate(32768).F_excess)}
    if case in CORRECTED:
        asked = {"second_order": True, "states": 10**5, "max_minutes": 5}
        term = tfhydro.load(case).evaluate(384, **asked).second_order
        return {"states": term.states, **{k: list(x) for k, x in term.corrected.items()}}
    if case == "startup":
        with tempfile.TemporaryDirectory() as cache:
            job = "evaluate", benchmark_startup.HERE, cache
            return {name: benchmark_startup.run(*job)[0] for name in ("cold", "warm")}
    ms, _, peak, used, planned = benchmark_sizes.measure(BESIDE_JAX.get(case, case), 3)
    return {"ms": ms, "peak": peak, "above_idle": used, "planned": planned}


def section(results: dict) -> str:
    rows = [[f"`{k}`", f"{results[k]['ms']:.3g}", f"{results[k]['peak']:.1f}"] for k in SIZES]
    jax, classic, ours = (results[k]["ms"] for k in ("jax", *BESIDE_JAX))
    cold, warm = results["startup"].values()
    short, full = results["five minutes"], rows_of(INDEX)["n14-rs1.86-T31250"].values["F_excess"]
    errors = [
        [f"`{k}`", x["states"], f"{x['F'][1]:.4f}", f"{x['E'][1]:.4f}", f"{x['P'][1]:.2f}"]
        for k, x in results.items()
        if k in CORRECTED
    ]
    return f"""{table(["training", "ms/sample", "peak GB"], rows)}

Evaluating 256 samples takes {cold:.0f} s, or {warm:.0f} s with cached kernels.
Five minutes from scratch ({short["steps"]} steps) reach F_excess = {concise(short["F"])}, and the
default 200 steps {concise(full)}.

Five minutes of the correction, with its relaxation, leave these errors:

{table(["model", "states", "F", "E", "P"], errors)}

A sample takes {jax / 1e3:.1f} s in the JAX program (d0ca184, below), {classic:.0f} ms with
`--ansatz classic` and the same Markov moves, and {ours:.1f} ms by default. **The like-for-like gain
is {jax / classic:.0f}-fold**; the rest is mostly from direct sampling.

```sh
{JAX}
```

{preset_section(results)}"""


def preset_section(results: dict) -> str:
    sizes = {n: results[f"preset n={n}"] for n in preset.WALKERS}
    rows = [
        [n, *(f"{a:.1f} / {b:.1f} = {a / b:.1f}" for a, b in (found["ms"], found["first"]))]
        for n, found in sizes.items()
    ]
    (before, now), loss = sizes[32]["cost"], concise(results["streams"]["loss"])
    peak, stages = results["arithmetic"].values()
    shares = [[k, f"{ms:.2f}", f"{1e3 * each / ms / peak:.0%}"] for k, (each, ms) in stages.items()]
    corners = [
        [f"`{k}`", run["steps"], concise(run["F"]), run["converged"], run["failed"]]
        for k, run in results.items()
        if k in preset.CORNERS
    ]
    return f"""**The preset** at rs = 1.9 and 8000 K, in CPU time on one core with nothing cached,
in turns with that of {preset.RELEASE}. A walker has 4 draws there, and 12 here.
The release's start flow folds at n = 54, so from there on it is timed with a fresh one.

{table(["n", "ms/sample, there / here", "seconds to the first step's end"], rows)}

At n = 32, error² × seconds of F is {before / now:.1f} times lower (±12%). The bound lies {loss}
above that of a backflow with streams, after equal steps and on the same samples. On two cores:

{table(["stage", "ms/sample", f"share of {peak / 1e9:.0f} GFLOP/s"], shares)}

At the table's corners, 1536 final samples give:

{table(["state point", "joint steps", "F", "converged", "failed samples"], corners)}"""
