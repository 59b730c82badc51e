"""Taking one training step after another, safely, with what each carries to the next."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfhydro.errors import InputError, RunError, log, warn
from tfhydro.model.memory import check_fit, within_memory
from tfhydro.model.model import Model
from tfhydro.model.parts import guided
from tfhydro.networks.wavefunction import NeuralWavefunction
from tfhydro.optim import Flat
from tfhydro.results.statistics import independent
from tfhydro.results.thermodynamics import Terms, log_row
from tfhydro.training.optimizers import training_step
from tfhydro.variational.chains import Chains
from tfhydro.variational.evaluation import summary
from tfhydro.variational.guide import FEATURES
from tfhydro.variational.records import FAILURES, Record, to_numpy, warn_of
from tfhydro.variational.rounds import PRETRAINING, TRAINING, as_counters
from tfhydro.variational.step import Step
from tfhydro.variational.strain import StrainLimits
from tfhydro.variational.surface_fit import SurfaceFit

TRIES, _FIRST_TRIES = 6, 20
"""Attempts at one step before the run stops. The first may have to scale its start back."""
PRETRAINING_STEPS = 20
"""The default for each map in the flow's stack."""


class Engine:
    """A model's optimizers and chains, the fit of its surface and the limits of its flow.

    A failed sample shows that the last update went too far. So that update is undone, later ones
    are halved, and the step is tried again on fresh noise. The size recovers over good steps.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.config = model, model.config
        config, replicas = self.config, model.layout.replicas
        if config.walkers % replicas:
            raise InputError(
                f"{config.walkers} nuclear samples per batch do not divide among {replicas} "
                f"replicas on {', '.join(model.layout.describe())}; "
                f"try {config.walkers + -config.walkers % replicas}"
            )
        check_fit(config, model.layout)
        self.joint = training_step(config, model.pipeline)
        self._weights = Flat([network.weights for network in model.networks().values()])
        self._fit, self._limits = SurfaceFit(model.pipeline.surface), StrainLimits(model.flow)
        self._last_good: np.ndarray | None = None
        self._scale = 1.0
        walkers = config.walkers * config.acc_steps
        self._sampling = model.pipeline.sampling
        self._chains = self._sampling.fresh(walkers, config.draws, config.seed)
        self._unsettled = self._sampling.thermal_rounds(fresh=True)

    @cached_property
    def _pretraining(self) -> Step:
        return training_step(self.config, self.model.pipeline, pretraining=True)

    def pretrain_steps(self, warm: bool) -> int:
        """How many steps of the flow alone come first. A `warm` flow needs none."""
        config = self.config
        if "flow" not in self.joint.optimizers:
            return 0
        if config.pretrain is not None:
            return config.pretrain
        return 0 if warm or not guided(config) else PRETRAINING_STEPS * self.model.flow.steps

    def step(self, iteration: int) -> dict[str, float]:
        """One joint update. Returns data.txt's columns, F in Ha/atom, and diagnostics."""
        record, metrics = self._advance(self.joint, TRAINING, iteration)
        if self.joint.rule.guided:
            self._learn_surface(record)
        self.model.evaluation.scored = tuple(self.joint.optimizers)
        system, terms = self.model.system, _independent(record, self.joint)
        row = log_row(terms, n=system.n, rs=system.rs, T=system.T, fixed_nuclei=not system.moving)
        acceptance = {
            "acc_s": float(record.nuclear_moves.acceptance.mean()),
            "acc_x": float(record.electron_moves.acceptance.mean()),
        }
        # One batch holds too few electrons to judge the rare troubles; the final result does.
        warn_of(record.diagnostics() | {"tail": 0, "breach_rate": 0})
        free = record.terms.free_energy(system.kT).reshape(-1, self.config.draws) / system.n
        within = float(free.var(axis=1, ddof=1).mean()) if self.config.draws > 1 else 0.0
        return row | acceptance | metrics | {"F_variance_within": within}

    def _learn_surface(self, record: Record) -> None:
        draws, group = self.joint.rule.draws, self.joint.rule.group
        free = record.terms._replace(log_p_nuclei=0).free_energy(self.model.system.kT)
        free = free.reshape((-1, group, draws) if group > 1 else (1, -1, draws)).mean(axis=2)
        self._fit.add(record.readings[FEATURES.name][::draws].reshape(*free.shape, -1), free)

    def pretrain(self, iteration: int) -> dict[str, float]:
        """One update of the flow alone on its surface, whose F is no bound."""
        return self._advance(self._pretraining, PRETRAINING, iteration)[1]

    def arguments(self, iteration: int, purpose: int = TRAINING, attempt: int = 0) -> tuple:
        """What a step's function takes: the counters of its noise, the walkers and its size."""
        counters = as_counters([self.config.seed, purpose, iteration, attempt])
        return counters, self._chains, np.array(self._scale)

    def _advance(self, step: Step, purpose: int, iteration: int) -> tuple[Record, dict[str, float]]:
        if self._unsettled:
            self._chains = self.model.evaluation.thermalised(
                self._chains, self.config.seed, self._unsettled
            )
            self._unsettled = 0
        tries = _FIRST_TRIES if iteration == 1 else TRIES
        for attempt in range(tries):
            before = self._read().numpy()
            record, diagnostics = self._attempt(step, self.arguments(iteration, purpose, attempt))
            troubles, strain = record.diagnostics(), record.strain[:: step.rule.draws]
            if iteration == 1 and (calmed := self._calm(step, record)):
                causes = [f"the {calmed} folded"]
                log.info(f"the start's {calmed} folds at this state point, and is scaled back")
                continue
            self._limits.observe(strain)
            causes = [cause for name, cause in FAILURES.items() if troubles[name]]
            causes += [
                f"the {k} update was not finite" for k, d in diagnostics.items() if not d["finite"]
            ]
            if not causes:
                break
            self._rewind(step)
            warn(f"{causes[0]}; the last update was undone, and the steps made smaller")
        else:
            raise RunError(
                f"step {iteration} failed {tries} times because {causes[0]}; "
                "lower the rates or maxnorms, or start from other weights"
            )
        if "flow" in step.optimizers:
            self._limits.enforce(strain)
        self._sampling.check(record)
        self._chains = self._sampling.after(self._chains, record, adapt=True)
        result = summary(self.model.hamiltonian, _independent(record, step), record)
        metrics = {
            "F": result.F.value,
            "F_error": result.F.error,
            "F_excess": result.F_excess.value,
            "flow_strain": float(record.strain.max(initial=0)),
        }
        metrics |= troubles | {"failed_samples": 0.0, "rewinds": attempt, "step_scale": self._scale}
        for block, found in diagnostics.items():
            metrics |= {f"{block}_{k}": float(v) for k, v in found.items() if k != "finite"}
        self._last_good, self._scale = before, min(1.0, 1.1 * self._scale)
        return record, metrics

    @tf.function(autograph=False)
    def _read(self) -> tf.Tensor:
        return self._weights.read()

    def _attempt(self, step: Step, arguments: tuple) -> tuple[Record, dict]:
        record, diagnostics, witnesses = within_memory(
            self.model.pipeline.chunks, lambda: step.function(*arguments), step.retrace
        )
        self.model.layout.observe(witnesses)
        return to_numpy(record), diagnostics

    def _calm(self, step: Step, record: Record) -> str:
        """Scale back start weights that fold, by up to half if all samples do. Names the network.

        A block that is frozen, or that has had an update which could be undone, is left alone.
        """
        flow, psi = self.model.flow, self.model.wavefunction
        failed = {name for name in FAILURES if getattr(record.troubles, name).any()}
        factor = 0.85 - 0.35 * np.mean(record.failures() > 0)
        if "folded_flow" in failed and self._last_good is None and "flow" in step.optimizers:
            for i in range(flow.steps):
                flow.scale(i, factor)
            return "flow"
        own = "folded_flow" not in failed and failed & {"folded_backflow", "unsolved"}
        if own and isinstance(psi, NeuralWavefunction) and "wavefunction" in step.optimizers:
            psi.scale(factor)
            self._last_good = None
            return "backflow"
        return ""

    def _rewind(self, step: Step) -> None:
        if self._last_good is not None:
            self._weights.assign(self._last_good)
        for each in step.optimizers.values():
            for name in each.state.keys() & {"delta", "mean"}:
                each.state[name].assign(tf.zeros_like(each.state[name]))
        self._scale /= 2

    def start_chains(
        self, nuclei: np.ndarray, electrons: np.ndarray, width_p: float, width_e: float
    ) -> None:
        """Go on from these walkers in bohr, with widths in rs·bohr."""
        if self._chains.electrons.size and self.model.system.moving:
            self._adopt(Chains(nuclei, electrons, self.config.rs * np.array([width_p, width_e])))
            self._unsettled = self._sampling.thermal_rounds(fresh=False)

    def _adopt(self, chains: Chains) -> bool:
        """Take over walkers, repeated or cut to this batch. Returns whether they fitted."""
        own = self._chains
        fitted = (np.resize(new, old.shape) for new, old in zip(chains, own, strict=True))
        self._chains = Chains(*fitted)
        return all(new.shape == old.shape for new, old in zip(chains, own, strict=True))

    def _variables(self, pretraining: bool) -> dict[str, tf.Variable]:
        steps = {"joint": self.joint} | ({"pretraining": self._pretraining} if pretraining else {})
        return {
            f"{phase}/{block}/{name}": variable
            for phase, step in steps.items()
            for block, each in step.optimizers.items()
            for name, variable in each.state.items()
        }

    def _on_host(self) -> dict[str, dict[str, np.ndarray]]:
        return {"surface": self._fit.saved, "strain": self._limits.saved}

    def carry(self) -> dict[str, np.ndarray]:
        """All that the next step depends on, apart from the model's weights."""
        variables = self._variables("_pretraining" in vars(self))
        carry = {name: np.asarray(variable.numpy()) for name, variable in variables.items()}
        for part, kept in self._on_host().items():
            carry |= {f"{part}/{name}": np.asarray(array) for name, array in kept.items()}
        carry["scale"] = np.array(self._scale)
        if self._last_good is not None:
            carry["last_good"] = self._last_good
        if self._chains.electrons.size and not self._unsettled:
            carry |= {f"chains/{name}": part for name, part in self._chains._asdict().items()}
        return carry

    def restore(self, carry: Mapping[str, np.ndarray]) -> None:
        """Take what fits from `carry`. The batch, optimizer or sampler may have changed."""
        pretraining = any(name.startswith("pretraining/") for name in carry)
        for name, variable in self._variables(pretraining).items():
            if name in carry and carry[name].shape == variable.shape:
                variable.assign(carry[name])
        for part, kept in self._on_host().items():
            found = {name: carry.get(f"{part}/{name}", own) for name, own in kept.items()}
            if all(found[name].shape == own.shape for name, own in kept.items()):
                kept |= found
        self._scale = float(carry.get("scale", 1.0))
        last_good = carry.get("last_good", np.zeros(0))
        self._last_good = last_good if last_good.size == self._weights.size else None
        if self._chains.electrons.size and "chains/widths" in carry:
            fitted = self._adopt(Chains(*(carry[f"chains/{name}"] for name in Chains._fields)))
            self._unsettled = 0 if fitted else self._sampling.thermal_rounds(fresh=False)


def _independent(record: Record, step: Step) -> Terms:
    """The terms of a batch, by the groups of samples that share nuclei or a twist."""
    groups = np.arange(len(record.twist)) // (step.rule.group * step.rule.draws)
    return Terms(*independent(np.stack(record.terms, axis=1), groups).T)
