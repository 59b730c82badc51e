"""A run folder: which files are ours, who may write them, and the record of each job."""

import contextlib
import dataclasses
import datetime
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import yaml

from tfhydro import __version__
from tfhydro.config.config import Config
from tfhydro.config.fields import upgraded
from tfhydro.config.yaml_file import read_yaml
from tfhydro.errors import InputError
from tfhydro.formats.files import (
    PARTIAL,
    RUN_FILES,
    PathLike,
    check_output,
    is_stream,
    make_folder,
    write_atomically,
)
from tfhydro.formats.logs import LOG_COLUMNS
from tfhydro.formats.version import FORMAT_VERSION
from tfhydro.storage import shelf
from tfhydro.storage.checkpoints import Checkpoints
from tfhydro.storage.journal import Journal, append_line
from tfhydro.storage.stored import Stored, encode
from tfhydro.units import RYDBERGS

_PACKAGES = ("tensorflow", "tensorflow-probability", "numpy", "scipy", "pyscf")


class Locked(InputError):
    """Another process is writing the folder."""


class RunFolder:
    """Creating one touches no file."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.checkpoints = Checkpoints(self.path)
        self.data = Journal(self.path / "data.txt", LOG_COLUMNS)
        self.pretraining = Journal(self.path / "pretrain.txt", ("epoch", "F_excess", "F_error"))
        self.result_file = self.path / "result.json"

    def options(self) -> dict[str, Any] | None:
        """The options of the run here, or None if there is none. Others' files are an error."""
        nearest = next(p for p in (self.path, *self.path.parents) if os.path.exists(p))
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, so {self.path} cannot be a run folder")
        for path in filter(is_stream, (self.path / name for name in RUN_FILES)):
            raise InputError(f"{path} is a pipe or a device, but a run reads its files back")
        file = self.path / "config.yaml"
        options = read_yaml(file) if os.path.exists(file) else {}
        if options.pop("format_version", None):
            return upgraded(options)
        if any(self.path.glob("epoch_*.pkl")):
            raise InputError(
                f"{self.path} is a folder of the JAX program, and is never written to; "
                "continue it with --restore_path, and another --out"
            )
        for path in (*(self.path / name for name in RUN_FILES), *self.checkpoints.paths()):
            if os.path.exists(path):
                raise InputError(f"{path} belongs to no tfhydro run; choose another folder")
        return None

    def result(self) -> dict[str, Any] | None:
        """The final evaluation of the latest weights, if it has been made."""
        try:
            content = json.loads(self.result_file.read_text("utf-8-sig"))
        except (OSError, ValueError):
            return None
        return content if isinstance(content, dict) else None

    def free_energies(self, step: int, known: Iterable[str] = ()) -> list[float]:
        """The f of data.txt up to `step`, in Ha/atom. It is F less a constant."""
        rows = self.data.rows(known)
        with contextlib.suppress(ValueError):  # A damaged log shows no trend.
            return [float(rows[i].split()[1]) / RYDBERGS for i in sorted(rows) if i <= step]
        return []

    def version(self) -> list[tuple[str, int]]:
        """A value that changes whenever a checkpoint is written."""
        return [(path.name, path.stat().st_mtime_ns) for path in self.checkpoints.paths()]

    def check_free(self) -> None:
        if (self.path / ".lock").exists():
            with self.locked():
                pass

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer.

        With flock, the system drops the lock of a killed process. Without it the file itself is
        the lock, and only a job on the same machine can tell that its holder is gone.
        """
        make_folder(self.path)
        for name in RUN_FILES:
            check_output(self.path / name)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0.2)  # Outlasts another process's check_free().
        except filelock.Timeout:
            raise Locked(
                f"{self.path} is locked: another run is writing it. If that job is gone, "
                f"as after a kill on a file system without flock, delete {lock.lock_file}"
            ) from None
        except OSError as error:
            raise InputError(f"cannot lock {self.path}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def clear(self) -> None:
        """Delete our own files and no others; config.yaml last, since it marks them as ours."""
        events = self.path.glob("tensorboard/events.out.tfevents.*.tfhydro*")
        kept = self.path.glob(f"{shelf.FOLDER}/{'[0-9a-f]' * 16}-*.npz")
        named = (self.path / name for name in RUN_FILES)
        for path in (*self.checkpoints.paths(), self.checkpoints.best, *events, *kept, *named):
            path.unlink(missing_ok=True)

    def record(self, config: Config, step: int, devices: list[str]) -> None:
        """Write config.yaml, and add this job's options, versions and devices to jobs.jsonl."""
        options = {"format_version": FORMAT_VERSION, **config.to_dict()}
        text = yaml.safe_dump(options, sort_keys=False, default_flow_style=None, allow_unicode=True)
        write_atomically(self.path / "config.yaml", text.encode())
        make_folder(self.checkpoints.folder)
        for partial in self.checkpoints.folder.glob(f".*.pkl{PARTIAL}"):
            partial.unlink()
        versions = {"tfhydro": __version__, "python": platform.python_version()}
        for name in _PACKAGES:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
        job = {
            "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "step": step,
            "platform": platform.platform(),
            "versions": versions,
            "devices": devices,
            "config": options,
        }
        self.append("jobs.jsonl", job)

    def append(self, name: str, record: dict[str, Any]) -> None:
        """Add a line to one of the JSON logs, also after a line that a crash cut short."""
        log = self.path / name
        cut_short = log.exists() and log.read_bytes()[-1:] not in (b"", b"\n")
        append_line(log, "\n" * cut_short + json.dumps(record))

    def save(self, stored: Stored, keep: int) -> None:
        """A checkpoint and weights.pkl. A result of earlier weights would now mislead."""
        result = self.result() or {}
        where = (stored.step, stored.progress["pretrained"])
        if (result.get("step"), result.get("pretrained")) != where:
            self.result_file.unlink(missing_ok=True)
        self.checkpoints.save(stored, keep)
        weights = dataclasses.replace(stored, carry={}, progress={})
        write_atomically(self.path / "weights.pkl", encode(weights))
