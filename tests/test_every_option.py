"""Every option changes the run or gets a note, and never both.

Nothing is compiled. The method sees no Config, so an option can reach it only through the objects
that are built for it: those are compared, and the optimizers by the updates that they make. The
options of the training loop are compared by what a run of the stand-in model leaves behind.
"""

import contextlib
import functools
import hashlib
import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import small
import standin
import tensorflow as tf

import tfhydro
from tfhydro import Config, InputError, Trainer
from tfhydro.config.fields import OPTIONS, STARTS, titled
from tfhydro.config.notices import why_unused
from tfhydro.devices import Layout, hosts
from tfhydro.model import parts
from tfhydro.model.model import layout_for
from tfhydro.storage.folder import RunFolder
from tfhydro.storage.locate import read_model

pytestmark = pytest.mark.filterwarnings("ignore::tfhydro.TfhydroWarning")

NUCLEI = [[0, 0, 0], [2, 0, 0], [0, 2, 0], [0, 0, 2]]
# fmt: off
BUILT = {
    "system": "electron_gas", "n": 6, "rs": 2, "rho": 0.7, "T": 4e4, "isotope": "H",
    "positions": np.add(NUCLEI, 0.1), "twist_shift": 0.25, "twist_average": True, "seed": 1,
    "batchsize": 12, "acc_steps": 2, "walker": 4, "batch": 2, "pretrain": 7,
    "orbital": "dft", "basis": "gth-szv", "Emax": 2, "nk": 9, "grid": 0.6, "scf_cycles": 3,
    "exchange": 0.5, "cloud_screening": 2, "cloud_core": 2, "scf_mixing": 0.5,
    "level_order": "descending", "ansatz": "classic",
    "nlayers": 3, "modelsize": 6, "nheads": 1, "nhidden": 5, "Nf": 1, "flow_Nf": 3, "wfn_Nf": 3,
    "flow_steps": 2, "flow_depth": 4, "flow_h1size": 5, "flow_h2size": 3, "flow_gated": True,
    "wfn_depth": 4, "wfn_h1size": 5, "wfn_h2size": 3, "gated": True,
    "Gmax": 3, "kappa": 4, "laplacian": "exact", "precision": "float64",
    "mc_alg": "mala", "mc_therm": 1, "mc_init_therm": 2, "mc_steps_p": 3, "mc_steps_e": 3,
    "mc_width_p": 0.3, "mc_width_e": 0.3, "lf_steps_p": 3, "lf_steps_e": 3,
    "optimizer": "adam", "freeze": "flow", "decay": 0.5, "clip_factor": 3, "alpha": 0.5,
    "gamma": 0.5, "cg_mode": "svd", "solver_style": "gmres", "solver_tol": 0.1,
    "solver_maxiter": 1, "solver_precondition": True, "init_vec_last_step": True,
    "chunk": 4, "remat": True, "devices": 2, "placement": "flow=CPU:1",
} | {
    f"{name}_{network}": value
    for name, value in {"lr": 1e-4, "damping": 0.7, "maxnorm": 1e-15, "decay": 0.7}.items()
    for network in ("flow", "van", "wfn")
}
LOOP = {
    "epoch": 15, "samples": 77, "max_minutes": 1e-9, "protons": "../a.xyz",
    "states": 16, "overtime": 2, "target_error": 0.01,
    "save_every": 3, "keep": 2, "validate_every": 2, "validate_samples": 9, "state_log": "log",
    "state_every": 2, "state_mode": "write", "track": "t.jsonl", "tensorboard": True,
} | dict.fromkeys(STARTS, "../start")
# fmt: on
PROCESS = {"virtual_devices": 2, "num_hosts": 3, "server_addr": "localhost:1", "host_idx": 1}

