"""The commands around a run: their options, output and exit status."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import standin

from tfhydro import Config
from tfhydro.analysis import read_log, read_samples
from tfhydro.cli.main import COMMANDS, main
from tfhydro.storage.locate import read_model
from tfhydro.tools import benchmark, planning
from tfhydro.training.presets import with_preset
from tfhydro.training.stopping import Clock

JAX_RUN = Path(__file__).parent / "data/jax-run"


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    standin.install(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def call(line, *more, status=0):
        assert main([*line.split(), *map(str, more)]) == status
        return capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train --n 3", "even"),
        ("train --rs -1e-3", "positive"),
        ("train --T inf", "finite"),
        ("train --batchsiz 8", "did you mean '--batchsize'"),
        ("train flow.dept=3", "did you mean 'flow.depth'"),
        ("train --lr_p 1 --lr_flow 2", "different values"),
        ("train --hutchinson --laplacian exact", "different values"),
        ("train --weights nowhere", "nowhere is no file"),
        ("train --config nowhere", "cannot read"),
        ("train --alpha 0 --cg_mode dense", "alpha 0 would never"),
        ("train --rho 0.8 --rs 2", "not both"),
        ("train --rho 1e9", "rho 1e+09 is out of range"),
        ("scan --out s --rho 0.8 --system electron_gas", "in place of rho"),
        ("train --preset eos --system electron_gas", "hydrogen with moving nuclei"),
        ("evaluate run --second_order --max_minutes 0", "positive"),
        ("trian", "did you mean 'train'"),
        ("", "give a command"),
        ("evaluate run --samples 0", "at least 2"),
        ("settle run --samples 100", "at least 2048"),
        ("sample run --out x.txt", "must end in"),
        ("scan --out s --rs 2 --part 3/2", "part must be"),
        ("scf nowhere.xyz", "cannot read"),
        ("plan --n 1000", "at most 256"),
        ("bench --steps 0", "at least 1"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(cli, tmp_path, line, cause):
    out, err = cli(line, status=2)
    assert out == "" and err.count("\n") == 1 and cause in err
    assert list(tmp_path.iterdir()) == []


def test_refusals_and_the_package_do_not_import_tensorflow(tmp_path):
    code = """
import sys, tfhydro
from tfhydro.cli.main import main
tfhydro.Config, tfhydro.Trainer, tfhydro.load, tfhydro.scan
lines = ["train --n 3", "train --basis none", "train --weights none", "evaluate none"]
assert [main(line.split()) for line in lines] == [2] * 4
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(f"{command} --help".split())
    assert f"usage: tfhydro {command}" in capsys.readouterr().out


def test_train_continue_evaluate_sample(cli):
    first = json.loads(cli("train --out [a] --n 4 --T 1e4 --epoch 3 --devices 2 --json").out)
    assert "pretraining 1/3: mean-field F = 0.0000 Ha/atom" in cli("train --epoch 1 --out b").err
    assert (first["n"], first["step"]) == (4, 3)
    out, err = cli("train --out [a] --epoch 5")
    assert "saved in [a]" in out and "training 5/5: F = " in err and "computed on: flow" in err
    assert Config.read("[a]") == Config(n=4, T=1e4, epoch=5)
    assert list(read_log("[a]")["epoch"]) == [1, 2, 3, 4, 5]
    assert "T 10000.0 → 20000.0" in cli("train --out [a] --T 2e4", status=2).err
    result = json.loads(cli("evaluate [a] --step 3 --samples 64 --rs 2 --json").out)
    assert (result["F"]["value"], result["rs"], result["samples"]) == (first["F"]["value"], 2, 64)
    cli("sample [a]/weights.pkl --samples 5 --out new/s.npz")
    assert read_samples("new/s.npz").nuclei.shape == (5, 4, 3)
    cli("sample [a] --samples 5 --energies 8 --out s.npz")
    assert read_samples("s.npz").energies["free_energy"].error.tolist() == [1 / 8] * 5


def test_the_preset_starts_from_the_nearest_model_and_yields_to_options():
    config = Config(**with_preset("eos", {"rho": 0.78, "T": 14900, "epoch": 7}))
    assert (config.weights, config.epoch) == ("n32-rs1.9-T15000-eos", 7)
    assert (config.twist_shift, config.walkers, config.draws) == ((0.25,) * 3, 32, 12)
    assert (config.flow_depth, config.wfn_depth, config.flow_steps) == (0, 0, 6)
    sized = with_preset("eos", {"flow_h1size": 8, "rs": 1.9, "T": 15000})
    assert sized["weights"] == "n14-rs1.86-T15625-twist"
    assert sized.keys() & {"flow_depth", "flow_steps", "wfn_depth"} == {"wfn_depth"}
    other = Config(**with_preset("eos", {"n": 54, "batchsize": 32, "twist_average": True}))
    assert (other.weights, other.batchsize) == ("n32-rs1.86-T31250-twist", 32)


