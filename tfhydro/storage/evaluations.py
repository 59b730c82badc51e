"""The results and second-order terms that runs and `evaluate --json` store."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

from tfhydro.config.cautions import cautions
from tfhydro.config.config import Config, portable
from tfhydro.config.fields import Architecture, titled
from tfhydro.errors import InputError, warn
from tfhydro.formats.files import read_text
from tfhydro.results.result import Result, SecondOrder
from tfhydro.storage.folder import RunFolder
from tfhydro.storage.pedigree import Pedigree, verdict
from tfhydro.storage.stored import Stored

_LOG = "second_order.jsonl"
_HARMLESS = ("batchsize", "walker", "batch", "seed")
_MOST_SIGMAS = 6


def read_result(source: Path) -> Result:
    """That of a JSON file, or of a run folder with the second-order term that it keeps."""
    path = source / "result.json" if source.is_dir() else source
    text = read_text(path, 2**20)
    try:
        result = Result.from_dict(content := json.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
    step, run = content.get("step"), path.parent if path.name == "result.json" else None
    if "converged" not in content and isinstance(step, int):  # Format 1.
        point = Architecture(system=result.system, n=result.n, rs=result.rs, T=result.T)
        free = RunFolder(run).free_energies(step) if run else []
        converged, doubts = verdict([Pedigree.of_run(point, step, free)], point)
        warnings = (*cautions(point), *doubts)
        result = dataclasses.replace(result, converged=converged, warnings=warnings)
    if run and (term := _second_order(run / _LOG, content, result)):
        result = dataclasses.replace(result, second_order=term)
    return result


def energy_options(config: Config) -> dict[str, Any]:
    """Those that can change a run's result between two jobs, with no step between them."""
    return {name: getattr(config, name) for name in titled("energy")}


def keep_second_order(folder: RunFolder, stored: Stored, used: Config, record: dict) -> None:
    """Log an evaluation of `stored`, with its step and the options that differ from the run's."""
    own, new = (portable(config.to_dict()) for config in (stored.config, used))
    changed = {k: v for k, v in new.items() if v != own[k] and k not in _HARMLESS}
    where = {"step": stored.step, "changed": changed, "options": energy_options(used)}
    folder.append(_LOG, record | where)


def _second_order(log: Path, content: dict[str, Any], result: Result) -> SecondOrder | None:
    """The best term that a run has stored for these weights and its own options."""
    found, (F, error) = [], result.F
    for number, line in enumerate(read_text(log, 2**24).splitlines() if log.is_file() else (), 1):
        try:
            record = json.loads(line)
            options = content.get("options") or record.get("options")
            changed = record["changed"] or record.get("options", options) != options
            if changed or record["step"] != content.get("step"):
                continue
            # Format 1 did not note the options of the energy, so there F must tell.
            own = None if "options" in record else record.get("F")
            if own and abs(own["value"] - F) > _MOST_SIGMAS * math.hypot(own["error"], error):
                warn(f"{log}, line {number}, has another F than the run: left out")
            else:
                found.append(SecondOrder.from_dict(record["second_order"]))
        except (ValueError, LookupError, TypeError, RecursionError):
            warn(f"{log}, line {number}, is damaged: left out")
    return max(filter(None, [*found, result.second_order]), key=_merit, default=None)


def _merit(term: SecondOrder) -> tuple[bool, float]:
    """Corrected values beat measured shifts. Of two of a kind, the more precise is the better."""
    if not term.corrected:
        return False, term.states
    error = term.corrected["F"].error
    return True, -math.inf if math.isnan(error) else -error
