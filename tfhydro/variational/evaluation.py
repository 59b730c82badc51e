"""Fresh samples from frozen weights, and averages with honest error bars."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tfhydro.analysis.results import Result
from tfhydro.analysis.samples import Samples
from tfhydro.analysis.thermodynamics import summarise
from tfhydro.config.config import MAX_SAMPLES
from tfhydro.errors import InputError, RunError
from tfhydro.variational.chains import Chains, check_chains, thermal_rounds
from tfhydro.variational.records import Record, warn_of

if TYPE_CHECKING:
    from tfhydro.runs.model import Model

TRAINING, PRETRAINING, THERMALISING, MEASURING = range(4)
"""What noise is for. Equal seeds give unrelated samples for different purposes."""

_ROUND = 256  # direct samples at a time


def as_counters(numbers: Sequence[int]) -> np.ndarray:
    """The seed, purpose, step and attempt that a batch's noise depends on, as int64."""
    return np.array([number % 2**63 for number in numbers], np.int64)


def independent(values: np.ndarray, size: int) -> np.ndarray:
    """Means over each `size` consecutive rows, which share nuclei or a twist."""
    return values.reshape(-1, size, values.shape[1]).mean(axis=1)


def thermalised(model: "Model", chains: Chains, seed: int, rounds: int) -> Chains:
    """Walkers and widths after some discarded rounds."""
    for i in range(rounds):
        record = model.measure(as_counters([seed, THERMALISING, i, 0]), chains)
        chains = chains.after(record, model.config, adapt=True)
    return chains


def collect(model: "Model", count: int, seed: int, draws: int) -> tuple[Record, np.ndarray]:
    """`count` samples, and for each the label of the independent unit that it belongs to.

    That unit is a nuclear sample with its `draws`, or the whole history of a Markov walker.
    """
    if not 1 <= count <= MAX_SAMPLES or seed < 0:
        raise InputError(f"samples must be between 1 and {MAX_SAMPLES}, and the seed not negative")
    config, replicas = model.config, model.layout.replicas
    direct, needed = config.mc_alg == "direct", math.ceil(count / draws)
    walkers = min(needed, config.walkers, _ROUND if direct else config.walkers)
    walkers += -walkers % replicas
    chains = Chains.fresh(config, walkers, draws, seed)
    chains = thermalised(model, chains, seed, thermal_rounds(config, fresh=True))
    records = []
    for i in range(math.ceil(needed / walkers)):
        # Direct samples are numbered straight through, so they do not depend on the round's size.
        counters = as_counters([seed, MEASURING, 0 if direct else i, 0])
        records.append(model.measure(counters, chains, first=i * walkers if direct else 0))
        chains = chains.after(records[-1], config, adapt=False)
    record = Record(*(np.concatenate(field)[:count] for field in zip(*records, strict=True)))
    check_chains(record)
    warn_of(record.diagnostics())
    labels = np.arange(count) // draws
    return record, labels if direct else labels % walkers


def sample(model: "Model", count: int, seed: int) -> Samples:
    """Snapshots, each with nuclei of its own."""
    record, labels = collect(model, count, seed, draws=1)
    occupations = record.occupations.astype(int)
    return Samples(record.nuclei, occupations, record.electrons, model.pipeline.L, labels)


def evaluate(model: "Model", count: int, seed: int) -> Result:
    """Thermodynamic averages over `count` samples."""
    if count < 2:
        raise InputError(f"an error bar needs at least 2 samples, not {count}")
    record, labels = collect(model, count, seed, min(model.config.draws, count // 2))
    finite = np.isfinite(record.values).all(axis=1)
    values, labels = record.values[finite], np.unique(labels[finite], return_inverse=True)[1]
    if not labels.any():
        raise RunError("the local energies are not finite; the weights cannot be used")
    # Units may differ in size. Scaling each one's deviation keeps the mean and gives its error.
    mean, sums = values.mean(axis=0), np.zeros((labels.max() + 1, values.shape[1]))
    np.add.at(sums, labels, values - mean)
    return summary(model, mean + sums * (len(sums) / len(values)), record)


def summary(model: "Model", units: np.ndarray, record: Record) -> Result:
    """The result of independent `units` [·, 6], with the counts of the record they came from."""
    config = model.config
    return summarise(
        units,
        n=config.n,
        rs=config.rs,
        T=config.T,
        isotope=config.isotope,
        twist="average" if config.twist_average else config.twist_shift,
        fixed_nuclei=config.positions is not None,
        samples=len(record.values),
        failed_samples=int(record.failed().sum()),
        diagnostics=record.diagnostics(),
    )
