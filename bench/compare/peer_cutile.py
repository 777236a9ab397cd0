"""The same work in cuTile Python, with the hints and rewrites that make it fastest.

Each public function gives its settings, ready to run. The sizes are multiples of the tiles.
"""

import math
from functools import cache, partial

import cuda.tile as ct
import torch
from contest import Run, Settings

NAME = "cuTile"
Fixed = ct.Constant[int]
ROW_KINDS = ("softmax", "rms_norm", "layer_norm")


@ct.kernel
def _add(z, x, y, B: Fixed):
    i = (ct.bid(0),)
    ct.store(z, i, ct.load(x, i, (B,)) + ct.load(y, i, (B,)))


@ct.kernel
def _row(y, x, weight, bias, epsilon: float, KIND: Fixed, C: Fixed):
    i = (ct.bid(0), 0)
    row = ct.load(x, i, (1, C), allow_tma=False).astype(ct.float32)
    if KIND == 0:
        row = ct.exp2((row - ct.max(row)) * 1.4426950408889634, flush_to_zero=True)
        row = row * (1 / ct.sum(row))
    else:
        if KIND == 2:
            row = row - ct.sum(row) / C
        row = row * ct.rsqrt(ct.sum(row * row) / C + epsilon)
        row = row * ct.load(weight, (0,), (C,), allow_tma=False).astype(ct.float32)
        if KIND == 2:
            row = row + ct.load(bias, (0,), (C,), allow_tma=False).astype(ct.float32)
    ct.store(y, i, row.astype(y.dtype), allow_tma=False)


def _product(c, a, b, tile, BM, BN):
    rows, columns = c.shape[0] // BM, c.shape[1] // BN
    band = min(rows, 8)
    m, n = tile // (band * columns) * band + tile % band, tile // band % columns
    total = ct.zeros((BM, BN), ct.float32)
    for k in range(a.shape[1] // 64):
        total = ct.mma(ct.load(a, (m, k), (BM, 64)), ct.load(b, (k, n), (64, BN)), total)
    ct.store(c, (m, n), total.astype(c.dtype))


@ct.kernel
def _gemm(c, a, b, BM: Fixed, BN: Fixed, PERSISTENT: Fixed):
    if PERSISTENT:
        for tile in range(ct.bid(0), c.shape[0] // BM * (c.shape[1] // BN), ct.num_blocks(0)):
            _product(c, a, b, tile, BM, BN)
    else:
        _product(c, a, b, ct.bid(0), BM, BN)


def _attend(state, query, k, v, head, m, n, scale, BN, MASK):
    acc, top, total = state
    BM, D = query.shape
    keys = ct.load(k, (head, 0, n), (1, D, BN), order=(0, 2, 1), latency=2).reshape((D, BN))
    score = ct.mma(query, keys, ct.zeros((BM, BN), ct.float32))
    if MASK:
        row = m * BM + ct.arange(BM, dtype=ct.int32)[:, None]
        score = ct.where(row >= n * BN + ct.arange(BN, dtype=ct.int32)[None, :], score, -math.inf)
    peak = ct.maximum(top, ct.max(score, 1, keepdims=True) * scale)
    weight = ct.exp2(score * scale - peak, flush_to_zero=True)
    fade = ct.exp2(top - peak, flush_to_zero=True)
    values = ct.load(v, (head, n, 0), (1, BN, D), latency=4).reshape((BN, D))
    acc = ct.mma(weight.astype(query.dtype), values, acc * fade)
    return acc, peak, total * fade + ct.sum(weight, 1, keepdims=True)


@ct.kernel
def _attention(o, q, k, v, scale: float, D: Fixed, BM: Fixed, BN: Fixed):
    m, head = ct.num_blocks(0) - 1 - ct.bid(0), ct.bid(1)
    query = ct.load(q, (head, m, 0), (1, BM, D)).reshape((BM, D))
    zeros = ct.zeros((BM, 1), ct.float32)
    state = (ct.zeros((BM, D), ct.float32), zeros - math.inf, zeros)
    diagonal = m * BM // BN
    for n in range(diagonal):
        state = _attend(state, query, k, v, head, m, n, scale, BN, False)
    acc, _, total = _attend(state, query, k, v, head, m, diagonal, scale, BN, True)
    ct.store(o, (head, m, 0), (acc * (1 / total)).astype(o.dtype).reshape((1, BM, D)))


@cache
def _hinted(kernel, **hints):
    return kernel.replace_hints(**hints)


def _run(kernel, grid, *arguments) -> Run:
    return partial(ct.launch, torch.cuda.current_stream(), grid, kernel, arguments)


def _gemm_run(kernel, c, a, b, rows, columns, most_programs=0) -> Run:
    tiles = len(c) // rows * (len(c) // columns)
    grid = (min(tiles, most_programs or tiles),)
    return _run(kernel, grid, c, a, b, rows, columns, int(most_programs > 0))


def new_add(z, x, y, piece) -> Run:
    """From a kernel that has compiled nothing yet, as is `new_gemm`."""
    return _run(_add.replace_hints(), (z.numel() // piece,), z, x, y, piece)


def new_gemm(c, a, b, tile) -> Run:
    return _gemm_run(_gemm.replace_hints(), c, a, b, *tile)


def add(z, x, y) -> Settings:
    return {str(piece): _run(_add, (z.numel() // piece,), z, x, y, piece) for piece in (512, 2048)}


def rows(kind, y, x, weight, bias, epsilon) -> Settings:
    height, width = x.shape
    arguments = (y, x, weight, bias, epsilon, ROW_KINDS.index(kind), width)
    return {
        f"{warps} warps": _run(_hinted(_row, num_worker_warps=warps), (height,), *arguments)
        for warps in ((4, 8) if width <= 4096 else (16, 32))
    }


def gemm(c, a, b) -> Settings:
    processors = torch.cuda.get_device_properties().multi_processor_count
    wide = _hinted(_gemm, num_worker_warps=8)
    paired = _hinted(_gemm, num_worker_warps=8, num_ctas=2)
    return {
        "64x128": _gemm_run(_hinted(_gemm, occupancy=2), c, a, b, 64, 128),
        "128x256": _gemm_run(wide, c, a, b, 128, 256),
        "128x256 persistent": _gemm_run(wide, c, a, b, 128, 256, processors),
        "256x256 cluster": _gemm_run(paired, c, a, b, 256, 256),
        "256x256 cluster persistent": _gemm_run(paired, c, a, b, 256, 256, processors // 2),
    }


def attention(o, q, k, v, scale) -> Settings:
    batch, heads, length, depth = q.shape
    tensors = [tensor.view(-1, length, depth) for tensor in (o, q, k, v)]

    def run(height, **hints) -> Run:
        kernel, grid = _hinted(_attention, **hints), (length // height, batch * heads)
        return _run(kernel, grid, *tensors, scale * math.log2(math.e), depth, height, 128)

    return {"128x128": run(128, num_worker_warps=8), "64x128": run(64, occupancy=2)}
