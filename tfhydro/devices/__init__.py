"""Where things run: placement of blocks, replicas and hosts. See docs/devices.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfhydro.devices.layout import Layout
    from tfhydro.devices.runtime import configure

__all__ = ["Layout", "configure"]

_HOMES = {"Layout": "layout", "configure": "runtime"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
