"""What a batch leaves behind for each sample, and the troubles that it shows."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tfhydro.errors import TfhydroWarning

TROUBLES = ("folded_flow", "folded_backflow", "unsolved", "unconverged_scf", "breaches", "tail")
"""The columns of `Record.troubles`. `tail` is the share of electrons in the topmost levels."""

_BREACH_LIMIT, _TAIL_LIMIT = 2e-3, 5e-3


class Record(NamedTuple):
    """One row per electron sample, in float64: tensors inside a step, and arrays outside."""

    values: Any
    """[B, 6]: `analysis.thermodynamics.COLUMNS`."""
    troubles: Any
    nuclei: Any
    electrons: Any
    occupations: Any
    acceptance: Any
    """[B, 2], for nuclei and electrons, as is `drift`."""
    drift: Any

    def failed(self) -> np.ndarray:
        """Which samples void the bound: a folded or unsolved map, or a value that is not finite."""
        return self.troubles[:, :3].any(axis=1) | ~np.isfinite(self.values).all(axis=1)

    def diagnostics(self) -> dict[str, float]:
        """Counts of each trouble, the mean `tail`, and the share of electrons in a breach."""
        totals = dict(zip(TROUBLES, map(float, self.troubles.sum(axis=0)), strict=True))
        count, n = self.nuclei.shape[:2]
        totals["not_finite"] = float((~np.isfinite(self.values).all(axis=1)).sum())
        return totals | {
            "tail": totals["tail"] / count,
            "breach_rate": totals["breaches"] / count / n,
        }


def warn_of(diagnostics: Mapping[str, float]) -> None:
    """Tell the user of troubles that affect the result. The counts are in the diagnostics."""
    messages = {
        "the flow folded on some samples, so F is not a bound": diagnostics["folded_flow"],
        "the backflow folded on some samples, so F is not a bound": diagnostics["folded_backflow"],
        "a map could not be inverted for some samples": diagnostics["unsolved"],
        "samples with non-finite values were left out of the means": diagnostics["not_finite"],
        "the SCF did not converge for some samples; F is still a bound, "
        "and more scf_cycles may lower it": diagnostics["unconverged_scf"],
        "the electrons' density often exceeds the sampler's envelope; "
        "check the result with mc_alg mala": diagnostics["breach_rate"] > _BREACH_LIMIT,
        "the topmost levels are occupied, so the basis is too small for this temperature; "
        "use orbital mixed with a larger Emax": diagnostics["tail"] > _TAIL_LIMIT,
    }
    for message, happened in messages.items():
        if happened:
            warnings.warn(message, TfhydroWarning, stacklevel=2)
