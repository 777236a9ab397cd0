"""The kernel library. Each function takes its outputs first, and chooses its own tile sizes."""

from typing import Literal, Protocol, get_args

from tegula import _native
from tegula._errors import InvalidError


class Array(Protocol):
    """An array of PyTorch, CuPy, JAX, NumPy or any other library that speaks DLPack."""

    def __dlpack_device__(self) -> object: ...


# In the order of tg_activation.
Activation = Literal["identity", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"]
_ACTIVATIONS = {name: number for number, name in enumerate(get_args(Activation))}


def _activation(name: Activation) -> int:
    if name not in _ACTIVATIONS:
        raise InvalidError(f"{name!r} is not an activation; they are {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]


def add(z: Array, x: Array, y: Array) -> None:
    """z = x + y. Here and in its kin, the inputs broadcast to the output."""
    _native.add(z, x, y)


def subtract(z: Array, x: Array, y: Array) -> None:
    """z = x - y."""
    _native.subtract(z, x, y)


def multiply(z: Array, x: Array, y: Array) -> None:
    """z = x * y."""
    _native.multiply(z, x, y)


def divide(z: Array, x: Array, y: Array) -> None:
    """z = x / y; integers truncate."""
    _native.divide(z, x, y)


def minimum(z: Array, x: Array, y: Array) -> None:
    """z = min(x, y), which propagates NaN."""
    _native.minimum(z, x, y)


def maximum(z: Array, x: Array, y: Array) -> None:
    """z = max(x, y), which propagates NaN."""
    _native.maximum(z, x, y)


def activate(y: Array, x: Array, activation: Activation) -> None:
    """y = activation(x)."""
    _native.activate(y, x, _activation(activation))


def gated(z: Array, gate: Array, x: Array, activation: Activation = "silu") -> None:
    """z = activation(gate) * x."""
    _native.gated(z, gate, x, _activation(activation))


def softmax(y: Array, x: Array) -> None:
    """Along the last axis."""
    _native.softmax(y, x)


def rms_norm(y: Array, x: Array, weight: Array, epsilon: float = 1e-6) -> None:
    """Along the last axis."""
    _native.rms_norm(y, x, weight, epsilon)


def layer_norm(y: Array, x: Array, weight: Array, bias: Array, epsilon: float = 1e-5) -> None:
    """Along the last axis."""
    _native.layer_norm(y, x, weight, bias, epsilon)


def scan(y: Array, x: Array) -> None:
    """The inclusive running sum along the last axis, in y's type."""
    _native.scan(y, x)


def transpose(y: Array, x: Array) -> None:
    """Swaps the last two axes of x, which is [M][N] or [B][M][N]."""
    _native.transpose(y, x)


def embedding(y: Array, table: Array, ids: Array) -> None:
    """y[n] = table[ids[n]]. An id outside the table is a CheckError."""
    _native.embedding(y, table, ids)


def rotary(y: Array, x: Array, starts: Array, theta: float = 10000.0) -> None:
    """Rotates x [B][H][S][D], whose row s of sequence b has position starts[b] + s."""
    _native.rotary(y, x, starts, theta)


def cache_append(cache: Array, x: Array, starts: Array) -> None:
    """Writes x [B][H][S][D] into cache [B][H][L][D], from row starts[b] of each sequence."""
    _native.cache_append(cache, x, starts)


def cache_append_paged(pages: Array, x: Array, starts: Array, table: Array) -> None:
    """The same for pages [P][H][L][D]: position p is row p % L of page table[b][p // L]."""
    _native.cache_append_paged(pages, x, starts, table)


def argmax(indices: Array, x: Array) -> None:
    """The place of the greatest in each row of x [R][C], as int32."""
    _native.argmax(indices, x)


def top_k(values: Array, indices: Array, x: Array) -> None:
    """The K greatest of each row, in that order; both outputs are [R][K]."""
    _native.top_k(values, indices, x)


def top_p(indices: Array, x: Array, uniform: Array, p: float, temperature: float = 1.0) -> None:
    """Draws from the nucleus of each row's softmax, by one uniform number for each row."""
    _native.top_p(indices, x, uniform, p, temperature)
