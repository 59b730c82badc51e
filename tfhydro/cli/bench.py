"""`tfhydro bench`: time real training steps, or check the GPUs against the CPU."""

import argparse
from pathlib import Path
from typing import Any

from tfhydro.cli.arguments import add_config, config_from, count
from tfhydro.cli.report import print_table
from tfhydro.config.config import Config
from tfhydro.formats.files import make_folder

HELP = "time training steps, stage by stage"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", metavar="N", default="10", help="steps to time (default: 10)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--trace", metavar="DIR", help="also write a profiler trace there")
    mode.add_argument(
        "--check",
        action="store_true",
        help="compare each GPU, and layouts of several, with the CPU on the same samples",
    )
    add_config(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    steps = count("steps", args.steps, 1, 10**6)
    config = config_from(args, "bench")
    if args.check:
        return _check(args, config, steps)
    if args.trace is not None:
        make_folder(Path(args.trace))

    from tfhydro.tools.benchmark import bench

    report = bench(config, steps=steps, trace=args.trace)
    rows = ((name, s["ms_per_sample"], s["device"]) for name, s in report["stages"].items())
    print_table(("stage", "ms/sample", "device"), rows)
    print(
        f"whole step {report['ms_per_sample']:.3g} ms/sample, "
        f"compilation {report['compile_s']:.1f} s, peak memory {report['peak_rss_mb']:.0f} MB"
    )
    gain = f"{report['gain']:.2f} times as fast as on one device; " if report["gain"] else ""
    print(f"{gain}the limit is the block {report['limit']}")
    return report


def _check(args: argparse.Namespace, config: Config, steps: int) -> dict[str, Any]:
    from tfhydro.tools.comparison import LIMITS, compare_devices

    report = compare_devices(config, steps=steps)
    args.status = int(not report["ok"])
    columns = {
        "other_samples": "other samples",
        "free_energy": "ΔF, Ha/atom",
        "paths": "ΔE of paths",
        "update": "Δupdate",
        "failed_samples": "failed",
        "ms_per_sample": "ms/sample",
        "compile_s": "compile, s",
    }
    rows = [[row["name"], *(f"{row[k]:.3g}" for k in columns)] for row in report["layouts"]]
    rows.append(["limit", *(f"{LIMITS[k]:g}" if k in LIMITS else "" for k in columns)])
    print_table(("layout", *columns.values()), rows)
    wrong = ", ".join(row["name"] for row in report["layouts"] if not row["ok"])
    print(f"beyond the limits: {wrong}" if wrong else "every layout agrees with the CPU")
    return report
