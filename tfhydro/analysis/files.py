"""Reading and writing files, with failures reported as bad input."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfhydro.errors import InputError

__all__: list[str] = []

PathLike = str | os.PathLike[str]


def read_text(path: Path, *, max_megabytes: int) -> str:
    """The text of a UTF-8 file no larger than the limit."""
    try:
        if path.stat().st_size > max_megabytes * 2**20:
            raise InputError(f"{path} is larger than the limit of {max_megabytes} MB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (CSV UTF-8)") from error
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name that becomes `path` once written, so a failure leaves the old file."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def refuse_overwriting(out: Path, inputs: list[Path]) -> None:
    """Raises if `out` is one of the inputs, or a file that a run keeps."""
    if not out.is_file():
        return
    if any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"--out {out} is also an input: choose another name")
    if out.name in ("config.yaml", "data.txt", "result.json", "weights.pkl"):
        raise InputError(f"--out {out} belongs to a run: choose another name")
