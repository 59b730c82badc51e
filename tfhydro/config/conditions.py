"""When an option has an effect: in which tasks, and under which other options."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfhydro.config.options import NETWORKS, SUFFIXES
from tfhydro.orbitals.basis import load_basis

TASKS = ("train", "bench", "plan", "evaluate", "scf")
"""A scan is `train`, and drawing samples is `evaluate`."""


class Need(NamedTuple):
    met: Callable[[Any], bool]
    """Of a Config."""
    otherwise: str
    """Why the option has no effect where the need is not met. `{c}` is the Config."""


@dataclasses.dataclass(frozen=True)
class When:
    """The tasks that use an option, and all that it needs to do so. `a & b` asks for both."""

    tasks: frozenset[str] = frozenset(TASKS)
    needs: tuple[Need, ...] = ()

    def __and__(self, other: "When") -> "When":
        return When(self.tasks & other.tasks, self.needs + other.needs)


def only(*tasks: str) -> When:
    return When(frozenset(tasks))


def needs(met: Callable[[Any], bool], otherwise: str) -> When:
    return When(needs=(Need(met, otherwise),))


def unless(name: str) -> When:
    """The option `name` outranks this one."""
    return needs(lambda c: not getattr(c, name), f"{name} outranks it")


def given(name: str) -> When:
    """This option is a detail of the option `name`."""
    return needs(lambda c: getattr(c, name) is not None, f"{name} is not set")


def _having_weights(c: Any) -> set[str]:
    moving = c.system == "hydrogen" and c.positions is None
    return {block for block in NETWORKS if moving or block != "flow"}


def _having_streams(c: Any) -> set[str]:
    blocks = _having_weights(c) - {"occupations"}
    return {block for block in blocks if getattr(c, f"{SUFFIXES[block]}_depth")}


def _trained(c: Any) -> set[str]:
    return _having_weights(c) - set(c.freeze)


def _has_own(c: Any, blocks: set[str], pattern: str) -> bool:
    """Whether each of these blocks has a value of its own for an option that all can share."""
    return all(getattr(c, pattern.format(SUFFIXES[block])) is not None for block in blocks)


def _starts_like(basis: str, other: str) -> bool:
    firsts = (load_basis(name).first() for name in (basis, other))
    return all(np.array_equal(a, b) for a, b in zip(*firsts, strict=True))


def trains(block: str) -> When:
    unfrozen = needs(lambda c: block not in c.freeze, f"the block {block} is frozen")
    return (MOVING if block == "flow" else ALWAYS) & unfrozen & UPDATE


ALWAYS = When()
MODEL = only("train", "bench", "plan", "evaluate")
NUMBERS = only("train", "bench", "evaluate", "scf")
"""Changes what is computed, and not the size of any array."""
SAMPLING = MODEL & NUMBERS
STEP = only("train", "bench", "plan")
TRAINING = only("train")
TARGET = TRAINING & unless("samples") & needs(lambda c: c.epoch > 0, "no step shows F's scatter")

NUCLEI = needs(lambda c: c.system == "hydrogen", "the electron gas has no nuclei")
MOVING = NUCLEI & needs(lambda c: c.positions is None, "the nuclei are fixed")
FLOW = MODEL & MOVING
FLOW_STREAMS = FLOW & needs(lambda c: c.flow_depth > 0, "at flow_depth 0 there are no streams")
BACKFLOW_STREAMS = MODEL & needs(lambda c: c.wfn_depth > 0, "at wfn_depth 0 there are no streams")
SHARED_NF = needs(lambda c: bool(_having_streams(c)), "no network has streams") & needs(
    lambda c: not _has_own(c, _having_streams(c), "{}_Nf"), "each network has its own"
)
CLASSIC = needs(lambda c: c.ansatz == "classic", "only the classic ansatz has that choice")

GAUSSIANS = needs(lambda c: c.orbital != "pw", "pw has no Gaussians and no SCF")
OTHER_GAUSSIANS = needs(
    lambda c: c.orbital != "mixed" or c.basis == "gth-dzv" or not _starts_like(c.basis, "gth-dzv"),
    "mixed takes the first function alone, which {c.basis} shares with gth-dzv",
)
WAVES = needs(lambda c: c.orbital in ("mixed", "pw"), "{c.orbital} has no plane waves")
UNCOUNTED = needs(lambda c: c.orbital != "pw" or c.nk is None, "nk outranks it")
COUNTED = needs(lambda c: c.orbital == "pw", "only pw takes a count; mixed takes Emax")
MIXED = needs(lambda c: c.orbital == "mixed", "only mixed orbitals take it")
CYCLES = needs(lambda c: c.scf_cycles != 0, "there are no SCF cycles")

CHAINS = SAMPLING & needs(
    lambda c: c.mc_alg != "direct", "sampling is direct; mc_alg mcmc runs Markov chains"
)
HMC = CHAINS & needs(lambda c: c.mc_alg == "hmc", "only hmc takes leapfrog steps")
OLD_WALKERS = needs(
    lambda c: c.mc_init_therm is None or bool(c.weights or c.restore_path),
    "new walkers take mc_init_therm",
)

FREEZABLE = needs(lambda c: _trained(c) != _having_weights(c), "it names no block with weights")
LEARNING = STEP & needs(lambda c: bool(_trained(c)), "every block is frozen")
UPDATE = LEARNING & NUMBERS
SHARED_DECAY = needs(lambda c: not _has_own(c, _trained(c), "decay_{}"), "each network has its own")
NATURAL = needs(lambda c: c.optimizer == "natural", "the optimizer is {c.optimizer}")
_SOLVER = UPDATE & NATURAL
DENSE = _SOLVER & needs(lambda c: c.cg_mode == "dense", "{c.cg_mode} keeps no Fisher matrix")
ITERATIVE = _SOLVER & needs(
    lambda c: c.cg_mode in ("score", "vjp_jvp"), "{c.cg_mode} does not iterate"
)
HOSTS = MODEL & needs(lambda c: c.num_hosts > 1, "there is one host")

# A Config cannot tell these, so the Trainer says when they are not met.
NEW_RUN = needs(lambda c: True, "the run in the folder goes on; mode write starts anew")
UNTRAINED = needs(lambda c: True, "the run is past its pretraining")
FOLDER = TRAINING & needs(lambda c: True, "there is no run folder")

START = STEP & NEW_RUN & unless("restore_path")
