"""`tfhydro bench`: time real training steps."""

import argparse
from pathlib import Path
from typing import Any

from tfhydro.cli.arguments import add_config, config_from, count
from tfhydro.cli.report import print_table
from tfhydro.formats.files import make_folder

HELP = "time training steps, stage by stage"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", metavar="N", default="10", help="steps to time (default: 10)")
    parser.add_argument("--trace", metavar="DIR", help="also write a profiler trace there")
    add_config(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    steps = count("steps", args.steps, 1, 10**6)
    config = config_from(args, "bench")
    if args.trace is not None:
        make_folder(Path(args.trace))

    from tfhydro.tools.benchmark import bench

    report = bench(config, steps=steps, trace=args.trace)
    if not args.json:
        rows = ((name, s["ms_per_sample"], s["device"]) for name, s in report["stages"].items())
        print_table(("stage", "ms/sample", "device"), rows)
        print(
            f"whole step {report['ms_per_sample']:.3g} ms/sample, "
            f"compilation {report['compile_s']:.1f} s, peak memory {report['peak_rss_mb']:.0f} MB"
        )
    return report
