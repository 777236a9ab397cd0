"""The problems that are timed, on normal random data, each with its tensors: the output first."""

from collections.abc import Callable
from functools import partial

import torch
from contest import Problem, Run
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EPSILON = 1e-5
ELEMENTS = 1 << 28
HEADS, DEPTH, TOKENS = 32, 128, 16384
SCALE = DEPTH**-0.5
DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "tf32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
}
# Tensor cores keep fewer bits in sums of fp8 products than f32 has.
GEMM_TOLERANCES = {"f64": 1e-12, "f32": 1e-4, "tf32": 5e-3, "f16": 2e-3, "bf16": 1e-2, "fp8": 5e-2}
ELEMENTWISE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "gated": lambda gate, x: functional.silu(gate) * x,
    "gelu": lambda x, _: functional.gelu(x),
}

Posed = tuple[Problem, list[Tensor]]


def random(count: int, dtype: str, *shape: int) -> list[Tensor]:
    drawn = DTYPES["bf16" if dtype == "fp8" else dtype]
    return [torch.randn(shape, dtype=drawn, device=DEVICE).to(DTYPES[dtype]) for _ in range(count)]


def some_rows(tensor: Tensor) -> Tensor:
    return tensor[:: len(tensor) // 4099 * 8 + 37]


def elementwise(kind: str, dtype: str, *shape: int) -> Posed:
    z, x, y = tensors = random(3, dtype, *shape)
    expected = ELEMENTWISE[kind](some_rows(x).double(), some_rows(y).double())
    amount = (2 if kind == "gelu" else 3) * z.nbytes / 1e9
    tolerance = 1e-7 if dtype == "f32" else 1e-2
    return Problem("GB/s", amount, z, some_rows, expected, tolerance), tensors


def torch_row(kind: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if kind == "softmax":
        return torch.softmax(x, -1)
    if kind == "rms_norm":
        return functional.rms_norm(x, weight.shape, weight, EPSILON)
    return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def rows(kind: str, width: int) -> Posed:
    y, x = random(2, "bf16", ELEMENTS // width, width)
    weight, bias = random(2, "bf16", width)
    expected = torch_row(kind, some_rows(x).double(), weight.double(), bias.double())
    return Problem("GB/s", 2 * x.nbytes / 1e9, y, some_rows, expected, 1e-2), [y, x, weight, bias]


def row_arguments(kind: str, tensors: list[Tensor]) -> tuple[object, ...]:
    y, x, weight, bias = tensors
    rest = {"rms_norm": (weight, EPSILON), "layer_norm": (weight, bias, EPSILON)}
    return (y, x, *rest.get(kind, ()))


def copy(tensors: list[Tensor]) -> tuple[Run, float]:
    """What sets the pace of memory, and its amount."""
    return partial(tensors[0].copy_, tensors[1]), 2 * tensors[0].nbytes / 1e9


def gemm(dtype: str, m: int, n: int, k: int, transposed: bool = False) -> Posed:
    """With `transposed`, b lies as a model's weights do, with K contiguous. fp8 gives bf16."""
    (c,) = random(1, "bf16" if dtype == "fp8" else dtype, m, n)
    (a,) = random(1, dtype, m, k)
    b = random(1, dtype, n, k)[0].T if transposed else random(1, dtype, k, n)[0]
    expected = some_rows(a.double()) @ b.double()
    amount = 2 * m * n * k / 1e12
    return Problem("TFLOP/s", amount, c, some_rows, expected, GEMM_TOLERANCES[dtype]), [c, a, b]


def cublas(c: Tensor, a: Tensor, b: Tensor) -> dict[str, Run]:
    """By name. For fp8, cuBLASLt either moves its sums to f32 now and then, or never does."""
    if a.dtype != DTYPES["fp8"]:
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        return {"cuBLAS": partial(torch.mm, a, b, out=c)}
    one = torch.ones((), device=DEVICE)
    run = partial(torch._scaled_mm, a, b, one, one, out_dtype=c.dtype)
    return {"cuBLASLt": run, "cuBLASLt, fast sums": partial(run, use_fast_accum=True)}


def attention(length: int, causal: bool, window: int = 0) -> Posed:
    o, q, k, v = tensors = random(4, "bf16", TOKENS // length, HEADS, length, DEPTH)

    def sample(tensor: Tensor) -> Tensor:
        return tensor[-1, ::15, ::37]

    score = sample(q).double() @ k[-1, ::15].double().mT * SCALE
    pairs = float(length * length)
    if causal:
        window = window or length
        positions = torch.arange(length, device=DEVICE)
        distance = positions[::37, None] - positions
        score = score.masked_fill((distance < 0) | (distance >= window), -torch.inf)
        pairs = window * (length - window / 2)
    amount = 4 * len(q) * HEADS * pairs * DEPTH / 1e12
    expected = score.softmax(-1) @ v[-1, ::15].double()
    return Problem("TFLOP/s", amount, o, sample, expected, 3e-2), tensors


def torch_attention(
    tensors: list[Tensor], causal: bool, backend: SDPBackend = SDPBackend.CUDNN_ATTENTION
) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(*tensors[1:], is_causal=causal)
