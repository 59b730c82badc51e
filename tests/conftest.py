import atexit
import os
import shutil
import tempfile

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The two workers have a core each.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Most of the tests' time is compilation, so LLVM is asked to work less hard.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 "
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer,"
    "xla_cpu_disable_new_fusion_emitters",
)
# One fresh cache of kernels, which the workers and their subprocesses inherit.
if "TFHYDRO_CACHE" not in os.environ:
    os.environ["TFHYDRO_CACHE"] = tempfile.mkdtemp(prefix="tfhydro-cache-")
    atexit.register(shutil.rmtree, os.environ["TFHYDRO_CACHE"], ignore_errors=True)

import pytest
import tensorflow as tf
from hypothesis import settings

from tfhydro.cli.main import main
from tfhydro.devices.runtime import prepare_process

prepare_process()
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 3
)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and len(tf.config.list_physical_devices("GPU")) < 2:
        pytest.skip("needs two GPUs")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, checks its status and returns its output."""
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def reference():
    """One compiled model, its first weights, and the rows of three steps on one CPU."""
    import small

    return small.Reference()
