"""Reading users' text files, and writing files so that a kill never leaves half of one."""

import os
from pathlib import Path
from typing import Any

import yaml

from tfhydro.errors import InputError, RunError

PathLike = str | os.PathLike[str]
MAX_YAML_BYTES = 2**18
PARTIAL = ".partial"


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
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_yaml(path: PathLike) -> dict[str, Any]:
    """A YAML file's top-level mapping. A key that is given twice is an error."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        _check_node(yaml.compose(text, yaml.SafeLoader), path, [0])
        content = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold 'option: value' lines")
    return {str(key): value for key, value in content.items()}


def _check_node(node: yaml.Node | None, path: PathLike, visited: list[int]) -> None:
    visited[0] += 1
    if visited[0] > 20000:  # Aliases let a short file expand without bound.
        raise InputError(f"{path} is past the limit of 20000 values")
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, child in node.value:
            _check_node(key, path, visited)
            if (name := str(key.value)) in seen:
                raise InputError(f"{path}, line {key.start_mark.line + 1}: {name} is given twice")
            seen.add(name)
            _check_node(child, path, visited)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            _check_node(child, path, visited)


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


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {path} as a folder: {error.strerror}") from None
    if not os.access(path, os.W_OK):
        raise InputError(f"cannot write in {path}: permission denied")
