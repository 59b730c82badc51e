"""A stage that the package does not know, and the names of the weights."""

import dataclasses
from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from tfhydro.devices import Layout
from tfhydro.variational.guide import with_spares
from tfhydro.variational.pipeline import Estimator

pytestmark = pytest.mark.filterwarnings("ignore:the topmost levels")


def sums(pipeline, sampled):
    def total(x):
        return tf.reduce_sum(x, axis=1)

    nuclei = pipeline.stage("total", "flow", total, sampled.nuclear.draw.positions)
    return {"nuclei": nuclei, "levels": pipeline.stage("total", "occupations", total, sampled.k)}


@pytest.mark.parametrize("devices", [1, 2])
def test_an_estimator_reads_every_sample_on_any_layout(reference, devices):
    model = reference.fresh(Layout(devices))
    evaluation = dataclasses.replace(model.evaluation, estimators=[Estimator("sums", sums)])
    evaluation.scored = tuple(model.networks())  # so that it shares the step's kernels
    record, _ = evaluation.joined(list(evaluation.rounds(48, 0, draws=2)))
    assert record.readings.keys() == {"sums"}
    np.testing.assert_allclose(record.readings["sums"]["nuclei"], record.nuclei.sum(axis=1))
    np.testing.assert_equal(record.readings["sums"]["levels"], record.occupations.sum(axis=1))


def test_each_weight_has_its_own_name(reference):
    for block, network in reference.model.networks().items():
        assert [x.name for x in network.weights] == [f"{block}/{x}:0" for x in network.names]


def test_spare_nuclei_are_new_samples_beside_the_walkers_own(reference):
    model = reference.fresh()
    estimators = [Estimator("nuclei", partial(with_spares, 2))]
    evaluation = dataclasses.replace(model.evaluation, estimators=estimators)
    evaluation.scored = tuple(model.networks())
    record, _ = evaluation.joined(list(evaluation.rounds(24, 0, draws=1)))
    (rows, failed), kT = record.readings["nuclei"], model.system.kT
    np.testing.assert_allclose(rows[:, 0, 1], record.terms.log_p_nuclei)
    np.testing.assert_allclose(rows[..., 0], rows[..., 2:] @ model.surface + kT * rows[..., 1])
    assert len(np.unique(rows[..., 2])) == 72 and not failed.any()
