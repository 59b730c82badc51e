import csv
from importlib import resources

from tfhydro.runs.sources import read_model, shipped

WEIGHTS = resources.files("tfhydro.weights")


def test_every_shipped_model_opens_by_name_and_is_in_the_index():
    rows = list(csv.DictReader((WEIGHTS / "index.csv").read_text("utf-8-sig").splitlines()))
    assert sorted(row["name"] for row in rows) == sorted(shipped())
    assert "n14-rs1.86-T31250" in shipped()
    for row in rows:
        config = read_model(row["name"]).config
        assert (config.n, config.rs, config.T) == (int(row["n"]), float(row["rs"]), float(row["T"]))
    assert sum(len((WEIGHTS / f"{name}.pkl").read_bytes()) for name in shipped()) < 15e6
