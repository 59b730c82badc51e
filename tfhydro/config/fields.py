"""Every option in its group, with its default, limits, line of help and when it applies."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from tfhydro.config import conditions as on
from tfhydro.config import options as kind
from tfhydro.config.options import Choice, Parser, flag, positive, real, text, whole
from tfhydro.errors import InputError
from tfhydro.formats.xyz import MAX_ATOMS
from tfhydro.units import KB

MAX_BATCH = 65536
MAX_SAMPLES = 2**24
_DEPTH, _WIDTH, _HARMONICS, _MOVES = whole(0, 32), whole(1, 1024), whole(1, 32), whole(1, 10**6)
_SOLVERS = Choice("qr", "svd", "score", "vjp_jvp", "dense", "block")
_SAMPLERS = Choice("direct", "mcmc", "mala", "hmc")
_LAPLACIANS = Choice("probe", "exact")
_SYSTEMS = Choice("hydrogen", "electron_gas")
_ORDERS = Choice("ascending", "descending")
_COUPLING_PER_MAP, _MOST_MAPS = 4.0, 12

POTENTIAL = ("exchange", "cloud_screening", "cloud_core", "scf_mixing")
"""The options that shape the potential of mixed orbitals. All their values give a bound."""


def option(title: str, default: Any, parse: Parser, text: str, when: on.When) -> Any:
    """An option, listed under `title` in help. Where the default is None, the program chooses.

    `when` says in which tasks, and under which other options, it has an effect. A user who gives
    it anywhere else gets a note, and a test holds each declaration against what is really built.
    """
    metadata = {"parse": parse, "title": title, "help": text, "when": when}
    return dataclasses.field(default=default, metadata=metadata)


_system = partial(option, "system")
_run = partial(option, "run")
_orbital = partial(option, "orbitals")
_net = partial(option, "networks")
_energy = partial(option, "energy")
_chain = partial(option, "Markov chains")
_update = partial(option, "optimizer")
_solver = partial(option, "solver")
_device = partial(option, "devices")
_record = partial(option, "records")
_stored = partial(option, "")  # Filled in by the program, so with no flag.


def _own(block: str, text: str, when: on.When = on.ALWAYS) -> Any:
    """An option of one network's optimizer."""
    return _update(None, real(), f"{text}, for the {block}", on.trains(block) & when)


class Group:
    """Some of the options. Code takes the smallest group that it needs; a Config is all of them."""

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(field.name for field in dataclasses.fields(cls))  # type: ignore[arg-type]

    @classmethod
    def of(cls, options: "Group") -> Self:
        """This group alone, out of a larger one."""
        return cls(**{name: getattr(options, name) for name in cls.names()})


@dataclasses.dataclass(frozen=True)
class SystemOptions(Group):
    """What is simulated."""

    system: str = _system("hydrogen", _SYSTEMS, "or electrons in a uniform background", on.MODEL)
    n: int = _system(14, whole(2, MAX_ATOMS), "atoms in the cell (even)", on.ALWAYS)
    rs: float = _system(1.86, real(0.1, 100), "Wigner-Seitz radius in bohr", on.ALWAYS)
    T: float = _system(31250.0, real(1, 1e8), "temperature in K", on.ALWAYS)
    isotope: str = _system(
        "D", Choice("D", "H"), "mass of the nuclei", on.only("train", "evaluate") & on.MOVING
    )
    dim: int = _system(3, whole(1), "dimensions; only 3 works", on.ALWAYS)
    positions: tuple[tuple[float, ...], ...] | None = _stored(
        None, kind.coordinates, "fixed nuclei in bohr, as read from `protons`", on.MODEL
    )
    twist_shift: tuple[float, float, float] = _system(
        (0.0, 0.0, 0.0), kind.twist, "in 2π/L: one number or three", on.unless("twist_average")
    )
    twist_average: bool = _system(False, flag, "average over random twists", on.ALWAYS)


