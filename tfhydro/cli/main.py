"""`tfhydro COMMAND`: parse the line, run the command, and turn errors into one message.

A command is a module with HELP, add_arguments(parser) and run(args), which prints a report and
returns a dict. With --json the dict is shown in place of the report.
"""

import argparse
import contextlib
import importlib
import io
import json
import logging
import math
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tfhydro import __version__
from tfhydro.cli.arguments import add_idle
from tfhydro.config.options import suggestion
from tfhydro.errors import InputError, RunError, TfhydroWarning, log, recorded_warnings
from tfhydro.formats.files import is_standard_output, standard_output

COMMANDS = {
    **{name: name for name in ("state", "isentrope", "table")},
    **{name: name for name in ("train", "evaluate", "sample", "scan", "eos", "hugoniot")},
    **{name: name for name in ("structure", "plot", "scf", "plan", "bench", "settle")},
    "import": "convert",
}
"""The module of each command."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        # So that -1e-3 and -inf reach the option's own check, and are not taken for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


class _Line(logging.Handler):
    """Looks up sys.stderr for each message, since a progress bar replaces it."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.once(f"note: {record.getMessage()}")
        else:
            print(record.getMessage(), file=sys.stderr, flush=True)

    def once(self, line: str) -> None:
        if line not in self._shown:
            self._shown.add(line)
            print(line, file=sys.stderr, flush=True)


def _parse(argv: Sequence[str]) -> tuple[Any, argparse.Namespace]:
    if not argv or argv[0].startswith("-"):
        top = _Parser(prog="tfhydro", description="The equation of state of warm dense hydrogen.")
        top.add_argument("--version", action="version", version=f"tfhydro {__version__}")
        choices = top.add_subparsers(metavar="COMMAND")
        for name, module in COMMANDS.items():
            choices.add_parser(name, help=importlib.import_module(f"tfhydro.cli.{module}").HELP)
        top.parse_known_args(argv[:1])
        raise InputError(f"give a command first, one of: {', '.join(COMMANDS)}")
    if (name := argv[0]) not in COMMANDS:
        hint = suggestion(name, COMMANDS) or f"; the commands are {', '.join(COMMANDS)}"
        raise InputError(f"unknown command {name!r}{hint}")
    command = importlib.import_module(f"tfhydro.cli.{COMMANDS[name]}")
    parser = _Parser(prog=f"tfhydro {name}", description=command.HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON object and no more")
    command.add_arguments(parser)
    add_idle(parser)
    args, unknown = parser.parse_known_intermixed_args(argv[1:])
    if unknown:
        word = next((word for word in unknown if word.startswith("--")), unknown[0]).split("=")[0]
        raise InputError(f"unknown option {word}{suggestion(word, parser._option_string_actions)}")
    return command, args


@contextlib.contextmanager
def _messages() -> Iterator[None]:
    """Notices and our warnings as single lines on stderr, and none of TensorFlow's chatter."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Its banner ignores the log level.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(_is_error)

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        handler.once(f"warning: {' '.join(str(message).split())}")

    handler, level, propagate = _Line(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", TfhydroWarning)
            warnings.showwarning = show
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@contextlib.contextmanager
def _report_stream(args: argparse.Namespace) -> Iterator[None]:
    """The printed report is dropped for the JSON, and goes to stderr for a file named "-"."""
    given = {name.removeprefix("option:"): value for name, value in vars(args).items()}
    takers = [f"--{k} -" for k in ("out", "plot", "track") if is_standard_output(given.get(k))]
    takers += ["--json"] * args.json
    if len(takers) > 1:
        raise InputError(f"{' and '.join(takers)} would share standard output: give one of them")
    report = io.StringIO() if args.json else sys.stderr if takers else sys.stdout
    token = standard_output.set(sys.stdout)
    try:
        with contextlib.redirect_stdout(report):
            yield
    finally:
        standard_output.reset(token)


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


def _jsonable(value: Any) -> Any:
    """Plain values, with null for NaN and the infinities, which JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 on success, 2 for bad input and 1 otherwise."""
    began = time.monotonic()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As on stderr: a locale may lack "±".
    try:
        with _messages():
            command, args = _parse(sys.argv[1:] if argv is None else argv)
            args.began, args.status = began, 0
            with _report_stream(args), recorded_warnings() as found:
                report = command.run(args)
            if args.json:
                report["warnings"] = list(dict.fromkeys([*report.get("warnings", ()), *found]))
                print(json.dumps(_jsonable(report)), flush=True)
            return int(args.status)
    except BrokenPipeError:  # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, RunError, OSError, MemoryError, KeyboardInterrupt) as error:
        print(f"tfhydro: {str(error) or type(error).__name__}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
