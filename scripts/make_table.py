"""Add the second-order term to the models of weights/index.csv, and write the shipped table.

It resumes: a model that has the term is passed over. Names on the command line limit it to those.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

from tfhydro.analysis import eos
from tfhydro.analysis.reading import read_table
from tfhydro.analysis.results import Result
from tfhydro.analysis.sources import SHIPPED
from tfhydro.analysis.table import EosTable, Row

INDEX = Path(__file__).parents[1] / "weights/index.csv"
TWIST = "0.25 0.25 0.25"


def with_term(row: Row, samples: int) -> Row:
    """The seed differs from point to point, so that their errors are independent."""
    options = f"--second_order --samples {samples} --seed {round(row.T + 100 * row.rs)}"
    command = f"tfhydro evaluate {row.labels['name']} {options}"
    output = subprocess.check_output([sys.executable, "-m", *command.split(), "--json"])
    result = Result.from_dict(json.loads(output))
    print(row.labels["name"], json.dumps(result.to_dict()["second_order"]), flush=True)
    found = {k: v for k, v in Row.from_result(result).labels.items() if k.startswith("second")}
    return dataclasses.replace(row, labels=row.labels | found | {"second_order_command": command})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--samples", type=int, default=1024, help="eight for each state")
    args = parser.parse_args()
    for i, row in enumerate(read_table(INDEX)):
        wanted = (
            row.labels["name"] in args.names if args.names else (row.n, row.twist) == (14, TWIST)
        )
        if wanted and not row.labels.get("second_order_F"):
            done, rows = with_term(row, args.samples), read_table(INDEX)
            EosTable((*rows[:i], done, *rows[i + 1 :])).write(INDEX)
    eos(INDEX, n=14, select={"twist": TWIST}, finite_size=True).write(SHIPPED)


if __name__ == "__main__":
    main()