def test_long_evaluations_show_progress_when_piped(cli):
    for line in ("train --out a --epoch 1", "evaluate a --json", "sample a --out s.npz"):
        out, err = cli(line, "--samples", 64)
        assert "sampling 32/64" in err and "sampling 64/64" in err and "sampling" not in out


def test_a_jax_command_line(cli, tmp_path):
    line = "train --folder out --n 4 --dim 3 --K 1 --lr_p 0.1 --mc_steps_p 100 --hutchinson"
    line += " --walker 4 --batch 2 --twist_shift 0.25 flow.depth=6 --remat +seed=7"
    err = cli(line, "--epoch", 1).err
    assert "no effect: K" in err and "no effect: mc_steps_p" in err
    cli(line, "--epoch", 2)
    (run,) = (tmp_path / "out").iterdir()
    c = Config.read(run)
    assert (c.lr_flow, c.batchsize, c.flow_depth, c.remat, c.seed) == (0.1, 8, 6, True, 7)
    cli(line, "--epoch", 1, "--lr_e", 0.5)
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_overrides_outrank_the_file(cli):
    cli("train --out run num=6 --epoch 1 kpt=[0.25,0,0] --config", JAX_RUN / "config.yaml")
    c = Config.read("run")
    assert (c.n, c.epoch, c.twist_shift, c.batchsize) == (6, 1, (0.25, 0, 0), 32)


def test_import(cli, tmp_path):
    report = json.loads(cli("import --out w.pkl --json", JAX_RUN / "epoch_000012.pkl").out)
    assert report["weights"] == {"flow": 720, "occupations": 4496, "wavefunction": 1440}
    assert read_model("w.pkl").config == read_model(JAX_RUN).config
    (tmp_path / "mine.pkl").write_text("mine")
    assert "no earlier import" in cli("import --out mine.pkl", JAX_RUN, status=2).err


def test_scan(cli):
    line = "scan --rs 1.8,2 --T 1e4 2e4 num=4 --epoch 2 --out grid"
    assert cli(line).out.count("done") == 4
    assert len(json.loads(cli("eos grid --json").out)["rows"]) == 4
    assert cli(line, "--isotope", "H", status=1).out.count("failed") == 4


def test_a_scan_rerun_does_the_work_or_says_why_not(cli, monkeypatch):
    def points(more, status=0):
        out, err = cli(f"scan --rs 1.8 2 --n 4 --out grid --json {more}", status=status)
        return [(p.get("step"), p.get("samples")) for p in json.loads(out)["points"]], err

    assert points("--epoch 2 --max_minutes 5")[0] == [(2, 256)] * 2
    assert points("--epoch 4 --max_minutes 5")[0] == [(4, 256)] * 2
    assert points("--epoch 4 --samples 999")[0] == [(4, 999)] * 2
    done, err = points("--epoch 4 --samples 999 --lr_wfn 0.5")
    assert done == [(4, 999)] * 2 and "no effect: lr_wfn" in err and "evaluating" not in err
    assert "another seed" in points("--epoch 4 --seed 1", status=1)[1]
    monkeypatch.setattr(Clock, "allows", lambda *_: False)
    assert points("--epoch 9 --max_minutes 5")[0] == [(5, 256)] * 2
    done, err = points("--epoch 9 --max_minutes 5")
    assert done == [(5, 256)] * 2 and "at step 5 of 9" in err
    assert points("--epoch 9 --max_minutes 6")[0] == [(6, 256)] * 2


def test_points_have_their_own_seeds_and_older_ones_keep_theirs(cli):
    cli("train --rs 1.8 --epoch 2 --out grid/n14-rs1.8-T31250")
    cli("scan --rs 1.8 1.9 2 --epoch 3 --out grid")
    cli("scan --rs 2 --epoch 3 --out alone")
    seeds = [Config.read(path).seed for path in sorted(Path("grid").iterdir())]
    assert seeds[0] == 42 and len(set(seeds)) == 3
    assert read_model("grid/n14-rs1.8-T31250").step == 3
    assert Config.read("alone/n14-rs2-T31250").seed == seeds[2]


