"""Fit the exchange terms of the pretraining surface to the local free energy of trained models.

The flow is best where the surface equals the full model's free energy at fixed nuclei, up to a
constant. Their difference is regressed on the two terms, over the models' own samples.
"""

import argparse

import numpy as np
import tensorflow as tf

import tfhydro
from tfhydro.analysis.statistics import independent
from tfhydro.devices.allocation import cores
from tfhydro.devices.batching import Chunks, map_chunks
from tfhydro.orbitals.kohn_sham import SURFACE_TERMS
from tfhydro.runs import parts

MODELS = ("n14-rs2-T10000-twist", "n14-rs1.86-T31250-twist", "n14-rs2-T62500-twist")


def differences(model: tfhydro.Model, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """For each nuclear sample, the two terms and what the mean field lacks; both are centred."""
    config = model.config
    field = parts.mean_field(config.replace(exchange=1))
    rounds = model.evaluation.rounds(samples, 7, config.draws)
    record, groups = model.evaluation.joined(list(rounds))
    local = record.terms._replace(vpp=0, log_p_nuclei=0).free_energy(model.system.kT)
    electronic = independent(local, groups)

    def mean_field(nuclei: tf.Tensor, twist: tf.Tensor) -> tuple:
        orbitals, density = field.iterate(nuclei, twist)  # type: ignore[attr-defined]
        return orbitals.free_energy, field.exchange_terms(density)  # type: ignore[attr-defined]

    nuclei = record.nuclei[:: config.draws]
    twists = np.tile(config.twist_shift, (len(nuclei), 1))
    chunks = Chunks(1, cores())
    compute = tf.function(lambda *inputs: map_chunks(mean_field, inputs, chunks), autograph=False)
    free, terms = map(np.asarray, compute(nuclei, twists))
    lacking = electronic - free
    return terms - terms.mean(axis=0), lacking - lacking.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="with mixed orbitals, one twist")
    parser.add_argument("--samples", type=int, default=12288)
    args = parser.parse_args()

    curvature, slope = np.zeros((2, 2)), np.zeros(2)
    for name in args.models:
        terms, lacking = differences(tfhydro.load(name), args.samples)
        curvature += terms.T @ terms / lacking.var()
        slope += terms.T @ lacking / lacking.var()
        used = terms @ SURFACE_TERMS
        factor, error = used @ lacking / (used @ used), lacking.std() / np.linalg.norm(used)
        print(f"{name}: {factor:.2f} ± {error:.2f} times the terms in use", flush=True)
    covariance = np.linalg.inv(curvature)
    shares = zip(covariance @ slope, np.sqrt(np.diag(covariance)), strict=True)
    for term, (share, error) in zip(("local", "gradient"), shares, strict=True):
        print(f"{term} exchange: {share:.2f} ± {error:.2f}")


if __name__ == "__main__":
    main()
