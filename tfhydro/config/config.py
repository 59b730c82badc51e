"""A checked, frozen set of options, and what follows from them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfhydro import units
from tfhydro.config import options as kind
from tfhydro.config.fields import (
    FIELDS,
    MAX_BATCH,
    OPTIONS,
    STARTS,
    AnsatzOptions,
    Architecture,
    JobOptions,
    TrainingOptions,
    defaults,
    parse_option,
    upgraded,
)
from tfhydro.config.names import read_options
from tfhydro.errors import InputError
from tfhydro.formats.files import PathLike
from tfhydro.formats.xyz import check_distinct, read_nuclei
from tfhydro.orbitals.basis import load_basis


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class Config(JobOptions, TrainingOptions, Architecture):
    """The frozen options of a run, by their command-line names. None leaves the choice to us.

    Values may be text ("1e-3"). An unknown name or an unusable value raises InputError.
    `rho`, the density of `isotope` in g/cm³, may be given in place of `rs`, which is what is kept.
    `protons` is an extended XYZ file or an `ase.Atoms`.

    Start weights bring their ansatz, sizes and gates. The options in `given` outrank those.
    """

    def __init__(self, **options: Any) -> None:
        options = {
            k: v for k, v in upgraded(options).items() if k not in OPTIONS or not kind.is_none(v)
        }
        for name in options.keys() - OPTIONS.keys():
            raise InputError(f"unknown option {name!r}{kind.suggestion(name, OPTIONS)}")
        atoms = options.pop("protons") if hasattr(options.get("protons"), "pbc") else None
        given = {name: parse_option(name, value) for name, value in options.items()}
        _from_density(given)
        if atoms is not None or ("protons" in given and "positions" not in given):
            nuclei, rs = read_nuclei(given["protons"] if atoms is None else atoms)
            if "positions" in given:
                raise InputError("give protons or positions, not both")
            given["positions"] = kind.coordinates(nuclei)
            _fix(given, n=len(nuclei), rs=rs)
        if "positions" in given:
            _fix(given, n=len(given["positions"]))
        given |= _batch_sizes(given)
        self.__dict__.update(defaults(given) | given, _given=given)
        self._check()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(Architecture.of(self))

    def _check(self) -> None:
        if self.n % 2:
            raise InputError(f"n must be even (half the electrons up, half down), not {self.n}")
        if self.dim != 3:
            raise InputError(f"dim must be 3: a system in {self.dim} dimensions cannot be run")
        if self.modelsize % self.nheads:
            raise InputError(f"nheads {self.nheads} must divide modelsize {self.modelsize}")
        for name in ("gated", "flow_gated"):
            if getattr(self, name) and self.ansatz == "classic":
                raise InputError(f"{name} needs the ansatz cusp: classic has no radial head")
        for name in ("flow_depth", "wfn_depth"):
            if (depth := getattr(self, name)) == 1 or (not depth and self.ansatz == "classic"):
                raise InputError(f"{name} must be at least 2, or 0 with ansatz cusp, not {depth}")
        if self.system == "electron_gas":
            for name, needed in (("orbital", "pw"), ("ansatz", "cusp"), ("positions", None)):
                if getattr(self, name) != needed:
                    remedy = f"takes only {name} {needed}" if needed else "takes no protons"
                    raise InputError(f"system electron_gas has no nuclei, and {remedy}")
        if self.host_idx >= self.num_hosts:
            raise InputError(f"host_idx {self.host_idx} must be below num_hosts {self.num_hosts}")
        if self.batchsize * self.acc_steps > MAX_BATCH:
            total = self.batchsize * self.acc_steps
            raise InputError(f"batchsize × acc_steps must be at most {MAX_BATCH}, not {total}")
        if self.orbital == "pw" and self.nk is not None and self.nk < self.n // 2:
            raise InputError(f"nk {self.nk} cannot hold the {self.n // 2} electrons of one spin")
        if self.nuclei is not None:
            check_distinct(self.nuclei, units.box_length(self.n, self.rs), "positions")
        if self.basis != FIELDS["basis"].default:
            load_basis(self.basis)

    @classmethod
    def read(cls, path: PathLike) -> "Config":
        """From a YAML file, ours or the JAX program's, or from the run folder that holds one."""
        return cls(**read_options(path))

    def replace(self, **options: Any) -> "Config":
        """A copy with some options changed. What followed from the old values follows the new."""
        kept = self.given
        if not kind.is_none(options.get("rho")):
            named = {k: options.get(k, getattr(self, k)) for k in ("isotope", "system")}
            options["rs"] = Config(**named, rho=options.pop("rho"), rs=options.get("rs")).rs
        stale: list[str] = []
        if "protons" in options:
            stale += ["positions"] if kind.is_none(options["protons"]) else ["positions", "n", "rs"]
        elif "positions" in options:
            stale += ["protons", "n"]
        elif self.positions is not None and "rs" in options:
            _fix({"rs": options["rs"]}, rs=self.rs)
        if "batchsize" in options:
            stale.append("walker")
        elif "walker" in options:
            stale.append("batchsize")
        elif "batch" in options:
            stale.append("batchsize" if "walker" in kept else "walker")
        family = {name: getattr(self, name) for name in ("ansatz", "system")}
        if any(options.get(name, value) != value for name, value in family.items()):
            stale += [x for x in ("orbital", "mc_alg") if getattr(self, x) == defaults(family)[x]]
        return Config(**{name: kept[name] for name in kept if name not in stale} | options)

    def to_dict(self) -> dict[str, Any]:
        """Every option as a plain value, such that Config(**config.to_dict()) == config.

        Those that are left to the start weights it names are None.
        """
        theirs = (*AnsatzOptions.names(), "mc_alg") if self.given.keys() & STARTS else ()
        values = {name: _plain(getattr(self, name)) for name in FIELDS}
        return values | dict.fromkeys(set(theirs) - self.given.keys())

    @property
    def given(self) -> dict[str, Any]:
        """The options that were given, even at their defaults, and those that they imply."""
        return dict(vars(self)["_given"])

    @property
    def nuclei(self) -> np.ndarray | None:
        """The fixed nuclei [n, 3] in bohr, or None where the flow draws them."""
        return None if self.positions is None else np.array(self.positions, dtype=np.float64)

    @property
    def rho(self) -> float | None:
        """The density of the isotope's atoms in g/cm³. The electron gas has none."""
        return units.mass_density(self.rs, self.isotope) if self.system == "hydrogen" else None

    @property
    def draws(self) -> int:
        """Electron samples for each nuclear sample."""
        return self.batch or 1

    @property
    def walkers(self) -> int:
        """Nuclear samples in one accumulation step."""
        return self.batchsize // self.draws


