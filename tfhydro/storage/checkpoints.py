"""A run's checkpoints/: the latest few steps, and the best one that validation found."""

import re
import warnings
from pathlib import Path

from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.formats.files import read_bytes, write_atomically
from tfhydro.formats.version import NewerFormat
from tfhydro.storage import pickles
from tfhydro.storage.stored import MAX_CHECKPOINT_BYTES, Stored, decode, encode

NAME = re.compile(r"(pretrain|step)_(\d+)\.pkl")


def read_checkpoint(path: Path) -> Stored:
    return decode(pickles.loads(read_bytes(path, MAX_CHECKPOINT_BYTES), str(path)), str(path))


class Checkpoints:
    """Files pretrain_NNNNNN.pkl, then step_NNNNNN.pkl, and best.pkl."""

    def __init__(self, run: Path) -> None:
        self.folder = run / "checkpoints"
        self.best = self.folder / "best.pkl"

    def paths(self) -> list[Path]:
        """Oldest first."""
        found = [path for path in self.folder.glob("*.pkl") if NAME.fullmatch(path.name)]
        return sorted(found, key=_order)

    def latest(self) -> Stored | None:
        """The newest whole checkpoint, with a warning for each damaged one that is passed over."""
        damage = []
        for path in reversed(self.paths()):
            try:
                stored = read_checkpoint(path)
            except NewerFormat:
                raise
            except InputError as error:
                damage.append(str(error))
                continue
            for cause in damage:
                warnings.warn(f"{cause}; falling back to {path.name}", TfhydroWarning, stacklevel=2)
            return stored
        if damage:
            raise InputError(f"no checkpoint can be read: {damage[0]}")
        return None

    def find(self, step: int | str) -> Path:
        """The file of a step's checkpoint, or of the "best"."""
        if step == "best":
            if not self.best.exists():
                raise InputError(f"{self.folder} has no best checkpoint: the run had no validation")
            return self.best
        kept = {_order(path)[1]: path for path in self.paths() if _order(path)[0]}
        if not str(step).isdecimal() or int(step) not in kept:
            steps = ", ".join(map(str, kept)) or "none"
            raise InputError(f"{self.folder} has no step {step!r}; the steps kept are: {steps}")
        return kept[int(step)]

    def save(self, stored: Stored, keep: int) -> None:
        """Write first and prune afterwards, so that there is always a whole checkpoint."""
        if stored.progress["phase"] == "pretrain":
            new = self.folder / f"pretrain_{stored.progress['pretrained']:06d}.pkl"
        else:
            new = self.folder / f"step_{stored.step:06d}.pkl"
        write_atomically(new, encode(stored))
        paths = self.paths()
        end = paths.index(new) + 1
        # Any that are later than the new one were passed over as damaged.
        for path in paths[:end][:-keep] + paths[end:]:
            path.unlink()


def _order(path: Path) -> tuple[bool, int]:
    phase, number = path.stem.split("_")
    return phase == "step", int(number)
