import contextlib
import json
import socket
import subprocess
import sys

import numpy as np
import pytest
import small
import tensorflow as tf

import tfhydro
from tfhydro.analysis import read_log
from tfhydro.devices import Layout
from tfhydro.errors import InputError, RunError, TfhydroWarning
from tfhydro.runs.footprint import weight_counts
from tfhydro.runs.memory import within_memory

BLOCKS = ("flow", "orbitals", "occupations", "wavefunction", "fisher")
gpu = pytest.mark.gpu


@pytest.mark.parametrize(
    "devices",
    [
        ("CPU:1", "CPU:2", "CPU:1", "CPU:2", "CPU:1"),
        pytest.param(("GPU:1", "CPU:0", "GPU:0", "GPU:1", "GPU:1"), marks=gpu),
    ],
)
def test_placement_is_real_and_changes_nothing(reference, devices):
    placement = dict(zip(BLOCKS, devices, strict=True))
    layout = Layout(placement=placement)
    model = tfhydro.Model(reference.config, layout=layout)
    small.assert_same_rows(small.three_steps(model)[1], reference.rows)
    assert layout.observed() == placement
    for block, network in model.networks().items():
        assert all(weight.device.endswith(placement[block]) for weight in network.weights)


def test_observed_devices_are_measured_not_echoed(reference, monkeypatch):
    layout = Layout("CPU:0", placement=dict.fromkeys(BLOCKS, "CPU:1"))
    monkeypatch.setattr(layout, "on", lambda block: contextlib.nullcontext())
    tfhydro.Trainer(reference.fresh(layout)).step()
    assert layout.observed() == dict.fromkeys(BLOCKS, "CPU:0")


@pytest.mark.parametrize(
    "devices, fisher",
    [
        ("CPU:0,CPU:1", "CPU:2"),
        ("CPU:0,CPU:1,CPU:2", None),
        pytest.param("GPU:0,GPU:1", None, marks=gpu),
    ],
)
def test_replicas_change_nothing(reference, devices, fisher):
    layout = Layout(devices, placement=fisher and {"fisher": fisher})
    trainer, rows = small.three_steps(reference.fresh(layout))
    small.assert_same_rows(rows, reference.rows)
    assert layout.observed() == dict.fromkeys(BLOCKS, devices) | {"fisher": fisher or devices}
    assert trainer.step_function.experimental_get_tracing_count() == 1


def test_a_users_strategy_links_distinct_replicas():
    layout = Layout(strategy=tf.distribute.MirroredStrategy(["CPU:1", "CPU:2"]))
    indices = tf.function(lambda: layout.run(lambda link: link.gather(link.index[None])))()
    assert indices.numpy().tolist() == [0, 1] and layout.describe() == ["CPU:1", "CPU:2"]


def test_two_hosts_match_one_and_the_survivor_stops(reference, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = [f"--{k}={v}" for k, v in (small.SIZES | small.TRAINING).items()]
    options += ["--num_hosts=2", f"--server_addr={address}", "--epoch=100000", "--save_every=1"]
    command = [sys.executable, "-m", "tfhydro", "train", *options, "--out", str(tmp_path / "run")]
    with contextlib.ExitStack() as stack:
        chief, worker = jobs = [
            subprocess.Popen([*command, f"--host_idx={i}"], stderr=subprocess.PIPE, text=True)
            for i in range(2)
        ]
        for job in jobs:
            stack.enter_context(job)
            stack.callback(job.kill)
        for line in chief.stderr:
            if line.startswith("computed on"):
                break
        while chief.poll() is None and (tmp_path / "run/data.txt").read_text().count("\n") < 6:
            with contextlib.suppress(subprocess.TimeoutExpired):
                chief.wait(0.1)
        worker.kill()
        errors = chief.communicate(timeout=120)[1]
    assert chief.returncode == 1 and "another host stopped" in errors and "Traceback" not in errors
    rows = np.stack(list(read_log(tmp_path / "run").values()), axis=1)
    small.assert_same_rows(rows[:3], reference.rows)
    assert tfhydro.Trainer(reference.config, out=tmp_path / "run").iteration >= 4


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"placement": "flw=CPU:0"}, "the blocks are flow, orbitals"),
        ({"placement": "flow=GPU:9"}, "available: .*CPU:0, CPU:1, CPU:2"),
        ({"devices": 9}, "available: "),
        ({"devices": "CPU:0,cpu:0"}, "once"),
        ({"devices": "CPU:0,CPU:1", "placement": "flow=CPU:1"}, "only fisher"),
    ],
)
def test_bad_layouts_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Layout(**arguments)


def test_a_batch_must_divide():
    with pytest.raises(InputError, match="do not divide among 2 replicas on CPU:0, CPU:1; try 8"):
        tfhydro.Trainer(small.config(batchsize=7, devices="CPU:0,CPU:1"))


@pytest.mark.parametrize(
    "options",
    [{}, {"ansatz": "classic"}, {"flow_steps": 2, "Nf": 3, "gated": True, "flow_gated": True}],
)
def test_plan_counts_the_real_weights(options):
    model = tfhydro.Model(tfhydro.Config(**options))
    counts = {block: network.size for block, network in model.networks().items()}
    assert weight_counts(model.config) == counts
    if "ansatz" in options:
        assert list(counts.values()) == [21584, 4856, 15216]


def test_plan_names_the_dense_fisher_matrices_and_train_refuses_them():
    report = json.loads(json.dumps(tfhydro.plan(tfhydro.Config(cg_mode="dense"))))
    assert all("Fisher matrix" in tensor["name"] for tensor in report["tensors"][:3])
    assert report["peak_bytes"] > sum(tensor["bytes"] for tensor in report["tensors"])
    with pytest.raises(InputError, match="flow Fisher matrix .* change cg_mode qr"):
        tfhydro.Trainer(tfhydro.Config(cg_mode="dense", flow_h1size=512, devices="CPU:0"))


def test_running_out_of_memory_shrinks_the_stage_then_names_it():
    model = tfhydro.Model(small.config(chunk=4))

    def greedy(x):  # A real allocation that no machine can meet, unless the chunk is one.
        return x + tf.reduce_sum(tf.fill([1 + (x.shape[0] - 1) * 2**45], x[0]), keepdims=True)

    def call():  # Two samples make one chunk, and each that fails waits ten seconds.
        return tf.function(lambda x: model.pipeline.stage("orbitals", greedy, x))(tf.ones(2))

    with pytest.warns(TfhydroWarning, match="stage orbitals"):
        assert within_memory(call, model.pipeline.chunks, lambda: None).numpy().tolist() == [2, 2]
    sizes = {block: chunks.size for block, chunks in model.pipeline.chunks.items()}
    assert sizes == {"flow": 4, "orbitals": 1, "occupations": 4, "wavefunction": 4}

    def hopeless():
        raise tf.errors.ResourceExhaustedError(None, None, "[[stage_update/MatMul]]")

    with pytest.raises(RunError, match="stage update"):
        within_memory(hopeless, model.pipeline.chunks, lambda: None)
