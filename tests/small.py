"""Small models with random weights."""

import numpy as np

from tfhydro import Config, Model, Trainer
from tfhydro.devices import Layout
from tfhydro.formats.logs import LOG_COLUMNS

SIZES = {
    "n": 4,
    "flow_depth": 2,
    "flow_h1size": 6,
    "flow_h2size": 4,
    "wfn_depth": 2,
    "wfn_h1size": 6,
    "wfn_h2size": 4,
    "Nf": 2,
    "nlayers": 1,
    "modelsize": 4,
    "nheads": 2,
    "nhidden": 4,
}


def config(**options):
    return Config(**SIZES | options)


def shaken(model, amount=0.05, seed=0):
    """The model with noise on every weight, so that no term vanishes."""
    rng = np.random.default_rng(seed)
    for block, arrays in model.arrays().items():
        model.assign(block, {k: v + amount * rng.normal(size=v.shape) for k, v in arrays.items()})
    return model


def model(amount=0.05, **options):
    return shaken(Model(config(**options)), amount)


def within(estimate, expected, sigmas=3):
    return abs(estimate.value - expected) < sigmas * estimate.error


TRAINING = {"batchsize": 12, "pretrain": 0, "Emax": 2, "scf_cycles": 0, "samples": 12}


def three_steps(model):
    """The trainer, and what it would write to data.txt."""
    trainer = Trainer(model)
    return trainer, np.array(
        [[row[name] for name in LOG_COLUMNS] for row in [trainer.step() for _ in range(3)]]
    )


def assert_same_rows(rows, expected):
    """Energies to 1e-4 Ry. The three pressure columns are in GPa, 180 to a Ry per atom here."""
    unit = [200 if name in ("p", "p_err", "ep_cov") else 1 for name in LOG_COLUMNS]
    np.testing.assert_allclose(rows / unit, expected / unit, rtol=0, atol=1e-4)


class Reference:
    def __init__(self):
        self.config = config(**TRAINING)
        self.model = Model(self.config, layout=Layout("CPU:0"))
        self.start = self.model.arrays()
        self.trainer, self.rows = three_steps(self.model)
        self.end = self.model.arrays()

    def fresh(self, layout=None, **options):
        """Another model with the first weights. It shares the kernels that its options allow."""
        return Model(self.config.replace(**options), layout=layout or Layout("CPU:0"))
