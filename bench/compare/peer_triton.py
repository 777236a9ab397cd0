"""The same work in Triton. Each public function gives its settings, ready to run.

The sizes are multiples of the tiles, so nothing is masked.
"""

import math
from functools import partial

import torch
import triton
import triton.language as tl
from contest import Run, Settings
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

NAME = "Triton"


@triton.jit
def _add(z, x, y, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(z + i, tl.load(x + i) + tl.load(y + i))


@triton.jit
def _row(y, x, weight, bias, epsilon, KIND: tl.constexpr, C: tl.constexpr):
    column = tl.arange(0, C)
    i = tl.program_id(0) * C + column
    row = tl.load(x + i).to(tl.float32)
    if KIND == "softmax":
        row = tl.exp(row - tl.max(row, 0))
        row *= 1 / tl.sum(row, 0)
    else:
        if KIND == "layer_norm":
            row -= tl.sum(row, 0) / C
        row *= tl.rsqrt(tl.sum(row * row, 0) / C + epsilon) * tl.load(weight + column)
        if KIND == "layer_norm":
            row += tl.load(bias + column)
    tl.store(y + i, row.to(y.dtype.element_ty))


@triton.jit
def _gemm(c, a, b, size, BM: tl.constexpr, BN: tl.constexpr, FLATTEN: tl.constexpr):
    columns = size // BN
    tiles = size // BM * columns
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=FLATTEN):
        m = (tile // (8 * columns) * 8 + tile % 8) * BM
        n = tile // 8 % columns * BN
        total = tl.zeros((BM, BN), tl.float32)
        for k in range(size // 64):
            total = tl.dot(a.load([m, k * 64]), b.load([k * 64, n]), total)
        c.store([m, n], total.to(tl.float16))


@triton.jit
def _attend(state, query, k, v, head, m, start, stop, scale, BN: tl.constexpr, MASK: tl.constexpr):
    acc, top, total = state
    for n in tl.range(start, stop, BN):
        score = tl.dot(query, k.load([head + n, 0]).T)
        if MASK:
            seen = m + tl.arange(0, query.shape[0])[:, None] >= n + tl.arange(0, BN)[None, :]
            score = tl.where(seen, score, -float("inf"))
        peak = tl.maximum(top, tl.max(score, 1) * scale)
        weight = tl.exp2(score * scale - peak[:, None])
        fade = tl.exp2(top - peak)
        total = total * fade + tl.sum(weight, 1)
        acc = tl.dot(weight.to(query.dtype), v.load([head + n, 0]), acc * fade[:, None])
        top = peak
    return acc, top, total


@triton.jit
def _attention(o, q, k, v, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    m = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM
    head = tl.program_id(1) * length
    query = q.load([head + m, 0])
    zeros = tl.zeros((BM,), tl.float32)
    state = (tl.zeros((BM, D), tl.float32), zeros - float("inf"), zeros)
    state = _attend(state, query, k, v, head, m, 0, m, scale, BN, False)
    acc, _, total = _attend(state, query, k, v, head, m, m, m + BM, scale, BN, True)
    o.store([head + m, 0], (acc / total[:, None]).to(query.dtype))


@triton.jit
def _experts(
    y, x, w, tokens, owners, N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    n, m = tl.program_id(0) * BN, tl.program_id(1) * BM
    rows = x + tl.load(tokens + m + tl.arange(0, BM))[:, None] * K + tl.arange(0, 64)[None, :]
    first = tl.load(owners + tl.program_id(1)) * N + n
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(K // 64):
        total = tl.dot(tl.load(rows + k * 64), w.load([first, k * 64]).T, total)
    y.store([m, n], total.to(tl.bfloat16))


@triton.jit
def _add_rows(table, x, rows, N: tl.constexpr, BM: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.arange(0, N)[None, :]
    tl.atomic_add(
        table + tl.load(rows + m) * N + column, tl.load(x + m * N + column), sem="relaxed"
    )


def _add_run(kernel, z, x, y, piece) -> Run:
    return partial(kernel[(z.numel() // piece,)], z, x, y, piece)


def _gemm_run(kernel, c, a, b, rows, columns, warps, stages, persistent) -> Run:
    size = len(c)
    programs = size // rows * (size // columns)
    if persistent:
        programs = min(programs, torch.cuda.get_device_properties().multi_processor_count)
    blocks = ((c, [rows, columns]), (a, [rows, 64]), (b, [64, columns]))
    views = [TensorDescriptor.from_tensor(tensor, block) for tensor, block in blocks]
    options = {"num_warps": warps, "num_stages": stages}
    return partial(kernel[(programs,)], *views, size, rows, columns, persistent, **options)


def new_add(z, x, y, piece) -> Run:
    """From a kernel that has compiled nothing yet, as is `new_gemm`."""
    return _add_run(triton.jit(_add.fn), z, x, y, piece)


def new_gemm(c, a, b, tile) -> Run:
    return _gemm_run(triton.jit(_gemm.fn), c, a, b, *tile, 4, 3, False)


def add(z, x, y) -> Settings:
    return {str(piece): _add_run(_add, z, x, y, piece) for piece in (512, 2048)}


def rows(kind, y, x, weight, bias, epsilon) -> Settings:
    height, width = x.shape
    run = partial(_row[(height,)], y, x, weight, bias, epsilon, kind, width)
    fewest = min(max(width // 1024, 2), 16)
    return {f"{warps} warps": partial(run, num_warps=warps) for warps in (fewest, 2 * fewest)}


def gemm(c, a, b) -> Settings:
    return {
        "64x128": _gemm_run(_gemm, c, a, b, 64, 128, 4, 4, False),
        "128x128": _gemm_run(_gemm, c, a, b, 128, 128, 4, 3, False),
        "128x256": _gemm_run(_gemm, c, a, b, 128, 256, 8, 3, False),
        "128x256 persistent": _gemm_run(_gemm, c, a, b, 128, 256, 8, 3, True),
    }


def attention(o, q, k, v, scale) -> Settings:
    batch, heads, length, depth = q.shape

    def run(height, width, warps) -> Run:
        views = [
            TensorDescriptor.from_tensor(tensor.view(-1, depth), [size, depth])
            for tensor, size in ((o, height), (q, height), (k, width), (v, width))
        ]
        launch = _attention[(length // height, batch * heads)]
        arguments = (*views, length, scale * math.log2(math.e), depth, height, width)
        return partial(launch, *arguments, num_warps=warps, num_stages=3)

    return {"128x128": run(128, 128, 8), "64x64": run(64, 64, 4)}


def experts(
    y: Tensor, x: Tensor, w: Tensor, tokens: Tensor, owners: Tensor, height: int
) -> Settings:
    _, n, k = w.shape

    def run(width: int, warps: int, stages: int) -> Run:
        out = TensorDescriptor.from_tensor(y, [height, width])
        weights = TensorDescriptor.from_tensor(w.view(-1, k), [width, 64])
        arguments = (out, x, weights, tokens, owners, n, k, height, width)
        launch = _experts[(n // width, len(owners))]
        return partial(launch, *arguments, num_warps=warps, num_stages=stages)

    return {"128x256": run(256, 8, 4), "128x128": run(128, 4, 3)}


def add_rows(table: Tensor, x: Tensor, rows: Tensor) -> Settings:
    m, n = x.shape
    return {
        f"{height}x{n}": partial(_add_rows[(m // height,)], table, x, rows, n, height)
        for height in (1, 4)
    }
