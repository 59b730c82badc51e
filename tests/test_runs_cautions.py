"""Results say what they are: unconverged, unvalidated, far from their training, or costly."""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import standin

import tfhydro
from tfhydro import Config, Result, TfhydroWarning, Trainer, Validate
from tfhydro.cli.main import main
from tfhydro.config.cautions import cautions
from tfhydro.errors import recorded_warnings
from tfhydro.results.result import SecondOrder
from tfhydro.results.statistics import Estimate
from tfhydro.storage.evaluations import keep_second_order, read_result
from tfhydro.storage.folder import RunFolder
from tfhydro.storage.locate import read_model, shipped
from tfhydro.storage.pedigree import trend, verdict

pytestmark = pytest.mark.filterwarnings("ignore::tfhydro.TfhydroWarning")

CONFIG = Config(n=4, pretrain=0)
DATA = Path(__file__).parent / "data"


@pytest.fixture
def flat(monkeypatch):
    """The stand-in, with the F in this list and then zero."""
    standin.install(monkeypatch)
    values = []
    monkeypatch.setattr(standin.Model, "loss", lambda model: values.pop(0) if values else 0.0)
    return values


@pytest.fixture
def good(flat, tmp_path):
    assert Trainer(CONFIG, out=tmp_path / "good").run(12).converged is True
    return tmp_path / "good/weights.pkl"


def assert_says(result, converged, *words):
    assert result.converged is converged and len(result.warnings) == len(words)
    assert all(word in text for word, text in zip(words, result.warnings, strict=True))


def rate(word, slope, memory=0.0, runs=1000):
    """How often 200 steps with a noise of 0.004 Ha/atom draw a warning with this word."""
    noise = 0.004 * np.random.default_rng(0).normal(size=(200, runs))
    for step in range(1, 200):
        noise[step] = memory * noise[step - 1] + np.sqrt(1 - memory**2) * noise[step]
    return np.mean([word in trend(f) for f in noise.T + slope * np.arange(200) / 100])


def test_false_alarms_are_as_rare_as_intended_and_trends_are_found():
    assert 0.002 <= rate("F", 0.0) <= 0.02
    assert 0.002 <= rate("F", 0.0, memory=0.6) <= 0.04
    assert rate("fell", -0.008, runs=100) > 0.95 and rate("rose", 0.008, runs=100) > 0.95


def test_a_run_is_judged_by_its_whole_log(flat, tmp_path):
    flat += np.linspace(1, 0, 40).tolist()
    for until, converged, words in ((3, False, ["only 3"]), (14, False, ["fell"]), (90, True, [])):
        assert_says(Trainer(CONFIG, out=tmp_path).run(until), converged, *words)
        assert_says(read_result(tmp_path), converged, *words)
        with recorded_warnings() as said:
            assert_says(tfhydro.load(tmp_path).evaluate(8), converged, *words)
        assert len(said) == len(words)


def test_the_warning_stays_with_the_weights(flat, tmp_path):
    trainer = Trainer(CONFIG, out=tmp_path / "run")
    assert_says(trainer.model.evaluate(8), False, "not trained")
    trainer.run(1)
    trainer.model.save(tmp_path / "saved.pkl")
    shutil.copy(tmp_path / "run/weights.pkl", tmp_path / "copied.pkl")
    for name in ("saved.pkl", "copied.pkl"):
        model = tfhydro.load(tmp_path / name)
        with pytest.warns(TfhydroWarning, match="only 1 steps"):
            assert_says(model.evaluate(8), False, "only 1 steps")
        assert_says(Trainer(CONFIG.replace(weights=tmp_path / name)).run(2), False, "only 2")
        assert str(tmp_path).encode() not in (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rs": 3, "T": 5000}, ["outside the validated", "far from rs=3.0, T=5000.0"]),
        ({"T": 62500}, ["far from T"]),
        ({"n": 32}, ["far from n"]),
        ({"rs": 3, "T": 1e6}, ["outside the validated", "2521 basis functions", "far from"]),
        ({"rs": 1.9, "T": 35000}, []),
    ],
)
def test_weights_away_from_home(good, tmp_path, options, words):
    assert_says(tfhydro.load(good, **options).evaluate(8), not words, *words)
    trainer = Trainer(CONFIG.replace(weights=good, **options))
    assert_says(trainer.run(3), not words, *words)
    trainer.model.save(tmp_path / "moved.pkl")
    assert_says(tfhydro.load(tmp_path / "moved.pkl").evaluate(8), not words, *words)
    assert_says(trainer.run(12), True, *words[:-1])


def test_every_block_counts_and_a_users_own_training_is_not_judged(good):
    model = standin.Model(CONFIG.replace(load_flow=good))
    assert_says(model.evaluate(8), False, "not trained")
    for block in ("occupations", "wavefunction"):
        model.assign(block, {name: 2 * x for name, x in model.arrays()[block].items()})
    assert_says(model.evaluate(8), None)


def test_validations_keep_their_warnings_out_of_the_runs(flat):
    validate = Validate(every=6, samples=8)
    with recorded_warnings() as said:
        assert_says(Trainer(CONFIG, callbacks=[validate]).run(12), True)
    assert [result.converged for _, result in validate.history] == [False, False, True]
    assert "only 6 steps" in validate.history[1][1].warnings[0] and not said