@dataclasses.dataclass(frozen=True)
class AnsatzOptions(Group):
    """The family of trial states: the orbitals and the networks."""

    orbital: str = _orbital(
        "mixed", Choice("mixed", "hf", "dft", "pw"), "mean field; hf for classic", on.ALWAYS
    )
    basis: str = _orbital(
        "gth-dzv", text, "Gaussian basis, by its PySCF name", on.GAUSSIANS & on.OTHER_GAUSSIANS
    )
    Emax: int | None = _orbital(
        None, whole(0, 100), "plane waves with n² ≤ Emax", on.WAVES & on.UNCOUNTED
    )
    nk: int | None = _orbital(
        None, whole(1, 4169), "number of plane waves, for pw", on.WAVES & on.COUNTED
    )
    grid: float | None = _orbital(None, real(0.05, 10), "grid spacing in bohr", on.GAUSSIANS)
    scf_cycles: int | None = _orbital(
        None, whole(0, 1000), "most SCF cycles", on.NUMBERS & on.GAUSSIANS
    )
    exchange: float = _orbital(
        1.0, real(0, 2), "scales the exchange of mixed", on.NUMBERS & on.MIXED
    )
    cloud_screening: float = _orbital(
        1.0, real(0.1, 10), "scales the start clouds' screening", on.SAMPLING & on.MIXED
    )
    cloud_core: float = _orbital(
        1.0, real(0.01, 100), "scales the start clouds' sharpness", on.SAMPLING & on.MIXED
    )
    scf_mixing: float = _orbital(
        1.0, real(0, 2), "scales a cycle's change of density", on.SAMPLING & on.MIXED & on.CYCLES
    )
    level_order: str = _orbital(
        "ascending", _ORDERS, "how classic indexes levels", on.SAMPLING & on.CLASSIC
    )

    ansatz: str = _net("cusp", Choice("cusp", "classic"), "ours, or the JAX one", on.MODEL)
    nlayers: int = _net(2, whole(1, 32), "transformer layers", on.MODEL)
    modelsize: int = _net(16, _WIDTH, "transformer width", on.MODEL)
    nheads: int = _net(4, _WIDTH, "attention heads", on.MODEL)
    nhidden: int = _net(32, whole(1, 4096), "width of the transformer's MLP", on.MODEL)
    flow_steps: int | None = _net(None, whole(1, 32), "stacked flow maps", on.FLOW)
    flow_depth: int = _net(3, _DEPTH, "layers of each flow map; 0 for heads alone", on.FLOW)
    flow_h1size: int = _net(64, _WIDTH, "flow's particle width", on.FLOW_STREAMS)
    flow_h2size: int = _net(16, _WIDTH, "flow's pair width", on.FLOW_STREAMS)
    wfn_depth: int = _net(3, _DEPTH, "layers of the backflow; 0 for heads alone", on.MODEL)
    wfn_h1size: int = _net(32, _WIDTH, "backflow's particle width", on.BACKFLOW_STREAMS)
    wfn_h2size: int = _net(16, _WIDTH, "backflow's pair width", on.BACKFLOW_STREAMS)
    Nf: int = _net(5, _HARMONICS, "harmonics among the pair features", on.MODEL & on.SHARED_NF)
    flow_Nf: int | None = _net(None, _HARMONICS, "Nf for the flow alone", on.FLOW_STREAMS)
    wfn_Nf: int | None = _net(None, _HARMONICS, "Nf for the backflow alone", on.BACKFLOW_STREAMS)
    gated: bool = _net(False, flag, "three-body backflow: lower F, slower steps", on.MODEL)
    flow_gated: bool = _net(False, flag, "three-body flow, for molecules", on.FLOW)


@dataclasses.dataclass(frozen=True)
class Architecture(AnsatzOptions, SystemOptions):
    """All that gives weights their meaning. It cannot change within a run."""

    def value(self, name: str) -> Any:
        """An option's value, with our choice in the place of an open size."""
        ours = {"flow_Nf": self.Nf, "wfn_Nf": self.Nf, "flow_steps": self.default_maps()}
        return ours.get(name) if (value := getattr(self, name)) is None else value

    def default_maps(self) -> int:
        """For the flow. A map may strain only so far, and the work grows with 1/(rs kT).

        Molecules, which form when it is cold, need three.
        """
        if self.ansatz != "cusp":
            return 1
        maps = min(round(1 / (self.rs * KB * self.T) / _COUPLING_PER_MAP), _MOST_MAPS)
        return max(maps, 3 if self.T < 20000 else 1)


