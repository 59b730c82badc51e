"""Make the shipped table: a run of `train --preset eos` for each point, and the size correction.

It resumes, and keeps each row and its weights in weights/eos/ as it ends. The preset starts from
the nearest of those, so a row's command repeats it within its errors. A row is left out if one of
its run's checks warns, and computed again if its command has changed.

To move a long run to another machine, commit its folder in scripts/unfinished/, go on with
`--runs scripts/unfinished`, and delete the folder once its row is kept.
"""

import argparse
import dataclasses
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from kept_rows import EOS_INDEX, keep, name_of, rows_of

from tfhydro.analysis.rows.finite_size import in_bulk
from tfhydro.analysis.rows.row import Row
from tfhydro.analysis.rows.sources import SHIPPED
from tfhydro.analysis.rows.table import EosTable
from tfhydro.results.result import Result

ISOCHORES = {
    1.9: (8000, 10000, 15000, 31250, 125000, 62500, 6000, 250000, 20000, 12000, 45000, 500000),
    1.65: (8000, 15000, 31250, 125000, 5000, 10000, 20000, 62500, 500000),
    2.2: (10000, 31250, 125000, 15000, 8000, 20000, 62500, 250000),
    1.4: (10000, 31250, 125000, 5000, 15000, 62500, 500000),
    2.05: (8000, 12000, 20000, 45000, 10000, 15000),
    1.78: (6000, 8000, 12000, 20000, 45000, 10000, 15000),
    1.2: (5000, 10000, 20000, 62500, 250000, 500000),
    1.0: (5000, 10000, 20000, 62500, 250000),
    0.8: (5000, 15000, 31250, 125000, 500000),
    2.55: (62500, 125000, 250000),
    3.0: (62500, 125000),
}
"""The temperatures at each rs, the most needed first."""
LARGE = [(1.9, T) for T in (8000, 10000, 15000, 31250)] + [(1.65, 8000), (1.4, 31250), (1.0, 10000)]
"""These also have a cell of 54 atoms."""
LARGEST = (1.9, 15000), (1.9, 10000)
"""And these one of 128, which takes about eight hours of one core."""
DEGENERATE = (1.0, 62500), (0.8, 125000), (1.2, 62500)
HOT = (1.9, 125000), (1.65, 125000), (1.4, 125000), (1.65, 62500)
"""Both also have one of 32: the first for the shells of 14 atoms, and these to check the size."""
STATES = {
    (32, 1.9, 8000): 12288,
    (54, 1.9, 8000): 9216,
    (32, 1.9, 10000): 3072,
    (54, 1.9, 10000): 4608,
    (128, 1.9, 10000): 1536,
    (54, 1.9, 15000): 4608,
    (128, 1.9, 15000): 1536,
    (32, 1.9, 31250): 3072,
    (54, 1.9, 31250): 1536,
    (14, 1.9, 125000): 6144,
    (32, 1.9, 125000): 3840,
}
"""More than the preset's, where two cells are compared closely or the Hugoniot turns."""


class Point(NamedTuple):
    """One row."""

    n: int
    rs: float
    T: float

    @property
    def name(self) -> str:
        return name_of(*self, "eos")

    @property
    def weights(self) -> Path:
        return EOS_INDEX.with_name(f"{self.name}.pkl")

    @property
    def command(self) -> str:
        """The seed differs from point to point, so that their errors are independent."""
        seed = round(self.T + 100 * self.rs) + self.n
        more = f" --states {STATES[self]}" if self in STATES else ""
        at = f"--n {self.n} --rs {self.rs:g} --T {self.T:g}"
        return f"tfhydro train --preset eos {at} --seed {seed}{more}"


POINTS = [Point(32 if T < 62500 else 14, rs, T) for rs, each in ISOCHORES.items() for T in each]
POINTS += [Point(54, *at) for at in LARGE] + [Point(32, *at) for at in DEGENERATE + HOT]
POINTS += [Point(14, 1.9, 31250)] + [Point(128, *at) for at in LARGEST]


def compute(point: Point, runs: Path) -> Row:
    """A resumed run states no minutes, since its earlier jobs' are unknown."""
    run = runs / point.name
    words = [*point.command.split(), "--out", str(run)]
    resumed, start = run.exists(), time.monotonic()
    output = subprocess.check_output([sys.executable, "-m", *words, "--json"])
    minutes = "" if resumed else f"{(time.monotonic() - start) / 60:.1f}"
    result = Result.from_dict(json.loads(output))
    return Row.from_result(result, name=point.name, command=point.command, minutes=minutes)


def for_users(row: Row) -> Row:
    """Without warnings that say nothing of its values: the rows are what validates a region, an
    update that was undone left no trace in the weights, and the cost is paid."""
    idle = "outside the validated region", "the last update was undone", "time a step with"
    said = tuple(text for text in row.warnings if not any(words in text for words in idle))
    return dataclasses.replace(row, warnings=said)


def main() -> None:
    by_name = {point.name: point for point in POINTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(by_name), help="by default, all points")
    parser.add_argument("--runs", type=Path, default=Path("run"), help="holds the run folders")
    parser.add_argument(
        "--part", nargs=2, type=int, default=(1, 1), metavar=("I", "N"), help="the Ith of N shares"
    )
    args = parser.parse_args()
    part, parts = args.part
    if unknown := set(args.names) - set(by_name):
        parser.error(f"the table has no point {min(unknown)}")
    if not 1 <= part <= parts:
        parser.error("--part needs 1 <= I <= N")
    for name in args.names[part - 1 :: parts]:
        point, kept = by_name[name], rows_of(EOS_INDEX).get(name)
        if not kept or kept.command != point.command or not point.weights.exists():
            row = compute(point, args.runs)
            if said := for_users(row).warnings:
                print(f"{name} is left out: {'; '.join(said)}", file=sys.stderr)
                continue
            shutil.copy(args.runs / name / "weights.pkl", point.weights)
            keep(row, EOS_INDEX)
    rows = map(for_users, rows_of(EOS_INDEX).values())
    EosTable(tuple(map(in_bulk, sorted(rows, key=lambda row: (row.n, row.point))))).write(SHIPPED)


if __name__ == "__main__":
    main()
