"""Exact structure.

Fourteen atoms at Γ, rs = 3 and the Fermi temperature, against the path integrals of Dornheim et
al., which fix no nodes. Entries are ours, then theirs, at the first three wave numbers.
"""

import csv
from pathlib import Path

import numpy as np

import tfhydro
from checks import RUNS, concise, number, table
from tfhydro.analysis import structure_factor

CASES = {"n=14": {"n": 14, "rs": 3, "T": 64614, "twist_shift": 0, "samples": 768, "states": 0}}
SAMPLES, SHELLS = 2560, 25


def measure(case: str) -> dict:
    from tfhydro.training.presets import with_preset

    trainer = tfhydro.Trainer(tfhydro.Config(**with_preset("eos", CASES[case])), out=RUNS / "exact")
    trainer.run()
    samples = trainer.model.sample(SAMPLES, correlated=True, run=RUNS / "exact")
    curves = {pair: structure_factor(samples, pair, shells=SHELLS) for pair in ("ee", "ep", "pp")}
    return {pair: np.transpose(curve).tolist() for pair, curve in curves.items()}


def section(results: dict) -> str:
    lines = Path(__file__).with_name("pimc_structure.csv").read_text("utf-8").splitlines()
    exact, rows = list(csv.DictReader(line for line in lines if not line.startswith("#"))), []
    for pair, curve in results["n=14"].items():
        both = [
            (ours, error, float(row[f"S_{pair}"]))
            for (q, ours, error), row in zip(curve, exact, strict=True)
            if row[f"S_{pair}"] and abs(q - float(row["q"])) < 1e-3
        ]
        first = [f"{concise(x[:2])}, {number(x[2], 3)}" for x in both[:3]]
        worst = max(
            ((ours - theirs, error) for ours, error, theirs in both), key=lambda x: abs(x[0])
        )
        rows.append([f"S_{pair}", *first, concise(worst)])
    return table(["", *(f"q = {x[0]:.2f}" for x in curve[:3]), "largest miss"], rows)
