"""The cache of kernels never fails a run or changes a result."""

import errno
import json
import os
import shutil
import stat
import subprocess
import sys
import threading
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from tfhydro.devices import runtime
from tfhydro.numerics import kernels
from tfhydro.numerics.cache import keys, machine_code
from tfhydro.numerics.cache.store import Store, chosen
from tfhydro.numerics.forms import Part, split

X = tf.constant(np.arange(6.0).reshape(2, 3))
TRACES = []


class Pair(NamedTuple):
    sine: tf.Tensor
    rest: dict


class Wave(Part):
    def __init__(self, length, shift=0.5):
        self.length, self.shift = tf.constant(length, tf.float64), shift


class UsersWave(Wave):
    pass


def toy(wave, x):
    TRACES.append(x.shape)
    return Pair(tf.sin(x / wave.length + wave.shift), {"z": [x[:0]], "a": tf.argmax(x)})


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs `toy` as a new process would if it were the package's; returns whether it was traced."""
    monkeypatch.setitem(sys.modules, "tfhydro.toy", sys.modules[__name__])
    for own in (Pair, Wave, toy):
        monkeypatch.setattr(own, "__module__", "tfhydro.toy")
    monkeypatch.setattr(keys, "PACKAGE", tmp_path / "source")
    monkeypatch.setenv("TFHYDRO_CACHE", str(tmp_path / "cache"))
    write_source("first")
    fresh = kernels._kernel.__wrapped__
    monkeypatch.setattr(kernels, "_kernel", fresh)

    def run(wave=None):
        wave = wave or Wave(2.0)
        TRACES.clear()
        result = kernels.compiled(toy)(wave, X)
        machine_code.collect()
        assert type(result) is Pair and result.rest["z"][0].shape == (0, 3)
        np.testing.assert_array_equal(result.rest["a"], [1, 1, 1])
        expected = np.sin(X.numpy() / wave.length.numpy() + wave.shift)
        np.testing.assert_allclose(result.sine, expected, rtol=1e-14)
        return bool(TRACES)

    yield run
    keys.source.cache_clear()


def write_source(text, modified=0):
    keys.PACKAGE.mkdir(exist_ok=True)
    (keys.PACKAGE / "toy.py").write_text(text)
    os.utime(keys.PACKAGE / "toy.py", None if modified is None else (modified, modified))
    keys.source.cache_clear()


def entries():
    return sorted(chosen().folder.iterdir())


def test_a_kernel_is_traced_once_for_each_form(start):
    assert start() and not start() and not start(Wave(3.0))
    assert start(Wave(2.0, shift=0.25))
    modes = {stat.S_IMODE(path.stat().st_mode) for path in entries()}
    assert modes == {0o600} and stat.S_IMODE(chosen().folder.stat().st_mode) == 0o700


def test_forms_that_python_calls_equal_have_their_own_keys():
    values = [1, 1.0, True, "1", np.float32(1), np.ones(1), np.ones(1, int), (1,), [1], 0.0, -0.0]
    assert len({json.dumps(keys.describe(split(x, []))) for x in values}) == len(values)


@pytest.mark.parametrize("foreign", [UsersWave(2.0), lambda: 0, np.sin, object()])
def test_others_classes_and_functions_have_no_key(foreign):
    with pytest.raises(keys.Foreign):
        keys.describe(split((1, foreign), []))


def test_nothing_is_kept_for_a_users_class_a_gpu_or_when_off(start, tmp_path, monkeypatch):
    assert start(UsersWave(2.0)) and start(UsersWave(2.0))
    with monkeypatch.context() as patch:
        gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
        patch.setattr(tf.config, "get_visible_devices", lambda: [gpu])
        assert start() and start()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFHYDRO_CACHE", "off")
    assert start() and start()
    assert os.listdir(tmp_path) == ["source"]


