"""From a config to the parts of a model. Each choice among them is made here, once."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfhydro.config.config import Config
from tfhydro.config.fields import POTENTIAL, Architecture, SystemOptions, TrainingOptions
from tfhydro.devices.batching import Chunks
from tfhydro.devices.layout import Layout
from tfhydro.errors import InputError, warn
from tfhydro.networks import classic, gates
from tfhydro.networks.automatic import AutomaticWavefunction
from tfhydro.networks.equivariant import Equivariant, Sizes
from tfhydro.networks.flow import FixedNuclei, Flow
from tfhydro.networks.heads import Heads
from tfhydro.networks.occupations import Occupations, TransformerSizes
from tfhydro.networks.surface import Surface
from tfhydro.networks.wavefunction import NeuralWavefunction, Wavefunction
from tfhydro.orbitals.basis import default_cutoff, load_basis
from tfhydro.orbitals.functions import CellBasis
from tfhydro.orbitals.grid import Grid
from tfhydro.orbitals.hartree_fock import HartreeFock
from tfhydro.orbitals.kohn_sham import KohnSham
from tfhydro.orbitals.levels import MeanField
from tfhydro.orbitals.plane_waves import PlaneWaves
from tfhydro.orbitals.scf import Convergence
from tfhydro.physics.cell import integer_ball
from tfhydro.physics.ewald import Ewald
from tfhydro.physics.hamiltonian import Hamiltonian, Potential
from tfhydro.physics.system import System
from tfhydro.physics.twists import Twists
from tfhydro.sampling.direct import DirectElectrons, DirectNuclei
from tfhydro.sampling.markov import TARGET_ACCEPTANCE, MarkovElectrons, MarkovNuclei
from tfhydro.sampling.protocol import Sampler
from tfhydro.units import KB, box_length
from tfhydro.variational.chains import MarkovSampling, Sampling
from tfhydro.variational.pipeline import Pipeline

MAX_BASIS = 4500
"""The most basis functions in a cell."""
GAUSSIAN_LIMIT = 50000
"""From this temperature in K on, Gaussians alone lack the states that carry the entropy."""
TRAINING_GRID, CONVERGED_GRID = 0.5, 0.16
"""Default grid spacings in bohr: for choosing orbitals, and for the `scf` command."""


class Ansatz(NamedTuple):
    """A family of networks, and the defaults that suit it."""

    layer: type[Equivariant]
    flow: type[Flow]
    occupations: dict[str, type[Occupations]]
    """By `level_order`."""
    kB: float
    radial: bool
    """Whether it has radial heads. Without them a flow folds on a steep surface."""
    nuclear_stream: bool
    """Whether the backflow has one. It reaches the electrons as one mean, at twice the cost."""
    shifted_exchange: bool
    """Whether Hartree-Fock's matrix holds the Madelung term."""


ANSATZES = {
    "cusp": Ansatz(
        Equivariant,
        Flow,
        {"ascending": Occupations, "descending": Occupations},
        KB,
        radial=True,
        nuclear_stream=False,
        shifted_exchange=False,
    ),
    "classic": Ansatz(
        classic.ClassicEquivariant,
        classic.ClassicFlow,
        {"ascending": classic.ClassicOccupations, "descending": classic.DescendingOccupations},
        classic.CLASSIC_KB,
        radial=False,
        nuclear_stream=True,
        shifted_exchange=True,
    ),
}


def pipeline(
    config: Config,
    layout: Layout,
    chunks: dict[str, Chunks],
    potential: Potential | None = None,
    backflow: tf.Module | None = None,
) -> Pipeline:
    """All the parts, with fresh weights, each on its block's device."""
    chosen = system(config)
    with layout.on("orbitals"):
        orbitals, surface = mean_field(config), Surface()
    with layout.on("flow"):
        nuclei = flow(config)
    with layout.on("occupations"):
        levels = occupations(config, orbitals.count)
    with layout.on("wavefunction"):
        psi = wavefunction(config, orbitals.basis, backflow)
        hamiltonian = Hamiltonian(chosen, Ewald(chosen.L, config.kappa, config.Gmax), potential)
    return Pipeline(
        hamiltonian=hamiltonian,
        twists=Twists(chosen.twist),
        flow=nuclei,
        orbitals=orbitals,
        surface=surface,
        guided=guided(config) and potential is None,
        occupations=levels,
        wavefunction=psi,
        sampling=sampling(config, nuclei, psi),
        probed=config.laplacian == "probe",
        layout=layout,
        chunks=chunks,
    )


