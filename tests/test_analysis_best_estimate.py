"""Every way to an answer gives the best estimate for the bulk, with its whole error."""

import csv
import dataclasses
import json
import math
import re
import shutil
from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import CASES, ROWS_WITH_TERMS, command, with_warnings
from test_analysis_tables import result

from tfhydro.analysis import EquationOfState, eos, hugoniot, isentrope, plots, write_table
from tfhydro.analysis.free_energy.references import reference_rows
from tfhydro.analysis.rows.sources import REFERENCE_DATA, SHIPPED
from tfhydro.errors import InputError
from tfhydro.results.statistics import Estimate

pytestmark = pytest.mark.filterwarnings("ignore:this differs from")
TABLES, WEIGHTS = CASES.parent / "tables", resources.files("tfhydro.weights")
STATE = "--rho", 0.8, "--T", 40000


@pytest.fixture(scope="module")
def whole():
    return EquationOfState.fit("shipped")


@pytest.fixture(scope="module")
def cells():
    return list(eos(WEIGHTS / "index.csv", n=14, select={"twist": "0.25"}, raw=True))


def pressure(sources, **options):
    return EquationOfState.fit(sources, **options).state(rho=0.8, T=4e4).P


def test_the_default_hugoniot_of_a_few_cells_covers_the_shipped_one(whole, cells):
    (best,) = hugoniot(whole, T=31250).points
    for rows in (cells, [row for row in cells if row.T == 31250]):
        found, raw = (hugoniot(rows, T=31250, raw=raw).points[0] for raw in (False, True))
        assert abs(found.compression - best.compression) < 0.5 * found.compression_error
        assert best.compression_error < 1.02 * found.compression_error < 0.2
        assert raw.compression == pytest.approx(4.582, abs=0.012) and raw.compression_error < 0.03


@pytest.mark.parametrize(
    "line", ["eos", "hugoniot", "state --P 180 --T 4e4", "isentrope --rs 2 --T 2e4"]
)
def test_copies_of_the_shipped_rows_give_their_answers(line, tmp_path):
    def numbers(source, *more):
        status, report, _ = command(*line.split(), source, *more)
        text = json.dumps(report)
        assert status == 0
        return [float(x) for x in re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text)]

    eos("shipped").write(tmp_path / "saved.csv", unit="eV")
    assert numbers(shutil.copy(SHIPPED, tmp_path)) == numbers("shipped")
    assert numbers(tmp_path / "saved.csv") == pytest.approx(numbers("shipped"), rel=2e-3, abs=1e-8)


def test_raw_values_come_back_from_any_saved_table(cells, tmp_path):
    eos(cells).write(tmp_path / "best.csv", unit="Ry")
    again, own = (eos(x, raw=True) for x in (tmp_path / "best.csv", cells))
    for name, cell in own.records()[0].items():
        assert (
            again[name] == pytest.approx(own[name])
            if isinstance(cell, float)
            else list(again[name]) == list(own[name])
        )
    pair = [row for row in cells if row.T == 31250]
    for options in ({}, {"raw": True}):
        stored = eos(TABLES / "9d1cc95_in_eV.csv", **options)
        for name in ("E", "P", "P_err", "second_order_E"):
            assert stored[name] == pytest.approx(eos(pair, **options)[name])


def test_the_error_covers_both_warm_references():
    """Each may add twice its own error. docs/validation.md says why Tenti's ends are left out."""
    hydrogen = EquationOfState.shipped("H")
    rows = [row for row in reference_rows()["QMC MD (Tenti 2024)"] if 10000 <= row.T <= 20000]
    ours = hydrogen.state(rs=[row.rs for row in rows], T=[row.T for row in rows])
    pairs = [(getattr(ours, q), *np.transpose([row.values[q] for row in rows])) for q in "EP"]
    table = np.loadtxt(REFERENCE_DATA / "cozza2025_eos.csv", delimiter=",", skiprows=5)
    T, rho, _, _, P, P_error = table[table[:, 0] >= 8000].T
    for own, theirs, error in [*pairs, (hydrogen.state(rho=rho, T=T).P, P, P_error)]:
        assert 0.5 < np.max(np.abs(own.value - theirs) / (own.error + 2 * error)) < 1


def test_a_row_of_the_table_agrees_with_the_fit_there():
    table = eos(ROWS_WITH_TERMS)
    state = EquationOfState.fit(table).state(rs=table["rs"], T=table["T"])
    for name in "FEPS":
        value, error = getattr(state, name)
        gaps = np.abs(value - table[name]) / error
        assert np.median(gaps) < 0.2 and gaps.max() < 2
        np.testing.assert_allclose(error, table[f"{name}_err"], rtol=0.25)


