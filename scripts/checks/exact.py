"""Against exact answers.

Entries are [corrected values](method.md#the-correction) less exact ones, in mHa per electron. No
network is trained. Parts of the method were chosen on the hot rows, which are no blind test.
"""

import numpy as np

import tfhydro
from checks import concise, number, table
from tfhydro.analysis.rows.fermi_gas import bulk_free_energy, fermi_energy
from tfhydro.analysis.rows.finite_size import shifts
from tfhydro.analysis.rows.row import Row
from tfhydro.analysis.wide_range.plasma import exchange_correlation
from tfhydro.units import KB, box_length

L = 3.77945227
BCC = np.array([[0, 0, 0], [L / 2] * 3])
PAIR = {"positions": BCC.tolist(), "rs": L / box_length(2, 1), "chunk": 16, "wfn_depth": 0}
WARM_PAIR = PAIR | {"twist_shift": 0.25, "Emax": 6}
GAS = {"system": "electron_gas", "wfn_depth": 0}
COLD_GAS = GAS | {"T": 1, "Emax": 2}
WARM_GAS = GAS | {"rs": 2, "twist_shift": 0.25, "Emax": 18}
FERMI = float(fermi_energy(2)) / KB

CASES = {
    "two protons, cold": (PAIR | {"T": 1000}, 512, -1.841352 / 2),
    "31250 K": (WARM_PAIR | {"T": 31250}, 512, None),
    "62500 K": (WARM_PAIR | {"T": 62500}, 512, None),
    "125000 K": (WARM_PAIR | {"T": 125000}, 512, None),
    "14 electrons, cold, rs=1": (COLD_GAS | {"rs": 1}, 128, 0.56861),
    "rs=2": (COLD_GAS | {"rs": 2}, 64, -0.00868),
    "rs=5": (COLD_GAS | {"rs": 5}, 32, -0.08002),
    "rs=2, T=T_F/2": (WARM_GAS | {"T": FERMI / 2}, 192, None),
    "rs=2, T=T_F": (WARM_GAS | {"T": FERMI}, 192, None),
}
"""The options, the states, and any published F in Ha per electron."""


def warm_reference(config: "tfhydro.Config") -> float:
    if config.system == "hydrogen":
        from checks.two_electrons import free_energies

        return float(free_energies(BCC, L, np.full(3, 0.25), np.array([config.T]))[0]) / 2
    kT = KB * config.T
    cell = Row(rs=2, T=config.T, n=14, twist=config.twist_shift, system=config.system, values={})
    return float(bulk_free_energy(2, kT) + exchange_correlation(2, kT)) - shifts(cell)["F"]


def measure(case: str) -> dict:
    options, states, exact = CASES[case]
    model = tfhydro.Model(tfhydro.Config(**options))
    term = model.evaluate(256, second_order=True, states=states).second_order
    (value, error), exact = term.corrected["F"], exact or warm_reference(model.config)
    paths = term.parts["within"].value + term.parts["phase"].value
    return {"exact": exact, "corrected": [value - exact, error], "paths": paths}


def section(results: dict) -> str:
    rows = [
        [case, concise(results[case]["corrected"], 1e3), number(1e3 * results[case]["paths"], 1)]
        for case in CASES
    ]
    return f"""{table(["system", "F", "the paths' part"], rows)}

The references are QMCPACK's bccH_1x1x1_ae, our diagonalisation, Liao et al. (PRR 3, 033072), and
for the warm gas the bulk of Groth et al. (PRL 119, 135001) less our size correction, which is
itself uncertain by about 2."""
