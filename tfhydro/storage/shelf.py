"""The correlated states of a run, and what was measured on them, as plain arrays."""

import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tfhydro import __version__
from tfhydro.errors import InputError, RunError, warn
from tfhydro.formats.files import make_folder, write_atomically

FOLDER = "correlated"


class FileShelf(dict[str, dict[str, Any]]):
    """Named sets of arrays, which are also kept in a run folder.

    A file's name starts with a digest of the `owner`: all that its contents depend on. So work on
    other weights or options, or by another release, is neither taken for this one's nor replaced.
    """

    def __init__(self, run: Path, owner: Any, writes: bool) -> None:
        self._folder, self._writes = run / FOLDER, writes
        self._digest = hashlib.sha256(repr((__version__, owner)).encode()).hexdigest()[:16]
        for path in self._folder.glob(f"{self._digest}-*.npz"):
            try:
                with np.load(path, allow_pickle=False) as arrays:
                    super().__setitem__(path.stem.partition("-")[2], dict(arrays))
            except (OSError, ValueError, EOFError, zipfile.BadZipFile):
                warn(f"{path} is damaged, so that work is done again")

    def __setitem__(self, name: str, arrays: dict[str, Any]) -> None:
        super().__setitem__(name, arrays)
        if not self._writes:
            return
        np.savez(data := io.BytesIO(), **arrays)
        try:
            make_folder(self._folder)
            write_atomically(self._folder / f"{self._digest}-{name}.npz", data.getvalue())
        except (OSError, InputError, RunError) as error:
            self._writes = False
            warn(f"the correlated states are not being kept with the run: {error}")