@pytest.mark.parametrize("name", ["unit_in_heading", "no_samples_column"])
def test_other_spellings_of_the_shipped_rows(name):
    """They are the rows of commit 9d1cc95."""
    plain = EquationOfState.fit(TABLES / "no_samples_column.csv").state(rho=0.8, T=4e4)
    status, report, _ = command("state", TABLES / f"{name}.csv", *STATE)
    assert status == 0 and report["P"] == pytest.approx(plain.P._asdict())
    assert "with second-order term" in report["corrections"] and len(report["budget"]) == 7
    assert plain.P.value - pressure(TABLES / f"{name}.csv", raw=True).value > 15


@pytest.mark.parametrize("name", ["small_upper_case", "small_unicode_minus"])
def test_corrections_are_read_like_any_column(name):
    found, plain = (eos(TABLES / f"{x}.csv", finite_size=True) for x in (name, "small_reference"))
    for column in ("E", "P", "F", "P_err", "second_order_P", "samples"):
        assert list(found[column]) == list(plain[column])


def test_a_shift_obeys_the_unit_in_its_heading(tmp_path):
    text = "rs,T,n,E (Ha),P (GPa),Second-order F [eV],second_order_F_err,2nd order P (Mbar)\n"
    (tmp_path / "t.csv").write_text(text + "2,3e4,14,-0.3,99,-0.27211386,0.027211386,0.05\n")
    (row,) = eos(tmp_path / "t.csv", raw=True)
    assert [*row.second_order.F, row.second_order.P.value] == pytest.approx([-0.01, 0.001, 5])


def test_a_term_on_one_row_widens_the_error_enough():
    one, every = (pressure(TABLES / f"{x}.csv") for x in ("term_on_one_row", "no_samples_column"))
    assert one.error > 1.2 * every.error and abs(one.value - every.value) < one.error


def test_no_column_can_be_deleted_for_a_smaller_error(tmp_path):
    with open(TABLES / "small_reference.csv") as file:
        header, *lines = csv.reader(file)

    def error(without):
        kept = [i for i, name in enumerate(header) if not re.fullmatch(without, name)]
        text = "".join(",".join(line[i] for i in kept) + "\n" for line in [header, *lines])
        (tmp_path / "t.csv").write_text(text)
        state = with_warnings(lambda: EquationOfState(tmp_path / "t.csv").state(rs=1.9, T=2e4))[0]
        return np.array([state.E.error, state.P.error])

    least = error("")
    for name in [*header[2:3], "E_err", *header[6:], "second.*", "second.*err"]:
        assert not (error(name) < 0.99 * least).any(), name
    assert np.isnan(error("P_err")).all()


@settings(max_examples=6, deadline=None)
@given(st.sets(st.integers(0, 23), min_size=1))
def test_fewer_terms_never_give_a_smaller_error(dropped):
    rows = list(eos(ROWS_WITH_TERMS, raw=True))
    fewer = [replace(row, second_order=None) if i in dropped else row for i, row in enumerate(rows)]
    for name in ("F_err", "E_err", "P_err", "S_err"):
        assert (eos(fewer)[name] > 0.995 * eos(rows)[name]).all()


def test_a_second_size_joins_the_fit_with_its_own_error():
    before = EquationOfState.fit(ROWS_WITH_TERMS).state(rho=0.8, T=[3e4, 2.4e5])
    both = EquationOfState.fit([ROWS_WITH_TERMS, *eos(WEIGHTS / "index.csv", n=32)])
    after = both.state(rho=0.8, T=[3e4, 2.4e5])
    assert "n = 14, 32" in both.corrections and after.budget.keys() == before.budget.keys()
    assert (np.abs(after.P.value - before.P.value) < 0.5 * before.P.error).all()
    near, far = after.budget["cell_size"]["P"] / before.budget["cell_size"]["P"]
    assert 0.4 < near < 0.8 and near < far < 1.01 and (after.P.error < 1.01 * before.P.error).all()


def test_rows_with_a_defect_are_left_out_and_named(cells):
    pair = [row for row in cells if row.T == 31250]
    for defect, words in (
        ({"converged": False}, "not converged"),
        ({"failed_samples": 3}, "3 fail"),
    ):
        bad = dataclasses.replace(result(rs=1.93), **defect)
        curve, said = with_warnings(hugoniot, [*pair, bad])
        assert curve.points == hugoniot(pair).points
        assert re.search(f"{words}.*left out", said) and curve.warnings[0] in said
        table, said = with_warnings(eos, [*pair, bad])
        assert len(table) == 3 and words in said and words in table.warnings[0]
        with pytest.raises(InputError, match=f"{words}.*--raw"), pytest.warns(match="left out"):
            hugoniot(bad)


