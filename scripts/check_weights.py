"""Evaluate shipped models afresh, and compare each with its entry in the index."""

import argparse
import csv
import math
import sys
from importlib import resources

import tfhydro


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--samples", type=int, default=2048)
    args = parser.parse_args()
    tables = [resources.files("tfhydro.weights") / x for x in ("index.csv", "learned/index.csv")]
    rows = [row for x in tables for row in csv.DictReader(x.read_text("utf-8-sig").splitlines())]
    worst = 0.0
    for row in rows:
        if args.names and row["name"] not in args.names:
            continue
        result, line = tfhydro.load(row["name"]).evaluate(args.samples, seed=2026), row["name"]
        for name in ("F", "E", "P"):
            value, error = getattr(result, name)
            sigmas = (value - float(row[name])) / math.hypot(error, float(row[f"{name}_err"]))
            worst, line = max(worst, abs(sigmas)), f"{line}  {name} {sigmas:+.1f} σ"
        print(f"{line}  {result.failed_samples} failed", flush=True)
    sys.exit(int(worst > 3))


if __name__ == "__main__":
    main()
