import contextlib
import functools
import json
import socket
import subprocess
import sys
from unittest import mock

import graphs
import numpy as np
import pytest
import small
import tensorflow as tf

import tfhydro
from tfhydro.analysis import read_log
from tfhydro.devices import Layout
from tfhydro.errors import InputError, RunError, TfhydroWarning
from tfhydro.model import parts
from tfhydro.model.footprint import weight_counts
from tfhydro.model.memory import within_memory
from tfhydro.numerics import kernels
from tfhydro.orbitals.integrals import one_body
from tfhydro.orbitals.levels import MASKED_LEVEL
from tfhydro.tools import comparison
from tfhydro.variational.correction import Correction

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
    step = trainer.step_function.get_concrete_function(*trainer.step_arguments())
    collectives = [node for node in graphs.nodes(step) if node.op.startswith("Collective")]
    assert len(collectives) == 7 * layout.replicas


def test_the_default_scores_are_small_enough_to_gather_whole():
    report = tfhydro.plan(tfhydro.Config(devices="CPU:0,CPU:1", twist_shift=0.25))
    assert len({t["name"] for t in report["tensors"] if "of all replicas" in t["name"]}) == 3


def test_a_gpus_route_with_complex_orbitals_has_gpu_kernels(monkeypatch):
    options = {"chunk": 2, "twist_average": True, "orbital": "dft", "scf_cycles": 2, "batchsize": 4}
    trainer = tfhydro.Trainer(small.config(**options, flow_depth=0, flow_gated=True))
    # Beside a GPU, kernels are traced afresh and not taken from the CPU's cache.
    card = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: [card])
    monkeypatch.setattr(kernels, "_kernel", functools.cache(kernels._kernel.__wrapped__))
    step = trainer.step_function.get_concrete_function(*trainer.step_arguments())
    assert not graphs.without_gpu_kernel(step)


def test_the_search_for_gpu_kernels_sees_ops_in_loops_and_their_types():
    def body(x):
        wide = tf.cast(tf.math.cumprod(tf.cast(x, tf.int8)), x.dtype)
        return tf.linalg.lstsq(wide, x, fast=False)

    function = tf.function(lambda x: tf.map_fn(body, x), autograph=False)
    missing = graphs.without_gpu_kernel(function.get_concrete_function(tf.ones([3, 2, 2])))
    assert missing == {("MatrixSolveLs", "float32"), ("Cumprod", "int8", "int32")}


def test_a_gpus_orbitals_are_orthonormal_in_a_nearly_dependent_basis():
    config = tfhydro.Config(rs=1, orbital="dft", scf_cycles=0)
    field, twists = parts.mean_field(config), tf.zeros([2, 3], tf.float64)
    nuclei = tf.constant(np.random.default_rng(0).uniform(0, float(field.basis.L), (2, 14, 3)))
    orbitals, overlap = field(nuclei, twists), one_body(field.basis, nuclei, twists).overlap
    c, kept = orbitals.coefficients, orbitals.levels.numpy() < MASKED_LEVEL / 2
    assert 14 < kept.sum(1).max() < 28
    products = tf.matmul(c, overlap @ c, adjoint_a=True)
    np.testing.assert_allclose(products, kept[:, None] * np.eye(28), rtol=0, atol=1e-7)


@pytest.mark.parametrize("device", ["CPU:1", pytest.param("GPU:0", marks=gpu)])
def test_the_check_passes_a_sound_device_and_would_see_faults(reference, monkeypatch, device):
    spy = mock.Mock(wraps=comparison.differences)
    monkeypatch.setattr(comparison, "differences", spy)
    if device == "CPU:1":  # test_second_order.py has the real paths, which compile slowly.
        monkeypatch.setattr(Correction, "trial", lambda _: np.ones(8))
    report = tfhydro.compare_devices(reference.config.replace(devices=device), steps=1)
    assert json.loads(json.dumps(report))["ok"]
    assert [set(row["devices"].values()) for row in report["layouts"]] == [{"CPU:0"}, {device}]
    found, expected, L = spy.call_args.args
    assert found is not expected and np.any(found.update)
    electrons = found.record.electrons + L
    electrons[:3, 0, 0] += 0.1
    record = found.record._replace(electrons=electrons)
    wrong = record, found.free_energy + 1e-3, found.update / 2, found.paths - 0.01
    faults = spy(comparison.Outcome(*wrong), found, L)
    seen = [faults[name] for name in ("other_samples", "free_energy", "update", "paths")]
    assert seen == pytest.approx([3 / 12, 1e-3, 0.5, 0.01])


def test_the_check_tries_every_device_and_a_split_that_divides_the_batch():
    layouts = dict(comparison._layouts(["CPU:1", "CPU:2", "CPU:0"], walkers=8))
    assert [layout.describe() for layout in layouts.values()] == [
        *([f"CPU:{i}"] for i in range(3)),
        *[["CPU:1", "CPU:2"]] * 3,
    ]
    for options, cause in ({"devices": "CPU:0"}, "no GPU"), ({"placement": "flow=CPU:1"}, "own"):
        with pytest.raises(InputError, match=cause):
            tfhydro.compare_devices(tfhydro.Config(**options))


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
        return tf.function(model.pipeline.stage)("mine", "orbitals", greedy, tf.ones(2))

    with pytest.warns(TfhydroWarning, match="stage mine"):
        assert within_memory(model.pipeline.chunks, call, lambda: None).numpy().tolist() == [2, 2]
    sizes = {block: chunks.size for block, chunks in model.pipeline.chunks.items()}
    assert sizes == {"flow": 4, "orbitals": 1, "occupations": 4, "wavefunction": 4}

    def hopeless():
        raise tf.errors.ResourceExhaustedError(None, None, "[[stage_update_on_fisher/MatMul]]")

    with pytest.raises(RunError, match="stage update"):
        within_memory(model.pipeline.chunks, hopeless, lambda: None)
