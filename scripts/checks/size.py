"""Cell size.

Larger cells less that of 14 atoms, at rs = 1.86 and the twist ¼: F and E in mHa/atom, and P.
"""

import numpy as np
from kept_rows import INDEX, WEIGHTS, keep, rows_of
from make_table import Point, train, with_term
from pyscf.dft import libxc

from checks import RUNS, exact, number, table
from tfhydro.analysis.rows.fermi_gas import fermi_energy
from tfhydro.analysis.rows.finite_size import in_bulk, shifts
from tfhydro.analysis.rows.row import Row

LARGER = WEIGHTS / "larger_cells.csv"
COLD = "--pretrain 30 --epoch 25 --samples 3072 --walker 32 --batch 4"
HOT = "--pretrain 6 --epoch 20 --samples 3072 --walker 16 --batch 8"
LARGEST = "--pretrain 12 --epoch 12 --samples 1024 --walker 16 --batch 4"
POINTS = [
    Point(1.86, 10000, LARGER, COLD, 384, 32),
    Point(1.86, 31250, INDEX, None, 1024, 32),
    Point(1.86, 31250, LARGER, LARGEST, 192, 54),
    Point(1.86, 125000, LARGER, HOT, 384, 32),
]
CASES = {point.name: point for point in POINTS}


def measure(case: str) -> str:
    """The data are kept as a row in weights/, so only its table is named."""
    point, folder = CASES[case], RUNS / case
    row = train(point, folder) if point.training else rows_of(point.table)[case]
    keep(with_term(row, point, str(folder) if point.training else case), point.table)
    return point.table.name


def values(row: Row) -> np.ndarray:
    """[(raw, size-corrected, second-order term), (F, E, P), (value, error)]."""
    both = ([one.values[q] for q in "FEP"] for one in (row, in_bulk(row)))
    return np.array([*both, row.second_order[:3]], float) * [[1e3], [1e3], [1]]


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
    rows, lines = rows_of(INDEX) | rows_of(LARGER), []
    for point in POINTS:
        large, small = values(rows[point.name]), values(rows[point._replace(n=14).name])
        gaps, errors = (large - small)[..., 0], np.hypot(large, small)[..., 1]
        gaps[2], errors[2] = gaps[1] + gaps[2], np.hypot(errors[1], errors[2])
        cells = [
            ", ".join(f"{round(a)}({b:.0f})" for a, b in zip(*x, strict=True)).replace("-", "−")
            for x in zip(gaps, errors, strict=True)
        ]
        lines.append([f"{point.n}, {point.T}", *cells])
    return f"""{table(["n, T", "raw", "size-corrected", "and second order"], lines)}

The last column is the true test, since the missing correlation may grow with n. It is too noisy to
test E and P, and its difference in F for 32 atoms at 31250 K is unexplained. Size-corrected,
the exact cold gas at rs = 1, 2 and 5 is {ground_states()} mHa off Perdew and Wang's bulk."""
