"""The library's matrix products on the shapes of real models: plain, quantised and by experts."""

from collections.abc import Iterator
from functools import partial
from random import Random

import torch
from breadth import GROUP, torch_int4
from contest import Problem, Run
from problems import DEVICE, DTYPES, GEMM_TOLERANCES, cublas, random, some_rows
from torch import Tensor
from torch.nn import functional
from trial import Maker, Trial

from tegula import kernels

# N and K, of Qwen3, Llama 3, Qwen2.5, Gemma 2, GPT-2 and SigLIP; and one unaligned.
WEIGHTS = (
    (4096, 1024), (1024, 3072), (6144, 2560), (2560, 9728), (6144, 4096), (4096, 4096),
    (14336, 4096), (4096, 14336), (1024, 4096), (10240, 8192), (896, 4864), (18944, 3584),
    (2304, 9216), (2304, 768), (50257, 768), (4304, 1152), (1152, 4304), (4096, 4100),
)  # fmt: skip
EXPERTS, CHOSEN, HIDDEN, INNER = 128, 8, 2048, 768  # of Qwen3-30B-A3B


def _product(c: Tensor, expected: Tensor, depth: int, tolerance: float) -> Problem:
    return Problem("TFLOP/s", 2 * c.numel() * depth / 1e12, c, some_rows, expected, tolerance)


def _beside(problem: Problem, ours: Run, peer: str, theirs: Run) -> Trial:
    return Trial(problem, {"": ours}, peer, lambda: {"": theirs})


def _matrix(dtype: str, rows: int, columns: int, layout: str) -> Tensor:
    """As in BLAS, but by rows: with T, it is the transpose of a contiguous matrix."""
    if layout == "T":
        return random(1, dtype, columns, rows)[0].T
    return random(1, dtype, rows, columns)[0]


def _gemm(dtype: str, m: int, n: int, k: int, layout: str, small: bool) -> Trial:
    m, n, k = (5, 16, 16) if small else (m, n, k)
    a, b = _matrix(dtype, m, k, layout[0]), _matrix(dtype, k, n, layout[1])
    c = a.new_empty((m, n))
    problem = _product(c, some_rows(a).double() @ b.double(), k, GEMM_TOLERANCES[dtype])
    return _beside(problem, partial(kernels.gemm, c, a, b), "cuBLAS", cublas(c, a, b)["cuBLAS"])


def _random_shapes(count: int) -> Iterator[tuple[str, Maker]]:
    draw = Random(0)
    for index in range(count):
        m, (n, k) = round(8192 ** draw.random()), draw.choice(WEIGHTS)
        layout = draw.choice(("NT", "NT", "NT", "NN", "NN", "TN", "TT"))
        yield f"gemm {index + 1}: {m}x{n}x{k} {layout}", partial(_gemm, "bf16", m, n, k, layout)


def _tiny_products(small: bool) -> Trial:
    c, a, b = random(3, "bf16", 4 if small else 8192, 32, 32)
    problem = _product(c, some_rows(a).double() @ some_rows(b).double(), 32, 1e-2)
    return _beside(
        problem, partial(kernels.gemm, c, a, b), "cuBLAS", partial(torch.bmm, a, b, out=c)
    )


