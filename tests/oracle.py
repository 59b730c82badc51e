"""PySCF's view of a cell, as an independent reference."""

import numpy as np
from pyscf.pbc import dft, gto, scf

from tfhydro.physics.ewald import MADELUNG
from tfhydro.units import KB, box_length


def disordered(config, seed=0):
    rng, L = np.random.default_rng(seed), box_length(config.n, config.rs)
    return L * rng.random((config.n, 3))


def cell_of(config, nuclei, spacing=0.15):
    L = box_length(config.n, config.rs)
    cell = gto.M(
        atom=[("H", position) for position in nuclei],
        a=L * np.eye(3),
        unit="bohr",
        basis=config.basis,
        mesh=[round(L / spacing) | 1] * 3,
        verbose=0,
    )
    return cell, 2 * np.pi / L * np.array(config.twist_shift)


def mean_field(config, nuclei):
    """Energy and free energy per cell, and the levels."""
    cell, k = cell_of(config, nuclei)
    if config.orbital == "hf":
        solver = scf.RHF(cell, kpt=k, exxdiv=None)
        constant = 0.5 * config.n * MADELUNG / cell.a[0, 0]
    else:
        solver, constant = dft.RKS(cell, kpt=k, xc="lda,vwn"), 0
    solver = scf.addons.smearing_(solver, sigma=KB * config.T, method="fermi")
    solver.kernel()
    assert solver.converged
    return solver.e_tot + constant, solver.e_free + constant, solver.mo_energy
