"""Every option of a run, with its default, its limits and its line of help."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfhydro.config import options as kind
from tfhydro.config.options import choice, flag, option, positive, real, text, whole
from tfhydro.formats.xyz import MAX_ATOMS

MAX_BATCH = 65536
MAX_SAMPLES = 2**24
_DEPTH, _WIDTH, _HARMONICS, _MOVES = whole(2, 32), whole(1, 1024), whole(1, 32), whole(1, 10**6)
_SOLVERS = choice("qr", "svd", "score", "vjp_jvp", "dense", "block")
_SAMPLERS = choice("direct", "mcmc", "mala", "hmc")
_LAPLACIANS = choice("probe", "exact")
_SYSTEMS = choice("hydrogen", "electron_gas")
_ORDERS = choice("ascending", "descending")

INHERITABLE = (
    *("ansatz", "orbital", "basis", "exchange", "level_order", "mc_alg", "gated", "flow_gated"),
    *("nlayers", "modelsize", "nheads", "nhidden", "Nf"),
    *(f"{x}_{size}" for x in ("flow", "wfn") for size in ("depth", "h1size", "h2size")),
)
"""Options with a default that start weights outrank, unless the option is given."""


@dataclasses.dataclass(frozen=True, init=False)
class Fields:
    """The declarations of Config's options."""

    system: str = option("hydrogen", _SYSTEMS, "system", "or electrons in a uniform background")
    n: int = option(14, whole(2, MAX_ATOMS), "system", "atoms in the cell (even)")
    rs: float = option(1.86, real(0.1, 100), "system", "Wigner-Seitz radius in bohr")
    T: float = option(31250.0, real(1, 1e8), "system", "temperature in K")
    isotope: str = option("D", choice("D", "H"), "system", "mass of the nuclei")
    dim: int = option(3, whole(1), "system", "dimensions; only 3 works")
    protons: str | None = option(None, text, "system", "fix the nuclei of this extended XYZ file")
    positions: tuple[tuple[float, ...], ...] | None = option(
        None, kind.coordinates, "", "fixed nuclei in bohr, as read from `protons`"
    )
    twist_shift: tuple[float, float, float] = option(
        (0.0, 0.0, 0.0), kind.twist, "system", "twist in 2π/L: one number or three"
    )
    twist_average: bool = option(False, flag, "system", "average over random twists")

    epoch: int = option(200, whole(0), "run", "the final step")
    batchsize: int = option(256, whole(2, MAX_BATCH), "run", "samples per accumulation step")
    max_minutes: float | None = option(None, positive, "run", "stop in time to end by then")
    weights: str | None = option(None, text, "run", "start from this model's weights")
    load_flow: str | None = option(None, text, "run", "take the flow alone from this model")
    load_van: str | None = option(None, text, "run", "take the transformer alone from this model")
    load_wfn: str | None = option(None, text, "run", "take the backflow alone from this model")
    restore_path: str | None = option(None, text, "run", "go on from this checkpoint or folder")
    inherit: tuple[str, ...] = option(
        INHERITABLE, kind.subset(*INHERITABLE), "", "options that start weights may still set"
    )
    seed: int = option(42, whole(0), "run", "seed of all random numbers")
    pretrain: int | None = option(None, whole(0), "run", "steps on the mean-field surface first")
    samples: int | None = option(None, whole(2, MAX_SAMPLES), "run", "of the final evaluation")
    acc_steps: int = option(1, whole(1, 64), "run", "batches that make one update")
    walker: int | None = option(None, whole(2, MAX_BATCH), "run", "nuclear samples in a batch")
    batch: int | None = option(None, whole(1, MAX_BATCH), "run", "electron samples for each")

    orbital: str = option(
        "mixed", choice("mixed", "hf", "dft", "pw"), "orbitals", "mean field; hf for classic"
    )
    basis: str = option("gth-dzv", text, "orbitals", "Gaussian basis, by its PySCF name")
    Emax: int | None = option(None, whole(0, 100), "orbitals", "plane waves with n² ≤ Emax")
    nk: int | None = option(None, whole(1, 4169), "orbitals", "number of plane waves")
    grid: float | None = option(None, real(0.05, 10), "orbitals", "grid spacing in bohr")
    scf_cycles: int | None = option(None, whole(0, 1000), "orbitals", "most SCF cycles")
    exchange: float = option(1.0, real(0, 2), "orbitals", "scales the exchange of mixed")
    level_order: str = option("ascending", _ORDERS, "orbitals", "how classic indexes levels")

    ansatz: str = option("cusp", choice("cusp", "classic"), "networks", "ours, or the JAX one")
    nlayers: int = option(2, whole(1, 32), "networks", "transformer layers")
    modelsize: int = option(16, _WIDTH, "networks", "transformer width")
    nheads: int = option(4, _WIDTH, "networks", "attention heads")
    nhidden: int = option(32, whole(1, 4096), "networks", "width of the transformer's MLP")
    flow_steps: int | None = option(None, whole(1, 32), "networks", "stacked flow maps")
    flow_depth: int = option(3, _DEPTH, "networks", "layers of each flow map")
    flow_h1size: int = option(64, _WIDTH, "networks", "flow's particle width")
    flow_h2size: int = option(16, _WIDTH, "networks", "flow's pair width")
    wfn_depth: int = option(3, _DEPTH, "networks", "layers of the backflow")
    wfn_h1size: int = option(32, _WIDTH, "networks", "backflow's particle width")
    wfn_h2size: int = option(16, _WIDTH, "networks", "backflow's pair width")
    Nf: int = option(5, _HARMONICS, "networks", "harmonics among the pair features")
    flow_Nf: int | None = option(None, _HARMONICS, "networks", "Nf for the flow alone")
    wfn_Nf: int | None = option(None, _HARMONICS, "networks", "Nf for the backflow alone")
    gated: bool = option(False, flag, "networks", "three-body backflow: lower F, slower steps")
    flow_gated: bool = option(False, flag, "networks", "three-body flow, for molecules")

    Gmax: int | None = option(None, whole(1, 40), "energy", "Ewald radius, in 2π/L")
    kappa: float | None = option(None, real(0.1, 100), "energy", "Ewald splitting, in 1/L")
    laplacian: str = option("probe", _LAPLACIANS, "energy", "how the kinetic energy is taken")
    precision: str = option("mixed", choice("mixed", "float64"), "energy", "of the networks")

    mc_alg: str = option("direct", _SAMPLERS, "Markov chains", "sampler; mcmc for classic")
    mc_therm: int = option(5, whole(0, 10**6), "Markov chains", "rounds of thermalisation")
    mc_init_therm: int | None = option(None, whole(0, 10**6), "Markov chains", "for new walkers")
    mc_steps_p: int = option(100, _MOVES, "Markov chains", "nuclear moves per round")
    mc_steps_e: int = option(400, _MOVES, "Markov chains", "electron moves per round")
    mc_width_p: float = option(0.02, positive, "Markov chains", "nuclear step in rs·bohr")
    mc_width_e: float = option(0.04, positive, "Markov chains", "electron step in rs·bohr")
    lf_steps_p: int = option(50, _MOVES, "Markov chains", "leapfrog steps for nuclei")
    lf_steps_e: int = option(10, _MOVES, "Markov chains", "leapfrog steps for electrons")

    optimizer: str = option("natural", choice("natural", "adam"), "optimizer", "update rule")
    freeze: tuple[str, ...] = option((), kind.blocks, "optimizer", "blocks that are not trained")
    lr_flow: float | None = option(None, real(), "optimizer", "flow's rate")
    lr_van: float | None = option(None, real(), "optimizer", "transformer's rate")
    lr_wfn: float | None = option(None, real(), "optimizer", "backflow's rate")
    damping_flow: float | None = option(None, real(), "optimizer", "flow's damping, absolute")
    damping_van: float | None = option(None, real(), "optimizer", "transformer's damping")
    damping_wfn: float | None = option(None, real(), "optimizer", "backflow's damping")
    maxnorm_flow: float | None = option(None, real(), "optimizer", "cap on the flow's step")
    maxnorm_van: float | None = option(None, real(), "optimizer", "cap on the transformer's step")
    maxnorm_wfn: float | None = option(None, real(), "optimizer", "cap on the backflow's step")
    decay: float | None = option(None, real(), "optimizer", "rates fall as 1/(1 + decay·step)")
    decay_flow: float | None = option(None, real(), "optimizer", "decay for the flow alone")
    decay_van: float | None = option(None, real(), "optimizer", "decay for the transformer alone")
    decay_wfn: float | None = option(None, real(), "optimizer", "decay for the backflow alone")
    clip_factor: float = option(5.0, positive, "optimizer", "in mean absolute deviations")
    alpha: float = option(0.1, real(0, 1), "optimizer", "moving average of a dense Fisher matrix")
    gamma: float | None = option(None, real(0, 1, open_low=True), "optimizer", "1 - momentum")

    cg_mode: str = option("qr", _SOLVERS, "solver", "natural-gradient solver")
    solver_style: str = option("cg", choice("cg", "gmres"), "solver", "iterative method")
    solver_tol: float = option(1e-10, positive, "solver", "its relative tolerance")
    solver_maxiter: int | None = option(None, whole(1), "solver", "its most iterations")
    solver_precondition: bool = option(False, flag, "solver", "precondition it")
    init_vec_last_step: bool = option(False, flag, "solver", "start it from the last solution")

    chunk: int | None = option(None, whole(1, MAX_BATCH), "devices", "samples computed at once")
    remat: bool = option(False, flag, "devices", "least memory: chunks of one sample")
    devices: int | str | None = option(None, kind.device_list, "devices", "split the batch: N|LIST")
    virtual_devices: int | None = option(None, whole(1, 64), "devices", "make N logical CPUs")
    placement: str | None = option(None, kind.assignments, "devices", "BLOCK=DEVICE,...")
    num_hosts: int = option(1, whole(1, 4096), "devices", "processes that share the batch")
    server_addr: str | None = option(None, text, "devices", "HOST:PORT of the first process")
    host_idx: int = option(0, whole(0), "devices", "this process's index")

    save_every: int | None = option(None, whole(1), "records", "steps; otherwise each minute")
    keep: int = option(3, whole(2), "records", "latest checkpoints to keep")
    validate_every: int | None = option(None, whole(1), "records", "steps between validations")
    validate_samples: int = option(1024, whole(2, MAX_SAMPLES), "records", "in a validation")
    state_log: str | None = option(None, text, "records", "log weights to this folder or .tar")
    state_every: int = option(1, whole(1), "records", "steps between those weights")
    state_mode: str = option("append", choice(*kind.MODES), "records", "if that log exists")
    track: str | None = option(None, text, "records", "append all metrics to this JSON Lines file")
    tensorboard: bool = option(False, flag, "records", "write metrics to tensorboard/ in the run")


FIELDS = {field.name: field for field in dataclasses.fields(Fields)}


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
