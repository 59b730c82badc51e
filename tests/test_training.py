"""The real training step, on one shared compiled model."""

import numpy as np
import pytest
import small
import tensorflow as tf

import tfhydro
from tfhydro.devices.layout import BLOCKS, Layout
from tfhydro.errors import RunError, TfhydroWarning
from tfhydro.networks.wavefunction import CUSP_CONDITIONS
from tfhydro.numerics import kernels
from tfhydro.tools.benchmark import limiting_block
from tfhydro.training.engine import Engine

pytestmark = pytest.mark.filterwarnings("ignore:the topmost levels")


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays.values()])


def test_all_three_networks_move_and_the_step_traces_once(reference):
    assert reference.trainer.step_function.experimental_get_tracing_count() == 1
    for block, start in reference.start.items():
        assert np.abs(flat(reference.end[block]) - flat(start)).max() > 1e-5
    assert all(isinstance(w, tf.Variable) for w in reference.model.trainable_variables)


def test_training_keeps_the_cusps(reference):
    start, end = (x["wavefunction"]["radial"] for x in (reference.start, reference.end))
    assert np.abs(end - start).max(axis=1).min() > 1e-4
    np.testing.assert_allclose((CUSP_CONDITIONS * end).sum(axis=1), 1, atol=1e-9)


def test_another_density_and_temperature_need_no_new_kernel(reference):
    before = kernels._kernel.cache_info().misses
    row = tfhydro.Trainer(reference.fresh(rs=1.9, T=35000)).step()
    assert kernels._kernel.cache_info().misses == before and row["f"] != reference.rows[0, 0]


def test_a_step_measures_the_scatter_of_draws_that_share_their_nuclei(reference):
    model = reference.fresh(batchsize=None, walker=4, batch=3)
    trainer = tfhydro.Trainer(model)
    start = model.arrays()
    terms = trainer.step_function(*trainer.step_arguments())[0].terms
    model.load_weights(start)
    free = np.reshape(terms.free_energy(model.system.kT), (4, 3)) / model.system.n
    expected = np.mean((free - np.roll(free, 1, axis=1)) ** 2) / 2
    assert trainer.step()["F_variance_within"] == pytest.approx(expected, rel=1e-4)


def test_an_evaluation_takes_more_draws_in_rounds_no_larger_than_a_batch(reference):
    sizes, model = [], reference.model

    def spread(samples):
        sizes.append(len(samples.chain))
        return np.repeat(np.ptp(samples.nuclei.reshape(3, 4, -1), axis=1).max(axis=1), 4)

    assert model.evaluate(24, draws=4, observables={"x": spread}).observables["x"].value == 0
    assert sizes == [model.config.batchsize] * 2
    with pytest.raises(tfhydro.InputError, match="draws"):
        model.evaluate(24, draws=0)


def test_accumulation_steps_change_nothing(reference):
    _, rows = small.three_steps(reference.fresh(batchsize=4, acc_steps=3))
    small.assert_same_rows(rows, reference.rows)


def test_training_lowers_the_free_energy(reference, tmp_path):
    model = reference.fresh(batchsize=128, pretrain=8, samples=4096)
    before = model.evaluate(4096)
    after = tfhydro.Trainer(model, out=tmp_path).run(15)
    assert after.failed_samples == 0
    assert after.F.value < before.F.value - 4 * np.hypot(after.F.error, before.F.error)
    assert len(tfhydro.analysis.read_log(tmp_path)["f"]) == 15


def test_a_resumed_run_is_the_same_run(reference, tmp_path):
    tfhydro.Trainer(reference.fresh(), out=tmp_path).run(2)
    trainer = tfhydro.Trainer(reference.fresh(), out=tmp_path)
    trainer.step()
    assert trainer.iteration == 3
    np.testing.assert_equal(trainer.model.arrays(), reference.end)


def test_adam_with_a_frozen_block_and_several_draws(reference):
    model = reference.fresh(optimizer="adam", freeze="flow", walker=4, batch=3)
    Engine(model).step(1)
    ends = model.arrays()
    ends["wavefunction"]["radial"] = reference.start["wavefunction"]["radial"]  # It is projected.
    moved = {k: np.abs(flat(v) - flat(reference.start[k])).max() for k, v in ends.items()}
    expected = {"flow": 0, "occupations": 1e-3, "wavefunction": 1e-3}  # Adam's first step is lr.
    assert moved == pytest.approx(expected, rel=1e-3)
    assert model.evaluate(10).samples == 10


