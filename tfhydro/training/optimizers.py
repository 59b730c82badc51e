"""The training step and each network's optimizer, from the config and our defaults."""

from functools import partial
from itertools import groupby
from typing import NamedTuple

import tensorflow as tf

from tfhydro.config.config import Config
from tfhydro.config.options import SUFFIXES
from tfhydro.networks.network import Network
from tfhydro.optim import Adam, NaturalGradient, Solver
from tfhydro.optim.optimizers import Optimizer
from tfhydro.units import KB, RYDBERGS
from tfhydro.variational.guide import FEATURES, nuclei_alone
from tfhydro.variational.pipeline import Pipeline
from tfhydro.variational.preconditioner import Preconditioner
from tfhydro.variational.step import Rule, Step

_ADAM_RATE = 1e-3
_TUNED_AT = 1.86  # rs
_FULL_BATCH = 128  # The noise that a rate leaves in the weights grows as 1/batch.


class Defaults(NamedTuple):
    """For a loss in Ha. `damping` is relative to the mean diagonal of O Oᵀ, and adds to `floor`.

    Where excitations are rare the scores nearly vanish, and only the floor bounds a step.
    """

    rate: float
    damping: float
    floor: float
    max_norm: float
    decay: float


DEFAULTS = {
    "flow": Defaults(0.3, 0.3, 0.01, 0.02, 0.02),
    "occupations": Defaults(0.6, 0.5, 0.1, 0.03, 0.02),
    "wavefunction": Defaults(0.12, 0.1, 0.01, 0.03, 0.03),
    # The surface has no noise, and F = kT × relative entropy, so this rate is in units of 1/kT.
    # Less damping gains nothing, and lets a batch's accidents strain the maps.
    "surface": Defaults(0.5, 0.2, 0.001, 0.5, 0.03),
}


def loss_unit(config: Config) -> float:
    """The loss is in Ry·rs², so that given rates mean what they do in the JAX program."""
    return RYDBERGS * config.rs**2


def optimizer(
    config: Config, block: str, network: Network, devices: list[str], smooth: bool = False
) -> Optimizer:
    """A block's optimizer. The block solver spreads its layers over `devices`.

    It is `smooth` for a flow that follows its surface.
    """
    ours = DEFAULTS["surface" if smooth else block]
    batch = config.acc_steps * (4 * config.walkers if smooth else config.batchsize)
    caution = min(1.0, batch / _FULL_BATCH)
    rate = caution * ours.rate / loss_unit(config) / (KB * config.T if smooth else 1)
    dense = config.rs < _TUNED_AT and not config.wfn_depth
    if block == "wavefunction" and (config.system == "electron_gas" or dense):
        rate *= (config.rs / _TUNED_AT) ** 2  # With no atoms, or crushed ones, gaps go as 1/rs².

    def given(name: str, default: float | None) -> float | None:
        value = getattr(config, f"{name}_{SUFFIXES[block]}")
        return default if value is None else value

    lr = given("lr", _ADAM_RATE if config.optimizer == "adam" else rate)
    decay = given("decay", ours.decay if config.decay is None else config.decay)

    def schedule(step: tf.Tensor) -> tf.Tensor:
        return lr / (1 + decay * step)

    if config.optimizer == "adam":
        return Adam(network.weights, lr=schedule)
    damping = given("damping", None)
    layers = groupby(zip(network.names, network.weights, strict=True), lambda x: _layer(x[0]))
    solver = Solver(
        config.cg_mode,
        style=config.solver_style,
        tol=config.solver_tol,
        maxiter=config.solver_maxiter,
        precondition=config.solver_precondition,
        warm_start=config.init_vec_last_step,
        alpha=config.alpha or 1.0,
        blocks=[sum(weight.shape.num_elements() for _, weight in layer) for _, layer in layers],
        devices=devices if len(devices) > 1 else None,
    )
    return NaturalGradient(
        network.weights,
        lr=schedule,
        damping=ours.floor if damping is None else damping,
        relative_damping=ours.damping if damping is None else 0.0,
        max_norm=given("maxnorm", caution * ours.max_norm),
        momentum=0.0 if config.gamma is None else 1 - config.gamma,
        solver=solver,
    )


def preconditioner(config: Config, block: str, network: Network) -> Preconditioner:
    """A block's preconditioner. Our gains belong to our networks and our damping."""
    ours = config.optimizer == "natural" and any(x.endswith("radial") for x in network.names)
    if not ours or getattr(config, f"damping_{SUFFIXES[block]}") is not None:
        return Preconditioner(network, None)
    return Preconditioner(network, config.value(f"{SUFFIXES[block]}_Nf"))


def training_step(config: Config, pipeline: Pipeline, pretraining: bool = False) -> Step:
    """The joint step of all blocks that are not frozen, or the flow's alone on its surface."""
    networks = {
        block: network
        for block, network in pipeline.networks().items()
        if network.size and block not in config.freeze and (block == "flow" or not pretraining)
    }
    devices = pipeline.layout.devices_of("fisher")
    # No feature of the surface could hold a user's potential.
    guided = pipeline.guided and "flow" in networks and not pretraining
    with pipeline.layout.on("fisher"):
        optimizers = {
            k: optimizer(config, k, x, devices, smooth=k == "flow" and (guided or pretraining))
            for k, x in networks.items()
        }
    preconditioners = {k: preconditioner(config, k, x) for k, x in networks.items()}
    draws = 1 if pretraining else config.draws
    rule = Rule(
        draws, _twist_group(config), config.acc_steps, config.clip_factor, loss_unit(config), guided
    )
    compute = partial(pipeline, estimators=[FEATURES] if guided else [])
    if pretraining:
        compute = partial(nuclei_alone, pipeline)
    return Step(pipeline, compute, optimizers, preconditioners, rule)


def _twist_group(config: Config) -> int:
    """How many nuclear samples of a training batch share one random twist."""
    walkers = config.walkers * config.acc_steps
    sizes = range(1, min(8, walkers // 2) + 1) if config.twist_average else [1]
    return max(size for size in sizes if walkers % size == 0)


def _layer(name: str) -> str:
    return name.rpartition("/")[0] or name
