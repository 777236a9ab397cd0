"""Tensors whose rows are not multiples of 16 bytes long."""

from functools import partial

import problems
import torch
from contest import Problem
from problems import ELEMENTS, random, some_rows
from trial import Maker, Trial, load, settings


def _product(n: int, k: int, small: bool) -> Trial:
    sizes = (128, 128 + n % 128, 128 + k % 128) if small else (4096, n, k)
    problem, (c, a, b) = problems.gemm("f16", *sizes)
    ours = settings(partial(load("spellings").plain, c, a, b), {}, ({"BN": 128},))
    return Trial(problem, ours, "cuBLAS", lambda: {"": problems.cublas(c, a, b)["cuBLAS"]})


def _rows(dtype: str, width: int, small: bool) -> Trial:
    """PyTorch takes the tensor as one aligned row, and so runs at the speed of a copy."""
    y, x = random(2, dtype, 3 if small else ELEMENTS // width, width)
    problem = Problem("GB/s", 2 * x.nbytes / 1e9, y, some_rows, 2 * some_rows(x).double(), 1e-9)
    ours = settings(partial(load("unaligned").twice, y, x), {}, ({"B": 2048}, {"B": 8192}))
    return Trial(problem, ours, "PyTorch", lambda: {"": partial(torch.mul, x, 2, out=y)})


ROWS: dict[str, Maker] = {
    "product, K = 4100": partial(_product, 4096, 4100),
    "product, K = 4098": partial(_product, 4096, 4098),
    "product, K = 4097": partial(_product, 4096, 4097),
    "product, N = K = 4100": partial(_product, 4100, 4100),
    "rows of 8,188 bf16": partial(_rows, "bf16", 8188),
    "rows of 50,257 bf16": partial(_rows, "bf16", 50257),
    "rows of 50,257 f32": partial(_rows, "f32", 50257),
}
