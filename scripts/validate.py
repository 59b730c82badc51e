"""Write docs/validation.md from stored results, after measuring any named checks again.

A check is a module in checks/, listed in `CHECKS`. Its docstring is its title and its method.
`measure(case)` returns plain data for each of its `CASES`, and `section(results)` turns
{case: data} into Markdown. A check with no `CASES` computes its section from the package's files.
Only `measure` may import TensorFlow.
"""

import argparse
import datetime
import importlib
import json
import multiprocessing
import os
import platform
import re
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import ModuleType

import psutil

CHECKS = [
    "shipped",
    "rows",
    "exact",
    "structure",
    "size",
    "orbitals",
    "basis",
    "models",
    "molecules",
    "folds",
    "errors",
    "speed",
    "runs",
    "optim",
]
ROOT = Path(__file__).resolve().parents[1]
PAGE, RESULTS = ROOT / "docs/validation.md", ROOT / "scripts/checks/results"
HEAD = """# Validation

`python scripts/validate.py` writes this page from `scripts/checks/results/`, where each figure has
its commit, date and hardware. `validate.py NAME` measures a section again, and resumes.
Units are Ha per atom and GPa. Nothing here ran on a GPU.
"""


def check(name: str) -> ModuleType:
    return importlib.import_module(f"checks.{name}")


def stored(name: str) -> dict[str, dict]:
    """{case: {"data", "commit", "date", "hardware"}}."""
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def store(name: str, entries: dict[str, dict]) -> None:
    """A line for each case."""
    lines = [json.dumps({case: entry}, ensure_ascii=False)[1:-1] for case, entry in entries.items()]
    (RESULTS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def commit() -> str:
    """With a plus if the package or its weights differ from it."""

    def git(words: str) -> str:
        return subprocess.check_output(["git", *words.split()], cwd=ROOT, text=True).strip()

    return git("rev-parse --short HEAD") + "+" * bool(git("status --porcelain tfhydro weights"))


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return f"{psutil.cpu_count()}-core {model[1] if model else platform.machine()}"


def measure(name: str, cases: list[str], again: bool) -> None:
    """Each case has a process of its own, and is stored as soon as it ends."""
    now = commit()
    for case in cases:
        if not again and stored(name).get(case, {}).get("commit") == now:
            print(f"{name}:{case} is already measured at {now}")
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            data = pool.submit(check(name).measure, case).result()
        data = json.loads(json.dumps(data), parse_float=lambda x: float(f"{float(x):.8g}"))
        print(f"{name}:{case}", data, flush=True)
        entry = {"commit": now, "date": str(datetime.date.today()), "hardware": hardware()}
        store(name, stored(name) | {case: {"data": data, **entry}})


def section(name: str) -> str:
    entries, (title, _, method) = stored(name), str(check(name).__doc__).partition("\n")
    figures = check(name).section({case: entry["data"] for case, entry in entries.items()})
    commits, machines = (
        "; ".join(dict.fromkeys(entry[key] for entry in entries.values()))
        for key in ("commit", "hardware")
    )
    origin = f"{commits}; {machines}" if entries else "computed from the shipped files"
    parts = f"## {title.rstrip('.')}", method, figures, f"*`validate.py {name}`: {origin}.*"
    return "\n\n".join(part.strip() for part in parts if part.strip()) + "\n"


def page() -> str:
    return "\n".join([HEAD, *map(section, CHECKS)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME[:CASE]", help=", ".join(CHECKS))
    parser.add_argument("--again", action="store_true", help="also what this commit has measured")
    args, work = parser.parse_args(), []
    for name, _, case in (word.partition(":") for word in args.names):
        if name not in CHECKS:
            parser.error(f"{name} is none of {', '.join(CHECKS)}")
        cases = list(getattr(check(name), "CASES", ()))
        if case and case not in cases:
            parser.error(f"the cases of {name} are {cases}")
        work.append((name, [case] if case else cases))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for name, cases in work:
        measure(name, cases, args.again)
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()
