"""What happens on a GPU node and in a cluster, with their hardware and names mocked."""

import ctypes
import json
import math
import os
import socket
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tfhydro
from tfhydro import optim
from tfhydro.devices import Layout, allocation, hosts, replicas, runtime
from tfhydro.devices.batching import Chunks, map_chunks
from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.model import footprint, memory

GB = 2**30


def driver(monkeypatch, *sizes):
    """NVIDIA's library, with cards of these sizes. Its handles are not their numbers."""

    def writes(value):
        def call(pointer, *arguments):
            pointer.contents.value = value(*arguments)
            return 0

        return call

    library = SimpleNamespace(
        cuInit=lambda flags: 0 if sizes else 100,
        cuDeviceGetCount=writes(lambda: len(sizes)),
        cuDeviceGet=writes(lambda index: index + 7),
        cuDeviceTotalMem_v2=writes(lambda card: sizes[card.value - 7]),
    )
    fake = SimpleNamespace(**vars(ctypes) | {"CDLL": {"libcuda.so.1": library}.get})
    monkeypatch.setattr(allocation, "ctypes", fake)


def visible_gpus(monkeypatch, parts):
    """TensorFlow sees the cards numbered by the keys, split into these numbers of MiB."""
    gpus = {
        tf.config.PhysicalDevice(f"/physical_device:GPU:{i}", "GPU"): [
            tf.config.LogicalDeviceConfiguration(size) for size in sizes
        ]
        for i, sizes in parts.items()
    }
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: list(gpus))
    monkeypatch.setattr(tf.config, "get_logical_device_configuration", lambda g: gpus[g] or None)


def node(monkeypatch, device, cores, size):
    """The layout of a job with one device."""
    monkeypatch.setattr(memory, "cores", lambda: cores)
    monkeypatch.setattr(memory, "capacity", lambda name: size if name == device else 512 * GB)
    return SimpleNamespace(replicas=1, devices_of=lambda block: [device])


def planned(layout, **options):
    placed = memory.placed_tensors(tfhydro.Config(**options), layout, training=False)
    return sum(tensor.bytes for tensor, _ in placed)


@pytest.mark.parametrize(
    "membership, files",
    [
        (
            "0::/job/step",
            {"job/memory.max": GB, "job/step/memory.max": "max", "job/cpu.max": "250000 100000"}
            | {"job/step/cpu.max": "max 100000", "other/memory.max": 1},
        ),
        (  # In a container, its own group is mounted as the root.
            "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n1:name=systemd:/",
            {"memory/memory.limit_in_bytes": GB, "cpu/cpu.cfs_quota_us": 300000}
            | {"cpu/cpu.cfs_period_us": 100000},
        ),
    ],
)
def test_the_jobs_allocation_bounds_the_machine(monkeypatch, tmp_path, membership, files):
    for name, text in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(allocation, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(allocation, "_CGROUPS", tmp_path)
    assert runtime.capacity("CPU:1") == GB
    for allowed, expected in ((64, 3), (2, 2)):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, n=allowed: range(n), raising=False)
        assert allocation.cores() == expected


def test_a_gpus_capacity_is_that_of_its_own_card_or_part(monkeypatch):
    driver(monkeypatch, 8 * GB, 80 * GB, 24 * GB)
    visible_gpus(monkeypatch, {1: [], 2: [1024, 2048]})
    assert [runtime.capacity(f"GPU:{i}") for i in range(3)] == [80 * GB, GB, 2 * GB]
    driver(monkeypatch)
    assert runtime.capacity("GPU:0") is None


def test_a_gpus_chunks_do_not_depend_on_the_hosts_cores(monkeypatch):
    config = tfhydro.Config(n=54)
    few, many = (
        memory.choose_chunks(config, node(monkeypatch, "GPU:0", cores, 24 * GB))
        for cores in (2, 64)
    )
    assert few == many and many["wavefunction"].size > 30
    assert all(chunks.in_flight == 1 for chunks in many.values())
    memory.check_fit(tfhydro.Config(n=128), node(monkeypatch, "GPU:0", 64, 24 * GB))