ORBITALS, CHAINS = titled("orbitals"), titled("Markov chains")
UPDATE = ["pretrain", *titled("optimizer", "solver")]
RATES = [x for x in UPDATE if re.match("pretrain|lr|damping|maxnorm|decay", x)]
NUCLEAR = ["isotope", "pretrain", "freeze", "Nf", *(x for x in BUILT if re.search("flow|_p$", x))]
LEAPFROGS, NO_FLOW = {"lf_steps_p", "lf_steps_e"}, {"isotope", "mc_width_p"}
STREAMS = {x for x in BUILT if re.search("h.size|Nf", x)}
BLOCKS = {"flow": "flow", "wfn": "wavefunction"}
CASES = {
    "default": ({}, BUILT, set()),
    "classic": ({"ansatz": "classic"}, ORBITALS + CHAINS, LEAPFROGS),
    "hmc": ({"mc_alg": "hmc", "mc_init_therm": 9}, CHAINS, {"mc_therm"}),
    "pw": ({"orbital": "pw"}, ORBITALS, set()),
    "counted pw": ({"orbital": "pw", "nk": 7}, ["Emax", "nk"], set()),
    "fixed": ({"positions": NUCLEI, "mc_alg": "hmc", "wfn_Nf": 2}, NUCLEAR, NO_FLOW),
    "gas": ({"system": "electron_gas", "mc_alg": "hmc"}, NUCLEAR + ORBITALS[1:], NO_FLOW),
    "lean": ({"flow_depth": 0, "wfn_depth": 0}, sorted(STREAMS), STREAMS),
    "averaged": ({"twist_average": True}, ["twist_shift"], set()),
    "chunked": ({"chunk": 2}, ["remat"], set()),
    "adam": ({"optimizer": "adam"}, UPDATE, set()),
    "dense": ({"cg_mode": "dense"}, ["alpha", "gamma", "solver_tol"], set()),
    "block": ({"cg_mode": "block"}, ["alpha", "gamma", "solver_tol"], set()),
    "iterative": ({"cg_mode": "score"}, ["alpha", *titled("solver")], set()),
    "frozen": ({"freeze": "flow wavefunction", "decay_van": 0.1}, RATES, set()),
}
"""Other options, the ones to vary beside them, and those that an object holds but does not use."""


def digest(value):
    """A hash of all the numbers, text and types that `value` holds."""
    total, seen = hashlib.sha256(), {}

    def walk(x):
        assert not isinstance(x, Config), "a Config would carry every option, used or not"
        if tf.is_tensor(x) or isinstance(x, np.ndarray):
            total.update(f"{x.shape}{x.dtype}".encode() + np.asarray(x).tobytes())
        elif isinstance(x, Layout):
            walk([x.devices_of(block) for block in ("flow", "wavefunction", "fisher")])
        elif isinstance(x, dict):
            walk(list(x.items()))
        elif isinstance(x, list | tuple):
            total.update(str(len(x)).encode())
            for item in x:
                walk(item)
        elif type(x).__module__.startswith("tfhydro") and id(x) not in seen:
            seen[id(x)] = x
            walk([type(x).__name__, {k: v for k, v in vars(x).items() if "_self_" not in k}])
        elif isinstance(x, str | int | float | tf.DType | type | None):
            total.update(repr(x).encode())

    walk(value)
    return total.hexdigest()


def updates(optimizer):
    """Two steps on fixed scores. The second shows decay, momentum, averages and warm starts."""
    rng = np.random.default_rng(0)
    for _ in range(2):
        scores = rng.normal(size=(5, optimizer.flat.size)) * np.arange(1, 6)[:, None]
        optimizer.apply(scores, 0.01 * rng.normal(size=5))
    return optimizer.flat.read()


def built(config, moved):
    """Digests of what evaluation and training are given, with the updates of the block `moved`."""
    trainer = Trainer(config)
    model, engine = trainer.model, trainer._engine
    sampling = [model.evaluation, config.draws]
    found = {"evaluate": digest(sampling)}
    step = [engine.joint.rule, list(engine.joint.optimizers), engine.pretrain_steps(False)]
    step += [updates(each) for block, each in engine.joint.optimizers.items() if block == moved]
    return found | {"train": digest([found["evaluate"], step, engine.arguments(1)[0]])}


def noted(caplog, name):
    lines = re.findall(r"no effect: (.*?) \(", caplog.text)
    return any(name in line.split(", ") for line in lines)


