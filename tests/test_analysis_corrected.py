"""Rows that are measured by their corrected values, alone and among rows that are not."""

import csv
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from reading import ROWS_WITH_TERMS, with_warnings
from test_analysis_best_estimate import rewritten
from test_analysis_tables import result

from tfhydro.analysis import EquationOfState, eos
from tfhydro.analysis.rows import finite_size
from tfhydro.analysis.rows.budget import CORRECTED_ERROR, budget
from tfhydro.analysis.rows.observations import measured
from tfhydro.analysis.rows.row import Corrected, Row, Term
from tfhydro.errors import InputError
from tfhydro.results.result import SecondOrder
from tfhydro.results.statistics import Estimate
from tfhydro.units import KB

pytestmark = pytest.mark.filterwarnings("ignore:this differs from")
SHIFTS, ERRORS, CORRELATIONS = (-0.012, -0.02, 5.0), (0.0005, 0.001, 0.6), (0.6, -0.2, 0.3)


def corrected(bound, errors=ERRORS, correlations=CORRELATIONS):
    values = {
        name: Estimate(getattr(bound, name).value + shift, error)
        for name, shift, error in zip("FEP", SHIFTS, errors, strict=True)
    }
    more = {"parts": {}, "states": 64, "acceptance": 1, "correlations": correlations}
    return replace(bound, second_order=SecondOrder(**values, corrected=values, **more))


def numbers(table):
    return [{k: x for k, x in row.items() if isinstance(x, float)} for row in table.records()]


def test_a_row_is_its_corrected_values_with_their_own_noise():
    bound = result(n=32)
    noisy = replace(bound, **{q: Estimate(getattr(bound, q).value, 9.0) for q in "FEPSK"})
    row = finite_size.in_bulk(Row.from_result(corrected(noisy)))
    (best,), size = eos(row), finite_size.shifts(row)
    parts, scale = budget([row]).parts, row.to_energies
    modes = np.dstack(list(parts.values()))[0] / scale[:, None]
    FE, FP, EP = CORRELATIONS
    expected = np.outer(ERRORS, ERRORS) * [[1, FE, FP], [FE, 1, EP], [FP, EP, 1]] + modes @ modes.T
    for i, name in enumerate("FEP"):
        value = getattr(bound, name).value + SHIFTS[i] + size[name]
        assert best.values[name] == pytest.approx((value, math.sqrt(expected[i, i])))
    assert best.cov_EP == pytest.approx(expected[1, 2])
    TS = (
        best.values["E"].value - best.values["F"].value,
        math.sqrt([-1, 1, 0] @ expected @ [-1, 1, 0]),
    )
    assert KB * row.T * np.array(best.values["S"]) == pytest.approx(TS)
    assert np.linalg.norm(parts["second_order"][0, 0]) == pytest.approx(CORRECTED_ERROR)
    assert best.values["K"].error < 0.017 < best.values["Vep"].error


def test_its_budget_is_independent_of_the_other_rows():
    rows = [Row.from_result(x) for x in (corrected(result(n=32)), result(rs=1.9))]
    correlation, parts = budget(rows)
    new, old = parts["second_order"]
    assert not correlation[0].any() and not (new @ old.T).any()
    assert -0.012 < correlation[1, 0] < -0.006 and np.linalg.norm(old[0]) > 0.0085


@pytest.mark.parametrize("options", [{}, {"raw": True}, {"raw": True, "finite_size": True}])
@pytest.mark.parametrize(("unit", "isotope"), [("Ha", "D"), ("eV", "H")])
def test_they_come_back_from_every_table(options, unit, isotope, tmp_path):
    results = [result(n=14, rs=1.9), corrected(result(n=32))]
    eos(results, isotope=isotope, **options).write(path := tmp_path / "t.csv", unit=unit)
    for again in ({}, {"raw": True}):
        found, own = (eos(x, isotope="D", **again) for x in (path, results))
        assert numbers(found) == [pytest.approx(row) for row in numbers(own)]
    assert found["corrected_F"][1] == pytest.approx(results[1].F.value + SHIFTS[0])
    assert found["E_err"][1] == pytest.approx(results[1].E.error)
    light = eos(path, isotope="H", raw=True)
    assert light["corrected_F"][1] - light["F"][1] == pytest.approx(SHIFTS[0])


def test_edits_of_a_best_estimate_are_obeyed_or_refused(tmp_path):
    table, path = eos(corrected(result())), tmp_path / "t.csv"
    assert eos(rewritten(table, path, P_err=50))["P_err"] == pytest.approx(50)
    assert eos(rewritten(table, path, corrected_P_err=50))["P_err"] > 50
    for edit, words in (({"P": 7}, "P is not corrected_P"), ({"P_err": 0.7, "cov_EP": 0}, "less")):
        with pytest.raises(InputError, match=words):
            eos(rewritten(table, path, **edit))


