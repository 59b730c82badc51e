"""Every option of a run, with its default, its limits, its line of help and when it applies."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

from tfhydro.config import options as kind
from tfhydro.config.conditions import (
    ALWAYS,
    CHAINS,
    CLASSIC,
    COUNTED,
    CYCLES,
    DENSE,
    FLOW,
    FOLDER,
    FREEZABLE,
    GAUSSIANS,
    HMC,
    HOSTS,
    ITERATIVE,
    LEARNING,
    MIXED,
    MODEL,
    MOVING,
    NATURAL,
    NEW_RUN,
    NUMBERS,
    OLD_WALKERS,
    OTHER_GAUSSIANS,
    SAMPLING,
    SHARED_DECAY,
    SHARED_NF,
    START,
    STEP,
    TRAINING,
    TRAINS_FLOW,
    TRAINS_VAN,
    TRAINS_WFN,
    UNCOUNTED,
    UNTRAINED,
    UPDATE,
    WAVES,
    When,
    given,
    only,
    unless,
)
from tfhydro.config.options import Parser, choice, flag, positive, real, text, whole
from tfhydro.errors import InputError
from tfhydro.formats.xyz import MAX_ATOMS

MAX_BATCH = 65536
MAX_SAMPLES = 2**24
_DEPTH, _WIDTH, _HARMONICS, _MOVES = whole(2, 32), whole(1, 1024), whole(1, 32), whole(1, 10**6)
_SOLVERS = choice("qr", "svd", "score", "vjp_jvp", "dense", "block")
_SAMPLERS = choice("direct", "mcmc", "mala", "hmc")
_LAPLACIANS = choice("probe", "exact")
_SYSTEMS = choice("hydrogen", "electron_gas")
_ORDERS = choice("ascending", "descending")

POTENTIAL = ("exchange", "cloud_screening", "cloud_core", "scf_mixing")
"""The options that shape the potential of mixed orbitals. All their values give a bound."""
INHERITABLE = (
    *("ansatz", "orbital", "basis", *POTENTIAL, "level_order", "mc_alg", "gated", "flow_gated"),
    *("nlayers", "modelsize", "nheads", "nhidden", "Nf"),
    *(f"{x}_{size}" for x in ("flow", "wfn") for size in ("depth", "h1size", "h2size")),
)
"""Options with a default that start weights outrank, unless the option is given."""


def option(group: str, default: Any, parse: Parser, text: str, when: When) -> Any:
    """A field of Config. Where the default is None, the program chooses the value.

    `when` says in which tasks, and under which other options, it has an effect. A user who gives
    it anywhere else gets a note, and a test holds each declaration against what is really built.
    """
    metadata = {"parse": parse, "group": group, "help": text, "when": when}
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


@dataclasses.dataclass(frozen=True, init=False)
class Fields:
    """The declarations of Config's options."""

    system: str = _system("hydrogen", _SYSTEMS, "or electrons in a uniform background", MODEL)
    n: int = _system(14, whole(2, MAX_ATOMS), "atoms in the cell (even)", ALWAYS)
    rs: float = _system(1.86, real(0.1, 100), "Wigner-Seitz radius in bohr", ALWAYS)
    T: float = _system(31250.0, real(1, 1e8), "temperature in K", ALWAYS)
    isotope: str = _system(
        "D", choice("D", "H"), "mass of the nuclei", only("train", "evaluate") & MOVING
    )
    dim: int = _system(3, whole(1), "dimensions; only 3 works", ALWAYS)
    protons: str | None = _system(None, text, "fix the nuclei of this extended XYZ file", MODEL)
    positions: tuple[tuple[float, ...], ...] | None = _stored(
        None, kind.coordinates, "fixed nuclei in bohr, as read from `protons`", MODEL
    )
    twist_shift: tuple[float, float, float] = _system(
        (0.0, 0.0, 0.0), kind.twist, "twist in 2π/L: one number or three", unless("twist_average")
    )
    twist_average: bool = _system(False, flag, "average over random twists", ALWAYS)

    epoch: int = _run(200, whole(0), "the final step", TRAINING)
    batchsize: int = _run(256, whole(2, MAX_BATCH), "samples per accumulation step", MODEL)
    max_minutes: float | None = _run(None, positive, "stop in time to end by then", TRAINING)
    weights: str | None = _run(None, text, "start from this model's weights", START)
    load_flow: str | None = _run(None, text, "take the flow alone from this model", START & MOVING)
    load_van: str | None = _run(None, text, "take the transformer alone from this model", START)
    load_wfn: str | None = _run(None, text, "take the backflow alone from this model", START)
    restore_path: str | None = _run(
        None, text, "go on from this checkpoint or folder", STEP & NEW_RUN
    )
    inherit: tuple[str, ...] = _stored(
        INHERITABLE, kind.subset(*INHERITABLE), "options that start weights may still set", ALWAYS
    )
    seed: int = _run(42, whole(0), "seed of all random numbers", SAMPLING)
    pretrain: int | None = _run(
        None, whole(0), "steps of the flow alone first", TRAINING & TRAINS_FLOW & UNTRAINED
    )
    samples: int | None = _run(
        None, whole(2, MAX_SAMPLES), "samples of the final evaluation", TRAINING
    )
    acc_steps: int = _run(1, whole(1, 64), "batches that make one update", STEP)
    walker: int | None = _run(None, whole(2, MAX_BATCH), "nuclear samples in a batch", MODEL)
    batch: int | None = _run(None, whole(1, MAX_BATCH), "electron samples for each", MODEL)

    orbital: str = _orbital(
        "mixed", choice("mixed", "hf", "dft", "pw"), "mean field; hf for classic", ALWAYS
    )
    basis: str = _orbital(
        "gth-dzv", text, "Gaussian basis, by its PySCF name", GAUSSIANS & OTHER_GAUSSIANS
    )
    Emax: int | None = _orbital(
        None, whole(0, 100), "plane waves with n² ≤ Emax", WAVES & UNCOUNTED
    )
    nk: int | None = _orbital(
        None, whole(1, 4169), "number of plane waves, for pw", WAVES & COUNTED
    )
    grid: float | None = _orbital(None, real(0.05, 10), "grid spacing in bohr", GAUSSIANS)
    scf_cycles: int | None = _orbital(None, whole(0, 1000), "most SCF cycles", NUMBERS & GAUSSIANS)
    exchange: float = _orbital(1.0, real(0, 2), "scales the exchange of mixed", NUMBERS & MIXED)
    cloud_screening: float = _orbital(
        1.0, real(0.1, 10), "scales the start clouds' screening", SAMPLING & MIXED
    )
    cloud_core: float = _orbital(
        1.0, real(0.01, 100), "scales the start clouds' sharpness", SAMPLING & MIXED
    )
    scf_mixing: float = _orbital(
        1.0, real(0, 2), "scales a cycle's change of density", SAMPLING & MIXED & CYCLES
    )
    level_order: str = _orbital(
        "ascending", _ORDERS, "how classic indexes levels", SAMPLING & CLASSIC
    )

    ansatz: str = _net("cusp", choice("cusp", "classic"), "ours, or the JAX one", MODEL)
    nlayers: int = _net(2, whole(1, 32), "transformer layers", MODEL)
    modelsize: int = _net(16, _WIDTH, "transformer width", MODEL)
    nheads: int = _net(4, _WIDTH, "attention heads", MODEL)
    nhidden: int = _net(32, whole(1, 4096), "width of the transformer's MLP", MODEL)
    flow_steps: int | None = _net(None, whole(1, 32), "stacked flow maps", FLOW)
    flow_depth: int = _net(3, _DEPTH, "layers of each flow map", FLOW)
    flow_h1size: int = _net(64, _WIDTH, "flow's particle width", FLOW)
    flow_h2size: int = _net(16, _WIDTH, "flow's pair width", FLOW)
    wfn_depth: int = _net(3, _DEPTH, "layers of the backflow", MODEL)
    wfn_h1size: int = _net(32, _WIDTH, "backflow's particle width", MODEL)
    wfn_h2size: int = _net(16, _WIDTH, "backflow's pair width", MODEL)
    Nf: int = _net(5, _HARMONICS, "harmonics among the pair features", MODEL & SHARED_NF)
    flow_Nf: int | None = _net(None, _HARMONICS, "Nf for the flow alone", FLOW)
    wfn_Nf: int | None = _net(None, _HARMONICS, "Nf for the backflow alone", MODEL)
    gated: bool = _net(False, flag, "three-body backflow: lower F, slower steps", MODEL)
    flow_gated: bool = _net(False, flag, "three-body flow, for molecules", FLOW)

    Gmax: int | None = _energy(None, whole(1, 40), "Ewald radius, in 2π/L", NUMBERS)
    kappa: float | None = _energy(None, real(0.1, 100), "Ewald splitting, in 1/L", NUMBERS)
    laplacian: str = _energy("probe", _LAPLACIANS, "how the kinetic energy is taken", SAMPLING)
    precision: str = _energy("mixed", choice("mixed", "float64"), "of the networks", MODEL)

    mc_alg: str = _chain("direct", _SAMPLERS, "sampler; mcmc for classic", SAMPLING)
    mc_therm: int = _chain(5, whole(0, 10**6), "rounds of thermalisation", CHAINS & OLD_WALKERS)
    mc_init_therm: int | None = _chain(None, whole(0, 10**6), "for new walkers", CHAINS)
    mc_steps_p: int = _chain(100, _MOVES, "nuclear moves per round", CHAINS & MOVING)
    mc_steps_e: int = _chain(400, _MOVES, "electron moves per round", CHAINS)
    mc_width_p: float = _chain(0.02, positive, "nuclear step in rs·bohr", CHAINS & MOVING)
    mc_width_e: float = _chain(0.04, positive, "electron step in rs·bohr", CHAINS)
    lf_steps_p: int = _chain(50, _MOVES, "leapfrog steps for nuclei", HMC & MOVING)
    lf_steps_e: int = _chain(10, _MOVES, "leapfrog steps for electrons", HMC)

    optimizer: str = _update("natural", choice("natural", "adam"), "update rule", LEARNING)
    freeze: tuple[str, ...] = _update(
        (), kind.blocks, "blocks that are not trained", STEP & FREEZABLE
    )
    lr_flow: float | None = _update(None, real(), "flow's rate", TRAINS_FLOW)
    lr_van: float | None = _update(None, real(), "transformer's rate", TRAINS_VAN)
    lr_wfn: float | None = _update(None, real(), "backflow's rate", TRAINS_WFN)
    damping_flow: float | None = _update(
        None, real(), "flow's damping, absolute", TRAINS_FLOW & NATURAL
    )
    damping_van: float | None = _update(None, real(), "transformer's damping", TRAINS_VAN & NATURAL)
    damping_wfn: float | None = _update(None, real(), "backflow's damping", TRAINS_WFN & NATURAL)
    maxnorm_flow: float | None = _update(
        None, real(), "cap on the flow's step", TRAINS_FLOW & NATURAL
    )
    maxnorm_van: float | None = _update(
        None, real(), "cap on the transformer's step", TRAINS_VAN & NATURAL
    )
    maxnorm_wfn: float | None = _update(
        None, real(), "cap on the backflow's step", TRAINS_WFN & NATURAL
    )
    decay: float | None = _update(
        None, real(), "rates fall as 1/(1 + decay·step)", UPDATE & SHARED_DECAY
    )
    decay_flow: float | None = _update(None, real(), "decay for the flow alone", TRAINS_FLOW)
    decay_van: float | None = _update(None, real(), "decay for the transformer alone", TRAINS_VAN)
    decay_wfn: float | None = _update(None, real(), "decay for the backflow alone", TRAINS_WFN)
    clip_factor: float = _update(5.0, positive, "in mean absolute deviations", UPDATE)
    alpha: float = _update(
        0.1, real(0, 1), "moving average of a dense Fisher matrix", UPDATE & NATURAL & DENSE
    )
    gamma: float | None = _update(None, real(0, 1, open_low=True), "1 - momentum", UPDATE & NATURAL)

    cg_mode: str = _solver("qr", _SOLVERS, "natural-gradient solver", LEARNING & NATURAL)
    solver_style: str = _solver("cg", choice("cg", "gmres"), "iterative method", ITERATIVE)
    solver_tol: float = _solver(1e-10, positive, "its relative tolerance", ITERATIVE)
    solver_maxiter: int | None = _solver(None, whole(1), "its most iterations", ITERATIVE)
    solver_precondition: bool = _solver(False, flag, "precondition it", ITERATIVE)
    init_vec_last_step: bool = _solver(False, flag, "start it from the last solution", ITERATIVE)

    chunk: int | None = _device(None, whole(1, MAX_BATCH), "samples computed at once", MODEL)
    remat: bool = _device(
        False, flag, "least memory: chunks of one sample", MODEL & unless("chunk")
    )
    devices: int | str | None = _device(None, kind.device_list, "split the batch: N|LIST", MODEL)
    virtual_devices: int | None = _device(None, whole(1, 64), "make N logical CPUs", MODEL)
    placement: str | None = _device(None, kind.assignments, "BLOCK=DEVICE,...", MODEL)
    num_hosts: int = _device(1, whole(1, 4096), "processes that share the batch", MODEL)
    server_addr: str | None = _device(None, text, "HOST:PORT of the first process", HOSTS)
    host_idx: int = _device(0, whole(0), "this process's index", HOSTS)

    save_every: int | None = _record(None, whole(1), "steps; otherwise each minute", FOLDER)
    keep: int = _record(3, whole(2), "latest checkpoints to keep", FOLDER)
    validate_every: int | None = _record(None, whole(1), "steps between validations", TRAINING)
    validate_samples: int = _record(
        1024, whole(2, MAX_SAMPLES), "in a validation", TRAINING & given("validate_every")
    )
    state_log: str | None = _record(None, text, "log weights to this folder or .tar", TRAINING)
    state_every: int = _record(
        1, whole(1), "steps between those weights", TRAINING & given("state_log")
    )
    state_mode: str = _record(
        "append", choice(*kind.MODES), "if that log exists", TRAINING & given("state_log")
    )
    track: str | None = _record(None, text, "append all metrics to this JSON Lines file", TRAINING)
    tensorboard: bool = _record(False, flag, "write metrics to tensorboard/ in the run", TRAINING)


