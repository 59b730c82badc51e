import json
import os
import subprocess
import sys

import pytest

from tfhydro.analysis import EquationOfState


@pytest.fixture(scope="module")
def shipped():
    return EquationOfState.shipped()


def test_a_report_prints_where_output_is_ascii():
    line = [sys.executable, "-m", "tfhydro", "state", "--rho", "0.8", "--T", "40000"]
    assert b" \\xb1 " in subprocess.check_output(
        line, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )


def test_a_state_needs_no_tensorflow(shipped):
    code = "import sys; from tfhydro.cli.main import main; main(sys.argv[1:]);"
    code += "assert not {'tensorflow', 'matplotlib'} & set(sys.modules)"
    line = [sys.executable, "-c", code, *["state", "--rho", "0.8", "--T", "40000", "--json"]]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    report = json.loads(done.stdout)
    assert report["P"] == pytest.approx(shipped.state(rho=0.8, T=4e4).P._asdict(), rel=1e-4)
    parts = {
        "statistics",
        "fit",
        "second_order",
        "cell_size",
        "basis",
        "quantum_nuclei",
        "unexplained",
        "other_sources",
    }
    assert set(report["budget"]) == parts
    assert "differs from PIMC" in done.stderr and report["warnings"][0] in done.stderr


def test_the_warning_of_references_is_for_their_region_alone(run):
    assert "PIMC" in (said := run("hugoniot --T 31250").err) and "T = 31250 K" in said
    assert not run("hugoniot --T 15000").err
    # At rs = 1.5 PIMC's E is 0.07 Ha above ours, which says nothing of a state at half the density.
    assert "E by -0.0" in (said := run("state --rs 1.5 --T 31250").err) and "rs = 1.5," in said
    assert "rs = 1.5," not in run("state --rho 0.8 --T 40000").err
    assert not run("state --rs 1.35 --T 31250").err


@pytest.mark.parametrize(
    "line",
    [
        "state --P 180 --T 4e4",
        "hugoniot --reshock 90",
        "isentrope --rs 1.9 --T 2e4",
        "table --out t.csv",
    ],
)
def test_figures_name_the_corrections_and_draw_the_references(line, run, tmp_path):
    run(f"{line} --plot figure.svg")
    text = (tmp_path / "figure.svg").read_text(encoding="utf-8")
    assert "rpa size correction" in text and "g/cm" in text
    assert "Tenti" in text or "reshock" in line


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("isentrope --rho 0.8 --T 4e4 --out t.csv --plot t.doc", "must end in"),
        ("hugoniot shipped --T 4000", "outside the data"),
        ("hugoniot shipped --reshock 5", "no first shock reaches"),
        ("state --T 4e4", "--rho"),
    ],
)
def test_refusals_write_nothing(line, message, run, tmp_path):
    assert message in run(line, status=2).err
    assert not list(tmp_path.iterdir())