def test_no_option_is_left_out():
    # `dim` has one value.
    assert sorted([*BUILT, *LOOP, *PROCESS, "dim"]) == sorted(OPTIONS)


@pytest.mark.parametrize("case", CASES)
def test_an_option_changes_what_is_built_or_gets_a_note(case, caplog):
    options, names, held = CASES[case]
    base = small.config(**{"batchsize": 8, "Emax": 1} | options)
    usual = functools.cache(lambda moved: built(base, moved))
    wrong, idle = [], set()
    for name in names:
        config = base.replace(**{name: BUILT[name]})
        if config == base:
            continue
        caplog.clear()
        moved = BLOCKS.get(name.split("_")[-1], "occupations") if name in UPDATE else None
        after, note = built(config, moved), noted(caplog, name)
        changes = {task: after[task] != usual(moved)[task] for task in after}
        if changes["train"] and note:
            idle.add(name)
        elif changes["train"] == note:
            wrong.append((name, "train"))
        elif changes["evaluate"] == bool(why_unused(config, name, "evaluate")):
            wrong.append((name, "evaluate"))
    assert (wrong, idle) == ([], held)


def test_plan_and_scf_note_just_what_they_ignore():
    def scf(config):
        return digest([parts.mean_field(config, converged=True), config.twist_shift])

    base = small.config(batchsize=8, Emax=1, grid=1)
    for task, function, names in (("plan", tfhydro.plan, BUILT), ("scf", scf, ORBITALS)):
        usual = function(base)
        configs = {name: base.replace(**{name: BUILT[name]}) for name in names}
        ignored = {name for name, config in configs.items() if function(config) == usual}
        notes = {name for name, config in configs.items() if why_unused(config, name, task)}
        # These change the sizes of arrays only at other values.
        assert notes == ignored - {"rs", "rho", "T", "cg_mode"}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"validate_every": 3, "state_log": "old"},
        {"restore_path": "../other"},
    ],
)
def test_an_option_changes_what_a_run_leaves_or_gets_a_note(options, tmp_path, monkeypatch, caplog):
    standin.install(monkeypatch)
    monkeypatch.setattr("os.fsync", int)
    atoms = "".join(f"H {x / 2} 0 0\n" for x in range(4))
    (tmp_path / "a.xyz").write_text(f'4\nLattice="2 0 0 0 2 0 0 0 2"\n{atoms}')
    for name, seed in (("start", 1), ("other", 2)):
        first = Config(n=4, epoch=1, seed=seed, state_log=tmp_path / "old")
        Trainer(first, out=tmp_path / name).run()
    folders = (tmp_path / str(i) for i in itertools.count())

    def left(config_options):
        here = next(folders)
        shutil.copytree(tmp_path / "old", here / "old")
        with contextlib.chdir(here):
            Trainer(
                Config(**{"n": 4, "epoch": 13, "save_every": 1} | config_options), out="run"
            ).run()
            files = sorted(path for path in Path().rglob("*") if path.is_file())
            logs = [path.read_text() for path in files if path.suffix == ".txt"]
            result = tfhydro.Result.from_dict(RunFolder("run").result())
            sizes = result.samples, result.second_order
            return digest([[str(x) for x in files], logs, sizes, read_model("run").blocks])

    usual, wrong = left(options), []
    for name, value in LOOP.items():
        caplog.clear()
        try:
            changes = left(options | {name: value}) != usual
        except InputError:
            assert (name, *options) == ("protons", "restore_path")
            continue
        if changes == noted(caplog, name):
            wrong.append(name)
    assert wrong == []


def test_process_options_reach_the_runtime(monkeypatch):
    calls = []
    monkeypatch.setattr("tfhydro.model.model.configure", lambda **named: calls.append(named))
    monkeypatch.setattr(hosts, "join", lambda *arguments: calls.append(arguments))
    config = Config(**PROCESS)
    layout_for(config)
    assert calls == [{"virtual_cpus": 2}, (3, "localhost:1", 1)]
    assert not any(why_unused(config, name, "train") for name in PROCESS)
    assert why_unused(Config(server_addr="localhost:1"), "server_addr", "train")
