"""Read pickles of plain values and numeric arrays without running anything that they name.

Even NumPy's own constructors are not handed to the file: they accept object arrays and any
shape. The names that arrays are pickled through lead to stand-ins that only record the bytes.
"""

import io
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from tfhydro.errors import InputError

MAX_ITEMS = 300_000
"""Limit on a pickle's instructions and values. An array of any size takes about thirty."""


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[biufc]\d{1,2}", code):
            raise pickle.UnpicklingError(f"it holds an array of type {code!r}, not of numbers")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *_: Any) -> None:
        self.array: np.ndarray | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    if not isinstance(data, bytes | bytearray):
        raise pickle.UnpicklingError("an array has no data")
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


def _buffered_array(*arguments: Any) -> _Array:
    result = _Array()
    result.array = _from_buffer(*arguments)
    return result


def _jax_array(_function: Any, _arguments: Any, state: tuple[Any, ...], _aval: Any) -> _Array:
    result = _Array()
    result.__setstate__(state)
    return result


_NUMPY = {
    "multiarray._reconstruct": _Array,
    "multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, (), "C").item(),
    "numeric._frombuffer": _buffered_array,
}
_STAND_INS: dict[str, Any] = {
    **{f"numpy.{core}.{name}": f for core in ("core", "_core") for name, f in _NUMPY.items()},
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    "jax._src.array._reconstruct_array": _jax_array,
    "jax._src.device_array.reconstruct_device_array": _jax_array,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # Bytes in protocol 2.
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (dotted := f"{module}.{name}") not in _STAND_INS:
            raise pickle.UnpicklingError(
                f"it names {dotted:.100}, and only plain values and arrays are allowed"
            )
        return _STAND_INS[dotted]


def loads(data: bytes, source: str) -> Any:
    """The pickled value, with read-only NumPy arrays. `source` names the file in messages."""
    try:
        for count, (code, argument, _) in enumerate(pickletools.genops(data)):
            # The unpickler sizes a table by the largest memo index, whatever the file's length.
            if count > MAX_ITEMS or (code.name.endswith("PUT") and (argument or 0) > MAX_ITEMS):
                raise pickle.UnpicklingError(f"it is past the limit of {MAX_ITEMS} items")
        return _finish(_Unpickler(io.BytesIO(data)).load(), [MAX_ITEMS, 2 * len(data)])
    except pickle.UnpicklingError as error:
        raise InputError(f"{source} is refused: {error}") from None
    except Exception as error:  # Damaged bytes can make the unpickler raise nearly anything.
        raise InputError(f"{source} is damaged or not a pickle ({error!s:.100})") from None


def _finish(value: Any, left: list[int]) -> Any:
    """Replace stand-ins by arrays. `left` counts down items and bytes, which sharing multiplies."""
    left[0] -= 1
    if isinstance(value, _Array) and value.array is not None:
        left[1] -= value.array.nbytes
        value = value.array
    if min(left) < 0:
        raise pickle.UnpicklingError("it repeats its parts past the size limit")
    if isinstance(value, dict):
        return {key: _finish(item, left) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_finish(item, left) for item in value)
    if value is None or isinstance(value, np.ndarray | str | bytes | int | float):
        return value
    raise pickle.UnpicklingError("it holds something other than plain values and arrays")