def test_a_cpu_runs_a_sample_on_each_core_as_far_as_memory_allows(monkeypatch):
    layout = node(monkeypatch, "CPU:0", 64, 16 * GB)
    assert memory.choose_chunks(tfhydro.Config(), layout)["wavefunction"] == (1, 64)
    large = tfhydro.Config(n=128)
    assert 1 < math.prod(memory.choose_chunks(large, layout)["wavefunction"]) < 64
    memory.check_fit(large, layout)


@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
def test_smaller_chunks_never_take_more_memory(monkeypatch, device):
    layout = node(monkeypatch, device, 64, 24 * GB)
    sizes = [planned(layout, n=54, chunk=chunk) for chunk in (1, 2, 3, 16, 32, 33, 64, 256)]
    assert sizes == sorted(sizes) and sizes[0] < sizes[-1]
    assert planned(layout, n=54, remat=True) == sizes[0] <= planned(layout, n=54)
    assert [Chunks(*c).halved() for c in ((5, 4), (1, 4), (1, 1))] == [(2, 4), (1, 2), (1, 1)]


def test_shared_nuclei_take_smaller_chunks(monkeypatch):
    layout = node(monkeypatch, "GPU:0", 64, 80 * GB)
    chunks = memory.choose_chunks(tfhydro.Config(walker=16, batch=8), layout)
    assert [chunks[block].size for block in ("flow", "orbitals", "wavefunction")] == [16, 16, 128]


@pytest.mark.parametrize("chunk, size", [(256, 10), (9, 5), (Chunks(9, 2), 9), (Chunks(32), 32)])
def test_a_number_gives_even_chunks_and_others_keep_their_size(chunk, size):
    traced, x = [], np.arange(20.0).reshape(10, 2)

    def function(part):
        traced.append(part["x"].shape[0])
        return part["x"] ** 2, tf.reduce_sum(part["x"], 1)

    squares, sums = map_chunks(function, ({"x": tf.constant(x)},), chunk)
    assert traced == [size] and np.array_equal(squares, x**2) and np.array_equal(sums, x.sum(1))


@pytest.mark.parametrize("option, block", [("gated", "wavefunction"), ("flow_gated", "flow")])
def test_plan_counts_the_gated_heads(option, block):
    live = dict.fromkeys(("flow", "orbitals", "occupations", "wavefunction"), 1)
    plain, gated = (footprint.workspace(tfhydro.Config(**{option: x}), live) for x in (False, True))
    assert [(t.block, t.name) for t in gated if t not in plain] == [(block, "gated heads")]


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="TensorFlow has a GPU")
def test_a_gpu_that_tensorflow_lacks_is_named_with_its_remedy(monkeypatch):
    driver(monkeypatch, 24 * GB)
    with pytest.warns(TfhydroWarning, match=r"\[gpu\]"):
        Layout()
    with warnings.catch_warnings(action="error", category=TfhydroWarning):
        Layout("CPU:0")
        driver(monkeypatch)  # as under CUDA_VISIBLE_DEVICES=""
        Layout()


@pytest.mark.parametrize(
    "use",
    [
        lambda w: optim.NaturalGradient(w, lr=1, damping=1),
        lambda w: optim.scores(lambda x: w * x, w, tf.ones(2)),
        lambda w: optim.hessian_vector_product(lambda: w**2, w, [1.0]),
        lambda w: optim.Newton(lambda: w**2, [w]),
    ],
)
def test_optim_alone_turns_tf32_off(monkeypatch, use):
    visible_gpus(monkeypatch, {0: []})
    with mock.patch.object(tf.config.experimental, "enable_tensor_float_32_execution") as enable:
        use(tf.Variable(1.0))
    enable.assert_called_with(False)


