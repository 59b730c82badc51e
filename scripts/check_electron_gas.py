"""Train the electron gas at n = 14, Γ and T → 0, and compare it with the exact energies.

Those are from transcorrelated FCIQMC (Liao, Schraivogel, Luo, Kats and Alavi, PRR 3, 033072
(2021)). The exit status is 1 if an energy lies three errors below the exact one.
"""

import argparse
import sys

import numpy as np

import tfhydro
from tfhydro.physics.cell import integer_ball
from tfhydro.physics.ewald import MADELUNG
from tfhydro.units import box_length

EXACT = {1: 0.56861, 2: -0.00868, 5: -0.08002}
"""Ha per electron, by rs."""


def hartree_fock(rs: float) -> float:
    """Of the seven lowest waves for each spin, in Ha per electron."""
    L, waves = box_length(14, rs), integer_ball(1)
    transfers = ((waves[:, None] - waves) ** 2).sum(axis=-1)
    exchange = -np.sum(1 / transfers[transfers > 0]) / (np.pi * L)
    return float(((waves**2).sum() * (2 * np.pi / L) ** 2 + exchange) / 14 + MADELUNG / (2 * L))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("options", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--rs", nargs="+", type=int, choices=EXACT, default=list(EXACT))
    args = parser.parse_args()
    options = {"system": "electron_gas", "T": 1, "Emax": 2, "freeze": "occupations"}
    options |= {"epoch": 100, "samples": 8192} | dict(x.split("=", 1) for x in args.options)
    below = False
    for rs in args.rs:
        energy = tfhydro.Trainer(tfhydro.Config(rs=rs, **options)).run().E
        bare, exact = hartree_fock(rs), EXACT[rs]
        share, error = (x / (bare - exact) for x in (bare - energy.value, energy.error))
        print(
            f"rs = {rs}: E = {energy}; Hartree-Fock {bare:.6f}, exact {exact}; "
            f"{share:.1%} ± {error:.1%} of the correlation energy",
            flush=True,
        )
        below |= energy.value < exact - 3 * energy.error
    return int(below)


if __name__ == "__main__":
    sys.exit(main())
