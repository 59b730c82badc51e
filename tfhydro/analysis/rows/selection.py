"""The one way from sources to rows, which every table, fit and figure takes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from tfhydro.analysis.checks import numbers
from tfhydro.analysis.rows.budget import Budget, budget
from tfhydro.analysis.rows.bulk import best_estimates, measurement
from tfhydro.analysis.rows.extrapolation import extrapolated
from tfhydro.analysis.rows.finite_size import in_bulk, in_cell, moved
from tfhydro.analysis.rows.reading import Columns
from tfhydro.analysis.rows.row import Row
from tfhydro.analysis.rows.sources import Sources, collect
from tfhydro.analysis.rows.table import EosTable, sizes_text
from tfhydro.errors import InputError, recorded_warnings, warn
from tfhydro.results.statistics import Estimate
from tfhydro.units import KB, NUCLEAR_MASS

_CLASSICAL_NUCLEI = 3000.0  # K


class Options(TypedDict, total=False):
    """What `eos` takes, and so every function that starts from sources."""

    isotope: str | None
    n: float | None
    select: Mapping[str, str] | None
    columns: Columns | None
    raw: bool
    finite_size: bool


class Gathered(NamedTuple):
    """Measured rows, what they lack of the bulk, and the rows that are to be shown for them."""

    measured: list[Row]
    budget: Budget
    shown: list[Row]


def eos(sources: Sources, **options: Unpack[Options]) -> EosTable:
    """The table of run folders, scans, saved results, `Result`s or tables, by n, T and rs.

    Each of our own rows is the best estimate for the bulk, with its whole error.

    Args:
        raw: give the cell's own values and statistical errors instead. A state point with several
            n then gains a row with n = inf, from a line in 1/n.
        isotope: converts every row to that isotope.
        n: keeps one cell size, or with inf the extrapolation.
        select: keeps rows by a column's text.
        columns: names the columns of tables, as in {"Etot": "E (Ry)", "4": "P (Mbar)"}.
        finite_size: gives the size correction also to raw rows, and to another program's.
    """
    with recorded_warnings() as said:
        rows = gather(sources, options, for_fit=False).shown
    return EosTable(tuple(rows), tuple(said), _is_raw(sources, options))


def _is_raw(sources: Sources, options: Options) -> bool:
    return options.get("raw", isinstance(sources, EosTable) and sources.raw)


def given(options: Options) -> list[str]:
    """The names of those that ask for something. An unknown one is refused."""
    for name in options.keys() - Options.__annotations__.keys():
        raise InputError(f"unknown option {name!r}; there are {', '.join(Options.__annotations__)}")
    return [name for name, value in options.items() if value or (name == "n" and value is not None)]


def gather(sources: Sources, options: Options, *, for_fit: bool) -> Gathered:
    """Rows `for_fit` are of hydrogen with moving nuclei, and unless raw they have no defect."""
    given(options)
    isotope, n, raw = options.get("isotope"), options.get("n"), _is_raw(sources, options)
    with recorded_warnings() as said:
        rows = collect(
            sources, isotope, select=options.get("select"), columns=options.get("columns")
        )
    rows = _distinct([_as_isotope(measurement(row), isotope) for row in rows])
    if n is not None and (n := float(numbers("n", n, ()))) != math.inf:
        rows = _of_size(rows, n)
    if for_fit and not raw:
        rows = _without_defects(rows)
    _repeat_warnings(rows, said)
    _refuse_mixtures(rows, ("isotope", "fixed_nuclei", *["twist"] * (raw or n == math.inf)))
    rows = [_sized(row, raw, options.get("finite_size", False)) for row in rows]
    rows = _with_limits(rows, keep=n == math.inf or (raw and not for_fit))
    rows = _of_size(rows, n) if n == math.inf else rows
    rows.sort(key=lambda row: (row.n or 0, row.point))
    if for_fit:
        _refuse_unfit(rows, raw)
    if raw or all(row.node for row in rows):
        return Gathered(rows, Budget(np.zeros((len(rows), 3)), {}), rows)
    _warn_of_cells(rows)
    ours = [row for row in rows if row.is_variational]
    lacking = budget(ours or rows)
    best = iter(best_estimates(ours, lacking) if ours else ())
    return Gathered(rows, lacking, [next(best) if row.is_variational else row for row in rows])


def _as_isotope(row: Row, isotope: str | None) -> Row:
    """Classical nuclei change only their ideal entropy, by 3/2 ln(M′/M) per atom."""
    if isotope is None:
        return row
    own = isotope if row.fixed_nuclei else row.isotope or row.density_of or isotope
    entropy = 1.5 * math.log(NUCLEAR_MASS[isotope] / NUCLEAR_MASS[own])
    row = moved(row, {"S": entropy, "F": -KB * row.T * entropy})
    if (node := row.node) and own != isotope:
        if row.T < _CLASSICAL_NUCLEI:
            raise InputError(
                f"{row.origin}: below {_CLASSICAL_NUCLEI:g} K the isotopes differ by more than "
                f"their mass. Export the table with --isotope {isotope}"
            )
        ratio = math.sqrt((NUCLEAR_MASS[own] + 1) / (NUCLEAR_MASS[isotope] + 1))
        speed = Estimate(*(ratio * x for x in node.responses["sound_speed"]))
        row = replace(row, node=node._replace(responses=node.responses | {"sound_speed": speed}))
    return replace(row, isotope=isotope, density_of=None)


def _sized(row: Row, raw: bool, finite_size: bool) -> Row:
    if finite_size or (row.n and not raw and (row.is_variational or row.finite_size)):
        return in_bulk(row)
    return in_cell(row) if raw else row


def _distinct(rows: list[Row]) -> list[Row]:
    """An evaluation counts once, though it may be given as a run and again in a rounded table.
    The copy that says most of it is kept."""
    groups: dict[tuple, list[Row]] = defaultdict(list)

    def rank(row: Row) -> tuple:
        error = row.corrected.F.error if row.corrected else math.inf
        return not row.defect, error, not row.second_order, not row.warnings

    for row in sorted(rows, key=rank):
        others = groups[row.point, row.n]
        if not any(_is_copy(row, other) for other in others):
            others.append(row)
    return [row for group in groups.values() for row in group]


def _is_copy(*pair: Row) -> bool:
    """Whether they share the bound, or the corrected values, which a run pairs with any bound."""
    cells = [in_cell(row) if row.n else row for row in pair]
    own = [term.corrected[1:3] for row in cells if (term := row.second_order) and term.corrected]
    bounds = ([row.values[name] for name in "EP"] for row in cells)
    return _agree(*bounds) or (len(own) == 2 and _agree(*own))


def _agree(*pair: Sequence[Estimate]) -> bool:
    """In E and P. Two independent evaluations agree so well about once in 300 times."""
    (a, errors), (b, _) = map(np.transpose, pair)
    return bool((np.abs(a - b) <= np.fmax(0.1 * errors, 1e-6 * np.abs(a))).all())


def _of_size(rows: list[Row], n: float) -> list[Row]:
    if not (kept := [row for row in rows if row.n == n]):
        raise InputError(f"no row has n = {n:g}: the sizes are {sizes_text(rows)}")
    return kept


def _without_defects(rows: list[Row]) -> list[Row]:
    for row in rows:
        if row.defect:
            warn(f"{row.origin} {row.defect}: left out")
    if not (kept := [row for row in rows if not row.defect]):
        raise InputError(
            f"no row is left: {rows[0].origin} {rows[0].defect}. Train further, or take the "
            "cell's values as they are with --raw"
        )
    return kept


def _repeat_warnings(rows: list[Row], said: list[str]) -> None:
    """Each text that was not just `said`, with the state points that it is about."""
    points: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        own = [text for text in row.warnings if text not in said]
        for text in own or [f"the result {row.defect}"] * bool(row.defect):
            if row.node:  # A grid's first row holds the warnings of them all.
                warn(text)
            else:
                points[text].append(f"rs = {row.rs:g}, T = {row.T:g} K")
    for text, (first, *more) in points.items():
        warn(f"at {first}{f' and {len(more)} more rows' * bool(more)}: {text}")


def _warn_of_cells(rows: list[Row]) -> None:
    for row in rows:
        if row.is_variational and row.n is None:
            return warn(f"{row.origin} states no n, so its size error is taken as that of 14 atoms")


def _with_limits(rows: list[Row], keep: bool) -> list[Row]:
    """An extrapolation repeats the rows that it came from, so it is made anew, or else dropped."""
    groups: dict[tuple[float, float], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.point].append(row)
    rows = []
    for group in groups.values():
        cells = [row for row in group if row.n and math.isfinite(row.n)]
        if len({row.n for row in cells}) > 1:
            group = [row for row in group if row.n != math.inf]
            sound = [row for row in cells if not row.defect]
            group += [extrapolated(sound)] if keep and len({row.n for row in sound}) > 1 else []
        rows += group
    return rows


_MIXTURES = {
    "isotope": ("isotopes", "convert them to one with --isotope"),
    "twist": ("twists", "give the runs of one twist"),
    "fixed_nuclei": ("fixed and moving nuclei", "give the runs of one kind"),
    "is_variational": ("our rows and another program's", "give them one at a time, or to `plot`"),
}


def _refuse_mixtures(rows: Sequence[Row], attributes: Sequence[str]) -> None:
    for attribute in attributes:
        kinds = {getattr(row, attribute): row.origin for row in reversed(rows)}
        kinds.pop(None, None)
        if len(kinds) > 1:
            what, advice = _MIXTURES[attribute]
            raise InputError(f"cannot mix {what} ({'; '.join(kinds.values())}): {advice}")


def _refuse_unfit(rows: list[Row], raw: bool) -> None:
    """Cells of two sizes need a budget, which says how far they may differ."""
    if rows[0].is_gas:
        raise InputError(f"{rows[0].origin} is of the electron gas, and this needs hydrogen")
    if rows[0].fixed_nuclei:
        raise InputError(f"{rows[0].origin} has fixed nuclei, so it is not an equation of state")
    _refuse_mixtures(rows, ["is_variational"])
    has_budget = rows[0].is_variational or all(row.n and row.n < math.inf for row in rows)
    if len({row.n for row in rows}) > 1 and (raw or not has_budget):
        raise InputError(f"cannot mix n = {sizes_text(rows)} in one curve: choose one with --n")
    for a, b in itertools.pairwise(rows):
        if (a.point, a.n) == (b.point, b.n) and not a.is_variational:
            raise InputError(
                f"two results at rs = {a.rs:g}, T = {a.T:g} K ({a.origin}; {b.origin}): "
                "keep one, or choose rows with --select COLUMN=VALUE"
            )
