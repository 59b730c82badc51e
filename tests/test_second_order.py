"""The correction of two electrons, through the whole command."""

import dataclasses
import json

import numpy as np
import pytest
import tensorflow as tf
from graphs import without_gpu_kernel
from scipy import special, stats

import tfhydro
from tfhydro.analysis import eos
from tfhydro.cli.main import main
from tfhydro.physics.cell import integer_ball, minimum_image
from tfhydro.physics.ewald import MADELUNG
from tfhydro.units import GPA, KB, box_length
from tfhydro.variational import correction, paths
from tfhydro.variational.pipeline import Estimator
from tfhydro.variational.reweighting import one_of_each

pytestmark = pytest.mark.filterwarnings("ignore::tfhydro.TfhydroWarning")

GAS = tfhydro.Config(system="electron_gas", n=2, rs=2, T=1, Emax=6, wfn_depth=0, chunk=16)
L = box_length(2, 2)


def levels(L, m, total=(0, 0, 0)):
    """Of the relative motion, for this total momentum, in the plane waves m."""
    transfers = ((m[:, None] - m) ** 2).sum(axis=-1)
    matrix = (transfers > 0) / (np.pi * L * np.maximum(transfers, 1))
    matrix += np.diag((2 * np.pi / L) ** 2 * ((m - np.divide(total, 2)) ** 2).sum(axis=1))
    return np.linalg.eigh(matrix + MADELUNG / L * np.eye(len(m)))


def free_energy(L, beta):
    """Per electron, extrapolated in one over the waves."""
    found, totals = [], integer_ball(20)
    centre = (np.pi / L) ** 2 * (totals**2).sum(axis=1)
    for m in (integer_ball(11), integer_ball(24)):
        by_parity = np.array([levels(L, m, np.arange(3) < odd)[0] for odd in range(4)])
        energies = by_parity[(totals % 2).sum(axis=1)] + centre[:, None]
        found.append((1 / len(m), -special.logsumexp(-beta * energies) / beta))
    return np.polyfit(*np.transpose(found), 1)[1] / 2


def assert_exact(term, T, limit):
    """`limit` is in Ha, for F, E and PV."""
    beta, up, volume = 1 / (KB * T), 1.001, L**3 / 2 / GPA
    F, hot, large = (free_energy(*x) for x in ((L, beta), (L, beta / up), (L * up, beta)))
    exact = [F, (F - hot / up) / (1 - 1 / up), (F - large) / (up**3 - 1)]
    found, errors = np.transpose(list(term.corrected.values())) * [1, 1, volume]
    assert (abs(found - exact) < limit + 2 * errors).all() and (errors < 2 * limit).all()


@pytest.fixture(scope="module")
def cold(tmp_path_factory):
    """A run that ended with its correction. With one core, a round has 16 states anywhere."""
    folder = tmp_path_factory.mktemp("cold")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfhydro.model.memory.cores", lambda: 1)
        trainer = tfhydro.Trainer(GAS.replace(epoch=0, samples=256, states=32), out=folder)
    return folder, trainer.model, trainer.run()


def test_two_cold_electrons_are_corrected_to_their_exact_values(cold):
    folder, model, result = cold
    assert result.second_order.F.value < -0.002 and result.second_order.states == 32
    assert result.second_order.acceptance == pytest.approx(0.8, abs=0.1)
    assert_exact(result.second_order, 1, 1e-4)
    assert eos(folder)["second_order_F"][0] == pytest.approx(result.second_order.F.value, rel=1e-5)
    for evaluation, _ in model.correction._graphs.values():
        (graph,) = evaluation._traced._list_all_concrete_functions()
        assert not without_gpu_kernel(graph)


def test_trial_paths_are_the_same_on_another_device(cold):
    apart = tfhydro.Model(GAS.replace(placement={"wavefunction": "CPU:1"})).correction.trial()
    np.testing.assert_allclose(apart, cold[1].correction.trial(), atol=1e-6)
    assert apart.std() > 1e-3


def test_two_hot_electrons_are_corrected_to_their_exact_values():
    """One draw in a hundred is also called incomplete, and those states are counted."""

    def unlucky(*arguments):
        drawn = plain(*arguments)
        return drawn._replace(complete=tf.reduce_sum(drawn.z, axis=[1, 2]) * 1000 % 1 > 0.01)

    with pytest.MonkeyPatch.context() as patch:
        plain = paths.draw_slater
        patch.setattr(paths, "draw_slater", unlucky)
        model = tfhydro.Model(GAS.replace(T=100000))
        term = model.evaluate(256, second_order=True, states=512).second_order
    assert_exact(term, 100000, 1e-3)
    assert stats.binomtest(term.failed_states, 512, 1 - 0.99**4).pvalue > 0.003


