"""From a config to the objects that compute: orbitals, networks and samplers."""

import math
import warnings

import numpy as np
import tensorflow as tf

from tfhydro.config.config import Config
from tfhydro.errors import InputError, TfhydroWarning
from tfhydro.models.equivariant import Equivariant, Sizes
from tfhydro.models.flow import Flow
from tfhydro.models.occupations import Occupations, TransformerSizes
from tfhydro.models.wavefunction import Wavefunction
from tfhydro.orbitals.basis import default_cutoff, load_basis
from tfhydro.orbitals.functions import CellBasis
from tfhydro.orbitals.grid import Grid
from tfhydro.orbitals.hartree_fock import HartreeFock
from tfhydro.orbitals.kohn_sham import KohnSham
from tfhydro.orbitals.levels import MeanField
from tfhydro.orbitals.plane_waves import PlaneWaves
from tfhydro.orbitals.scf import Convergence
from tfhydro.physics.cell import integer_ball
from tfhydro.sampling.direct import DirectElectrons, DirectNuclei
from tfhydro.sampling.markov import MarkovElectrons, MarkovNuclei
from tfhydro.sampling.protocol import Sampler
from tfhydro.units import KB, box_length

MAX_BASIS = 4500
"""The most basis functions in a cell."""
GAUSSIAN_LIMIT = 50000
"""From this temperature in K on, Gaussians alone lack the states that carry the entropy."""
TRAINING_GRID, CONVERGED_GRID = 0.5, 0.16
"""Default grid spacings in bohr: for choosing orbitals, and for the `scf` command."""
_CLASSIC_KB = 0.5 / 157888.088922572  # the JAX program's, which its transformers were trained with


def precision(config: Config) -> tf.DType:
    """The type that the networks and the grid compute in."""
    return tf.float64 if config.precision == "float64" else tf.float32


def cell_basis(config: Config) -> CellBasis:
    """The basis functions. This allocates nothing large."""
    n, kind = config.n, config.orbital
    atomic = None if kind == "pw" else load_basis(config.basis)
    waves = np.zeros((0, 3), int)
    if kind == "pw" and config.nk:
        # Wide enough that any twist finds its nk lowest waves.
        waves = integer_ball(((3 * config.nk / (4 * math.pi)) ** (1 / 3) + 1.8) ** 2)
    elif kind in ("pw", "mixed"):
        default = 10 if kind == "pw" else default_cutoff(n, config.rs, config.T)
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


def level_count(config: Config, basis: CellBasis) -> int:
    """How many levels the electrons choose from."""
    return config.nk if config.orbital == "pw" and config.nk else basis.size


def mean_field(config: Config, converged: bool = False) -> MeanField:
    """The orbitals for training, or `converged` in the grid, the cycles and the precision."""
    basis, kT = cell_basis(config), KB * config.T
    if config.orbital == "pw":
        return PlaneWaves(basis, kT, level_count(config, basis))
    if config.orbital != "mixed" and config.T >= GAUSSIAN_LIMIT:
        warnings.warn(
            f"basis {config.basis} is too small for {config.T:g} K; use orbital mixed",
            TfhydroWarning,
            stacklevel=2,
        )
    spacing = config.grid or (CONVERGED_GRID if converged else TRAINING_GRID)
    grid = Grid(basis, spacing, tf.float64 if converged else precision(config))
    cycles = config.scf_cycles
    if converged or config.orbital != "mixed":
        convergence = Convergence(100 if cycles is None else cycles, 1e-8 if converged else 1e-4)
    else:
        convergence = Convergence(1 if cycles is None else cycles)
    if config.orbital == "hf":
        return HartreeFock(grid, kT, convergence, config.ansatz == "classic" and not converged)
    if config.orbital == "dft":
        return KohnSham(grid, kT, convergence, correlated=True)
    return KohnSham(grid, kT, convergence, correlated=False, share=config.exchange)


def flow_steps(config: Config) -> int:
    """Maps in the flow's stack. Molecules, which form when it is cold, need more than one."""
    return config.flow_steps or (1 if config.ansatz == "classic" or config.T >= 20000 else 3)


def flow_layer(config: Config) -> Equivariant:
    """The shape of one map of the flow."""
    widths = config.flow_h1size, config.flow_h2size
    return _layer(config, (config.n,), 0, Sizes(config.flow_depth, *widths, config.flow_Nf or 0))


def backflow_layer(config: Config) -> Equivariant:
    """The shape of the backflow: nuclei, up spins and down spins."""
    n, widths = config.n, (config.wfn_h1size, config.wfn_h2size)
    return _layer(
        config, (n, n // 2, n // 2), n, Sizes(config.wfn_depth, *widths, config.wfn_Nf or 0)
    )


def _layer(config: Config, groups: tuple[int, ...], fixed: int, sizes: Sizes) -> Equivariant:
    sizes = sizes._replace(harmonics=sizes.harmonics or config.Nf)
    L = box_length(config.n, config.rs)
    # The nuclei's stream would reach the electrons only as one mean, at twice the cost.
    classic = config.ansatz == "classic"
    idle = 0 if classic else fixed
    gated = config.gated if fixed else config.flow_gated
    return Equivariant(groups, fixed, idle, sizes, L, config.rs, classic, gated)


def flow(config: Config) -> Flow:
    """A fresh flow. With fixed nuclei it has no maps."""
    steps = flow_steps(config) if config.positions is None else 0
    return Flow(flow_layer(config), steps, _rng(config, 0), precision(config))


def occupations(config: Config, count: int) -> Occupations:
    """A fresh transformer over `count` levels."""
    return Occupations(
        TransformerSizes(config.nlayers, config.modelsize, config.nheads, config.nhidden),
        config.n,
        count,
        config.T * (_CLASSIC_KB if config.ansatz == "classic" else KB),
        _rng(config, 1),
        precision(config),
        classic=config.ansatz == "classic",
        descending=config.ansatz == "classic" and config.level_order == "descending",
    )


def wavefunction(config: Config, basis: CellBasis) -> Wavefunction:
    """A fresh wavefunction: the cusps and nothing else."""
    return Wavefunction(backflow_layer(config), basis, _rng(config, 2), precision(config))


def samplers(config: Config, nuclei: Flow, electrons: Wavefunction) -> tuple[Sampler, Sampler]:
    """The samplers of nuclei and of electrons."""
    if config.mc_alg == "direct":
        return DirectNuclei(nuclei), DirectElectrons(electrons)
    return (
        MarkovNuclei(nuclei, config.mc_alg, config.mc_steps_p, config.lf_steps_p),
        MarkovElectrons(electrons, config.mc_alg, config.mc_steps_e, config.lf_steps_e),
    )


def _rng(config: Config, block: int) -> np.random.Generator:
    return np.random.default_rng([config.seed, block])
