"""Say which of the options that a user gave have no effect on the chosen path."""

import logging
from collections.abc import Iterable

from tfhydro.config.config import Config, group

log = logging.getLogger("tfhydro")

_CHAINS = [name for name in group("Markov chains") if name != "mc_alg"]
_ITERATIVE = [name for name in group("solver") if name != "cg_mode"]
_NATURAL = [
    *(f"{rate}_{x}" for rate in ("damping", "maxnorm") for x in ("flow", "van", "wfn")),
    *("gamma", "alpha", *group("solver")),
]
_FLOW = [name for name in group("networks", "optimizer", "Markov chains") if "flow" in name]


def notice_unused(config: Config, given: Iterable[str]) -> None:
    """One line for each reason."""
    c = config
    rules = [
        (c.mc_alg == "direct", _CHAINS, "sampling is direct; --mc_alg mcmc runs Markov chains"),
        (c.mc_alg != "hmc", ["lf_steps_p", "lf_steps_e"], "only hmc takes leapfrog steps"),
        (c.optimizer == "adam", _NATURAL, "the optimizer is adam"),
        (c.cg_mode not in ("score", "vjp_jvp"), _ITERATIVE, f"{c.cg_mode} does not iterate"),
        (c.cg_mode not in ("dense", "block"), ["alpha"], f"{c.cg_mode} keeps no Fisher matrix"),
        (c.orbital in ("hf", "dft"), ["Emax", "nk"], f"{c.orbital} has no plane waves"),
        (c.orbital == "pw", ["basis", "grid", "scf_cycles"], "pw has no Gaussians and no SCF"),
        (c.orbital != "mixed", ["exchange"], "only mixed orbitals take it"),
        (c.ansatz != "classic", ["level_order"], "only the classic ansatz has that choice"),
        (c.positions is not None, [*_FLOW, "isotope", "pretrain"], "the nuclei are fixed"),
        (c.num_hosts == 1, ["server_addr"], "there is one host"),
        (c.validate_every is None, ["validate_samples"], "validate_every is not set"),
        (c.state_log is None, ["state_every", "state_mode"], "state_log is not set"),
    ]
    left = set(given)
    for applies, names, why in rules:
        if applies and (unused := [name for name in names if name in left]):
            log.warning(f"no effect: {', '.join(unused)} ({why})")
            left -= set(unused)
