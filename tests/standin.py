"""A NumPy model and engine with the real ones' interface, to test runs without compiling.

The engine is heavy-ball descent on a noisy parabola: like the real one it has state beside the
weights, and noise that depends only on the seed and the step. Run as a script, this file is the
`tfhydro` command on top of them.
"""

import dataclasses
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tfhydro.formats.logs import LOG_COLUMNS
from tfhydro.model import transfer
from tfhydro.model.start import Start, find_start
from tfhydro.model.weights import Weighted
from tfhydro.results.result import QUANTITIES, Result, SecondOrder
from tfhydro.results.samples import Samples
from tfhydro.results.statistics import Estimate
from tfhydro.storage.stored import encode

LAYOUT = SimpleNamespace(
    is_chief=True, any=bool, describe=lambda: ["CPU:0"], observed=lambda: {"flow": "CPU:0"}
)


def report(progress, total):
    for done in (total // 2, total) if progress else ():
        progress(done, total)


class Model(Weighted):
    def __init__(self, config, *, layout=None, potential=None, backflow=None):
        self.start = config if isinstance(config, Start) else find_start(config)
        self.user_parts, config = (), self.start.config
        self.config, self.layout, self.seeds = config, layout or LAYOUT, []
        self.orbitals, self.draws = SimpleNamespace(basis=SimpleNamespace(size=500)), []
        self.surface = np.eye(4)[0]
        steps = 0 if config.nuclei is not None else config.value("flow_steps")
        self.blocks = {
            "flow": {f"step{i}/head/w": np.ones((config.flow_h1size, 3)) for i in range(steps)},
            "occupations": {"output/w": np.ones(config.modelsize)},
            "wavefunction": {"head/w": np.ones((config.wfn_h1size, 3))},
        }
        self.begin()
        self.start.load_into(self)
        self.started = self.checksums()

    def arrays(self):
        return {
            block: {k: v.copy() for k, v in part.items()} for block, part in self.blocks.items()
        }

    def assign(self, block, arrays):
        self.blocks[block] = dict(arrays)

    def load_weights(self, source, *, blocks=None):
        return transfer.load_into(self, source, blocks)

    def save(self, path):
        Path(path).write_bytes(encode(self.stored()))

    def loss(self):
        return float(np.mean(self.blocks["wavefunction"]["head/w"] ** 2))

    def evaluate(self, samples, *, seed=0, second_order=False, states=16, progress=None, **more):
        report(progress, samples)
        self.draws.append(more.get("draws"))
        self.seeds.append(seed)
        c = self.config
        state = {"n": c.n, "rs": c.rs, "T": c.T, "isotope": c.isotope, "twist": c.twist_shift}
        estimates = dict.fromkeys(QUANTITIES, Estimate(self.loss(), samples**-0.5))
        if second_order:
            own = dict.fromkeys("FEP", Estimate(self.loss() - 0.01, states**-0.5))
            term = SecondOrder(**own, corrected=own, parts={}, states=states, acceptance=0.8)
            estimates["second_order"] = term
        result = Result(**state, **estimates, samples=samples, failed_samples=0, cov_EP=0.0)
        return self.judged(result, ())

    def sample(self, count, *, seed=0, energies=0, progress=None, **_):
        report(progress, count)
        x = np.random.default_rng(seed).uniform(0, 4, (count, self.config.n, 3))
        samples = Samples(x, np.zeros(x.shape[:2], int), x, 4.0, np.arange(count), seed=seed)
        each = Estimate(x[:, 0, 0], np.full(count, 1 / max(energies, 1)))
        found = dict.fromkeys(("free_energy", "energy"), each)
        return dataclasses.replace(samples, energies=found) if energies else samples


class Engine:
    def __init__(self, model):
        self.model, self.velocity, self.chains = model, np.zeros(()), None

    def _move(self, blocks, key):
        noise = np.random.default_rng([self.model.config.seed, *key]).normal()
        slope = self.model.blocks["wavefunction"]["head/w"].mean() + 0.01 * noise
        self.velocity = 0.8 * self.velocity + 0.1 * slope
        for block in blocks:
            part = self.model.blocks[block]
            self.model.assign(block, {k: v - self.velocity for k, v in part.items()})
        return self.model.loss()

    def step(self, iteration):
        loss = self._move(list(self.model.blocks), (0, iteration))
        within = loss**2 * (self.model.config.draws > 1)
        return dict.fromkeys([*LOG_COLUMNS[1:], "F"], loss) | {"F_variance_within": within}

    def pretrain(self, iteration):
        loss = self._move(["flow"], (1, iteration))
        return {"F": loss - 1, "F_excess": loss, "F_error": 0.1}

    def pretrain_steps(self, warm):
        chosen = self.model.config.pretrain
        return (0 if warm else 3) if chosen is None else chosen

    def carry(self):
        return {"velocity": np.array(self.velocity)}

    def restore(self, state):
        self.velocity = state["velocity"]

    def start_chains(self, *arguments):
        self.chains = arguments


MODULES = {
    "tfhydro.model.model": SimpleNamespace(Model=Model),
    "tfhydro.training.engine": SimpleNamespace(Engine=Engine),
}


def install(monkeypatch):
    monkeypatch.setattr("gc.collect", int)  # A scan frees its graphs; there are none here.
    for name, module in MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)


if __name__ == "__main__":
    from tfhydro.cli.main import main

    sys.modules.update(MODULES)
    sys.exit(main())
