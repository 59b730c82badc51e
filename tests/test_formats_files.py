"""Logs, the files that an output must not replace, and rows of several systems."""

import json
import random
import shutil

import pytest
from reading import CASES, command, mutated, with_warnings

from tfhydro.analysis import eos, read_log
from tfhydro.errors import InputError

TABLE = CASES / "scientific.csv"
RUN = CASES.parent / "format-1" / "run"


def test_a_log_with_one_entropy_never_had_the_offset(tmp_path):
    assert read_log(CASES / "n_14_dim_3_rs_4_T_5000")["f"] == [0.371064]
    shutil.copy(CASES / "n_14_dim_3_rs_4_T_5000" / "data.txt", tmp_path)
    assert read_log(tmp_path)["s"] == [4.071469]


def test_a_damaged_log_loses_no_line_in_silence(tmp_path):
    shutil.copy(RUN / "config.yaml", tmp_path)
    text = "".join((RUN / "data.txt").read_text().splitlines(keepends=True)[:4])
    count = 0
    for seed in range(150):
        changed = mutated(text, random.Random(seed), [*"\n\0#-.e ", "nan", "9" * 30, "epoch"])
        (tmp_path / "data.txt").write_text(changed)
        try:
            log, said = with_warnings(read_log, tmp_path)
        except InputError:
            continue
        count += 1
        assert (
            len(log["epoch"]) + bool(said)
            == sum(map(bool, map(str.strip, changed.split("\n")))) - 1
        )
    assert 10 < count < 140


def test_no_output_replaces_a_file_of_a_run(tmp_path):
    run = shutil.copytree(RUN, tmp_path / "run")
    (tmp_path / "tracked.txt").write_text('{"step": 1}\n')
    (tmp_path / "link.csv").symlink_to(run / "validation.txt")
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    (run / "pretrain.txt").unlink()
    for path in (*files, run / ".lock", run / "checkpoints" / "next"):
        assert command("eos", TABLE, "--out", path)[0] == 2, path
    for name, source in (("hugoniot", TABLE), ("structure", CASES / "deuterium.xyz")):
        assert "belongs to a run" in command(name, source, "--out", run / "validation.txt")[2]
    with pytest.raises(InputError, match="belongs to a run"):
        eos(TABLE).write(run / "data.txt")
    del files[run / "pretrain.txt"]
    assert files == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for path in [run / "eos.csv", tmp_path / "data.txt"] * 2:
        assert command("eos", TABLE, "--out", path)[0] == 0


def test_a_name_is_refused_unless_it_tells_the_format(tmp_path):
    for name in ("eos.xlsx", "eos.json", "eos.csv.gz", "eos.pdf"):
        status, _, said = command("eos", TABLE, "--out", tmp_path / name)
        assert status == 2 and "must end in .csv" in said
    assert not list(tmp_path.iterdir())
    for name, start in (("eos.tsv", "rs\tT"), ("eos.DAT", "rs,T"), ("eos_1.86", "rs,T")):
        eos(TABLE).write(tmp_path / name)
        assert (tmp_path / name).read_text().startswith(start)
        assert eos(tmp_path / name).records() == eos(TABLE).records()


@pytest.mark.parametrize("system", ["electron_gas", "hydrogen + potential"])
def test_systems_are_kept_and_never_mixed(tmp_path, system):
    result = json.loads((RUN / "result.json").read_text()) | {"system": system}
    (tmp_path / "other.json").write_text(json.dumps(result))
    assert command("eos", tmp_path / "other.json", "--out", tmp_path / "other.csv")[0] == 0
    for source in (tmp_path / "other.json", tmp_path / "other.csv"):
        ((row,), (record,)), is_gas = (table := eos(source), table.records()), "gas" in system
        assert (row.system, row.fixed_nuclei) == (system, is_gas)
        assert (record["isotope"] is None) == (record["rho"] is None) == is_gas
        for name, *options in (["eos"], ["hugoniot"], ["plot", "--out", tmp_path / "a.svg"]):
            status, _, said = command(name, TABLE, source, *options)
            assert status == 2 and all(w in said for w in ("mix systems", source.name, TABLE.name))
        assert eos([TABLE, source], select={"system": system}).rows == (row,)
        assert (
            list(eos([TABLE, source], select={"system": "hydrogen"})["system"]) == ["hydrogen"] * 4
        )
        assert command("eos", source, "--isotope", "H")[0] == 2 * is_gas