def system(config: SystemOptions) -> System:
    """What is simulated."""
    hydrogen = config.system == "hydrogen"
    return System(
        name=config.system,
        n=config.n,
        rs=config.rs,
        T=config.T,
        nuclei=config.n if hydrogen else 0,
        moving=hydrogen and config.positions is None,
        isotope=config.isotope,
        twist="average" if config.twist_average else config.twist_shift,
    )


def precision(config: TrainingOptions) -> tf.DType:
    """The type that the networks and the grid compute in."""
    return tf.float64 if config.precision == "float64" else tf.float32


def cell_basis(config: Architecture) -> CellBasis:
    """The basis functions. This allocates nothing large."""
    n, kind = config.n, config.orbital
    atomic = None if kind == "pw" else load_basis(config.basis)
    waves = np.zeros((0, 3), int)
    if kind == "pw" and config.nk:
        # Wide enough that any twist finds its nk lowest waves.
        waves = integer_ball(((3 * config.nk / (4 * math.pi)) ** (1 / 3) + 1.8) ** 2)
    elif kind in ("pw", "mixed"):
        like_jax = kind == "pw" and config.system == "hydrogen"
        default = 10 if like_jax else default_cutoff(n, config.rs, config.T)
        waves = integer_ball(min(default, 150) if config.Emax is None else config.Emax)
    twisted = kind == "pw" or config.twist_average or any(config.twist_shift)
    atomic = atomic.first() if atomic and kind == "mixed" else atomic
    basis = CellBasis(n, box_length(n, config.rs), atomic, waves, twisted)
    if level_count(config, basis) > MAX_BASIS:
        raise InputError(
            f"the basis would have over {MAX_BASIS} functions; lower n or T, or set Emax or basis"
        )
    if level_count(config, basis) < n // 2:
        raise InputError(f"{basis.size} orbitals cannot hold {n // 2} electrons; raise Emax")
    return basis


def level_count(config: Architecture, basis: CellBasis) -> int:
    """How many levels the electrons choose from."""
    return config.nk if config.orbital == "pw" and config.nk else basis.size


def mean_field(config: Config, converged: bool = False) -> MeanField:
    """The orbitals for training, or `converged` in the grid, the cycles and the precision."""
    basis, kT = cell_basis(config), KB * config.T
    if config.orbital == "pw":
        return PlaneWaves(basis, kT, level_count(config, basis))
    if config.orbital != "mixed" and config.T >= GAUSSIAN_LIMIT:
        warn(f"basis {config.basis} is too small for {config.T:g} K; use orbital mixed")
    spacing = config.grid or (CONVERGED_GRID if converged else TRAINING_GRID)
    grid = Grid(basis, spacing, tf.float64 if converged else precision(config))
    cycles = config.scf_cycles
    if converged or config.orbital != "mixed":
        convergence = Convergence(100 if cycles is None else cycles, 1e-8 if converged else 1e-4)
    else:
        convergence = Convergence(1 if cycles is None else cycles)
    if config.orbital == "hf":
        shifted = ANSATZES[config.ansatz].shifted_exchange and not converged
        return HartreeFock(grid, kT, convergence, shifted)
    if config.orbital == "dft":
        return KohnSham(grid, kT, convergence, correlated=True)
    # Only the exchange matters at convergence.
    settings = [config.exchange, 1, 1, 1] if converged else [getattr(config, x) for x in POTENTIAL]
    return KohnSham(grid, kT, convergence, correlated=False, settings=settings)