@pytest.mark.filterwarnings("ignore:.*the basis is small")
def test_a_warning_reaches_every_output(cells, tmp_path):
    text = 'the basis is small; ± = 1, "so" beware'
    eos([replace(cells[0], warnings=(text, "too")), *cells[1:]]).write(table := tmp_path / "t.csv")
    assert eos(table).rows[0].warnings == (text, "too")
    fit = EquationOfState.fit(table)
    state, curve = fit.state(rs=1.9, T=2e4), hugoniot(fit)
    for found in (fit, state, curve, isentrope(fit, rs=1.9, T=2e4), eos(table)):
        assert found.warnings[0] == f"at rs = 1.72, T = 10000 K: {text}"
    assert (
        "the basis is small"
        in plots.hugoniot_figure({"a": curve}, references=False).get_supxlabel()
    )
    for name, kind in (("a.csv", "csv"), ("a.ses", "sesame"), ("a.txt", "woma")):
        write_table(fit, tmp_path / name, kind, points=(3, 3))
        assert "basis is small" in " ".join((tmp_path / name).read_text("utf-8").split())
    status, report, _ = command("hugoniot", table, "--out", tmp_path / "h.csv")
    assert text in report["warnings"][0] and "basis is small" in (tmp_path / "h.csv").read_text(
        "utf-8"
    )


def test_a_density_of_hydrogen_makes_a_table_of_hydrogen():
    status, report, _ = command("state", TABLES / "rho_H_heading.txt", "--rho", 0.8, "--T", 11000)
    assert (status, report["isotope"]) == (0, "H")
    assert report["P"]["value"] == pytest.approx(120.11, abs=0.2)
    beside_rs = EquationOfState.fit(CASES / "fpeos_layout.txt").state(rho=0.41904, T=62500)
    assert beside_rs.isotope == "H" and beside_rs.P.value == pytest.approx(316.7, abs=3.65)


def test_a_missing_error_is_not_taken_for_none(tmp_path):
    lines = (TABLES / "rho_H_heading.txt").read_text().splitlines()
    lines[5] = lines[5].replace("120.11 0.0001 0.1", "120.11 0.0001 NaN")
    (tmp_path / "t.txt").write_text("\n".join([*lines, ""]))
    fits = [
        with_warnings(EquationOfState, x)
        for x in (tmp_path / "t.txt", TABLES / "rho_H_heading.txt")
    ]
    assert re.search("P has no error in .*line 6", fits[0][1])
    found, stated = (with_warnings(fit.state, rho=0.8, T=11000)[0].P for fit, _ in fits)
    assert found.error >= stated.error


@pytest.mark.filterwarnings("ignore:.*(the fit is poor|lacks a constant)")
def test_the_fit_does_not_swing_between_a_real_tables_isotherms():
    """Its E lacks some heat at 15000 K, so no F has both its E and its P."""
    table = eos(REFERENCE_DATA / "cozza2025_eos.csv")
    fit = EquationOfState.fit(table)
    state = fit.state(rho=2.6, T=13000)
    assert state.E.value == pytest.approx(-0.291, abs=0.002)
    assert state.Cv.value == pytest.approx(1.7, abs=0.2)
    rho, E = table["rho"][:18], table["E"].reshape(6, 18)
    mean = (E[5] - E[4]) / (7000 * 3.1668116e-6)
    Cv = fit.state(rho=rho, T=np.linspace(9000, 14000, 6)[:, None]).Cv.value
    assert np.abs(Cv - mean).max() < 0.45
    at_rows = fit.state(rho=table["rho"], T=table["T"]).P
    assert np.mean(np.abs(at_rows.value - table["P"]) < 2 * at_rows.error) > 0.9


@pytest.mark.filterwarnings("ignore:.*(the fit is poor|lacks a constant)")
def test_a_sharp_step_gives_no_negative_heat_capacity_or_compressibility(tmp_path):
    """E and P rise all along this table, with a step and a plateau that a smooth fit overshoots."""
    lines = ["rho_D,T,E (Ha),E_err,P (GPa),P_err"]
    for T in np.geomspace(2000, 16000, 7):
        for rho in np.linspace(0.6, 2, 8):
            P = 60 * (min(rho, 1.0) + max(rho - 1.4, 0)) ** 3 + 0.1 * rho + T / 1e3
            lines.append(f"{rho},{T},{-0.55 + 1e-6 * T + 0.08 * (T > 5000)},1e-4,{P},0.1")
    (tmp_path / "t.csv").write_text("\n".join([*lines, ""]))
    grid = {"rho": np.linspace(0.6, 2, 150), "T": np.geomspace(2000, 16000, 170)[:, None]}
    state = EquationOfState.fit(tmp_path / "t.csv").state(**grid)
    assert (state.Cv.value > 0).all() and (np.diff(state.P.value) > 0).all()


