"""Small models with random weights."""

import numpy as np

from tfhydro import Config, Model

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
