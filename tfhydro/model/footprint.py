"""The memory that training will take, worked out from the config without allocating it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tfhydro.config.config import Config
from tfhydro.devices.layout import Layout
from tfhydro.model import parts
from tfhydro.networks import gates
from tfhydro.networks.equivariant import Equivariant
from tfhydro.optim.matrix import SLICE, WHOLE_BYTES
from tfhydro.orbitals.grid import grid_side
from tfhydro.orbitals.hartree_fock import HIGHEST_TRANSFER
from tfhydro.variational.paths import PATHS

PROGRAM_BYTES = 1130 * 2**20
"""What tracing and compiling a step keep on the host, measured on a CPU."""


class Tensor(NamedTuple):
    """`copies` live arrays of one shape, and the `option` that makes them smaller."""

    stage: str
    block: str
    name: str
    shape: tuple[int, ...]
    itemsize: int
    copies: float
    option: str

    @property
    def bytes(self) -> int:
        return int(math.prod(self.shape) * self.itemsize * self.copies)


def weight_counts(config: Config) -> dict[str, int]:
    """The number of weights in each network."""
    count = parts.level_count(config, parts.cell_basis(config))
    return {
        "flow": parts.flow_steps(config) * parts.flow_layer(config).size(),
        "occupations": parts.occupations(config, count).size,
        "wavefunction": parts.backflow_layer(config).size(),
    }


def workspace(config: Config, samples: Mapping[str, int]) -> list[Tensor]:
    """What the kernels hold for so many samples at once. The copies are fitted to measurements."""
    real, n = parts.precision(config).size, config.n
    basis = parts.cell_basis(config)

    def streams(stage: str, block: str, net: Equivariant, copies: float) -> list[Tensor]:
        depth, h1, h2, harmonics = net.sizes
        live, m = samples[block], sum(net.groups)
        found: list[tuple] = [("Jacobians", (live, 3 * n, 3 * n), 8, 8, "chunk")]
        if depth:
            width = net.features.count(harmonics) + (depth - 1) * h2
            found = [
                ("dense tangents", (live, 3 * n, m, h1), real, depth * copies, "chunk"),
                ("pair tangents", (live, m, 4, m, width), real, copies, "chunk"),
            ]
        if net.gating:
            heads = (live, 3, 4, m, gates.HEADS, m - net.fixed)
            found.append(("gated heads", heads, real, 10, "chunk"))
        return [Tensor(stage, block, *entry) for entry in found]

    live = samples["occupations"]
    attention = (live, config.nlayers * config.nheads, n, n)
    logits = (live, n, parts.level_count(config, basis))
    backflow, states = parts.backflow_layer(config), samples["wavefunction"] * bool(config.states)
    jets = (states * PATHS, 10, n, basis.size + 4 * n)
    paths = Tensor("paths", "wavefunction", "orbitals and pair terms", jets, 2 * real, 4, "chunk")
    return [
        *([paths] if states else []),
        *streams("nuclear_density", "flow", parts.flow_layer(config), 2.5),
        *orbital_workspace(config, samples["orbitals"]),
        Tensor("occupation_density", "occupations", "attention", attention, real, 3, "chunk"),
        Tensor("occupation_density", "occupations", "logits", logits, 8, 4, "chunk"),
        *streams("local_energy", "wavefunction", backflow, 3 + 2 * basis.twisted),
    ]


def orbital_workspace(config: Config, live: int, converged: bool = False) -> list[Tensor]:
    """What the mean fields of `live` samples hold."""
    basis = parts.cell_basis(config)
    real = 8 if converged else parts.precision(config).size
    halves, size = 1 + basis.twisted, basis.size
    found: list[tuple] = [("matrices", (live, size, size), 8 * halves, 8, "Emax")]
    if basis.atomic:
        spacing = config.grid or (parts.CONVERGED_GRID if converged else parts.TRAINING_GRID)
        side = grid_side(float(basis.L), spacing, basis.waves)
        values = (live, basis.gaussians, side**3)
        found.append(("Gaussians on the grid", values, real * halves, 3, "grid"))
        if config.orbital == "hf":
            radius = min(HIGHEST_TRANSFER * float(basis.L) / (2 * math.pi), side / 2)
            shape = (live, size, round(4 * math.pi / 3 * radius**3), size)
            found.append(("Coulomb factors", shape, real * halves, 3, "grid, or orbital mixed"))
    return [Tensor("orbitals", "orbitals", *entry) for entry in found]


def batch_tensors(config: Config, replicas: int) -> list[Tensor]:
    """What a replica keeps for its share of a training batch, and what the update needs."""
    real, basis = parts.precision(config).size, parts.cell_basis(config)
    halves, walkers = 1 + basis.twisted, config.walkers // replicas
    shape = (walkers, basis.size, parts.level_count(config, basis))
    tensors = [Tensor("orbitals", "orbitals", "coefficients", shape, 8 * halves, 1, "batchsize")]
    for block, size in weight_counts(config).items():
        if not size or block in config.freeze:
            continue
        rows = walkers * config.acc_steps * (1 if block == "flow" else config.draws)
        rows *= halves if block == "wavefunction" else 1
        stage = {"flow": "nuclear_density", "occupations": "occupation_density"}.get(block)
        option = "batchsize or acc_steps"
        scores = (f"{block} scores", (rows, size), real, 1.5, option)
        tensors.append(Tensor(stage or "local_energy", block, *scores))
        whole = rows * replicas
        if config.optimizer == "adam" or (config.cg_mode == "vjp_jvp" and replicas == 1):
            continue
        if replicas > 1 and whole * size * real <= WHOLE_BYTES:
            gathered = (f"{block} scores of all replicas", (whole, size), real, 2, option)
            tensors.append(Tensor("update", "fisher", *gathered))
        if config.cg_mode == "dense":
            found = [(f"{block} Fisher matrix", (size, size), 8, 4.5, "cg_mode qr")]
        else:
            side = min(whole, size)
            found = [
                (f"{block} sample-space matrix", (side, side), 8, 2, option),
                (f"{block} slice of scores", (whole, min(SLICE, size)), real, 1, option),
            ]
        tensors += [Tensor("update", "fisher", *entry) for entry in found]
    return tensors


def by_device(tensors: list[Tensor], layout: Layout) -> list[tuple[Tensor, str]]:
    """Each tensor on each device that holds one, largest first."""
    placed = [(tensor, device) for tensor in tensors for device in layout.devices_of(tensor.block)]
    return sorted(placed, key=lambda pair: -pair[0].bytes)


def pool(device: str) -> str:
    """The memory that a device draws on. Logical CPUs share the host's."""
    return "CPU:0" if device.startswith("CPU") else device


def peaks(placed: list[tuple[Tensor, str]]) -> dict[str, int]:
    """Bytes in each pool. Freed blocks are mostly kept for the next step, so stages add up."""
    totals: dict[str, int] = defaultdict(int, {"CPU:0": PROGRAM_BYTES})
    for tensor, device in placed:
        totals[pool(device)] += tensor.bytes
    return dict(totals)
