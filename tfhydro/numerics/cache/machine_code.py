"""Carrying XLA's machine code between its own cache and the store.

XLA fails a run if it cannot write an entry, or reads a damaged one. So its cache is a folder in
this process's memory, and only checked entries are copied there.
"""

import atexit
import io
import os
import re
import threading
import zipfile

import tensorflow as tf

from tfhydro.numerics.cache import keys
from tfhydro.numerics.cache.store import Store, chosen

FOLDER = "ram://tfhydro"

_FLAGS = f"--tf_xla_persistent_cache_directory={FOLDER} --tf_xla_persistent_cache_device_types=CPU"
_PROGRAM = re.compile(rb"tfhydro_kernel_[0-9a-f]{32}")
_PAUSE = 2.0  # seconds between looks for new code

_lock = threading.Lock()
_homes: dict[str, tuple[Store, str]] = {}  # by program: where its code goes
_seen: set[str] = set()


def ask_xla() -> None:
    """Turn XLA's cache on, unless the user's flags choose one.

    TensorFlow reads its flags once, when it first lists devices. After that this does nothing.
    """
    flags = os.environ.get("TF_XLA_FLAGS")
    names_file = (flags or "").strip()[:1] not in ("", "-")
    if chosen() is None or names_file or "tf_xla_persistent_cache" in (flags or ""):
        return
    os.environ["TF_XLA_FLAGS"] = f"{flags or ''} {_FLAGS}"
    try:
        tf.config.list_physical_devices()
    finally:
        if flags is None:
            del os.environ["TF_XLA_FLAGS"]
        else:
            os.environ["TF_XLA_FLAGS"] = flags


def supply(program: str, store: Store) -> None:
    """Hand XLA the stored code of the program with this name, and keep any that it compiles."""
    key = program + keys.machine()
    with _lock:
        if not _homes:
            tf.io.gfile.makedirs(FOLDER)
            _start_collecting()
        _homes[program] = store, key
        for name, code in _unpack(store.get(key)).items():
            if name not in _seen:
                _seen.add(name)
                with tf.io.gfile.GFile(f"{FOLDER}/draft", "wb") as file:
                    file.write(code)
                tf.io.gfile.rename(f"{FOLDER}/draft", f"{FOLDER}/{name}", overwrite=True)


def collect() -> None:
    """Store what XLA has compiled since the last call."""
    with _lock:
        for name in tf.io.gfile.listdir(FOLDER):
            if name.endswith(".pb") and name not in _seen:
                _seen.add(name)
                with tf.io.gfile.GFile(f"{FOLDER}/{name}", "rb") as file:
                    code = file.read()
                if (program := _PROGRAM.search(code)) and program[0].decode() in _homes:
                    store, key = _homes[program[0].decode()]
                    store.put(key, _pack(_unpack(store.get(key)) | {name: code}))


def _start_collecting() -> None:
    """XLA compiles a kernel at its first run, and a job may be killed long after that."""
    leaving = threading.Event()

    def watch() -> None:
        while not leaving.wait(_PAUSE):
            collect()
        collect()

    thread = threading.Thread(target=watch, name="tfhydro cache", daemon=True)
    thread.start()
    atexit.register(thread.join)
    atexit.register(leaving.set)  # Exit handlers run in reverse.


def _pack(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, code in files.items():
            archive.writestr(name, code)
    return buffer.getvalue()


def _unpack(data: bytes | None) -> dict[str, bytes]:
    if data is None:
        return {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
