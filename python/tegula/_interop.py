"""The ways of the array libraries, for the extension module. None of them is imported here."""

import numbers
import sys
from typing import Any, NamedTuple

from tegula._errors import BY_STATUS, Error, InvalidError

_GPU_DEVICE_TYPES = (2, 13)  # DLPack's numbers for CUDA and its managed memory
_LEGACY_STREAM = 1  # DLPack's number for CUDA's stream 0

_ELEMENT_TYPES = {
    "bool_": "bool",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "float8_e8m0fnu": "f8e8m0",
    "float4_e2m1fn_x2": "f4e2m1",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


class Export(NamedTuple):
    """An array that is ready for use on a stream."""

    capsule: object
    stream: int
    stream_owner: object
    is_ordered: bool  # its library's later work follows that stream, so nobody need wait


def _current_stream(array: Any) -> tuple[int | None, object]:
    """The stream on which the array's library now works, if it has one, and its owner."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        stream = torch.cuda.current_stream(array.device)
        return stream.cuda_stream, stream
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(array, cupy.ndarray):
        stream = cupy.cuda.get_current_stream(array.device.id)
        return stream.ptr, stream
    return None, None


def _ask_for_capsule(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 1), copy=False)
    except TypeError:  # a library from before DLPack 1.0
        return array.__dlpack__(stream=stream)


def _capsule(array: Any, stream: int | None) -> object:
    try:
        return _ask_for_capsule(array, stream)
    except BufferError as refusal:
        message = f"the array's library will not lend it: {refusal}"
        if not getattr(getattr(array, "flags", None), "writeable", True):
            message = "a read-only array needs NumPy 2.1 or later; else pass a copy"
        raise InvalidError(message) from refusal


def export(array: Any, stream: int | None) -> Export:
    """Exports an array for use on the stream, or on its own library's if none is chosen yet."""
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"expected an array, not {type(array).__name__}")
    if getattr(array, "requires_grad", False):
        array = array.detach()
    if array.__dlpack_device__()[0] not in _GPU_DEVICE_TYPES:
        return Export(_capsule(array, None), 0, None, is_ordered=False)
    current, owner = _current_stream(array)
    if stream is None:
        stream = current or 0
    return Export(_capsule(array, stream or _LEGACY_STREAM), stream, owner, stream == current)


def number(value: object, kernel: str, parameter: str) -> int | float:
    """A scalar of an array library as a plain number."""
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if element_type(type(value)) == "bool":
        return bool(value)
    raise TypeError(f"{kernel}: '{parameter}' takes a number, not {type(value).__name__}")


def element_type(dtype: object) -> str:
    """The kernel language's name for a type of NumPy, PyTorch, CuPy or JAX."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return _ELEMENT_TYPES.get(name, name)


def error(status: int, message: str) -> Error:
    """The exception for a tg_status."""
    return BY_STATUS.get(status, Error)(message)
