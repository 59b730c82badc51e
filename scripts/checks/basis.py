"""The basis.

One snapshot of 14 nuclei gets at least twice the default's plane waves. F and E change by so many
mHa/atom. The mean field has no noise, and shows the thermal tail that the default cuts off.
"""

import itertools

import numpy as np

import tfhydro
from checks import concise, less, number, orbitals, table
from tfhydro.orbitals.basis import default_cutoff

CASES = {
    "10000 K": ("n14-rs1.86-T10000-learned", 192),
    "31250 K": ("n14-rs1.9-T31250-eos", 256),
    "62500 K": ("n14-rs1.9-T62500-eos", 1536),
    "125000 K": ("n14-rs2.2-T125000-eos", 384),
}
"""The model whose flow gives the snapshot, and the number of states."""


def values(config: tfhydro.Config, states: int) -> dict:
    model = tfhydro.Model(config)
    field = model.orbitals(np.array([config.nuclei]), np.array([config.twist_shift]))
    mean = {"mean F": field.free_energy, "mean E": field.energy}
    term = model.evaluate(64, second_order=True, states=states).second_order
    return {name: (float(x[0]) / config.n, 0) for name, x in mean.items()} | term.corrected


def measure(case: str) -> dict:
    from tfhydro.physics.cell import integer_ball

    name, states = CASES[case]
    config = tfhydro.Config(**orbitals.snapshot(name))
    usual = default_cutoff(config.n, config.rs, config.T)
    waves = len(integer_ball(usual))
    more = next(m for m in itertools.count(usual) if len(integer_ball(m)) >= 2 * waves)
    small, large = (values(config.replace(Emax=Emax), states) for Emax in (usual, more))
    found = {name: less(large[name], small[name]) for name in small}
    return found | {"rs": config.rs, "waves": [waves, len(integer_ball(more))]}


def section(results: dict) -> str:
    rows = [
        [
            f"{case}, {x['rs']:g}",
            "{} → {}".format(*x["waves"]),
            ", ".join(number(1e3 * x[f"mean {name}"][0], 1) for name in "FE"),
            ", ".join(concise(x[k], scale) for k, scale in {"F": 1e3, "E": 1e3, "P": 1}.items()),
        ]
        for case, x in results.items()
    ]
    return table(["T, rs", "waves", "mean field's F, E", "corrected F, E, P"], rows)