@pytest.mark.parametrize("gpu", [False, True])
def test_without_the_cache_a_kernel_is_a_plain_compiled_function(start, monkeypatch, gpu):
    if gpu:
        device = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda: [device])
    else:
        monkeypatch.setenv("TFHYDRO_CACHE", "off")
    # That module holds the cache's private calls, and now cannot even be imported.
    monkeypatch.setitem(sys.modules, "tfhydro.numerics.cache.programs", None)
    monkeypatch.delattr("tfhydro.numerics.cache.programs", raising=False)
    assert start()
    tensors = []
    kernel = kernels._kernel(toy, split((Wave(2.0), X), tensors)).get_concrete_function(*tensors)
    assert kernel.function_def.attr["_XlaMustCompile"].b
    assert "Sin" in {op.type for op in kernel.graph.get_operations()}


@pytest.mark.parametrize("wave", [Wave(2.0), UsersWave(2.0)])
def test_a_kernel_refuses_to_be_differentiated(start, wave):
    start(wave)

    def gradient():
        with tf.GradientTape() as tape:
            tape.watch(x := tf.identity(X))
            sine = kernels.compiled(toy)(wave, x).sine
        return tape.gradient(sine, x)

    for run in (gradient, tf.function(gradient, autograph=False)):
        with pytest.raises(LookupError, match="cannot be differentiated"):
            run()


def test_a_stored_kernel_runs_where_it_is_placed(start):
    start()

    @tf.function(autograph=False)
    def placed(x):
        with tf.device("CPU:2"):
            return kernels.compiled(toy)(Wave(2.0), x).sine

    assert placed(X).backing_device.endswith("CPU:2") and len(TRACES) == 1


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:]]
)
def test_damaged_entries_are_replaced(start, damage):
    start()
    for path in entries():
        path.write_bytes(damage(path.read_bytes()))
    assert start() and not start()


def test_edited_source_and_other_versions_miss(start, monkeypatch):
    start()
    write_source("second")
    assert start() and not start()
    monkeypatch.setattr(tf, "__version__", "2.99.0")
    keys.source.cache_clear()
    assert start() and not start()
    # Edited while running: what was imported is not what would be hashed.
    write_source("third", modified=None)
    before = entries()
    assert start() and start() and entries() == before


def test_machine_code_is_filed_by_processor_flags_and_threads(tmp_path, monkeypatch):
    def on(name, text):
        monkeypatch.setattr(keys, "_CPU_INFO", tmp_path / name)
        keys._CPU_INFO.write_text(text)
        return keys.machine()

    found = [on("a", "cpu MHz : 1\nflags : avx2 avx512f\n"), on("b", "cpu MHz : 1\nflags : avx2\n")]
    assert on("c", "cpu MHz : 2\nflags : avx2\n") == found[-1]
    for name in ("XLA_FLAGS", "TF_XLA_FLAGS", "TF_NUM_INTRAOP_THREADS"):
        monkeypatch.setenv(name, "other")
        found.append(keys.machine())
    assert len(set(found)) == 5


@pytest.mark.parametrize(
    ("own", "added"),
    [("--tf_xla_auto_jit=0", True), ("--tf_xla_persistent_cache_directory=x", False), ("a", False)],
)
def test_a_users_flags_are_kept(start, monkeypatch, own, added):
    read = []
    monkeypatch.setenv("TF_XLA_FLAGS", own)
    monkeypatch.setattr(
        tf.config, "list_physical_devices", lambda: read.append(os.environ["TF_XLA_FLAGS"])
    )
    machine_code.ask_xla()
    assert os.environ["TF_XLA_FLAGS"] == own
    assert [flags.startswith(f"{own} --tf_xla_persistent") for flags in read] == [True] * added


@pytest.mark.parametrize("own", [None, "", "--xla_dump_to=x"])
def test_the_quick_emitters_are_chosen_unless_the_user_has_flags(monkeypatch, own):
    monkeypatch.setattr(os, "environ", {} if own is None else {"XLA_FLAGS": own})
    monkeypatch.setattr(runtime, "ask_xla", lambda: None)
    runtime.prepare_gpus()
    flags = os.environ["XLA_FLAGS"]
    assert flags.endswith("disable_new_fusion_emitters") if own is None else flags == own


