"""The walkers and step widths that Markov chains keep between rounds."""

import warnings
from typing import NamedTuple

import numpy as np

from tfhydro.config.config import Config
from tfhydro.errors import TfhydroWarning
from tfhydro.sampling.markov import TARGET_ACCEPTANCE
from tfhydro.units import box_length
from tfhydro.variational.records import Record

_STUCK, _DRIFTING = 0.02, 5.0  # an acceptance rate; standard errors


class Chains(NamedTuple):
    """Of the whole batch, in bohr. Direct sampling keeps no particles: [·, 0, 3]."""

    nuclei: np.ndarray
    electrons: np.ndarray
    widths: np.ndarray
    """For nuclei and for electrons."""

    @classmethod
    def fresh(cls, config: Config, walkers: int, draws: int, seed: int) -> "Chains":
        """Uniformly scattered walkers."""
        rng, n = np.random.default_rng([seed, 3]), 0 if config.mc_alg == "direct" else config.n
        L = box_length(config.n, config.rs)
        nuclei, electrons = (L * rng.random((size, n, 3)) for size in (walkers, walkers * draws))
        return cls(nuclei, electrons, config.rs * np.array([config.mc_width_p, config.mc_width_e]))

    def after(self, record: Record, config: Config, adapt: bool) -> "Chains":
        """Where a round left the walkers, and with `adapt` the widths that its acceptance asks."""
        if config.mc_alg == "direct":
            return self
        widths, L = self.widths, box_length(config.n, config.rs)
        if adapt:
            miss = record.acceptance.mean(axis=0) - TARGET_ACCEPTANCE[config.mc_alg]
            widths = np.minimum(widths * np.exp(1.5 * np.nan_to_num(miss)), L / 2)
        draws = len(record.nuclei) // len(self.nuclei)
        electrons = record.electrons if record.electrons.size else self.electrons
        return Chains(record.nuclei[::draws], electrons, widths)


def thermal_rounds(config: Config, fresh: bool) -> int:
    """Rounds to discard before walkers are used."""
    if config.mc_alg == "direct":
        return 0
    return config.mc_therm if config.mc_init_therm is None or not fresh else config.mc_init_therm


def check_chains(record: Record) -> None:
    """Warn of a chain that hardly moves, or whose density still changes at the end of a round."""
    for i, (name, letter) in enumerate((("nuclei", "p"), ("electrons", "e"))):
        drift = np.unique(record.drift[:, i])  # A walker's nuclei repeat over its draws.
        if record.acceptance[:, i].mean() < _STUCK:
            message = f"the chains of the {name} are stuck; lower mc_width_{letter}"
        elif len(drift) > 7 and abs(drift.mean()) > _DRIFTING * drift.std() / len(drift) ** 0.5:
            message = f"the chains of the {name} are drifting; raise mc_steps_{letter} or mc_therm"
        else:
            continue
        warnings.warn(message, TfhydroWarning, stacklevel=2)