def test_whole_gpus_communicate_by_nccl(monkeypatch):
    workers = ["127.0.0.1:1", "127.0.0.1:2"]
    cluster = {"cluster": {"worker": workers}, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    for parts, expected in (({0: [], 1: []}, "NCCL"), ({0: [512, 512]}, "AUTO"), ({}, "AUTO")):
        visible_gpus(monkeypatch, parts)
        with (
            mock.patch.object(tf.distribute, "MultiWorkerMirroredStrategy") as strategy,
            pytest.warns(UserWarning, match="every interface"),
        ):
            hosts.join.__wrapped__(1, None, 0)
        assert strategy.call_args.args[1].implementation.name == expected


def test_a_cluster_of_one_opens_no_port(monkeypatch):
    cluster = {"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    with mock.patch.object(tf.distribute, "MultiWorkerMirroredStrategy"):
        assert hosts.join.__wrapped__(1, None, 0) is None


def test_replicas_in_one_process_pass_on_their_choice_of_nccl(monkeypatch):
    nccl = replicas.communication(["GPU:0", "GPU:1"])
    monkeypatch.setattr("tfhydro.devices.layout.communication", lambda devices: nccl)
    layout = Layout("CPU:0,CPU:1")
    function = tf.function(lambda: layout.run(lambda peers: peers.sum(tf.ones(2))), autograph=False)
    operations = function.get_concrete_function().graph.get_operations()
    hints = [op.get_attr("communication_hint") for op in operations if "Collective" in op.type]
    assert hints == [b"nccl"] * 2


def mock_network(monkeypatch):
    """The addresses that are asked for. They are only noted: every real socket is on loopback."""
    asked = []

    def listen(address):
        asked.append(address[0])
        return socket.create_server(("127.0.0.1", address[1]))

    names = {"debian": "127.0.1.1", "chief": "192.0.2.1", "localhost": "127.0.0.1"}
    network = SimpleNamespace(
        gethostbyname=lambda host: names.get(host, host),
        create_server=listen,
        create_connection=lambda to, timeout: socket.create_connection(("127.0.0.1", to[1]), 10),
    )
    monkeypatch.setattr(hosts, "socket", network)
    monkeypatch.setattr(hosts, "PATIENCE", 2)
    return asked


@pytest.mark.parametrize("name, address", [("chief", "192.0.2.1"), ("localhost", "127.0.0.1")])
def test_the_chief_listens_only_on_the_address_of_its_name(monkeypatch, name, address):
    asked = mock_network(monkeypatch)
    monkeypatch.setattr(hosts, "PATIENCE", 10)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda index: hosts._meet(2, f"{name}:{port}", index), (0, 1))
    assert asked[0] == address and set(asked) == {address, "127.0.0.1"}
    assert first == second and [own.split(":")[0] for own in first] == [address, "127.0.0.1"]


@pytest.mark.parametrize("name", ["debian", "0.0.0.0"])
def test_a_name_that_the_others_cannot_reach_opens_no_port(monkeypatch, name):
    asked = mock_network(monkeypatch)
    with pytest.raises(InputError, match="give the chief's address"):
        hosts._meet(2, f"{name}:0", 0)
    assert not asked


@pytest.mark.parametrize(
    "settings, fault",
    [
        ("{cluster", "not JSON"),
        ("[]", "not an object"),
        ({"cluster": ["127.0.0.1:1"]}, "objects"),
        ({"cluster": {"worker": "127.0.0.1:1"}}, "list of HOST:PORT"),
        ({"cluster": {"worker": ["127.0.0.1"]}}, "list of HOST:PORT"),
        ({"cluster": {"workers": ["127.0.0.1:1"]}}, "cluster of workers"),
        ({"cluster": {"worker": ["127.0.0.1:1"]}}, "needs a task"),
        ({"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}, "task"),
        ({"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "chief", "index": 0}}, "task"),
    ],
)
def test_a_malformed_tf_config_is_refused(monkeypatch, settings, fault):
    monkeypatch.setenv("TF_CONFIG", settings if isinstance(settings, str) else json.dumps(settings))
    with pytest.raises(InputError, match=f"TF_CONFIG .*{fault}.*; unset it"):
        hosts.join.__wrapped__(1, None, 0)
    monkeypatch.setenv("TF_CONFIG", "{}")
    assert hosts.join.__wrapped__(1, None, 0) is None