def _by_columns(rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    return torch.empty((columns, rows), dtype=dtype, device=DEVICE).T


def _weights(bits: int, m: int, n: int, k: int, small: bool) -> Trial:
    """Beside PyTorch's int4 for one row, and else beside cuBLAS on the weights in bf16."""
    m, n, k = (min(m, 20), 32, 256) if small else (m, n, k)
    (c,), (a,), (weights,) = (random(1, "bf16", *shape) for shape in ((m, n), (m, k), (n, k)))
    packed = torch.empty((n, k * bits // 8), dtype=torch.uint8, device=DEVICE)
    scales, zeros = (_by_columns(n, k // GROUP, a.dtype) for _ in range(2))
    kernels.quantize(packed, scales, zeros, weights)
    codes = (torch.stack((packed & 15, packed >> 4), -1) if bits == 4 else packed).view(
        n, -1, GROUP
    )
    exact = ((codes.double() - zeros[..., None]) * scales[..., None]).view(n, k)
    problem = _product(c, some_rows(a).double() @ exact.T, k, 3e-2)
    if m <= 16:
        problem.unit, problem.amount = "GB/s", packed.nbytes / 1e9
    ours = partial(kernels.gemm_quantized, c, a, packed, scales, zeros)
    if m == 1:
        peer = partial(torch_int4, a, codes.view(n, k).int() - 8, scales, (8 - zeros) * scales)
        return Trial(problem, {"": ours}, "PyTorch's int4", peer)
    return _beside(problem, ours, "cuBLAS", cublas(c, a, weights.copy_(exact).T)["cuBLAS"])


def _quantized(dtype: torch.dtype, x: Tensor, scales: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The codes, and the values that they stand for."""
    codes = torch.empty_like(x, dtype=dtype)
    kernels.quantize(codes, scales, None, x)
    run = x.shape[1] // scales.shape[1]
    return codes, codes.double() * scales.repeat_interleave(rows, 0).repeat_interleave(run, 1)


def _scaled(kind: str, m: int, n: int, k: int, small: bool) -> Trial:
    m, n, k = (20, 128, 256) if small else (m, n, k)
    (c,), (x,), (weights,) = (random(1, "bf16", *shape) for shape in ((m, n), (m, k), (n, k)))
    dtype = torch.int8 if kind == "i8" else DTYPES["fp8"]
    rows, runs = (GROUP, k // GROUP) if kind == "blocks" else (1, 1)
    a_scales = (
        _by_columns(m, runs, torch.float32) if runs > 1 else torch.empty((m, 1), device=DEVICE)
    )
    b_scales = torch.empty((n // rows, runs), device=DEVICE)
    (a, left), (b, right) = (
        _quantized(dtype, x, a_scales, 1),
        _quantized(dtype, weights, b_scales, rows),
    )
    problem = _product(c, some_rows(left) @ right.T, k, GEMM_TOLERANCES["fp8"])
    ours = partial(kernels.gemm_scaled, c, a, a_scales, b, b_scales)
    if kind == "i8":  # PyTorch has no scaled product of integers
        return _beside(
            problem, ours, "cuBLAS in bf16", cublas(c, left.to(c), right.to(c).T)["cuBLAS"]
        )
    theirs = partial(torch._scaled_mm, a, b.T, a_scales, b_scales.T, out_dtype=c.dtype)
    return _beside(problem, ours, "torch._scaled_mm", theirs)


def _mxfp8(size: int, spread: int) -> tuple[Tensor, Tensor, Tensor]:
    """Codes, scales and values. Each run of normal numbers first shrinks by up to 2**spread."""
    runs = torch.randn(size, size // 32, 32, device=DEVICE)
    runs *= 0.5 ** torch.randint_like(runs[..., :1], spread + 1)
    scales = (runs.abs().amax(-1, True).log2().floor() - 8).exp2()
    codes = (runs / scales).clamp(-448, 448).to(DTYPES["fp8"])
    values = codes.double() * scales
    return codes.flatten(1), scales[..., 0].to(torch.float8_e8m0fnu), values.flatten(1)


def _microscaled(spread: int, small: bool) -> Trial:
    """MXFP8. Hopper has no such product, so the peer multiplies the codes alone."""
    size = 64 if small else 4096
    (c,) = random(1, "bf16", size, size)
    (a, a_scales, left), (b, b_scales, right) = _mxfp8(size, spread), _mxfp8(size, spread)
    problem = _product(c, some_rows(left) @ right.T, size, GEMM_TOLERANCES["bf16"])
    ours = partial(kernels.gemm_scaled, c, a, a_scales, b, b_scales)
    exact = some_rows(a.double()) @ b.double().T
    own = _product(c, exact, size, GEMM_TOLERANCES["fp8"])
    theirs = cublas(c, a, b.T)["cuBLASLt"]
    return Trial(problem, {"": ours}, "cuBLASLt, unscaled", lambda: {"": theirs}, own)


def _ends(choices: Tensor, experts: int) -> Tensor:
    counts = torch.zeros(experts, dtype=torch.int32, device=DEVICE)
    counts.index_add_(0, choices.flatten(), torch.ones_like(choices.flatten(), dtype=torch.int32))
    return counts.cumsum(0, dtype=torch.int32)


def _grouped(tokens: int, n: int, k: int, small: bool) -> Trial:
    tokens, experts, n, k = (5, 10, 16, 32) if small else (tokens, EXPERTS, n, k)
    choices = torch.rand(tokens, experts, device=DEVICE).topk(CHOSEN).indices
    (c,), (a,) = (random(1, "bf16", choices.numel(), width) for width in (n, k))
    b, ends = random(1, "bf16", experts, n, k)[0].mT, _ends(choices, experts)
    owners = some_rows(choices.flatten().sort().values).tolist()
    rows = [
        row.double() @ b[owner].double() for row, owner in zip(some_rows(a), owners, strict=True)
    ]
    problem = _product(c, torch.stack(rows), k, 1e-2)
    theirs = partial(torch._grouped_mm, a, b, ends)
    return _beside(
        problem, partial(kernels.gemm_grouped, c, a, b, ends), "torch._grouped_mm", theirs
    )


def _layer(tokens: int, small: bool) -> Trial:
    """From the router's logits to the weighted sum. Neither waits for the host."""
    tokens, experts, hidden, inner = (5, 10, 32, 16) if small else (tokens, EXPERTS, HIDDEN, INNER)
    y, x = random(2, "bf16", tokens, hidden)
    both = random(1, "bf16", experts, 2 * inner, hidden)[0].mul_(hidden**-0.5)
    down = random(1, "bf16", experts, hidden, inner)[0].mul_(inner**-0.5)
    logits = torch.randn(tokens, experts, device=DEVICE)
    weights, choices = logits.topk(CHOSEN)

    def exact(token: int) -> Tensor:
        gate, up = (both[choices[token]].double() @ x[token].double()).chunk(2, -1)
        results = down[choices[token]].double() @ (functional.silu(gate) * up)[..., None]
        return weights[token].double().softmax(0) @ results[..., 0]

    def ours() -> None:
        kernels.experts_route(weights, choices, logits)
        kernels.experts(y, x, weights, choices, both[:, :inner], both[:, inner:], down)

    def theirs() -> Tensor:
        scores, chosen = logits.topk(CHOSEN)
        order, ends = chosen.flatten().argsort(), _ends(chosen, experts)
        gate, up = torch._grouped_mm(x[order // CHOSEN], both.mT, ends).chunk(2, -1)
        results = torch._grouped_mm(functional.silu(gate) * up, down.mT, ends)
        results = torch.empty_like(results).index_copy_(0, order, results)
        return (scores.softmax(-1).to(x)[:, None] @ results.view(tokens, CHOSEN, hidden))[:, 0]

    expected = torch.stack([exact(token) for token in some_rows(torch.arange(tokens)).tolist()])
    problem = _product(y, expected, 3 * CHOSEN * inner, 5e-2)
    return _beside(problem, ours, "PyTorch", theirs)


SHAPES: dict[str, Maker] = dict(_random_shapes(60))
ROWS: dict[str, Maker] = {
    "gemm f32 4096": partial(_gemm, "f32", 4096, 4096, 4096, "NN"),
    "gemm f32 300x4096x1024": partial(_gemm, "f32", 300, 4096, 1024, "NT"),
    "gemm, 8192 products of 32": _tiny_products,
    "quantised 4-bit, 1 row": partial(_weights, 4, 1, 14336, 4096),
    "quantised 4-bit, 16 rows": partial(_weights, 4, 16, 14336, 4096),
    "quantised 4-bit, 16 deep rows": partial(_weights, 4, 16, 4096, 14336),
    "quantised 4-bit, 512 rows": partial(_weights, 4, 512, 14336, 4096),
    "quantised 8-bit, 16 rows": partial(_weights, 8, 16, 14336, 4096),
    "quantised fp8 blocks, 16 rows": partial(_scaled, "blocks", 16, 4096, 7168),
    "quantised fp8 blocks, 4096 rows": partial(_scaled, "blocks", 4096, 4096, 7168),
    "quantised fp8 by rows, 4096 rows": partial(_scaled, "rows", 4096, 4096, 7168),
    "quantised i8 by rows, 4096 rows": partial(_scaled, "i8", 4096, 4096, 7168),
    "quantised mxfp8 4096": partial(_microscaled, 0),
    "quantised mxfp8 4096, wild scales": partial(_microscaled, 20),
    **{
        f"grouped {name}, {tokens} tokens": partial(_grouped, tokens, n, k)
        for name, n, k in (("up", 2 * INNER, HIDDEN), ("down", HIDDEN, INNER))
        for tokens in (16, 256, 1024, 4096)
    },
    **{f"experts, {tokens} tokens": partial(_layer, tokens) for tokens in (1, 16, 256, 4096)},
}
