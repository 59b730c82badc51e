"""Config's options as command-line arguments, and what a command line makes of them."""

import argparse
import os
from collections.abc import Collection, Iterator
from typing import Any

from tfhydro.config import options as kind
from tfhydro.config.config import FIELDS, STARTS, Config, group
from tfhydro.config.names import FLAG_ALIASES, read_options, translate
from tfhydro.config.notices import notice_unused
from tfhydro.errors import InputError

FIRST = ("n", "rs", "T", "epoch", "batchsize", "max_minutes", "weights", "seed")
"""The few options that a newcomer needs."""
MODEL_HELP = "a run folder, a weights pickle, a JAX checkpoint or the name of shipped weights"
FOR_FROZEN_WEIGHTS = (
    *group("system", "orbitals", "energy", "Markov chains", "devices"),
    *("batchsize", "walker", "batch", "seed", "nheads"),
)
_LISTS = (kind.twist, kind.blocks)
_PREFIX = "option:"


def add_options(
    parser: argparse.ArgumentParser,
    names: Collection[str] = FIELDS.keys(),
    *,
    defaults: bool = True,
) -> None:
    """Add these options, in groups. Their values stay text until `gather` checks them."""
    groups: dict[str, Any] = {}
    for name in sorted((name for name in FIELDS if name in names), key=lambda x: x not in FIRST):
        field = FIELDS[name]
        parse, text, title = (field.metadata[key] for key in ("parse", "help", "group"))
        if not title:
            continue
        title = "start here" if name in FIRST and defaults else title
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        settings: dict[str, Any] = {"dest": _PREFIX + name, "metavar": "X"}
        if parse is kind.flag:
            settings |= {"nargs": "?", "const": "true", "metavar": "false"}
        elif parse in _LISTS:
            settings["nargs"] = "+"
        elif isinstance(parse, kind.Choice):
            settings["metavar"] = "|".join(parse.words)
        if defaults and parse not in (kind.flag, *_LISTS) and field.default is not None:
            text += f" (default: {field.default})"
        groups[title].add_argument(f"--{name}", help=text, **settings)
    if "laplacian" in names:
        legacy = parser.add_argument_group("other spellings of the JAX program")
        legacy.add_argument(
            "--hutchinson",
            dest=_PREFIX + "hutchinson",
            action="store_const",
            const="true",
            help="a stochastic Laplacian: --laplacian probe",
        )
        legacy.add_argument("--K", dest=_PREFIX + "K", metavar="X", help="determinants: no effect")
        for alias, name in FLAG_ALIASES.items():
            if name in names:
                legacy.add_argument(
                    f"--{alias}", dest=_PREFIX + alias, metavar="X", help=f"--{name}"
                )


def add_config(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """Every option, by flag, by YAML file or by override."""
    parser.add_argument("--config", metavar="FILE.yaml", help="options, ours or the JAX program's")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as flow.depth=6")
    add_options(parser, [name for name in FIELDS if name not in without])
    # Hundreds of flags in a usage line would hide the groups below it.
    parser.usage = "%(prog)s [options] [KEY=VALUE ...]"


def add_model(parser: argparse.ArgumentParser) -> None:
    """A model to load, and the options that may be changed on frozen weights."""
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--step", metavar="N|best", help="a checkpoint of the run folder")
    add_options(parser, FOR_FROZEN_WEIGHTS, defaults=False)
    parser.usage = "%(prog)s MODEL [options]"


def _typed(args: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    overrides = list(getattr(args, "overrides", ()))
    for key, value in vars(args).items():
        if not key.startswith(_PREFIX) or value is None:
            continue
        name = key.removeprefix(_PREFIX)
        # An option with a variable number of values also swallows the overrides after it.
        if isinstance(value, list):
            overrides += [word for word in value if "=" in word]
            value = [word for word in value if "=" not in word]
        elif name in FIELDS and FIELDS[name].metadata["parse"] is kind.flag and "=" in value:
            overrides.append(value)
            value = "true"
        yield name, value
    for word in overrides:
        key, equals, value = word.lstrip("+").partition("=")
        if not equals:
            raise InputError(f"{word!r} is neither an option (--name VALUE) nor KEY=VALUE")
        yield key, value


def gather(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, checked one by one. The command line outranks --config."""
    typed = translate(_typed(args))
    path = getattr(args, "config", None)
    filed = {} if path is None else read_options(path, folder=True)
    filed = {name: value for name, value in filed.items() if value is not None}
    if "protons" in typed:
        filed = {k: v for k, v in filed.items() if k not in ("positions", "n", "rs")}
    if typed.keys() & {"batchsize", "walker", "batch"}:
        filed.pop("batchsize" if "walker" in typed else "walker", None)
    # A file lists every option, so only those that it changes deserve a notice.
    args.given = {*typed, *(k for k, v in filed.items() if k in FIELDS and v != FIELDS[k].default)}
    return filed | typed


def config_from(args: argparse.Namespace) -> Config:
    """For commands that train nothing: start weights only lend their network sizes."""
    from tfhydro.runs.start import find_start

    options = gather(args)
    options.pop("folder", None)
    config = find_start(Config(**options), None, "append").config
    notice_unused(config, args.given)
    return config.replace(**dict.fromkeys(STARTS))


def count(name: str, value: str, low: int, high: int) -> int:
    """A command's own whole-number option."""
    try:
        return int(kind.whole(low, high)(value))
    except ValueError as error:
        raise InputError(f"{name} {error}, not {value!r}") from None


def same_file(a: str, b: str) -> bool:
    return os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b)