@pytest.mark.parametrize("line", ["train --out b", "evaluate a", "scan --rs 2 --out c"])
def test_commands_show_them_under_the_table_and_in_json(flat, line, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Trainer(CONFIG, out="a").run(1)
    assert main([*line.split(), "--epoch", "1"]) == 0
    assert "the model is not converged" in " ".join(capsys.readouterr().out.split())
    assert main([*line.split(), "--epoch", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report.get("points", [report])[0]["converged"] is False
    assert "only 1 steps" in report["warnings"][0]


def test_shipped_models_and_the_electron_gas_draw_no_warning_but_of_a_hot_basis():
    for stored in map(read_model, shipped()):
        assert stored.pedigrees.keys() == stored.blocks.keys()
        assert verdict(stored.pedigrees.values(), stored.config) == (True, [])
        said = list(cautions(stored.config))
        assert not said or (stored.config.T >= 250000 and len(said) == 1 and "cost" in said[0])
    assert not list(cautions(Config(system="electron_gas", rs=5, T=10)))


def test_format_1_is_judged_from_its_log(tmp_path):
    short = DATA / "format-1/one-step"
    assert_says(read_result(short), False, "only 1 steps")
    assert_says(read_result(short / "result.json"), False, "only 1 steps")
    run = shutil.copytree(DATA / "format-1/run", tmp_path / "run")
    header, *rows = (run / "data.txt").read_text().splitlines()
    for slope, converged, words in ((0, True, []), (-0.01, False, ["F fell"])):
        cells = [[str(i), str(slope * i), *row.split()[2:]] for i, row in enumerate(rows, 1)]
        (run / "data.txt").write_text("".join(f"{x}\n" for x in [header, *map(" ".join, cells)]))
        assert_says(read_result(run), converged, *words)
        for source in (run, run / "weights.pkl"):
            assert read_model(source).pedigrees["flow"].converged is converged
    for source, converged in ((run, None), (short, False)):
        alone = shutil.copy(source / "weights.pkl", tmp_path / "alone.pkl")
        assert read_model(alone).pedigrees["flow"].converged is converged


@pytest.mark.parametrize("record", [1, {"system": {"n": 3}, "converged": True, "why_not": ""}])
def test_a_damaged_pedigree_is_refused(good, record):
    good.write_bytes(
        pickle.dumps(pickle.loads(good.read_bytes()) | {"pedigrees": {"flow": record}})
    )
    with pytest.raises(tfhydro.InputError, match="weights.pkl: (a pedigree|n must be even)"):
        read_model(good)


def term(states):
    shifts = dict.fromkeys("FEP", Estimate(-0.01, 0.001))
    return {"second_order": SecondOrder(**shifts, parts={}, states=states, acceptance=1).to_dict()}


@pytest.mark.parametrize(
    "other",
    [{"kappa": 3}, {"Gmax": 2}, {"laplacian": "exact"}, {"precision": "float64"}, {"rs": 1.9}],
)
def test_a_second_order_term_of_other_options_is_not_the_runs(good, other):
    run, stored = good.parent, read_model(good.parent)
    keep_second_order(RunFolder(run), stored, stored.config.replace(**other), term(64))
    assert read_result(run).second_order is None
    keep_second_order(RunFolder(run), stored, stored.config.replace(batchsize=8), term(16))
    assert read_result(run).second_order.states == 16
    if "rs" not in other:  # The run is evaluated again at the same step, with the option.
        Trainer(CONFIG.replace(**other), out=run).run(12)
        assert read_result(run).second_order is None


def test_a_format_1_term_must_have_the_runs_free_energy(tmp_path):
    run = shutil.copytree(DATA / "format-1/run", tmp_path / "run")
    own = json.loads((run / "result.json").read_text()) | {"changed": {}}
    F = Result.from_dict(own).F
    for states, shift in ((16, F.error), (64, 0.1)):
        value = {"F": {"value": F.value + shift, "error": F.error}}
        RunFolder(run).append("second_order.jsonl", own | value | term(states))
    with pytest.warns(TfhydroWarning, match="line 2, has another F"):
        assert read_result(run).second_order.states == 16


def test_corrected_values_hold_whichever_evaluation_they_meet(tmp_path):
    run = shutil.copytree(DATA / "format-1/run", tmp_path / "run")
    own, bound = json.loads((run / "result.json").read_text()), read_result(run)
    other = dataclasses.replace(bound, E=Estimate(bound.E.value + 0.3, 0.1))

    def record(error, states):
        corrected = {"F": Estimate(-0.7, error), "E": Estimate(-0.5, 0.002), "P": Estimate(30, 1)}
        found = SecondOrder.from_dict(term(states)["second_order"] | {"correlations": [0.5, 0, 0]})
        found = dataclasses.replace(found, corrected=corrected)
        return own | dataclasses.replace(other, second_order=found).to_dict() | {"changed": {}}

    lines = record(np.nan, 64), record(0.001, 16), record(0.002, 32), record(1, 1) | term(999)
    for line in lines:
        RunFolder(run).append("second_order.jsonl", line)
    result = read_result(run)
    assert result.to_dict()["corrected"] == lines[1]["second_order"]["corrected"]
    assert (-0.5 - bound.E.value, np.hypot(0.002, bound.E.error)) == result.second_order.E
    assert Result.from_dict(result.to_dict()).second_order == result.second_order
    assert "-0.5000 ± 0.0020" in result.table().columns[1].cells
    (run / "result.json").write_text(json.dumps(record(0.0005, 8)))
    assert read_result(run).second_order.states == 8
