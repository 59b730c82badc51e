"""Snapshots of nuclei and electrons, and their files."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfhydro.analysis.results import Estimate
from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike, write_output
from tfhydro.units import ANGSTROM

__all__ = ["Samples", "read_samples", "write_samples"]

SAMPLE_SUFFIXES = (".npz", ".xyz", ".extxyz")
_ATTRIBUTES = ("twist", "T", "isotope", "energies")


class _Snapshots(NamedTuple):
    nuclei: np.ndarray
    """[count, n, 3] in bohr."""
    occupations: np.ndarray
    """[count, n] orbital indices, the n/2 up spins first."""
    electrons: np.ndarray
    """[count, n, 3] in bohr, the n/2 up spins first."""
    L: float
    """Side of the cube in bohr."""
    chain: np.ndarray
    """[count] labels. Snapshots with different labels are independent."""


class Samples(_Snapshots):
    """Snapshots in a periodic cube: the tuple (nuclei, occupations, electrons, L, chain).

    Positions are [count, n, 3] in bohr, with the n/2 up spins first. Snapshots read from XYZ have
    no electrons, and those of the electron gas no nuclei: [count, 0, 3].

    Four attributes are no part of the tuple, and are None where they are not known: `twist`,
    [count, 3] in 2π/L; `T` in K; `isotope`, "H" or "D"; and `energies`, which maps "free_energy"
    and "energy" to an `Estimate` of arrays [count] in Ha per cell.
    """

    twist: np.ndarray | None = None
    T: float | None = None
    isotope: str | None = None
    energies: dict[str, Estimate] | None = None

    def __new__(cls, *fields: Any, **named: Any) -> "Samples":
        attributes = {name: named.pop(name, None) for name in _ATTRIBUTES}
        samples = super().__new__(cls, *fields, **named)
        vars(samples).update(attributes)
        return samples

    def _replace(self, **changes: Any) -> "Samples":
        return Samples(**self._asdict() | vars(self) | changes)


def check_samples_path(path: PathLike) -> Path:
    """Refuses a name whose format is unknown; call it before drawing the samples."""
    path = Path(path)
    if path.suffix.lower() not in SAMPLE_SUFFIXES:
        raise InputError(f"{path}: a file of samples must end in {', '.join(SAMPLE_SUFFIXES)}")
    return path


def write_samples(samples: Samples, path: PathLike) -> None:
    """Saves everything as .npz in bohr, or the nuclei as extended XYZ (.xyz, .extxyz) in Å."""
    path = check_samples_path(path)
    if path.suffix.lower() == ".npz":
        archive = io.BytesIO()
        np.savez(archive, **samples._asdict())
        write_output(path, archive.getvalue())
        return
    import ase.io

    frames = [
        ase.Atoms(
            numbers=[1] * len(nuclei),
            positions=np.mod(nuclei, samples.L) * ANGSTROM,
            cell=[samples.L * ANGSTROM] * 3,
            pbc=True,
            info={"chain": int(chain)},
        )
        for nuclei, chain in zip(samples.nuclei, samples.chain, strict=True)
    ]
    text = io.StringIO()
    ase.io.write(text, frames, format="extxyz")
    write_output(path, text.getvalue().encode())


def read_samples(path: PathLike) -> Samples:
    """Reads a file of `write_samples`. XYZ frames with no `chain` label count as independent."""
    path = check_samples_path(path)
    if not path.is_file():
        raise InputError(f"cannot read {path}: no such file")
    try:
        return _checked(_read_npz(path) if path.suffix.lower() == ".npz" else _read_xyz(path))
    except (
        OSError,
        EOFError,
        ValueError,
        TypeError,
        LookupError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{path} is not a file of samples: {error}") from error


def _read_npz(path: Path) -> Samples:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an .npz archive, or was cut short")
    with np.load(path, allow_pickle=False) as stored:
        if missing := [name for name in Samples._fields if name not in stored]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        return Samples(
            nuclei=stored["nuclei"].astype(np.float64),
            occupations=stored["occupations"],
            electrons=stored["electrons"].astype(np.float64),
            L=float(stored["L"]),
            chain=stored["chain"],
        )


def _read_xyz(path: Path) -> Samples:
    import ase.io

    with path.open(encoding="utf-8-sig") as file:
        frames = list(ase.io.iread(file, index=":", format="extxyz"))
    if not frames:
        raise ValueError("it has no frames")
    side = frames[0].cell[0, 0]
    for number, frame in enumerate(frames, 1):
        if side <= 0 or not np.allclose(frame.cell[:], side * np.eye(3), atol=1e-6):
            raise ValueError(f'frame {number} needs the same cubic Lattice="..." as all others')
        if len(frame) != len(frames[0]):
            raise ValueError(f"frame {number} has another number of atoms than the first")
    count = len(frames)
    return Samples(
        nuclei=np.stack([frame.positions for frame in frames]) / ANGSTROM,
        occupations=np.zeros((count, 0), int),
        electrons=np.zeros((count, 0, 3)),
        L=float(side / ANGSTROM),
        chain=np.array([int(frame.info.get("chain", i)) for i, frame in enumerate(frames)]),
    )


def _checked(samples: Samples) -> Samples:
    nuclei, _, electrons, L, chain = samples
    if nuclei.ndim != 3 or nuclei.shape[2] != 3 or not nuclei.size:
        raise ValueError(f"nuclei has the shape {nuclei.shape}, not [count, n, 3]")
    if electrons.shape not in (nuclei.shape, (len(nuclei), 0, 3)):
        raise ValueError(f"electrons has the shape {electrons.shape}, nuclei {nuclei.shape}")
    if chain.shape != nuclei.shape[:1]:
        raise ValueError(f"chain has the shape {chain.shape}, for {len(nuclei)} snapshots")
    if not (0 < L < np.inf and np.isfinite(nuclei).all() and np.isfinite(electrons).all()):
        raise ValueError("L must be positive and all positions finite")
    return samples