def test_corrected_values_count_once_and_the_more_precise_stay():
    first = corrected(bound := result())
    other_bound = replace(first, E=Estimate(bound.E.value + 0.01, bound.E.error))
    assert len(eos([first, other_bound])) == 1
    rough = corrected(bound, errors=(0.01, 0.01, 3))
    assert list(eos([bound, rough, first])["corrected_F_err"]) == [ERRORS[0]]


def test_they_are_extrapolated_with_their_covariance():
    rows = eos([corrected(result(n=n)) for n in (14, 28)], raw=True).rows
    limit = rows[-1]
    for i, name in enumerate("FEP"):
        assert limit.corrected[i].value - limit.values[name].value == pytest.approx(SHIFTS[i])
    # The line through 1/14 and 1/28 has the weights −1 and 2.
    np.testing.assert_allclose(measured([limit]).covariance, 5 * measured(rows[:1]).covariance)


def test_a_defect_or_an_unknown_error_gets_the_wide_budget():
    good = corrected(result())
    for bad in (replace(good, converged=False), corrected(result(), errors=(1e-3, math.nan, 1))):
        assert with_warnings(eos, bad)[0]["F_err"] > 1.4 * eos(good)["F_err"]


def test_no_column_can_be_deleted_for_a_smaller_error(tmp_path):
    results = [result(n=14, rs=1.9), corrected(result(n=32))]
    eos(results, raw=True).write(path := tmp_path / "t.csv")
    header, *lines = csv.reader(path.read_text().splitlines())

    def errors(without):
        kept = [i for i, name in enumerate(header) if not re.fullmatch(without, name)]
        path.write_text("".join(",".join(x[i] for i in kept) + "\n" for x in [header, *lines]))
        table, said = with_warnings(eos, path)
        return np.array([table[f"{name}_err"] for name in ("E", "P", "S", "K", "Vee")]), said

    least = errors("")[0]
    for name in [*filter(re.compile("corrected|second").match, header), "corrected.*", "F"]:
        assert (errors(name)[0] > 0.999 * least).all(), name
    wide, said = errors("corrected_P_err")
    assert wide[0, 1] > 2 * least[0, 1] and "corrected values are not used" in said


def test_they_rule_where_they_are_in_a_mixed_table():
    """The cold rows become cells of 32 atoms that are 0.01 Ha/atom lower and 5 GPa stiffer."""
    cells, before = list(eos(ROWS_WITH_TERMS, raw=True)), EquationOfState.fit(ROWS_WITH_TERMS)

    def truth(rs, T):
        state, work = before.state(rs=rs, T=T), 5 * 4 / 3 * np.pi * (1.9**3 - rs**3) / 29421
        return np.array(
            [state.F.value + work - 0.01, state.E.value + work - 0.01, state.P.value + 5]
        )

    def new(row):
        row = finite_size.in_bulk(replace(row, n=32))
        values = truth(row.rs, row.T)
        shifts = values - [row.values[name].value for name in "FEP"]
        own = Corrected(*map(Estimate, values, ERRORS), CORRELATIONS)
        return replace(row, second_order=Term(*map(Estimate, shifts, (0.002, 0.002, 2)), None, own))

    for hottest in (1e4, 4e4):  # They are the fewer, and then the more.
        rows = [new(row) if hottest >= row.T else row for row in cells]
        fit = EquationOfState.fit(rows)
        assert not fit.free_energy.problems and "corrected values in" in fit.corrections
        state, wide = (x.state(rs=1.9, T=1e4) for x in (fit, before))
        for name, exact, error in zip("FEP", truth(1.9, 1e4), ERRORS, strict=True):
            assert getattr(state, name).value == pytest.approx(exact, abs=error)
            assert getattr(state, name).error < 0.45 * getattr(wide, name).error
        assert state.budget["second_order"]["F"] == pytest.approx(CORRECTED_ERROR, rel=0.1)
        assert state.budget["fit"]["E"] < 0.7 * wide.budget["fit"]["E"]
        grid = {"rs": np.linspace(1.5, 2.2, 8)[:, None], "T": np.geomspace(1e4, 2.5e5, 40)}
        assert np.abs(fit.state(**grid).Cv.value - before.state(**grid).Cv.value).max() < 0.25
    bounds = [replace(row, second_order=None) for row in rows]
    with_them, without = (EquationOfState.fit(x, raw=True, n=32) for x in (rows, bounds))
    assert with_them.state(rs=1.9, T=2e4).E == without.state(rs=1.9, T=2e4).E
