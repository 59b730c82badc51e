"""Read one snapshot of hydrogen nuclei in a cubic cell from an extended XYZ file."""

import io
import math
import os
import re
import warnings

import numpy as np

from tfhydro import units
from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.formats.files import read_text

MAX_BYTES = 64 * 2**20
MAX_ATOMS = 256
COINCIDENT = 1e-4
"""Nuclei closer than this, in bohr, are taken for one nucleus listed twice."""


def read_xyz(source: str | os.PathLike[str]) -> tuple[np.ndarray, float]:
    """Positions [n, 3] in bohr, wrapped into the cell, and rs. The file is in Å.

    `FILE@k` picks frame k of a trajectory; without it the last one is read, as in ASE.
    """
    import ase.io

    path, frame = os.fspath(source), None
    if not os.path.exists(path) and (match := re.fullmatch(r"(.+)@(-?\d+)", path)):
        path, frame = match[1], int(match[2])
    lines = [line.strip() for line in read_text(path, MAX_BYTES).splitlines() if line.strip()]
    if not lines or not lines[0].isdigit():
        raise InputError(f"{path} is not an XYZ file: its first line must be the number of atoms")
    if len(lines[0]) > 9 or int(lines[0]) > MAX_ATOMS:
        raise InputError(f"{path} has {lines[0]:.20} atoms; the limit is {MAX_ATOMS}")
    if len(lines) < 2 or "lattice" not in lines[1].lower():
        raise InputError(f'{path} has no cell: put Lattice="L 0 0 0 L 0 0 0 L" (Å) on line 2')
    frames = len(lines) // (int(lines[0]) + 2)
    if frames < 2 and len(lines) != int(lines[0]) + 2:
        raise InputError(f"{path} announces {lines[0]} atoms but lists {len(lines) - 2}")
    if frame is None and frames > 1:
        message = f"{path} has {frames} frames; using the last ({path}@0 picks the first)"
        warnings.warn(message, TfhydroWarning, stacklevel=2)
    if frame is not None and not -frames <= frame < frames:
        raise InputError(f"{path} has {frames} frames, so there is no frame {frame}")
    text = re.sub(r"(?im)^[DH]\d*(?=\s)", "H", "\n".join(lines) + "\n")
    text = re.sub(r"(?i)\blattice\s*=\s*", "Lattice=", text)
    try:
        atoms = ase.io.read(io.StringIO(text), -1 if frame is None else frame, format="extxyz")
    except Exception as error:  # ASE signals a malformed file with many unrelated types.
        raise InputError(f"{path} is not a valid extended XYZ file: {error!s:.200}") from None
    assert not isinstance(atoms, list)
    if others := sorted(set(atoms.get_chemical_symbols()) - {"H"}):
        raise InputError(f"{path} holds another element ({', '.join(others)}); only H and D work")
    return _in_cube(path, atoms.positions / units.ANGSTROM, atoms.cell.array / units.ANGSTROM)


def _in_cube(path: str, positions: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, float]:
    n = len(positions)
    if not (np.isfinite(positions).all() and np.isfinite(cell).all()):
        raise InputError(f"{path} holds a number that is not finite")
    if n == 0 or n % 2:
        raise InputError(f"{path} has {n} atoms; n must be even and at least 2")
    side = abs(float(np.linalg.det(cell))) ** (1 / 3)
    if not cell.any():
        raise InputError(f"{path} has no cell: its Lattice is zero")
    if side == 0 or not np.allclose(cell @ cell.T / side**2, np.eye(3), rtol=0, atol=1e-5):
        raise InputError(f"{path} has a non-cubic cell; only cubes are supported")
    nuclei = positions @ np.linalg.inv(cell) % 1.0 * side
    check_distinct(nuclei, side, path)
    return nuclei, side / (4 * math.pi * n / 3) ** (1 / 3)


def check_distinct(nuclei: np.ndarray, side: float, where: str) -> None:
    """Refuse two nuclei [n, 3] on one spot of the periodic cube (lengths in bohr)."""
    d = nuclei[:, None] - nuclei[None]
    distance = np.linalg.norm(d - side * np.round(d / side), axis=-1)
    for i, j in np.argwhere(np.triu(distance < COINCIDENT, 1))[:1]:
        raise InputError(f"{where}: nuclei {i + 1} and {j + 1} coincide in the periodic cell")
