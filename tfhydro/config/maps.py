"""How many maps the flow stacks where `flow_steps` is left open."""

from tfhydro.config.config import Config
from tfhydro.units import KB

_COUPLING_PER_MAP, _MOST = 4.0, 12


def fewest_maps(config: Config) -> int:
    """Molecules, which form when it is cold, need more than one."""
    return 3 if config.ansatz == "cusp" and config.T < 20000 else 1


def default_maps(config: Config) -> int:
    """A map may strain only so far, and the work to be done grows with the coupling 1/(rs kT)."""
    coupling = 1 / (config.rs * KB * config.T) if config.ansatz == "cusp" else 0
    return max(fewest_maps(config), min(round(coupling / _COUPLING_PER_MAP), _MOST))
