"""The manual's notebook runs, cell by cell, and gives the figures that the manual states."""

import csv
import json
from pathlib import Path

import matplotlib.pyplot as plt

NOTEBOOK = Path(__file__).parents[1] / "docs/tour.ipynb"


def test_the_tour(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {}
    for cell in json.loads(NOTEBOOK.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            assert cell["outputs"] == []
            exec(compile("".join(cell["source"]), f"{NOTEBOOK.name}, {cell['id']}", "exec"), names)
    plt.close("all")
    rows = csv.DictReader(names["index"].read_text("utf-8-sig").splitlines())
    shipped = next(row for row in rows if row["name"] == "n14-rs1.86-T31250")
    F = names["result"].F
    assert abs(F.value - float(shipped["F"])) < 3 * F.error < 0.03
    assert names["g"][0] > 1 and len(names["points"]) >= 5
