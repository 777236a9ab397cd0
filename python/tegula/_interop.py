"""The ways of the array libraries, for the extension module. None of them is imported here."""

import numbers
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from tegula._errors import BY_STATUS, Error, InvalidError

_GPU_DEVICE_TYPES = (2, 13)  # DLPack's numbers for CUDA and its managed memory
_LEGACY_STREAM = 1  # DLPack's number for CUDA's stream 0
_OTHER, _TORCH, _SYMBOLIC = range(3)  # as binding.h numbers the families of arrays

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


@dataclass
class JaxOperand:
    """An array in a `tegula.jax.call`, which a launch replaces where it would write."""

    value: Any
    is_written: bool = False


def _jax_symbols() -> tuple[type, ...]:
    jax = sys.modules.get("jax")
    return (JaxOperand, jax.core.Tracer, jax.ShapeDtypeStruct) if jax else ()


def family(kind: Any) -> int:
    """Whether arrays of this type are PyTorch's plain tensors, or may have no memory."""
    torch = sys.modules.get("torch")
    if torch and issubclass(kind, torch.Tensor):
        return _TORCH if kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__ else _SYMBOLIC
    return _SYMBOLIC if issubclass(kind, _jax_symbols()) else _OTHER


def is_traced_by_jax(arguments: Sequence[object]) -> bool:
    return any(isinstance(argument, _jax_symbols()) for argument in arguments)


def is_traced_by_torch(arguments: Sequence[object]) -> bool:
    """Whether a launch must go through PyTorch's dispatcher. torch.compile traces this."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    if not tensors:
        return False
    if torch.compiler.is_dynamo_compiling():
        return True
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch)
        or any(family(type(tensor)) == _SYMBOLIC for tensor in tensors)
    )


def torch_hooks() -> tuple[object, ...]:
    """Three tests, of which one holds if a launch is traced; `is_neg`; and a version's bump."""
    torch = sys.modules["torch"]
    native = torch._C
    tests = (
        native._len_torch_dispatch_stack,
        native._is_tracing,
        native._is_torch_function_mode_enabled,
    )
    if torch.__version__ >= "2.5":
        return tests, torch.Tensor.is_neg, native._increment_version

    def increment_each(tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            if not tensor.is_inference():
                native._increment_version(tensor)

    return tests, torch.Tensor.is_neg, increment_each


def refuse_negated(launcher: Any, index: int) -> NoReturn:
    name = launcher._names[index]
    title = f"'{name}'" if name else f"argument {index + 1}"
    raise InvalidError(f"{launcher.name}: {title} is a negated view; pass its resolve_neg()")


def _on_its_device(array: Any) -> Any:
    """PyTorch exports only from its current GPU."""
    torch = sys.modules.get("torch")
    is_torch = torch and isinstance(array, torch.Tensor)
    return torch.cuda.device(array.device) if torch and is_torch else nullcontext()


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
    with _on_its_device(array):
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
