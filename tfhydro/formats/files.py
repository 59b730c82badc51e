"""Reading users' text files, and writing files so that a kill never leaves half of one."""

import io
import os
from collections.abc import Iterable
from pathlib import Path

from tfhydro.errors import InputError, RunError

PathLike = str | os.PathLike[str]
PARTIAL = ".partial"
RUN_FILES = (
    *("data.txt", "pretrain.txt", "validation.txt", "weights.pkl", "result.json", "jobs.jsonl"),
    *("second_order.jsonl", "config.yaml"),
)
_RUN_FOLDERS = ("checkpoints", "tensorboard")
_RUN_CONTENTS = (b"epoch ", b'{"', b"\x80", b"state_")
"""How logs, tracked metrics, pickles and state logs begin; these may lie anywhere."""


def read_bytes(path: PathLike, limit: int) -> bytes:
    """The file's content, refused unread if it is longer than `limit` bytes."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size or min(limit, 2**26)  # A pipe has none.
            if size > limit or len(data := file.read(size + 1)) > limit:
                raise InputError(f"{path} is past the size limit of {limit / 2**20:g} MiB")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return data


def read_text(path: PathLike, limit: int) -> str:
    """UTF-8 text, with every kind of line ending as "\\n"."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, limit)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def write_atomically(path: PathLike, data: bytes) -> None:
    """Afterwards, or after a crash at any moment, `path` is wholly old or wholly new."""
    target = Path(path)
    partial = target.with_name(f".{target.name}{PARTIAL}")
    try:
        with open(partial, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise RunError(f"cannot write {target}: {error.strerror}") from None


def check_output(path: PathLike) -> None:
    """Refuse, before any work is done, an output file that could not be written."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder; give a file name")
    make_folder(target.parent)


def write_output(path: PathLike, data: bytes) -> None:
    """Write a file whose name a user chose, making its folder if need be."""
    refuse_overwriting(path)
    check_output(path)
    write_atomically(path, data)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {path} as a folder: {error.strerror}") from None
    if not os.access(path, os.W_OK):
        raise InputError(f"cannot write in {path}: permission denied")


def refuse_overwriting(out: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Raise if `out` is one of the inputs, or a file that a run keeps or will write."""
    target = Path(os.path.realpath(out))
    exists = target.is_file()
    if exists and any(os.path.exists(path) and target.samefile(path) for path in inputs):
        raise InputError(f"--out {out} is also an input: choose another name")
    is_kept = target.name.lower() in (*RUN_FILES, ".lock") and _is_run(target.parent)
    is_kept |= target.parent.name in _RUN_FOLDERS and _is_run(target.parent.parent)
    if exists and os.access(target, os.R_OK):
        with open(target, "rb") as file:
            is_kept |= file.read(8).startswith(_RUN_CONTENTS)
    if is_kept:
        raise InputError(f"{out} belongs to a run: choose another name")


def _is_run(folder: Path) -> bool:
    return os.path.exists(folder / "config.yaml")
