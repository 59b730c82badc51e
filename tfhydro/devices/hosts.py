"""Joining several processes into one MultiWorkerMirroredStrategy."""

import contextlib
import functools
import json
import os
import socket
import time
from collections.abc import Iterator

import tensorflow as tf

from tfhydro.errors import InputError, RunError

PATIENCE = 300
"""Seconds that processes wait for each other to start."""


@functools.cache
def join(count: int, address: str | None, index: int) -> tf.distribute.Strategy | None:
    """The strategy over `count` hosts, or over those in TF_CONFIG; None for a lone process.

    The first host listens on `address` while the others report their own addresses.
    """
    if count > 1:
        cluster = tf.train.ClusterSpec({"worker": _meet(count, address or "", index)})
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            cluster, task_type="worker", task_id=index, rpc_layer="grpc"
        )
    elif os.environ.get("TF_CONFIG"):
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        try:
            if not resolver.cluster_spec().jobs:
                return None
        except (ValueError, TypeError) as error:
            raise InputError(f"TF_CONFIG does not describe a cluster: {error}") from error
    else:
        return None
    return tf.distribute.MultiWorkerMirroredStrategy(resolver)


@contextlib.contextmanager
def watching_hosts() -> Iterator[None]:
    """Turn the failure of a collective into one message."""
    try:
        yield
    except (tf.errors.UnavailableError, tf.errors.AbortedError) as error:
        raise RunError("another host stopped; the last checkpoint is whole") from error


def _meet(count: int, address: str, index: int) -> list[str]:
    """Every host's HOST:PORT, in order of index."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"num_hosts {count} needs server_addr HOST:PORT, not {address!r}")
    try:
        return _report(host, int(port), index) if index else _collect(host, int(port), count)
    except (OSError, ValueError) as error:
        raise RunError(f"the {count} hosts did not meet at {address}: {error}") from error


def _free_address(host: str) -> str:
    with socket.create_server((host, 0)) as probe:
        return f"{host}:{probe.getsockname()[1]}"


def _collect(host: str, port: int, count: int) -> list[str]:
    with socket.create_server((host, port)) as server, contextlib.ExitStack() as stack:
        server.settimeout(PATIENCE)
        addresses = {0: _free_address(host)}
        links = [stack.enter_context(server.accept()[0]) for _ in range(count - 1)]
        for link in links:
            link.settimeout(PATIENCE)
            index, address = json.loads(link.makefile().readline(1024))
            addresses[index] = address
        if sorted(addresses) != list(range(count)):
            raise InputError(f"host_idx must run from 0 to {count - 1}, not {sorted(addresses)}")
        ordered = [addresses[index] for index in range(count)]
        for link in links:
            link.sendall(json.dumps(ordered).encode() + b"\n")
        return ordered


def _report(host: str, port: int, index: int) -> list[str]:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            link = socket.create_connection((host, port), timeout=PATIENCE)
            break
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)
    with link:
        link.sendall(json.dumps([index, _free_address(link.getsockname()[0])]).encode() + b"\n")
        return list(json.loads(link.makefile().readline()))