def test_a_nan_or_a_fold_is_rewound_and_a_lasting_one_stops_the_run(reference):
    model = reference.fresh()
    engine, good = Engine(model), reference.start["wavefunction"]["radial"]
    engine.step(1)
    for radial in (good * np.nan, good + 5):
        model.assign("wavefunction", {"radial": radial})
        with pytest.warns(TfhydroWarning, match="undone"):
            metrics = engine.step(2)
        assert metrics["rewinds"] == 1 and metrics["step_scale"] < 0.6
        assert np.abs(model.arrays()["wavefunction"]["radial"] - good).max() < 0.2
    model.assign("flow", {"step0/radial": np.full((1, 6), 5.0)})
    engine.restore({})
    with pytest.warns(TfhydroWarning), pytest.raises(RunError, match="flow folded"):
        engine.step(3)
    with pytest.warns(TfhydroWarning, match="no bound|not a bound"):
        assert model.evaluate(12).failed_samples > 0


def test_start_weights_that_fold_are_scaled_back_until_they_do_not(reference):
    model, good = reference.fresh(), reference.start["wavefunction"]["radial"]
    model.assign("flow", {"step0/radial": np.full((1, 6), 1.0)})
    model.assign("wavefunction", {"radial": good + 0.5})
    metrics = Engine(model).step(1)
    assert metrics["rewinds"] >= 2 and metrics["step_scale"] == 1
    assert 0 < model.arrays()["flow"]["step0/radial"].mean() < 0.6
    assert 0 < (model.arrays()["wavefunction"]["radial"] - good).mean() < 0.3


def test_samples_depend_on_the_seed_and_index_alone(reference):
    model = reference.fresh()
    many, few, other = model.sample(24), model.sample(12), model.sample(12, seed=1)
    np.testing.assert_array_equal(many.electrons[:12], few.electrons)
    assert len(np.unique(np.concatenate([many.nuclei, other.nuclei])[:, 0, 0])) == 36
    assert many.electrons.min() >= 0 and many.electrons.max() < many.L


def test_bench_times_every_stage_and_keeps_the_weights(reference):
    model = reference.fresh(Layout("CPU:0", placement={"flow": "CPU:1"}))
    report = tfhydro.bench(model, steps=1)
    assert {"nuclei", "orbitals", "electrons", "local_energy", "update"} < report["stages"].keys()
    for stage in report["stages"].values():
        assert stage["device"] == ("CPU:1" if stage["block"] == "flow" else "CPU:0")
    assert report["gain"] > 0 and report["limit"] in BLOCKS
    assert not model.surface[1:].any()
    np.testing.assert_equal(model.arrays(), reference.start)


def test_the_limit_is_the_longest_block_of_the_busiest_device():
    rows = [("flow", "B", 5), ("orbitals", "A", 3), *[("wavefunction", "A", 2)] * 2]
    stages = [dict(zip(("block", "device", "ms_per_sample"), row, strict=True)) for row in rows]
    assert limiting_block(stages) == "wavefunction" and limiting_block(stages[:2]) == "flow"


def test_chunks_and_float64_give_the_same_samples(reference):
    """Chunks of five take the vectorised route of a GPU, with a part-filled last chunk."""
    model = tfhydro.Model(reference.config.replace(chunk=5, precision="float64"))
    small.assert_same_rows(small.three_steps(model)[1], reference.rows)


@pytest.mark.parametrize("solver", ["vjp_jvp", "dense"])
def test_other_solvers_take_the_same_steps(reference, solver):
    _, rows = small.three_steps(reference.fresh(cg_mode=solver, alpha=1))
    small.assert_same_rows(rows, reference.rows)


def test_twist_average_trains_and_averages_over_the_zone():
    """Two cold free electrons sit in the lowest wave, so K is the mean of k²/2 over the zone."""
    config = small.config(n=2, T=10, orbital="pw", nk=3, twist_average=True, batchsize=64)
    model = tfhydro.Model(config.replace(freeze="flow,occupations"))
    start = model.arrays()["wavefunction"]
    tfhydro.Trainer(model).step()
    assert np.abs(flat(model.arrays()["wavefunction"]) - flat(start)).max() > 1e-4
    model.assign("wavefunction", start | {"radial": 0 * start["radial"]})
    result = model.evaluate(1024)
    assert result.twist == "average"
    assert small.within(result.K, 0.5 * (2 * np.pi / model.system.L) ** 2 / 4)
