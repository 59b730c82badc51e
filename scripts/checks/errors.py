"""Error bars."""

import numpy as np

import tfhydro
from checks import RUNS, less, options
from tfhydro import analysis
from tfhydro.analysis.structure.correlations import uniform_fraction
from tfhydro.results.statistics import covering, estimate, independent, less_controls

WALKERS, DRAWS = 3008, 4
REPEATS = {16: 1000, 32: 1000, 64: 1000, 256: 1000, 464: 300, 1024: 150, 4096: 60}
"""By the number of samples."""
PAIR = "n=2 Emax=2 scf_cycles=0 Nf=2 flow_depth=2 flow_h1size=8 wfn_depth=2 wfn_h1size=8"
PAIR += " batchsize=64 chunk=32 mc_width_p=0.3 mc_width_e=0.3 lf_steps_p=3 lf_steps_e=3"
MOVES = {"mcmc": (4, 60), "mala": (4, 30), "hmc": (2, 12)}


def coverage() -> dict:
    """{samples: the shares of F, E, the virial and K that lie within two errors of the pool's}."""
    from tfhydro.results.thermodynamics import Terms
    from tfhydro.variational.controls import CONTROLS

    model = tfhydro.load("n14-rs1.86-T31250-twist")
    record, _ = model.evaluation.joined(list(model.evaluation.rounds(WALKERS * DRAWS, 0, DRAWS)))
    pool, controls = np.stack(record.terms, axis=1), record.readings[CONTROLS.name]

    def quantities(columns: np.ndarray) -> np.ndarray:
        x = Terms(*columns.T)
        return np.c_[x.free_energy(model.system.kT), x.energy, x.kinetic + x.energy, x.kinetic]

    def covers(samples: int) -> np.ndarray:
        walkers = rng.integers(WALKERS, size=(samples // DRAWS, 1))
        rows, groups = (DRAWS * walkers + np.arange(DRAWS)).ravel(), np.arange(samples) // DRAWS
        means = independent(less_controls(pool[rows], controls[rows], groups), groups)
        value, error = estimate(quantities(covering(means)))
        return abs(value - truth) < 2 * error

    rng, everyone = np.random.default_rng(0), np.arange(len(pool)) // DRAWS
    truth = quantities(less_controls(pool, controls, everyone)).mean(axis=0)
    return {k: np.mean([covers(k) for _ in range(n)], axis=0).tolist() for k, n in REPEATS.items()}


def second_order() -> dict:
    """The scatter of F, E and P in their errors, over the quarters of make_table.py's runs."""
    from tfhydro.model.parts import system
    from tfhydro.storage.locate import read_model
    from tfhydro.variational.second_order import second_order as corrected
    from tfhydro.variational.states import States

    ratios = []
    for kept in sorted(RUNS.glob("*-eos/correlated/*-seed*.npz")):
        tau = np.load(kept.with_name(f"{kept.name.partition('-')[0]}-relaxed.npz"))["tau"]
        cell = system(read_model(kept.parents[1]).config)
        quarters = zip(*(np.split(x, 4) for x in States(**np.load(kept))), strict=True)
        found = np.array([[*corrected(States(*x), tau, cell).corrected.values()] for x in quarters])
        ratios.append(found[..., 0].var(axis=0, ddof=1) / (found[..., 1] ** 2).mean(axis=0))
    return {"runs": len(ratios), "ratios": np.sqrt(np.mean(ratios, axis=0)).tolist()}


def samplers() -> dict:
    """The most errors between Markov chains and direct sampling, on one small model."""
    config, misses = tfhydro.Config(**options(PAIR), pretrain=10), []
    trainer = tfhydro.Trainer(config)
    trainer.run(20)
    direct = trainer.model.evaluate(8192, seed=100)
    for name, (p, e) in MOVES.items():
        model = tfhydro.Model(config.replace(mc_alg=name, mc_steps_p=p, mc_steps_e=e))
        model.load_weights(trainer.model.arrays())
        result = model.evaluate(8192, seed=100)
        misses += [np.divide(*less(getattr(result, q), getattr(direct, q))) for q in "EP"]
    return {"sigmas": float(np.abs(misses).max())}


def trajectories(seeds: range = range(100, 250), n: int = 14, L: float = 7.2) -> dict:
    """{step in bohr: error / scatter of the molecular fraction, g(r) and S(k)}, in 60 frames of a
    Brownian ideal gas."""

    def deviations(seed: int, step: float) -> tuple:
        rng = np.random.default_rng(seed)
        nuclei = rng.uniform(0, L, (n, 3)) + rng.normal(0, step, (60, n, 3)).cumsum(axis=0)
        frames = tfhydro.Samples(nuclei, np.zeros((60, 0)), nuclei[:, :0], L, np.zeros(60, int))
        fraction, error = analysis.molecular_fraction(frames)
        _, g, g_error = analysis.pair_correlation(frames, bins=6)
        _, S, S_error = analysis.structure_factor(frames, shells=6)
        miss = fraction - uniform_fraction(n, L, 1.8)
        return [[miss], [error]], [g[2:] - 1, g_error[2:]], [S - 1, S_error]

    found = {}
    for step in (0.01, 0.05, 0.15, 0.5):
        curves = zip(*(deviations(seed, step) for seed in seeds), strict=True)
        squares = [np.mean(np.square(curve), axis=(0, 2)) for curve in curves]
        found[step] = [float(np.sqrt(error / miss)) for miss, error in squares]
    return found


CASES = {
    function.__name__: function for function in (coverage, second_order, samplers, trajectories)
}


def measure(case: str) -> dict:
    return CASES[case]()


def section(results: dict) -> str:
    shares, ratios = (np.array([*results[k].values()]) for k in ("coverage", "trajectories"))
    (runs, (F, E, P)), sigmas = results["second_order"].values(), results["samplers"]["sigmas"]
    return f"""- Two errors cover {shares.min():.0%} to {shares.max():.0%} of means, from 16 to 4096
  samples. Those are redrawn from a pool, which cannot show events rarer than itself.
- The corrected F, E and P scatter by {F:.1f}, {E:.1f} and {P:.1f} errors, over the quarters of
  {runs} rows' states.
- Three kinds of Markov chain match direct sampling within {sigmas:.1f}σ.
- For Brownian trajectories, errors of structure are {ratios.min():.1f} to {ratios.max():.1f} times
  the scatter."""
