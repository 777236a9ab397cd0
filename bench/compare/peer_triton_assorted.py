"""Some of assorted.py's work in Triton. The sizes are multiples of the tiles."""

from functools import partial

import triton
import triton.language as tl
from contest import Settings
from torch import Tensor


@triton.jit
def _nearest(least, points, centres, norms, C, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows, depths = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    own = tl.load(points + rows[:, None] * D + depths)
    best = tl.full((BM,), float("inf"), tl.float32)
    for c in range(0, C, BN):
        columns = c + tl.arange(0, BN)
        products = tl.dot(own, tl.load(centres + columns[:, None] * D + depths).T)
        best = tl.minimum(best, tl.min(tl.load(norms + columns)[None, :] - 2 * products, 1))
    tl.store(least + rows, best)


def nearest(least: Tensor, points: Tensor, centres: Tensor, norms: Tensor) -> Settings:
    def run(rows: int, columns: int, warps: int) -> None:
        _nearest[(len(points) // rows,)](
            least, points, centres, norms, *centres.shape, rows, columns, num_warps=warps
        )

    tiles = ((128, 128, 4), (128, 128, 8), (256, 128, 8), (128, 64, 4))
    return {f"{each}": partial(run, *each) for each in tiles}


@triton.jit
def _diffuse(y, x, M, N, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(1) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    at = x + rows * N + columns
    around = tl.load(at - N, rows > 0, 0) + tl.load(at + N, rows < M - 1, 0)
    around += tl.load(at - 1, columns > 0, 0) + tl.load(at + 1, columns < N - 1, 0)
    tl.store(y + rows * N + columns, 0.5 * tl.load(at) + 0.125 * around)


def diffuse(y: Tensor, x: Tensor) -> Settings:
    def run(rows: int, columns: int) -> None:
        _diffuse[(x.shape[1] // columns, len(x) // rows)](y, x, *x.shape, rows, columns)

    return {f"{each}": partial(run, *each) for each in ((16, 128), (4, 256), (1, 1024))}