@pytest.mark.parametrize("own", [{}, {"TF_CPU_ALLOCATOR_USE_BFC": "false"}])
def test_memory_is_reused_unless_the_user_has_said_otherwise(monkeypatch, own):
    monkeypatch.setattr(os, "environ", dict(own))
    monkeypatch.setattr(runtime, "ask_xla", lambda: None)
    runtime.prepare_gpus()
    assert os.environ["TF_CPU_ALLOCATOR_USE_BFC"] == ("false" if own else "true")
    assert int(os.environ["TF_CPU_BFC_MEM_LIMIT_IN_MB"]) > 2**16


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_a_read_only_or_full_disk_still_serves(start, monkeypatch, caplog, code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    start()
    before = entries()
    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    assert not start() and start(Wave(2.0, 0.1)) and start(Wave(2.0, 0.1))
    assert entries() == before and caplog.text.count(os.strerror(code)) == 1


@pytest.mark.parametrize("fault", ["another user's", "not private", "link", "file"])
def test_an_unsafe_folder_is_neither_read_nor_written(start, tmp_path, monkeypatch, caplog, fault):
    start()
    folder = chosen().folder
    if fault == "another user's":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    elif fault == "not private":
        folder.chmod(0o770)
    else:
        moved = folder.rename(tmp_path / "moved")
        folder.symlink_to(moved) if fault == "link" else folder.touch()
        folder = moved
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert start() and start() and caplog.text.count("are not being kept") == 1
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a link away")
def test_only_ones_own_links_are_followed(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    store = Store(tmp_path / "link" / "cache")
    store.put("key", b"data")
    assert store.get("key") == b"data"
    os.lchown(tmp_path / "link", 1, 1)
    assert store.get("key") is None


def test_the_least_recently_used_entry_goes_and_no_other_file(tmp_path):
    store = Store(tmp_path, limit=3500)
    for key in "abc":
        store.put(key, bytes(1000))
        for path in store.folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
    others = [tmp_path / f"{'0' * 64}.kernel", store.folder / "mine.kernel"]
    for path in others:
        path.write_bytes(bytes(9000))
    store.get("a")
    store.put("d", bytes(1000))
    assert [key for key in "abcd" if store.get(key)] == ["a", "c", "d"]
    assert all(path.exists() for path in others)


def test_the_cache_is_on_by_default_in_the_users_own_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("TFHYDRO_CACHE")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    chosen().put("a", b"kept")
    assert chosen().get("a") == b"kept" and len(list(tmp_path.rglob("tfhydro/*/*.kernel"))) == 1


def test_writers_at_once_leave_whole_entries(tmp_path, caplog):
    seen = set()

    def job(data):
        store = Store(tmp_path, limit=150_000)
        for turn in range(40):
            store.put(str(turn % 3), data)
            seen.add(store.get(str(turn % 3)))

    contents = [b"a" * 60_000, b"b" * 70_000]
    jobs = [threading.Thread(target=job, args=[data]) for data in contents]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, jobs))
    assert seen - {None} == set(contents) and not caplog.text


JOB = """
import json, tensorflow as tf
from tfhydro import toy
from tfhydro.devices.runtime import configure
from tfhydro.numerics.cache import machine_code
configure()
stored, original = [], machine_code._pack
machine_code._pack = lambda files: stored.append(1) or original(files)
x = tf.reshape(tf.range(32.), [2, 4, 4])
y = tf.function(lambda x: tf.map_fn(toy.toy, x), autograph=False)(x)
machine_code.collect()
print(json.dumps([y.numpy().tobytes().hex(), len(toy.TRACES), len(stored)]))
"""
TOY = """
import tensorflow as tf
from tfhydro.numerics.kernels import compiled
TRACES = []
@compiled
def toy(x):
    TRACES.append(1)
    return tf.tanh(x @ x / 999)
"""


def test_a_later_process_neither_traces_nor_compiles(tmp_path):
    package = shutil.copytree(keys.PACKAGE, tmp_path / "tfhydro")
    (package / "toy.py").write_text(TOY)
    os.utime(package / "toy.py", (0, 0))
    settings = os.environ | {"TFHYDRO_CACHE": str(tmp_path / "cache")}

    def job():
        command = [sys.executable, "-c", JOB]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=settings))

    cold, warm = job(), job()
    assert cold[1:] == [1, 1] and warm == [cold[0], 0, 0]
