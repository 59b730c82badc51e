"""Two fixed bcc protons at Γ, against QMCPACK's regression case bccH_1x1x1_ae."""

import sys

import tfhydro
from tfhydro.units import box_length

L = 3.77945227
SLATER_JASTROW, EXACT = -1.834032, -1.841352  # VMC and DMC, Ha per cell

config = tfhydro.Config(
    positions=[[0, 0, 0], [L / 2] * 3],
    rs=L / box_length(2, 1),
    T=1000,
    walker=16,
    batch=32,
    chunk=16,
    epoch=100,
    samples=32768,
)
energy = tfhydro.Trainer(config).run().E
value, error = 2 * energy.value, 2 * energy.error
print(f"E = {value:.5f} ± {error:.5f} Ha; Slater-Jastrow {SLATER_JASTROW}, exact {EXACT}")
sys.exit(0 if EXACT - 3 * error < value <= SLATER_JASTROW else 1)