def test_every_printed_bound_is_accepted(whole, tmp_path):
    for T in np.geomspace(8000, 250000, 12):
        found = re.findall(r"(rho|rs|P) = (\S+) to ([\d.e+]+)", whole.extent(T))
        assert len(found) == 3
        for name, *ends in found:
            assert whole.state(T=T, **{name: np.array(ends, float)}).E.value.shape == (2,)
    for T in map(float, re.findall(r"\d+", whole.extent(1))):
        rs = float(re.findall(r"rs = (\S+)", whole.extent(T))[0])
        assert whole.state(rs=rs, T=T).T == T


def test_a_table_needs_two_counts(whole, tmp_path):
    for options in ({"points": 5}, {"points": (2.5, 3)}, {"rho": 0.8}, {"T": ("a", "b")}):
        with pytest.raises(InputError, match="2 numbers|whole points"):
            write_table(whole, tmp_path / "t.csv", **options)
    assert command("eos", "shipped", "--n", -math.inf)[0] == 2


def rewritten(table, path, drop="", **cells):
    """The table without the columns that match `drop`, and with these cells in every row."""
    records = [record | cells for record in table.records()]
    names = [name for name in records[0] if not re.fullmatch(drop, name)]
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(records)
    return path


@pytest.mark.parametrize(
    "drop", ["finite_size", "added_.*", "added_.*|estimate|finite_size|second.*"]
)
def test_a_best_estimate_that_has_lost_columns_is_not_corrected_again(drop, tmp_path):
    with pytest.raises(InputError, match="lost"):
        eos(rewritten(eos("shipped"), tmp_path / "t.csv", drop))


def test_edited_errors_of_a_best_estimate_are_obeyed(tmp_path):
    edited = rewritten(eos("shipped"), tmp_path / "t.csv", P_err=500)
    assert eos(edited)["P_err"] == pytest.approx(500)
    with pytest.raises(InputError, match="P_err is less than its part"):
        eos(rewritten(eos("shipped"), tmp_path / "t.csv", P_err=0.1, cov_EP=0))


def test_our_size_correction_marks_our_rows_unless_they_name_a_method(whole, tmp_path):
    bare = (
        eos("shipped", raw=True, finite_size=True),
        tmp_path / "t.csv",
        "twist|F_ex.*|sec.*|corr.*|samp.*",
    )
    found, said = with_warnings(pressure, rewritten(*bare))
    assert found.error > whole.state(rho=0.8, T=4e4).P.error and "`method`" in said
    theirs = eos(REFERENCE_DATA / "pimc_eos.csv")
    for cells in ({"twist": "average", "method": "PIMC"}, {"finite_size": "yes"}):
        path = rewritten(theirs, tmp_path / "t.csv", n=32, **cells)
        assert list(eos(path, finite_size="finite_size" in cells)["P"]) == list(theirs["P"])
    eos(rewritten(eos(theirs.rows[:2]), tmp_path / "t.csv", n=2), finite_size=True).write(path)
    assert not any(row.added for row in eos(path))


def test_a_rounded_copy_counts_once_and_keeps_a_defect(cells):
    def rounded(row):
        values = {k: Estimate(round(v, 5), round(e, 5)) for k, (v, e) in row.values.items()}
        return replace(row, values=values, converged=False)

    table, said = with_warnings(eos, [*cells, *map(rounded, cells)])
    assert len(table) == len(cells) and "not converged" in said


def test_a_table_passes_on_its_rawness_and_what_was_assumed(cells, tmp_path):
    assert hugoniot(eos(cells, raw=True), T=31250) == hugoniot(cells, raw=True, T=31250)
    (tmp_path / "t.csv").write_text("rs,T,E,P\n1.86,31250,-0.37,140\n2,31250,-0.36,101\n")
    table = with_warnings(eos, tmp_path / "t.csv")[0]
    table.write(tmp_path / "saved.csv")
    for source in (table, tmp_path / "saved.csv"):
        assert "read as GPa" in " ".join(with_warnings(hugoniot, source)[0].warnings)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("eos shipped --select name=a --select name=b", "twice"),
        ("hugoniot --out a.pdf --plot a.pdf", "its own file"),
        ("hugoniot --T0 300 --P0 0", "outside the data"),
        (f"plot {CASES / 'scientific.csv'} --n 32 --out a.png", "states n"),
        ("plot shipped --kind isotherms --rho0 5 --out a.png", "--rho0 has no effect"),
    ],
)
def test_no_option_is_ignored_in_silence(line, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert words in command(*line.split())[2]