def portable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without those of a job."""
    local = JobOptions.names()
    return {name: value for name, value in options.items() if name not in local}


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _from_density(given: dict[str, Any]) -> None:
    """Put the rs that rho implies in its place."""
    if (rho := given.pop("rho", None)) is None:
        return
    if "rs" in given:
        raise InputError("give rs or rho, not both")
    if given.get("system") == "electron_gas":
        raise InputError("system electron_gas has no nuclei, and takes rs in place of rho")
    rs = (units.mass_density(1.0, given.get("isotope", Config.isotope)) / rho) ** (1 / 3)
    try:
        given["rs"] = parse_option("rs", rs)
    except InputError as error:
        raise InputError(f"rho {rho:g} is out of range: {error}") from None


def _fix(given: dict[str, Any], **implied: float) -> None:
    """Fill in the n or rs that fixed nuclei imply, and refuse another."""
    for name, value in implied.items():
        if abs(parse_option(name, given.get(name, value)) - value) > 1e-3 * value:
            raise InputError(f"{name} is {given[name]}, but the fixed nuclei have {value:g}")
        given[name] = parse_option(name, value)


def _batch_sizes(given: dict[str, Any]) -> dict[str, int]:
    """batchsize = walker × batch, from whichever of the three are given."""
    size, walker, batch = (given.get(name) for name in ("batchsize", "walker", "batch"))
    if walker is None and batch is None:
        return {}
    if size is None:
        size = walker * (batch or 1) if walker else Config.batchsize
    walker = walker or size // (batch or 1)
    batch = batch or size // walker
    if walker * batch != size or walker < 2:
        raise InputError(
            f"batchsize {size} must equal walker × batch ({walker} × {batch}), with walker ≥ 2"
        )
    return {"batchsize": size, "walker": walker, "batch": batch}