def guided(config: Architecture) -> bool:
    """Whether a surface can guide the flow.

    Plane waves do not see the nuclei, and a flow without radial heads would fold.
    """
    return system(config).moving and config.orbital != "pw" and ANSATZES[config.ansatz].radial


def flow_steps(config: Architecture) -> int:
    """Maps in the flow's stack."""
    return config.value("flow_steps") if system(config).moving else 0


def flow_layer(config: Architecture) -> Equivariant:
    """The shape of one map of the flow."""
    widths = config.flow_h1size, config.flow_h2size
    sizes = Sizes(config.flow_depth, *widths, config.value("flow_Nf"))
    return _layer(config, (config.n,), 0, sizes, gates.FLOW if config.flow_gated else ())


def backflow_layer(config: Architecture) -> Equivariant:
    """The shape of the backflow: any nuclei, then up spins and down spins."""
    nuclei, spins = system(config).nuclei, (config.n // 2,) * 2
    widths = config.wfn_h1size, config.wfn_h2size
    sizes = Sizes(config.wfn_depth, *widths, config.value("wfn_Nf"))
    groups, gating = ((nuclei, *spins), gates.BACKFLOW) if nuclei else (spins, gates.ELECTRON_GAS)
    return _layer(config, groups, nuclei, sizes, gating if config.gated else ())


def _layer(
    config: Architecture, groups: tuple[int, ...], fixed: int, sizes: Sizes, gating: tuple
) -> Equivariant:
    ansatz = ANSATZES[config.ansatz]
    L, rs = (tf.constant(x, tf.float64) for x in (box_length(config.n, config.rs), config.rs))
    idle, kinds = 0 if ansatz.nuclear_stream else fixed, len(groups) if ansatz.radial else 0
    layer = ansatz.layer if sizes.depth else Heads
    return layer(groups, fixed, idle, sizes, L, rs, kinds, gating)


def flow(config: Config) -> Flow | FixedNuclei:
    """A fresh flow, or the nuclei that stand still."""
    if steps := flow_steps(config):
        kind = ANSATZES[config.ansatz].flow
        return kind(flow_layer(config), steps, _rng(config, 0), precision(config))
    return FixedNuclei(np.reshape(config.positions or (), (-1, 3)), precision(config))


def occupations(config: Config, count: int) -> Occupations:
    """A fresh transformer over `count` levels."""
    ansatz = ANSATZES[config.ansatz]
    sizes = TransformerSizes(config.nlayers, config.modelsize, config.nheads, config.nhidden)
    return ansatz.occupations[config.level_order](
        sizes, config.n, count, config.T * ansatz.kB, _rng(config, 1), precision(config)
    )


def wavefunction(config: Config, basis: CellBasis, backflow: tf.Module | None) -> Wavefunction:
    """On a user's backflow, or else on a fresh one of ours: the cusps and nothing else."""
    if backflow is not None:
        return AutomaticWavefunction(backflow, basis, system(config).nuclei)
    return NeuralWavefunction(backflow_layer(config), basis, _rng(config, 2), precision(config))


def sampling(config: Config, flow: Flow | FixedNuclei, psi: Wavefunction) -> Sampling:
    """The samplers of nuclei and of electrons, and how their rounds follow each other."""
    nuclei: Sampler = DirectNuclei(flow)
    if config.mc_alg == "direct":
        return Sampling(nuclei, DirectElectrons(psi))
    if isinstance(flow, Flow):
        nuclei = MarkovNuclei(config.mc_alg, config.mc_steps_p, config.lf_steps_p, flow)
    return MarkovSampling(
        nuclei,
        MarkovElectrons(config.mc_alg, config.mc_steps_e, config.lf_steps_e, psi),
        system(config),
        widths=(config.rs * config.mc_width_p, config.rs * config.mc_width_e),
        target=TARGET_ACCEPTANCE[config.mc_alg],
        first_rounds=config.mc_therm if config.mc_init_therm is None else config.mc_init_therm,
        later_rounds=config.mc_therm,
    )


def _rng(config: Config, block: int) -> np.random.Generator:
    return np.random.default_rng([config.seed, block])