@dataclasses.dataclass(frozen=True)
class TrainingOptions(Group):
    """How samples are drawn and weights are updated. These may change as a run goes on."""

    epoch: int = _run(200, whole(0), "the final step", on.TRAINING)
    overtime: int = _run(0, whole(0), "most steps after it, while F has a trend", on.TRAINING)
    target_error: float | None = _run(
        None, positive, "of the final F in Ha/atom; sets samples", on.TARGET
    )
    batchsize: int = _run(256, whole(2, MAX_BATCH), "samples per accumulation step", on.MODEL)
    seed: int = _run(42, whole(0), "seed of all random numbers", on.SAMPLING)
    pretrain: int | None = _run(
        None,
        whole(0),
        "steps of the flow alone first",
        on.TRAINING & on.trains("flow") & on.UNTRAINED,
    )
    samples: int | None = _run(
        None, whole(2, MAX_SAMPLES), "samples of the final evaluation", on.TRAINING
    )
    states: int | None = _run(
        None, whole(0, MAX_SAMPLES), "correlated states that correct it", on.TRAINING
    )
    acc_steps: int = _run(1, whole(1, 64), "batches that make one update", on.STEP)
    walker: int | None = _run(None, whole(2, MAX_BATCH), "nuclear samples in a batch", on.MODEL)
    batch: int | None = _run(None, whole(1, MAX_BATCH), "electron samples for each", on.MODEL)

    Gmax: int | None = _energy(None, whole(1, 40), "Ewald radius, in 2π/L", on.NUMBERS)
    kappa: float | None = _energy(None, real(0.1, 100), "Ewald splitting, in 1/L", on.NUMBERS)
    laplacian: str = _energy("probe", _LAPLACIANS, "how the kinetic energy is taken", on.SAMPLING)
    precision: str = _energy("mixed", Choice("mixed", "float64"), "of the networks", on.MODEL)

    mc_alg: str = _chain("direct", _SAMPLERS, "sampler; mcmc for classic", on.SAMPLING)
    mc_therm: int = _chain(
        5, whole(0, 10**6), "rounds of thermalisation", on.CHAINS & on.OLD_WALKERS
    )
    mc_init_therm: int | None = _chain(None, whole(0, 10**6), "for new walkers", on.CHAINS)
    mc_steps_p: int = _chain(100, _MOVES, "nuclear moves per round", on.CHAINS & on.MOVING)
    mc_steps_e: int = _chain(400, _MOVES, "electron moves per round", on.CHAINS)
    mc_width_p: float = _chain(0.02, positive, "nuclear step in rs·bohr", on.CHAINS & on.MOVING)
    mc_width_e: float = _chain(0.04, positive, "electron step in rs·bohr", on.CHAINS)
    lf_steps_p: int = _chain(50, _MOVES, "leapfrog steps for nuclei", on.HMC & on.MOVING)
    lf_steps_e: int = _chain(10, _MOVES, "leapfrog steps for electrons", on.HMC)

    optimizer: str = _update("natural", Choice("natural", "adam"), "update rule", on.LEARNING)
    freeze: tuple[str, ...] = _update(
        (), kind.blocks, "blocks that are not trained", on.STEP & on.FREEZABLE
    )
    lr_flow: float | None = _own("flow", "rate")
    lr_van: float | None = _own("occupations", "rate")
    lr_wfn: float | None = _own("wavefunction", "rate")
    damping_flow: float | None = _own("flow", "damping, absolute", on.NATURAL)
    damping_van: float | None = _own("occupations", "damping, absolute", on.NATURAL)
    damping_wfn: float | None = _own("wavefunction", "damping, absolute", on.NATURAL)
    maxnorm_flow: float | None = _own("flow", "cap on a step", on.NATURAL)
    maxnorm_van: float | None = _own("occupations", "cap on a step", on.NATURAL)
    maxnorm_wfn: float | None = _own("wavefunction", "cap on a step", on.NATURAL)
    decay_flow: float | None = _own("flow", "own decay")
    decay_van: float | None = _own("occupations", "own decay")
    decay_wfn: float | None = _own("wavefunction", "own decay")
    decay: float | None = _update(
        None, real(), "rates fall as 1/(1 + decay·step)", on.UPDATE & on.SHARED_DECAY
    )
    clip_factor: float = _update(5.0, positive, "in mean absolute deviations", on.UPDATE)
    alpha: float = _update(0.1, real(0, 1), "moving average of a dense Fisher matrix", on.DENSE)
    gamma: float | None = _update(
        None, real(0, 1, open_low=True), "1 - momentum", on.UPDATE & on.NATURAL
    )

    cg_mode: str = _solver("qr", _SOLVERS, "natural-gradient solver", on.LEARNING & on.NATURAL)
    solver_style: str = _solver("cg", Choice("cg", "gmres"), "iterative method", on.ITERATIVE)
    solver_tol: float = _solver(1e-10, positive, "its relative tolerance", on.ITERATIVE)
    solver_maxiter: int | None = _solver(None, whole(1), "its most iterations", on.ITERATIVE)
    solver_precondition: bool = _solver(False, flag, "precondition it", on.ITERATIVE)
    init_vec_last_step: bool = _solver(False, flag, "start it from the last solution", on.ITERATIVE)


