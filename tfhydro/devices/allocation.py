"""The cores, memory and GPUs that this job was given, which may be fewer than the machine's."""

import contextlib
import ctypes
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """The cores that the process may run on, or its control group's quota if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([count or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def host_memory() -> int:
    """The bytes of the machine, or its control group's limit if that is less."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits)])


def gpu_memories() -> list[int]:
    """The bytes of each GPU that NVIDIA's driver shows this process; none without a driver.

    The driver obeys CUDA_VISIBLE_DEVICES, and numbers the cards as it does for TensorFlow.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, card, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(count)):  # zero is success
        return []
    found = []
    for index in range(count.value):
        if driver.cuDeviceGet(ctypes.pointer(card), index):
            return []
        if driver.cuDeviceTotalMem_v2(ctypes.pointer(size), card):
            return []
        found.append(size.value)
    return found


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for the process's control group and each one above it.

    Version 2 of control groups has no name for its controller. It writes "max" for no limit, and
    version 1 writes -1.
    """
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (_CGROUPS / controller / each for each in (group, *group.parents)):
            with contextlib.suppress(OSError):
                words = " ".join((folder / name).read_text() for name in names).split()
                if all(map(str.isdigit, words)):
                    yield list(map(int, words))
