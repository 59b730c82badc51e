import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from tfhydro.analysis import EquationOfState, eos, hugoniot, write_table
from tfhydro.analysis.free_energy.jump import LIQUIDS
from tfhydro.analysis.free_energy.state import STATE_QUANTITIES
from tfhydro.errors import InputError, recorded_warnings

OLD_GRID = Path(__file__).parent / "data" / "tables" / "9d1cc95_grid.csv"
KILOGRAMS = {"D": 3.3444946e-27, "H": 1.6735328e-27}
shipped = EquationOfState.shipped
pytestmark = pytest.mark.filterwarnings("ignore::tfhydro.errors.TfhydroWarning")


def specific(state):
    """The energy in MJ/kg and the entropy in MJ/kg/K."""
    E, mass = state.E.value - LIQUIDS[state.isotope][1], KILOGRAMS[state.isotope] * 1e6
    return E * 4.3597447222e-18 / mass, state.S.value * 1.380649e-23 / mass


def read_sesame(path):
    """Comments as text, 201 as numbers, and the others as rho, T and [(P, E, F), T, rho]."""
    *lines, last = Path(path).read_text().splitlines()
    assert {len(line) for line in lines} == {80} and last.startswith(" 2")
    found = {}
    while lines:
        table, count = map(int, lines[0].split()[2:4])  # As EOSPAC and opacplot2 split it.
        end = 1 + -(-count // (80 if table < 200 else 5))
        body, lines = lines[1:end], lines[end:]
        if table < 200:
            found[table] = "\n".join(body)
            continue
        assert all(line.endswith("11111") for line in body[:-1])
        text = "".join(line[:75] for line in body)
        found[table] = words = np.array([float(text[15 * i : 15 * i + 15]) for i in range(count)])
        if table > 300:
            rho, T, rest = np.split(words[2:], np.cumsum(words[:2]).astype(int))
            found[table] = rho, T, rest.reshape(-1, len(T), len(rho))
    return found


def read_woma(path):
    """Its rho in g/cm³, T, and [(u, P, c, s), T, rho]."""
    lines = Path(path).read_text().splitlines()
    assert max(map(len, lines[:12])) < 99
    rho, T = (np.array(line.split(), float) for line in lines[14:16])
    assert lines[13] == f"{len(rho)} {len(T)}"
    return rho / 1e3, T, np.loadtxt(lines[16:]).T.reshape(4, len(T), len(rho))


def marked(text, axis, T):
    """The states that a file lists as an extension."""
    found = np.zeros((len(T), len(axis)), bool)
    for kelvin, runs in re.findall(r"(\S+) K: (.*)", text):
        for a, b in np.array(re.findall(r"(\S+) to ([^\s,]+)", runs), float):
            found[np.abs(T - float(kelvin)).argmin()] |= (a < axis * 1.000001) & (
                axis < b * 1.000001
            )
    return found


@pytest.mark.parametrize("isotope", "DH")
def test_sesame_spans_the_range_with_a_cold_curve_and_parts(isotope, tmp_path):
    state = write_table(shipped(isotope), tmp_path / "t.ses", "sesame")
    tables = read_sesame(tmp_path / "t.ses")
    rho, T, total = tables[301]
    np.testing.assert_allclose([rho[[0, 1, -1]], T[[0, 1, -1]]], [[0, 1e-6, 1e3], [0, 20, 1e8]])
    u, s = specific(state)
    np.testing.assert_allclose(total[:2, 1:, 1:], [state.P.value, u], rtol=1e-6)
    np.testing.assert_allclose(total[2, 1:, 1:], u - state.T * s, rtol=1e-4, atol=1e-3)
    np.testing.assert_array_equal(marked(tables[102], rho[1:], T[1:]), state.source == "extension")
    assert "size correction" in " ".join(tables[101].split())

    ions, electrons, warm, cold = (tables[number][2] for number in (303, 304, 305, 306))
    for parts, whole in (((ions, electrons), total), ((warm, cold), ions)):
        assert (np.abs(sum(parts) - whole) <= 2e-8 * sum(map(np.abs, parts))).all()
    for part in (total, ions, electrons):
        rises = np.diff(part[1], axis=0) > 0  # Nine digits miss the dense solid's smallest steps.
        assert rises[:, rho < 2].all() and rises[T[1:] > 30].all() and (part[0] >= 0).all()
    np.testing.assert_allclose(electrons[0, -1, 1], ions[0, -1, 1], rtol=1e-3)

    np.testing.assert_array_equal(cold[:, 0], total[:, 0])
    P, E, F = cold[:, 0, 1:]
    assert (E == F).all() and (np.diff(P) >= 0).all() and (total[2, 1, 1:] < F).all()
    solid = rho[1:] > 0.3
    work = rho[1:] * E * np.gradient(np.log(E), np.log(rho[1:]))
    np.testing.assert_allclose(P[solid][:-1], work[solid][:-1], rtol=0.03)

    liquid = list(rho).index(tables[201][2])
    assert total[0, 1, liquid] == pytest.approx(1e-4)
    # EOSPAC would widen any step in T that is under a tenth of the least magnitude.
    for values in (total[1], (total[1, 1:] - total[2, 1:]) / T[1:, None]):
        assert values[values > 0].min() / 10 < np.diff(values[:, liquid]).min()


def test_a_narrow_sesame_table_has_the_same_cold_curve(run):
    run("table --out wide.ses --rho 0.5 8 --points 5 4")
    run("table shipped --out fit.ses --rho 0.5 2 --points 3 4")
    wide, fit = read_sesame("wide.ses"), read_sesame("fit.ses")
    assert fit[201][2] == 0.5 and fit[301][1][1] >= 5000 and "No state" in fit[102]
    np.testing.assert_allclose(fit[306][2], wide[306][2][..., :4], rtol=1e-7)


def test_a_sesame_record_too_long_for_its_readers_is_warned_of(tmp_path):
    with recorded_warnings() as said:
        write_table(shipped(), tmp_path / "t.ses", "sesame", points=(183, 183))
    assert any("EOSPAC" in text for text in said)


def test_the_layouts_hold_the_states_at_the_given_points(run):
    for out in ("t.csv", "t.ses", "t.txt --format woma"):
        run(f"table --rho 0.7 0.8 --T 2e4 9e4 --points 3 4 --out {out}")
    rho, T = np.geomspace(0.7, 0.8, 3), np.geomspace(2e4, 9e4, 4)
    state = shipped().state(rho=rho, T=T[:, None])
    P, (u, s) = state.P.value, specific(state)

    rows = list(csv.DictReader(Path("t.csv").read_text("utf-8").splitlines()))
    np.testing.assert_allclose([float(row["P"]) for row in rows], P.ravel())
    assert {row["source"] for row in rows} == {"variational"}
    np.testing.assert_allclose(read_sesame("t.ses")[301][2][:2, 1:, 1:], [P, u], rtol=1e-6)
    expected = rho, T, [u * 1e6, P * 1e9, state.sound_speed.value * 1e3, s * 1e6]
    for found, wanted in zip(read_woma("t.txt"), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5)
    assert "PIMC" in Path("t.txt").read_text() and "PIMC" in read_sesame("t.ses")[101]
    report = json.loads(run("table --rho 0.7 0.8 --T 2e4 9e4 --out t.csv --json").out)
    np.testing.assert_allclose(report["rho"], np.geomspace(0.7, 0.8, 41))
    np.testing.assert_allclose(report["T"], np.geomspace(2e4, 9e4, 81))


def test_a_reader_that_misses_by_one_node_is_within_a_percent(run):
    run("table --format woma --out t.txt --rho 0.05 1 --T 1e4 1e5")
    rho, T, values = read_woma("t.txt")
    missed = RegularGridInterpolator((T[1:], rho[1:]), values[0, :-1, :-1])
    u, _ = specific(shipped().state(rho=0.8, T=4e4))
    assert missed((4e4, 0.8)) == pytest.approx(u * 1e6, rel=0.01)


@pytest.mark.parametrize("isotope", "DH")
def test_woma_keeps_the_liquid_for_a_reader_that_drops_or_misses_a_node(isotope, tmp_path):
    path = tmp_path / "t.txt"
    state = write_table(shipped(isotope), path, "woma", rho=(0.06, 0.3), T=(20, 30))
    rho, T, values = read_woma(path)
    assert (values > 0).all() and (rho[1], T[1]) == pytest.approx((0.06, 20), rel=1e-9)
    i = np.abs(rho - shipped(isotope).state(P=1e-4, T=20).rho).argmin()
    np.testing.assert_allclose(values[1, :2, i - 1 : i + 1], 1e5, rtol=0.01)
    found = marked(path.read_text(), rho * 1e3, T)
    assert found.any() and (found == (state.source == "extension")).all()


def test_the_planet_codes_get_hydrogen_on_their_own_grid(run):
    run("table --format chabrier --out t.dat")
    text = Path("t.dat").read_text()
    lines = text.splitlines()
    assert [line for line in lines if "=" in line] == lines[1 : 121 * 442 : 442]
    assert lines[443] == "#iT=  2 log T= 2.050" and len(lines[2]) == 150
    columns = np.loadtxt(lines).T.reshape(10, 121, 441)
    T, P, rho, U, S, rho_T, rho_P, S_T, S_P, adiabatic = columns
    np.testing.assert_allclose(T[:, 0], np.linspace(2, 8, 121))
    np.testing.assert_allclose(P[0], np.linspace(-9, 13, 441), atol=1e-9)
    assert np.isfinite(columns).all() and (np.diff(rho) > 0).all() and (S_T > 0).all()

    state = shipped("H").state(P=10**P, T=10**T, outside="nan")
    fluid = ~marked(text, 10 ** P[0], 10 ** T[:, 0])
    assert (fluid <= state.inside).all() and fluid.sum() > 0.999 * state.inside.sum()
    for found, wanted in zip((rho, U, S), (state.rho, *specific(state)), strict=True):
        np.testing.assert_allclose(10 ** found[fluid], wanted[fluid], rtol=1e-5)
    for slope, value, axis in ((rho_T, rho, 0), (rho_P, rho, 1), (S_T, S, 0), (S_P, S, 1)):
        misses = np.abs(np.gradient(value, 0.05, axis=axis) / slope - 1)
        assert np.percentile(misses[fluid | bool(axis)], 80) < 0.01
    # At 1000 K and 1 Pa, past the table, it is still the ideal gas of vibrating molecules.
    assert 10 ** rho[20, 0] == pytest.approx(2.01588 / 8.314463e9, rel=1e-3)
    assert adiabatic[20, 0] == pytest.approx(8.314463 / 30.2, rel=0.01)


def test_a_narrow_fit_gives_the_planet_codes_its_own_range(run):
    run("table shipped --format chabrier --out t.dat --rho 0.5 2 --T 2e4 9e4 --points 9 4")
    T, _, rho = np.loadtxt("t.dat")[[0, -1], :3].T
    np.testing.assert_allclose(10 ** np.array([T, rho]), [[2e4, 9e4], [0.5, 2]], rtol=1e-5)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("grid") / "t.csv"
    return path, write_table(shipped(), path, rho=(0.1, 1.5), T=(200, 1e5), points=(20, 40))


def test_our_csv_reads_back_with_its_values_and_errors(saved):
    path, grid = saved
    table = EquationOfState.fit(path)
    assert (table.corrections, table.warnings) == (shipped().corrections, grid.warnings)
    np.testing.assert_allclose(np.sort(eos(path)["P_err"]), np.sort(grid.P.error.ravel()))
    nodes = table.state(rho=grid.rho, T=grid.T, outside="extend")
    assert (nodes.source == grid.source).all() and "extension" in grid.source
    rho, T = np.exp(np.random.default_rng(0).uniform(np.log([0.1, 1500]), [0.4, 11.5], (200, 2))).T
    between, truth = table.state(rho=rho, T=T), shipped().state(rho=rho, T=T)
    for name in STATE_QUANTITIES:
        np.testing.assert_allclose(getattr(nodes, name).value, getattr(grid, name).value, rtol=1e-6)
        assert (getattr(nodes, name).error > 0.999999 * getattr(grid, name).error).all()
        found, wanted = getattr(between, name), getattr(truth, name)
        assert (np.abs(found.value - wanted.value) < found.error).all()
        assert 0.99 < np.median(found.error / wanted.error) < 1.2
    np.testing.assert_allclose(between.P.value, truth.P.value, rtol=2e-3)
    with pytest.raises(InputError, match="solid"):
        table.state(rho=1.5, T=200)


def test_a_grid_survives_eos_and_is_refused_in_part(saved, tmp_path):
    eos(saved[0]).write(copy := tmp_path / "copy.csv", "eV")
    first, second = (EquationOfState.fit(path).state(rho=0.8, T=4e4) for path in (saved[0], copy))
    assert second.sound_speed == pytest.approx(first.sound_speed, rel=1e-6)
    rows = eos(OLD_GRID).rows
    with pytest.raises(InputError, match="whole and alone"):
        EquationOfState.fit(rows[1:])
    with pytest.raises(InputError, match="isotopes differ"):
        EquationOfState.fit(copy, isotope="H")


def test_a_grid_of_the_last_release_reads_back():
    table = EquationOfState.fit(OLD_GRID)
    first = table.state(rs=2.3, T=8000)
    assert pytest.approx((14.6900400945, 2.19732187532)) == first.P
    assert pytest.approx((-0.770193075233, 0.00815731690455)) == first.F
    listed = eos(OLD_GRID)
    many = table.state(rs=listed["rs"], T=np.tile(listed["T"], (9, 1)))
    np.testing.assert_allclose(many.P.error[-1], listed["P_err"])
    state = table.state(rho=0.8, T=4e4)
    assert state.P.value == pytest.approx(187.6, abs=0.3) and 4 < state.P.error < 5
    assert table.corrections == "n = 14, rpa size correction, with second-order term"
    assert 0.1 < hugoniot(table, T=[2e4]).points[0].compression_error < 0.4
    light = EquationOfState.fit(OLD_GRID, isotope="H").state(rs=state.rs, T=4e4)
    assert light.P.value == pytest.approx(state.P.value)
    assert light.sound_speed.value == pytest.approx(state.sound_speed.value * 1.41367, rel=1e-4)


def test_a_grid_without_entropy_reads_back():
    rows = [replace(row, values={q: row.values[q] for q in "EP"}) for row in eos(OLD_GRID)]
    found, whole = (EquationOfState.fit(x).state(rho=0.8, T=4e4) for x in (rows, OLD_GRID))
    assert found.P.value == pytest.approx(whole.P.value, rel=5e-3) and np.isnan(found.S.error)
    assert found.E.value == pytest.approx(whole.E.value, abs=1e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("table --out t.xlsx", "must end in"),
        ("table --format woma --out t.csv", "must end in .txt"),
        ("table shipped --out t.csv --rho 0.1 0.8", "no rectangle"),
        ("table --out t.csv --rho 1e-9 0.8 --T 100 200", "outside the data"),
        ("table --out t.csv --points 9999 9999", "at most"),
    ],
)
def test_refusals_write_nothing(line, message, run, tmp_path):
    assert message in run(line, status=2).err
    assert not list(tmp_path.iterdir())
