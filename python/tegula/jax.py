"""Kernels under `jax.jit`, through XLA's foreign function interface."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy

from tegula import _interop, _launcher, _native

__all__ = ["call"]

_TARGET = "tegula_launch"

for _platform, _handler in zip(("cpu", "CUDA"), _native.xla_handlers(), strict=True):
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)


def call(function: Callable[..., None], /, *arguments: Any, **keywords: Any) -> Any:
    """Calls a kernel or a library function, and returns what it writes: an array, or a tuple.

    For an output, give a `jax.ShapeDtypeStruct`, or an array to start from, which stays as it is.
    """
    operands = []

    def wrap(value: object) -> object:
        is_numpy = isinstance(value, numpy.ndarray)
        if not is_numpy and not isinstance(value, jax.Array | jax.ShapeDtypeStruct):
            return value
        operands.append(_interop.JaxOperand(jax.numpy.asarray(value) if is_numpy else value))
        return operands[-1]

    function(*map(wrap, arguments), **{name: wrap(value) for name, value in keywords.items()})
    results = tuple(operand.value for operand in operands if operand.is_written)
    return results[0] if len(results) == 1 else results


def _check(kernel: str, name: str, role: str, value: object) -> None:
    title = f"{kernel}: '{name}'" if name else f"{kernel}: an argument"
    if not isinstance(value, _interop.JaxOperand):
        if role != "scalar" and value is not None:
            raise TypeError(f"{title} takes an array, not {type(value).__name__}")
    elif role == "scalar":
        raise TypeError(
            f"{title} takes a Python number; make it static, or a tensor of one element"
        )
    elif role == "read" and isinstance(value.value, jax.ShapeDtypeStruct):
        raise TypeError(f"{title} is read, so it takes an array and not a shape")


def _prepare(
    launcher: _launcher.Launcher, arguments: Sequence[Any], keywords: dict[str, Any]
) -> int:
    """The call's number is its digest, so that a cached program means the same in any process."""
    plain = [... if isinstance(value, _interop.JaxOperand) else value for value in arguments]
    digest = hashlib.sha256(repr((launcher._origin, plain, keywords)).encode()).digest()
    number = int.from_bytes(digest[:8], "little", signed=True)
    launcher._prepare_for_xla(number, *plain, **keywords)
    return number


def _record(
    launcher: _launcher.Launcher, arguments: Sequence[Any], keywords: dict[str, Any]
) -> None:
    if any(isinstance(value, jax.core.Tracer | jax.ShapeDtypeStruct) for value in arguments):
        raise TypeError(f"{launcher.name} is being traced by JAX, so it needs tegula.jax.call")
    operands: dict[str, list[_interop.JaxOperand]] = {"read": [], "written": []}
    for name, role, value in zip(launcher._names, launcher._roles, arguments, strict=True):
        _check(launcher.name, name, role, value)
        if isinstance(value, _interop.JaxOperand):
            operands[role].append(value)
    inputs = [operand.value for operand in operands["read"]]
    shapes, aliases = [], {}
    for index, operand in enumerate(operands["written"]):
        shapes.append(jax.ShapeDtypeStruct(operand.value.shape, operand.value.dtype))
        if not isinstance(operand.value, jax.ShapeDtypeStruct):
            aliases[len(inputs)] = index
            inputs.append(operand.value)
    launch = jax.ffi.ffi_call(
        _TARGET,
        shapes,
        has_side_effect=launcher._has_hidden_effects,
        vmap_method="sequential",
        input_output_aliases=aliases,
    )
    results = launch(*inputs, call=numpy.int64(_prepare(launcher, arguments, keywords)))
    for operand, result in zip(operands["written"], results, strict=True):
        operand.value, operand.is_written = result, True