@dataclasses.dataclass(frozen=True)
class StartOptions(Group):
    """Where a new run's weights come from."""

    weights: str | None = _run(None, text, "start from this model's weights", on.START)
    load_flow: str | None = _run(
        None, text, "take the flow alone from this model", on.START & on.MOVING
    )
    load_van: str | None = _run(None, text, "take the transformer alone from this model", on.START)
    load_wfn: str | None = _run(None, text, "take the backflow alone from this model", on.START)
    restore_path: str | None = _run(
        None, text, "go on from this checkpoint or folder", on.STEP & on.NEW_RUN
    )


@dataclasses.dataclass(frozen=True)
class MachineOptions(Group):
    """What one job may use. The next job of its run takes none of these over."""

    chunk: int | None = _device(None, whole(1, MAX_BATCH), "samples computed at once", on.MODEL)
    remat: bool = _device(
        False, flag, "least memory: chunks of one sample", on.MODEL & on.unless("chunk")
    )
    devices: int | str | None = _device(None, kind.device_list, "split the batch: N|LIST", on.MODEL)
    virtual_devices: int | None = _device(None, whole(1, 64), "make N logical CPUs", on.MODEL)
    placement: str | None = _device(None, kind.assignments, "BLOCK=DEVICE,...", on.MODEL)
    num_hosts: int = _device(1, whole(1, 4096), "processes that share the batch", on.MODEL)
    server_addr: str | None = _device(None, text, "HOST:PORT of the first process", on.HOSTS)
    host_idx: int = _device(0, whole(0), "this process's index", on.HOSTS)
    max_minutes: float | None = _run(None, positive, "stop in time to end by then", on.TRAINING)
    state_mode: str = _record(
        "append", kind.MODE, "if that log exists", on.TRAINING & on.given("state_log")
    )


@dataclasses.dataclass(frozen=True)
class JobOptions(MachineOptions, StartOptions):
    """A job's machine, inputs and records. Weights never hold them, and so can be passed on."""

    protons: str | None = _system(None, text, "fix the nuclei of this extended XYZ file", on.MODEL)
    save_every: int | None = _record(None, whole(1), "steps; otherwise each minute", on.FOLDER)
    keep: int = _record(3, whole(2), "latest checkpoints to keep", on.FOLDER)
    validate_every: int | None = _record(None, whole(1), "steps between validations", on.TRAINING)
    validate_samples: int = _record(
        1024, whole(2, MAX_SAMPLES), "in a validation", on.TRAINING & on.given("validate_every")
    )
    state_log: str | None = _record(None, text, "log weights to this folder or .tar", on.TRAINING)
    state_every: int = _record(
        1, whole(1), "steps between those weights", on.TRAINING & on.given("state_log")
    )
    track: str | None = _record(
        None, text, "append all metrics to this JSON Lines file", on.TRAINING
    )
    tensorboard: bool = _record(
        False, flag, "write metrics to tensorboard/ in the run", on.TRAINING
    )


FIELDS = {
    field.name: field
    for group in (Architecture, TrainingOptions, JobOptions)
    for field in dataclasses.fields(group)
}
"""The options that a Config stores."""
OPTIONS = FIELDS | {"rho": _system(None, positive, "density in g/cm³, in place of rs", on.MODEL)}
"""The options that a user may give."""
STARTS = StartOptions.names()


def titled(*titles: str) -> list[str]:
    """The names of the options that help lists under these titles."""
    return [name for name, field in FIELDS.items() if field.metadata["title"] in titles]


def parse_option(name: str, value: Any) -> Any:
    """The stored form of `value`. None, also as text, stands for the default."""
    default, parse = OPTIONS[name].default, OPTIONS[name].metadata["parse"]
    return default if kind.is_none(value) else kind.checked(name, parse, value)


def defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Every option's default, which for a few depends on the ansatz or system in `options`."""
    values = {name: field.default for name, field in FIELDS.items()}
    if options.get("ansatz") == "classic":
        values |= {"orbital": "hf", "mc_alg": "mcmc"}
    if options.get("system") == "electron_gas":
        values["orbital"] = "pw"
    return values


def upgraded(options: Mapping[str, Any]) -> dict[str, Any]:
    """From format 1, which stored the defaults too, and named those not given in `inherit`."""
    usual, names = defaults(options), kind.items(options.get("inherit") or ())
    known = FIELDS.keys() & map(str, names) & options.keys()
    left = {name for name in known if parse_option(name, options[name]) == usual[name]}
    return {name: value for name, value in options.items() if name not in (*left, "inherit")}


def check_count(samples: int, fewest: int, seed: int) -> None:
    """For functions that take these as arguments."""
    if not fewest <= samples <= MAX_SAMPLES or seed < 0:
        raise InputError(
            f"samples must be between {fewest} and {MAX_SAMPLES}, and the seed not negative"
        )
