import csv
from importlib import resources

import numpy as np
import pytest
import tensorflow as tf

import tfhydro
from tfhydro.numerics.derivatives import by_hand
from tfhydro.storage.locate import read_model, shipped

WEIGHTS = resources.files("tfhydro.weights")


def test_every_shipped_model_opens_by_name_and_is_in_the_index():
    texts = [path.read_text("utf-8-sig") for path in WEIGHTS.rglob("index.csv")]
    rows = [row for text in texts for row in csv.DictReader(text.splitlines())]
    rows = [row for row in rows if row["name"] in shipped() or not row["name"].endswith("-eos")]
    assert sorted(row["name"] for row in rows) == sorted(shipped())
    assert "n14-rs1.86-T31250" in shipped()
    for row in rows:
        config = read_model(row["name"]).config
        assert (config.n, config.rs, config.T) == (int(row["n"]), float(row["rs"]), float(row["T"]))
    assert sum(path.stat().st_size for path in WEIGHTS.rglob("*.pkl")) < 15e6


@pytest.mark.parametrize(("gates", "steps"), [(False, 5), (True, 3)])
def test_a_shipped_flow_that_does_not_fit_is_refused_with_the_way_out(gates, steps):
    name = "n14-rs2-T10000-twist"
    model = tfhydro.Model(tfhydro.Config(n=4, gated=True, flow_gated=gates, flow_steps=steps))
    with pytest.raises(tfhydro.InputError, match="does not fit.*leave flow_.* out"):
        model.load_weights(name)
    assert not model.pedigrees
    started = tfhydro.Model(tfhydro.Config(n=4, weights=name))
    np.testing.assert_equal(started.arrays(), read_model(name).blocks)


def test_the_most_strained_flow_keeps_away_from_folds():
    """A map folds at a strain of 1. Release 0.1 had 0.66 at this quantile, and folded."""
    model = tfhydro.load("n14-rs2-T10000-twist")
    points = np.random.default_rng(0).random((1000, 14, 3)) * model.system.L
    # Asked for nothing else, the compiler leaves out the backward pass.
    flat, density = model.flats()["flow"], by_hand()(model.flow.density)
    kernel = tf.function(lambda x: density(flat, x, False).strain, jit_compile=True)
    strain = [kernel(x) for x in np.split(points, 250)]
    quantiles = np.quantile(np.concatenate(strain), [0.99, 1], axis=0)
    assert quantiles[0].max() < 0.5 and quantiles[1].max() < 0.7
