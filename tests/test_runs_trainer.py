"""Runs lose nothing: resuming, kills, damage, full disks, locks and callbacks."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import time

import filelock
import numpy as np
import pytest
import standin
from numpy.testing import assert_equal

import tfhydro
from tfhydro import Config, InputError, RunError, StateLog, Track, Trainer, Validate
from tfhydro.analysis import read_log
from tfhydro.storage.folder import RunFolder
from tfhydro.storage.locate import read_model
from tfhydro.training import stopping

CONFIG = Config(n=4, epoch=12, save_every=4)


@pytest.fixture(autouse=True)
def _standin(monkeypatch):
    standin.install(monkeypatch)


@pytest.fixture
def whole(tmp_path):
    Trainer(CONFIG, out=tmp_path / "whole").run()
    return tmp_path / "whole"


def assert_same_run(a, b):
    for name in ("data.txt", "pretrain.txt", "result.json"):
        assert (a / name).read_text() == (b / name).read_text()
    assert_equal(read_model(a / "weights.pkl").blocks, read_model(b / "weights.pkl").blocks)


class Crash(Exception):
    pass


def crash_at(last):
    def callback(step, metrics, trainer):
        if step == last:
            raise Crash

    return callback


def test_folder_holds_the_run_and_its_record(whole):
    assert list(read_log(whole)["epoch"]) == list(range(1, 13))
    assert Config.read(whole / "config.yaml") == CONFIG
    assert sorted(os.listdir(whole / "checkpoints")) == [f"step_{i:06d}.pkl" for i in (4, 8, 12)]
    job = json.loads((whole / "jobs.jsonl").read_text())
    assert job["devices"] == ["CPU:0"] and job["versions"]["numpy"] == np.__version__
    assert tfhydro.load(whole, step=8).loss() == pytest.approx(read_log(whole)["f"][7], abs=1e-6)
    with pytest.raises(InputError, match="4, 8, 12"):
        tfhydro.load(whole, step=5)


def test_steps_touch_no_file_and_are_logged_by_run(tmp_path):
    trainer = Trainer(CONFIG, out=tmp_path / "run")
    assert [trainer.step()["epoch"] for _ in range(2)] == [1, 2]
    assert not (tmp_path / "run").exists()
    trainer.run(3)
    trainer.run(5)
    assert list(read_log(tmp_path / "run")["epoch"]) == [1, 2, 3, 4, 5]


def test_sigkill_at_twenty_random_moments(tmp_path):
    def command(name):
        logs = ["--state_log", f"{tmp_path / name}.tar", "--track", f"{tmp_path / name}.jsonl"]
        options = ["--epoch", "250", "--pretrain", "15", "--save_every", "2"]
        options += ["--validate_every", "7", "--out", str(tmp_path / name)]
        return [sys.executable, standin.__file__, "train", *options, *logs]

    subprocess.run(command("alone"), check=True, capture_output=True)
    moments, kills = random.Random(0), 0
    for _ in range(20):
        with subprocess.Popen(command("hit"), stderr=subprocess.PIPE, text=True) as job:
            next(line for line in job.stderr if "orbitals, on" in line)
            time.sleep(moments.uniform(0, 0.02))
            job.kill()
        kills += job.returncode == -signal.SIGKILL
    subprocess.run(command("hit"), check=True, capture_output=True)
    assert kills > 0
    assert_same_run(tmp_path / "alone", tmp_path / "hit")
    for name in ("{}.jsonl", "{}/validation.txt"):
        alone, hit = ((tmp_path / name.format(run)).read_text() for run in ("alone", "hit"))
        assert alone == hit
    assert [s.step for s in tfhydro.read_states(tmp_path / "hit.tar")] == list(range(1, 251))


@pytest.mark.parametrize("damage", ["truncate", "flip"])
def test_damaged_checkpoint_falls_back(whole, tmp_path, damage):
    Trainer(CONFIG, out=tmp_path / "run").run(8)
    newest = tmp_path / "run/checkpoints/step_000008.pkl"
    data = newest.read_bytes()
    value = read_model(newest).blocks["wavefunction"]["head/w"][0, 0]
    flipped = data.replace(value.tobytes(), np.nextafter(value, 9).tobytes(), 1)
    newest.write_bytes(data[:500] if damage == "truncate" else flipped)
    with pytest.warns(tfhydro.TfhydroWarning, match="falling back to step_000004"):
        trainer = Trainer(CONFIG, out=tmp_path / "run")
    assert trainer.iteration == 4
    trainer.run()
    assert_same_run(whole, tmp_path / "run")


def test_a_run_with_no_readable_checkpoint_is_not_restarted(whole):
    for path in (whole / "checkpoints").iterdir():
        path.write_bytes(b"")
    with pytest.raises(InputError, match="no checkpoint can be read"):
        Trainer(CONFIG, out=whole)


@pytest.mark.parametrize("edit", [lambda text: text + "     9  -1.7", lambda text: text[:-30]])
def test_half_written_log_line(whole, tmp_path, edit):
    Trainer(CONFIG, out=tmp_path / "run").run(8)
    log = tmp_path / "run/data.txt"
    log.write_text(edit(log.read_text()))
    Trainer(CONFIG, out=tmp_path / "run").run()
    assert_same_run(whole, tmp_path / "run")


@pytest.mark.parametrize("writes", range(1, 30, 3))
def test_full_disk(whole, tmp_path, monkeypatch, writes):
    calls = iter(range(writes))

    def fsync(descriptor):
        if next(calls, None) is None:
            os.ftruncate(descriptor, max(os.fstat(descriptor).st_size - 9, 0))
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        first = Trainer(CONFIG, out=tmp_path / "run")
        first.run()
    second = Trainer(CONFIG, out=tmp_path / "run")
    assert first.iteration - second.iteration <= 4
    second.run()
    assert_same_run(whole, tmp_path / "run")


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGTERM, RunError), (signal.SIGINT, KeyboardInterrupt)]
)
def test_signal_saves_without_evaluating(whole, tmp_path, number, error):
    before = signal.getsignal(number)
    send = [lambda step, *_: signal.raise_signal(number) if step == 6 else None]
    with pytest.raises(error, match="after step 6"):
        Trainer(CONFIG, out=tmp_path / "run", callbacks=send).run()
    assert signal.getsignal(number) is before
    assert not (tmp_path / "run/result.json").exists()
    trainer = Trainer(CONFIG, out=tmp_path / "run")
    assert trainer.iteration == 6
    trainer.run()
    assert_same_run(whole, tmp_path / "run")


def test_stale_result_is_removed(whole):
    with pytest.raises(Crash):
        Trainer(CONFIG, out=whole, callbacks=[crash_at(18)]).run(20)
    assert not (whole / "result.json").exists()


def test_max_minutes_leaves_time_to_evaluate(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(stopping.time, "monotonic", lambda: clock[0])
    move = standin.Engine._move

    def slow(*arguments):
        clock[0] += 10
        return move(*arguments)

    monkeypatch.setattr(standin.Engine, "_move", slow)
    trainer = Trainer(Config(epoch=1000, max_minutes=10))
    result = trainer.run()
    assert 570 < clock[0] + 10 * result.samples / 256 <= 600


def test_changed_system_is_refused_and_changed_batch_is_not(whole):
    with pytest.raises(InputError, match=r"rs 1.86 → 2.0, T 31250.0 → 10000.0"):
        Trainer(CONFIG.replace(rs=2, T=1e4), out=whole)
    Trainer(CONFIG.replace(batchsize=64, devices=2), out=whole).run(14)
    assert list(read_log(whole)["epoch"]) == list(range(1, 15))


def test_modes_and_other_peoples_files(whole, tmp_path):
    (whole / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds a run"):
        Trainer(CONFIG, out=whole, mode="fail")
    Trainer(CONFIG.replace(T=1e4), out=whole, mode="write").run(2)
    assert list(read_log(whole)["epoch"]) == [1, 2]
    assert (whole / "notes.txt").read_text() == "mine"
    (tmp_path / "data.txt").write_text("mine")
    with pytest.raises(InputError, match="belongs to no tfhydro run"):
        Trainer(CONFIG, out=tmp_path, mode="write")


def test_two_writers(whole):
    late = Trainer(CONFIG, out=whole)
    with RunFolder(whole).locked():
        for attempt in (late.run, lambda: Trainer(CONFIG, out=whole)):
            with pytest.raises(InputError, match="locked"):
                attempt()
    Trainer(CONFIG, out=whole).run(16)
    with pytest.raises(InputError, match="another run has written"):
        late.run()


def test_a_killed_jobs_lock_without_flock_says_how_to_clear_it(whole, monkeypatch):
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)
    (whole / ".lock").write_text("4321\nanother-node\n")
    with pytest.raises(InputError, match="If that job is gone.* delete ") as refusal:
        Trainer(CONFIG, out=whole)
    os.remove(str(refusal.value).partition(" delete ")[2])
    Trainer(CONFIG, out=whole).run(13)
    assert read_model(whole).step == 13


def test_warm_start_takes_the_sizes_and_skips_pretraining(tmp_path):
    first = Trainer(CONFIG.replace(wfn_h1size=5), out=tmp_path / "a")
    first.run()
    config = Config(n=6, T=5e4, weights=tmp_path / "a/weights.pkl")
    second = Trainer(config, out=tmp_path / "b")
    assert_equal(second.model.arrays(), first.model.arrays())
    second.run(2)
    assert not (tmp_path / "b/pretrain.txt").exists()
    (tmp_path / "a/weights.pkl").unlink()
    assert Trainer(config, out=tmp_path / "b").iteration == 2


def test_validate_keeps_the_best_and_reports_from_other_samples(tmp_path):
    validate = Validate(every=1, samples=16)
    trainer = Trainer(CONFIG, out=tmp_path, callbacks=[validate])
    trainer.run(15)
    assert [step for step, _ in validate.history] == list(range(16))
    lowest, step = min((result.F.value, step) for step, result in validate.history)
    assert 0 < step < 15
    assert tfhydro.load(tmp_path, step="best").loss() == lowest
    *validations, final = trainer.model.seeds
    assert len(set(validations)) == 1 and final not in validations
    Trainer(CONFIG, out=tmp_path, callbacks=[Validate(every=1, samples=16)]).run(16)
    assert tfhydro.load(tmp_path, step="best").loss() == lowest


def test_a_resumed_model_begins_another_run_at_its_first_step(tmp_path):
    Trainer(CONFIG, out=tmp_path / "a").run(3)
    model = Trainer(CONFIG, out=tmp_path / "a").model
    for options in ({"out": tmp_path / "b"}, {"out": tmp_path / "a", "mode": "write"}):
        trainer = Trainer(model, **options)
        assert (trainer.iteration, trainer.resumed) == (0, False)


def test_a_backup_of_hard_links_never_changes(tmp_path):
    run, backups = tmp_path / "run", {}
    records = {"track": run / "track.jsonl", "state_log": run / "states.tar", "validate_every": 1}

    def contents(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
        return {path.relative_to(folder): path.read_bytes() for path in files}

    def back_up(step, *_):
        backup = shutil.copytree(run, tmp_path / f"{step}", copy_function=os.link)
        backups[backup] = contents(backup)

    for until in (2, 4):  # Both within a job and between two.
        for folder in (run, tmp_path / "plain"):
            config = CONFIG.replace(**records) if folder == run else CONFIG
            Trainer(config, out=folder, callbacks=[back_up] * (folder == run)).run(until)
        back_up(f"after {until}")
    assert len(backups) == 6 and backups == {backup: contents(backup) for backup in backups}
    assert (run / "data.txt").read_text() == (tmp_path / "plain/data.txt").read_text()
    assert [entry.step for entry in tfhydro.read_states(run / "states.tar")] == [1, 2, 3, 4]
    assert len((run / "jobs.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize("tar", [False, True])
def test_state_log_modes(tmp_path, tar):
    path = tmp_path / "log"

    def train(mode):
        trainer = Trainer(CONFIG, callbacks=[StateLog(path, every=2, tar=tar, mode=mode)])
        trainer.run(4)
        states = list(tfhydro.read_states(path))
        assert_equal(states[-1].blocks, trainer.model.arrays())
        return [state.step for state in states]

    assert train("fail") == [2, 4]
    assert train("append") == [2, 4, 2, 4]
    if tar:
        with tarfile.open(path) as archive:
            names = archive.getnames()
    else:
        names = sorted(os.listdir(path))
    assert names == [f"state_{i:06d}.pkl" for i in range(4)]
    with pytest.raises(InputError, match="already holds"):
        train("fail")
    assert train("write") == [2, 4]


def test_half_written_archive_and_foreign_file(tmp_path):
    path = tmp_path / "log.tar"
    Trainer(CONFIG, callbacks=[StateLog(path, tar=True)]).run(3)
    os.truncate(path, path.stat().st_size - 2000)
    Trainer(CONFIG, callbacks=[StateLog(path, tar=True)]).run(1)
    assert [state.step for state in tfhydro.read_states(path)] == [1, 2, 1]
    path.write_text("mine")
    with pytest.raises(InputError, match="other than a state log"):
        StateLog(path, tar=True, mode="write")


def test_track_and_early_stop():
    rows, steps = [], []
    callbacks = [Track(rows.append, every=2), Track(lambda step, _: steps.append(step), every=3)]
    trainer = Trainer(CONFIG, callbacks=[lambda step, *_: step == 6, *callbacks])
    trainer.run()
    assert ([row["step"] for row in rows], steps, trainer.iteration) == ([2, 4, 6], [3, 6], 6)
    assert rows[-1]["F"] == trainer.model.loss()


def test_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    Trainer(CONFIG.replace(tensorboard=True), out=tmp_path).run(3)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("F")
    assert [event.step for event in events] == [1, 2, 3]


def test_scan_warm_starts_survives_a_failure_and_resumes(tmp_path, monkeypatch):
    step = standin.Engine.step

    def failing(engine, iteration):
        if (engine.model.config.rs, engine.model.config.T) == (2, 2e4) and iteration == 6:
            raise RunError("the flow folded")
        return step(engine, iteration)

    grid = {"rs": [1.8, 2], "T": [1e4, 2e4], "out": tmp_path}
    with monkeypatch.context() as patch:
        patch.setattr(standin.Engine, "step", failing)
        points = tfhydro.scan(CONFIG, **grid)["points"]
    assert [point["status"] for point in points] == ["done", "failed", "done", "done"]
    assert points[0]["warm_start"] is None and "folded" in points[1]["error"]
    assert points[3]["warm_start"].startswith(points[2]["folder"])
    steps = []
    again = tfhydro.scan(CONFIG, **grid, callbacks=[lambda step, *_: steps.append(step)])["points"]
    assert steps == list(range(5, 13)) and again[0]["F"] == points[0]["F"]
    with pytest.raises(InputError, match="rs must be positive"):
        tfhydro.scan(CONFIG, rs=[2, -1], T=1e4, out=tmp_path)


def test_scan_parts_cover_the_grid_once(tmp_path):
    grid = {"rs": [1.8, 1.9, 2], "T": [1e4, 2e4], "out": tmp_path}
    parts = [tfhydro.scan(CONFIG, **grid, part=(k, 4))["points"] for k in range(1, 5)]
    done = [(point["rs"], point["T"]) for part in parts for point in part]
    assert sorted(done) == [(rs, T) for rs in grid["rs"] for T in grid["T"]]


def test_a_run_never_takes_the_place_of_a_models_own_weights(whole, tmp_path):
    other = Trainer(CONFIG.replace(seed=1))
    other.run(2)
    other.model.save(tmp_path / "w.pkl")
    named = standin.Model(CONFIG.replace(weights=tmp_path / "w.pkl"))
    for model in (
        tfhydro.load(tmp_path / "w.pkl"),
        tfhydro.load(whole, step=8),
        other.model,
        named,
    ):
        before = model.arrays()
        with pytest.raises(InputError, match='another out.*mode="write".*tfhydro.load'):
            Trainer(model, out=whole)
        assert_equal(model.arrays(), before)
    for model in (standin.Model(CONFIG), tfhydro.load(whole)):
        assert Trainer(model, out=whole).iteration == 12
    Trainer(named, out=whole, mode="write").run(1)
    assert Trainer(standin.Model(named.config), out=whole).iteration == 1


def test_overtime_lasts_until_the_trend_is_gone_and_is_not_taken_twice(tmp_path):
    assert Trainer(Config(n=4, epoch=12)).run().converged is False
    limited = Trainer(Config(n=4, epoch=12, overtime=1))
    assert limited.run().converged is False and limited.iteration == 13
    steps = []
    for _ in range(2):
        trainer = Trainer(Config(n=4, epoch=12, overtime=200), out=tmp_path)
        assert trainer.run().converged
        steps.append(trainer.iteration)
    assert 13 < steps[0] == steps[1] < 212


def test_a_target_error_sets_the_samples_from_the_steps_scatter_also_when_resumed(tmp_path):
    errors, config = [], Config(n=4, epoch=3, batchsize=8, target_error=0.01)
    trainer = Trainer(config, out=tmp_path, callbacks=[lambda _, m, __: errors.append(m["f_err"])])
    expected = [trainer.run().samples, 8 * np.mean(np.square(errors) / 4) / 0.01**2]
    assert 0 <= expected[0] - expected[1] < 8
    assert Trainer(config, out=tmp_path).run().samples == expected[0]
    assert Trainer(config.replace(samples=5), out=tmp_path).run().samples == 5


def test_a_target_error_gives_costly_nuclei_more_draws_also_when_resumed(tmp_path):
    def draws(out, **options):
        config = Config(n=4, epoch=3, walker=16, batch=2, target_error=0.01, **options)
        trainer = Trainer(config, out=tmp_path / out)
        trainer.run()
        return trainer.model.draws

    assert draws("a") == draws("a") == [8]
    assert draws("b", samples=64) == draws("c", mc_alg="mcmc") == [2]
