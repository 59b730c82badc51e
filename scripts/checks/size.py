"""Cell size.

Each cell less the next smaller at its state point: F and E in mHa/atom, and P. The rows in
`weights/` hold their commands.
"""

import itertools

import numpy as np
from kept_rows import EOS_INDEX, INDEX, WEIGHTS, name_of, rows_of
from pyscf.dft import libxc

import tfhydro
from checks import concise, exact, less, number, table
from tfhydro.analysis.rows.fermi_gas import fermi_energy
from tfhydro.analysis.rows.finite_size import in_bulk, plasmon, shell, shifts
from tfhydro.analysis.rows.row import Row
from tfhydro.units import KB

CASES = [name_of(n, 1, 10000, "eos") for n in (32, 54)]


def measure(case: str) -> dict:
    """F at the twist ¼ less its average over twists: among nuclei, and for free electrons."""
    quiet, average = (
        tfhydro.load(case, **twist).evaluate(6144, seed=seed)
        for seed, twist in enumerate([{}, {"twist_average": True, "twist_shift": 0}])
    )
    row = Row.from_result(quiet)
    free = [shell(row.n, row.rs, KB * row.T, t, True) / row.n for t in (row.twist, "average")]
    return {"found": list(less(quiet.F, average.F)), "free": free[0] - free[1]}


def versions(row: Row) -> list[dict | None]:
    """The bound, the same with the size correction, and any corrected values with it."""
    bulk = in_bulk(row)
    return [row.values, bulk.values, bulk.corrected and bulk.corrected._asdict()]


def gaps(large: dict | None, small: dict | None) -> str:
    scales = {"F": 1e3, "E": 1e3, "P": 1} if large and small else {}
    return ", ".join(concise(less(large[k], small[k]), scale) for k, scale in scales.items())


def plasmon_left(pairs: list[tuple[Row, Row]]) -> str:
    """By what share of the missing plasmon's energy each pair finds the corrected F too high."""
    shares = []
    for pair in pairs:
        small, large = (in_bulk(row).corrected for row in pair)
        if small and large:
            more, fewer = (plasmon(row.n, row.rs, KB * row.T) for row in pair)
            shares.append(concise(less(small.F, large.F), 1 / (more - fewer)))
    return ", ".join(shares)


def ground_states() -> str:
    """The exact 14 electrons at Γ with the size correction, less Perdew and Wang's bulk."""
    misses = []
    for options, *_, E in exact.CASES.values():
        if options["T"] == exact.COLD_GAS["T"]:
            rs = options["rs"]
            cell = Row(rs=rs, T=1, n=14, twist=(0, 0, 0), system="electron_gas", values={})
            xc = libxc.eval_xc("lda,pw", np.array([3 / (4 * np.pi * rs**3)]))[0][0]
            misses.append(E + shifts(cell)["F"] - 0.6 * fermi_energy(rs) - xc)
    return ", ".join(number(1e3 * miss, 1) for miss in misses)


def section(results: dict) -> str:
    earlier = rows_of(INDEX) | rows_of(WEIGHTS / "larger_cells.csv")
    rows = [row for name, row in earlier.items() if name == name_of(row.n, row.rs, row.T)]
    rows = sorted([*rows, *rows_of(EOS_INDEX).values()], key=lambda row: (row.point, row.n))
    pairs = [(a, b) for a, b in itertools.pairwise(rows) if a.point == b.point]
    lines = [
        [f"{b.n:g} − {a.n:g}, {a.rs:g}, {a.T:g}", *map(gaps, versions(b), versions(a))]
        for a, b in pairs
    ]
    found = " and ".join(concise(results[case]["found"], 1e3) for case in CASES)
    free = " and ".join(number(1e3 * results[case]["free"], 1) for case in CASES)
    return f"""{table(["n, rs, T", "bound", "with the size correction", "corrected"], lines)}

The last column is the true test, since the missing correlation grows with n. In its order, F is too
high by {plasmon_left(pairs)} of the missing plasmon's energy.
**At rs = 1 the gap is a shell effect.** There F at the twist ¼, less its average over twists, is
{found} at n = 32 and 54, and free electrons give {free}.
Size-corrected, the exact cold gas at rs = 1, 2 and 5 is {ground_states()} mHa off Perdew and Wang's
bulk."""
