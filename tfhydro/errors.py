"""The errors and the warning that the package raises on purpose."""

import warnings


class InputError(ValueError):
    """An option or a file cannot be used. The message names the cause; commands exit with 2."""

    ag_pass_through = True  # AutoGraph would otherwise turn it into a StagingError.


class RunError(RuntimeError):
    """A run cannot go on. The message names the cause; commands exit with 1."""


class TfhydroWarning(UserWarning):
    """A result may be affected by something that did not stop the run."""


def warn(message: str) -> None:
    """Issue a `TfhydroWarning` in the name of the caller's caller."""
    warnings.warn(message, TfhydroWarning, stacklevel=3)