def test_density_in_place_of_rs(cli, tmp_path):
    # An atom of 2.014102 u in a sphere of 2 bohr, with u = 1.660539e-24 g and bohr = 0.529177 Å.
    rho = 2.014102 * 1.660539e-24 / (4.18879 * (2 * 0.529177e-8) ** 3)
    (tmp_path / "c.yaml").write_text("rs: 1.7")
    for _ in range(2):
        report = json.loads(cli("train --epoch 1 --out a --config c.yaml --json --rho", rho).out)
        assert (report["rs"], report["rho"]) == pytest.approx((2, rho), rel=1e-5)
    points = json.loads(cli("scan --rho 0.3,0.4 --isotope H --epoch 1 --out b --json").out)
    assert [point["rho"] for point in points["points"]] == pytest.approx([0.4, 0.3])
    assert Config(isotope="H").replace(rho=0.4).rs == points["points"][0]["rs"]
    assert Config(rho=rho).replace(rs=1.9) == Config(rs=1.9)


@pytest.mark.parametrize(
    ("line", "notes"),
    [
        ("train --epoch 1 --out b --nk 30 --alpha 0", ["nk (only pw", "alpha (qr keeps"]),
        ("train --epoch 1 --out b --mc_alg mcmc --mc_steps_p 100", []),
        ("train --out run --pretrain 2", []),
        ("train --out run --pretrain 3 --weights run", ["pretrain (the", "weights (the run in"]),
        ("scan --rs 1.8 2 --epoch 1 --out b --chunk 2 --remat", ["remat (chunk outranks"]),
        ("evaluate run --lr_flow 1 --epoch 5 --nk 30", ["nk (", "epoch, lr_flow (not used"]),
    ],
)
def test_each_note_is_given_once(cli, line, notes):
    cli("train --epoch 1 --pretrain 2 --out run")
    found = [x for x in cli(line).err.splitlines() if x.startswith("note: no effect: ")]
    assert len(found) == len(notes)
    assert all(note in text for note, text in zip(notes, found, strict=True))


def test_tensorflow_starts_silently():
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-m", "tfhydro", "plan", "--json"]
    done = subprocess.run(command, env=plain, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["peak_bytes"] > 0 and done.stderr == ""


def test_samples_tell_their_seed_and_can_be_piped(cli):
    tracked = cli("train --n 4 --epoch 2 --out run --track -").out
    assert [json.loads(line)["step"] for line in tracked.splitlines()] == [1, 2]
    assert "seed 0" in cli("sample run --samples 8 --out a.xyz").out
    piped = cli("sample run --samples 8 --out -")
    assert piped.out == Path("a.xyz").read_text() and "seed 0" in piped.err
    Path("twice.xyz").write_text(piped.out * 2)
    assert "8 of the 16 snapshots repeat" in cli("structure twice.xyz", status=2).err
    assert json.loads(cli("sample run --samples 8 --out b.xyz --seed 5 --json").out)["seed"] == 5
    assert "16 snapshots" in cli("structure a.xyz b.xyz").out


@pytest.mark.parametrize("command", ["train", "scan --out s", "plan", "bench", "evaluate run"])
@pytest.mark.parametrize("value", ["-inf", "inf", "nan"])
def test_no_number_may_be_infinite(cli, tmp_path, command, value):
    for name in ("n", "rs", "T", "seed", "twist_shift", "kappa", "lr_flow", "devices", "K"):
        if name != "K" or command != "evaluate run":
            assert "finite" in cli(command, f"--{name}", value, status=2).err, name
    assert list(tmp_path.iterdir()) == []


def test_scan_bench_and_plan_take_the_preset(cli, monkeypatch):
    asked = []
    planned = {"tensors": [], "chunks": {}, "peak_bytes": 0}
    timed = {"stages": {}, "ms_per_sample": 0, "compile_s": 0, "peak_rss_mb": 0}
    timed |= {"gain": None, "limit": "flow"}
    monkeypatch.setattr(planning, "plan", lambda c: asked.append(c) or planned)
    monkeypatch.setattr(benchmark, "bench", lambda c, **_: asked.append(c) or timed)
    for command in ("plan", "bench"):
        assert "no effect" not in cli(f"{command} --preset eos --rs 2 --T 1e4 --json").err
    assert [(c.walkers, c.flow_steps, c.gated) for c in asked] == [(32, 8, True)] * 2
    monkeypatch.setattr("tfhydro.model.start.assign_stored", lambda *_: None)
    report = json.loads(cli("scan --preset eos --rs 2 --T 1e4 6e4 --epoch 1 --out s --json").out)
    starts = [(point["warm_start"], point["step"]) for point in report["points"]]
    assert starts == [("n14-rs2-T62500-twist", 1), ("n14-rs2-T10000-learned", 1)]


def test_a_result_is_shown_though_its_run_cannot_keep_the_second_order_term(cli):
    cli("train --n 2 --epoch 1 --out run")
    Path("run/second_order.jsonl").touch(0o444)
    report = json.loads(cli("evaluate run --second_order --json").out)
    assert report["samples"] == 4096 and "is read-only" in report["warnings"][-1]