def test_saved_samples_have_the_exact_correlation_hole(cold, tmp_path):
    m, out = integer_ball(24), tmp_path / "samples.npz"
    ground = levels(L, m)[1][:, 0]
    exact = ground @ ((m[:, None] - m == [1, 0, 0]).all(axis=-1)) @ ground
    assert (
        main(["sample", str(cold[0]), "--samples", "8192", "--chunk", "16", "--out", str(out)]) == 0
    )
    x = np.load(out)["electrons"]
    waves = np.cos(2 * np.pi / L * minimum_image(x[:, 0] - x[:, 1], L)).mean(axis=1)
    own = cold[1].sample(256, correlated=True, run=cold[0])
    np.testing.assert_allclose(own.electrons, x[:256])
    error = waves.std() / 8192**0.5
    assert abs(waves.mean() - exact) < 3 * error < -exact / 3


def test_one_state_of_each_group_is_drawn_by_its_weight():
    free = np.tile([0, np.log(2), np.nan, np.log(4)], (7000, 1))
    row, column = np.divmod(one_of_each(free, 0), 4)
    assert (row == np.arange(7000)).all() and 2 not in column
    assert stats.chisquare(np.bincount(column)[[0, 1, 3]], [4000, 2000, 1000]).pvalue > 0.003


def test_a_snapshot_has_the_electrons_and_energies_of_the_state_that_was_drawn(cold):
    """The energy that is read is a coordinate, so at 1 K the least of four is drawn."""

    def read(_, sampled):
        x = sampled.electrons[::2] % L
        return x, x[:, 0, 0]

    source = dataclasses.replace(cold[1].evaluation, estimators=(), scored=())
    every = source.sample(512, 0, 2, None)
    some = dataclasses.replace(source, group=4).sample(128, 0, 2, None, Estimator("x", read))
    least = np.arange(0, 512, 4) + every.electrons[:, 0, 0].reshape(-1, 4).argmin(axis=1)
    np.testing.assert_allclose(some.electrons, every.electrons[least])
    np.testing.assert_allclose(some.energies["energy"][0], every.energies["energy"][0][least])


def test_a_stopped_correction_keeps_its_work_and_the_command_goes_on(cold, capsys, monkeypatch):
    folder, model, _ = cold

    def stop(done, total):
        if (done, total) == (32, 48):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.evaluate(384, second_order=True, run=folder, progress=stop)
    hurried = model.evaluate(
        256, seed=1, second_order=True, states=999, max_minutes=1e-6, run=folder
    )
    assert hurried.second_order.states == 16

    firsts, measure = [], correction.Correction._round
    monkeypatch.setattr(
        correction.Correction, "_round", lambda *x: firsts.append(x[-1]) or measure(*x)
    )
    options = "--second_order --json --chunk 16 --samples 384 --devices 2"
    assert main(["evaluate", str(folder), *options.split()]) == 0
    resumed = tfhydro.Result.from_dict(json.loads(capsys.readouterr().out)).second_order
    assert firsts == [32] and resumed.states == 48
    for path in folder.glob("correlated/*seed0.npz"):
        path.write_bytes(path.read_bytes()[:100])
    model._shelves.clear()
    with pytest.warns(tfhydro.TfhydroWarning, match="damaged"):
        whole = model.evaluate(384, second_order=True, run=folder).second_order
    np.testing.assert_allclose(
        [*whole.corrected.values()], [*resumed.corrected.values()], rtol=1e-3
    )
    (record,) = map(json.loads, (folder / "second_order.jsonl").read_text().splitlines())
    assert (record["step"], record["changed"]) == (0, {})


def test_a_state_with_a_path_that_never_moves_is_counted_as_failed(cold, monkeypatch):
    def stuck(*arguments):
        record = measure(*arguments)
        traced = record.readings["paths"]
        moved = traced.steps.moved.copy()
        moved[3, 1], moved[5] = 0, np.arange(moved.shape[2]) == 0  # One move is enough.
        record.readings["paths"] = traced._replace(steps=traced.steps._replace(moved=moved))
        return record

    measure = correction.Correction._round
    monkeypatch.setattr(correction.Correction, "_round", stuck)
    result = cold[1].evaluate(256, seed=2, second_order=True, states=16)
    assert result.second_order.failed_states == 1
    assert any("1 states of the correction" in text for text in result.warnings)