@dataclasses.dataclass(frozen=True, init=False)
class _Shorthands:
    """Options that are turned into others, and not stored."""

    rho: float | None = _system(None, positive, "density in g/cm³, in place of rs", MODEL)


FIELDS = {field.name: field for field in dataclasses.fields(Fields)}
"""The options that a Config stores."""
OPTIONS = FIELDS | {field.name: field for field in dataclasses.fields(_Shorthands)}
"""The options that a user may give."""


def group(*titles: str) -> list[str]:
    """The names of the options in these groups."""
    return [name for name, field in FIELDS.items() if field.metadata["group"] in titles]


STARTS = ("weights", "load_flow", "load_van", "load_wfn", "restore_path")
"""Options that name where a new run's weights come from."""
SESSION = (*group("devices"), "max_minutes", "state_mode")
"""Options that belong to one job on one machine, and are never taken over from a file."""


def defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Every option's default, which for a few depends on the ansatz or system in `options`."""
    values = {name: field.default for name, field in FIELDS.items()}
    if options.get("ansatz") == "classic":
        values |= {"orbital": "hf", "mc_alg": "mcmc"}
    if options.get("system") == "electron_gas":
        values["orbital"] = "pw"
    return values


def without_inherited(options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options, less `inherit` and the defaults that it marks as not given."""
    usual = defaults(options)
    left = {name for name in options.get("inherit") or () if options.get(name) == usual[name]}
    return {name: value for name, value in options.items() if name not in (*left, "inherit")}


def check_count(samples: int, fewest: int, seed: int) -> None:
    """For functions that take these as arguments."""
    if not fewest <= samples <= MAX_SAMPLES or seed < 0:
        raise InputError(
            f"samples must be between {fewest} and {MAX_SAMPLES}, and the seed not negative"
        )
