"""One f16 product, spelled in many ways. cuBLAS is given its operands scaled and gathered."""

from collections.abc import Callable
from functools import partial

import problems
import torch
from torch import Tensor
from trial import Maker, Trial, load, settings

SIZE, SMALL_SIZE = 6144, 320

# The kernel's inputs, from the operands whose product it must give.
Inputs = Callable[[Tensor, Tensor], tuple[object, ...]]


def _as_given(a: Tensor, b: Tensor) -> tuple[object, ...]:
    return a, b


def _with_limit(a: Tensor, b: Tensor) -> tuple[object, ...]:
    return a, b, len(b)


def _with_lengths(a: Tensor, b: Tensor) -> tuple[object, ...]:
    return a, b, torch.full((len(a),), len(b), dtype=torch.int32, device=a.device)


def _with_scale(a: Tensor, b: Tensor) -> tuple[object, ...]:
    return a, b * 4, 0.25


def _shuffled(a: Tensor, b: Tensor) -> tuple[object, ...]:
    order = torch.randperm(len(a), device=a.device)
    return a[order], b, order.argsort().int()


def _spelling(kernel: str, inputs: Inputs, small: bool, **generics: int) -> Trial:
    size = SMALL_SIZE if small else SIZE
    problem, (c, a, b) = problems.gemm("f16", size, size, size)
    ours = settings(partial(load("spellings")[kernel], c, *inputs(a, b)), generics, ())
    return Trial(problem, ours, "cuBLAS", lambda: {"": problems.cublas(c, a, b)["cuBLAS"]})


_plain = partial(_spelling, "plain", _as_given)

ROWS: dict[str, Maker] = {
    "spelled plainly": _plain,
    "spelled acc += mma(a, b)": partial(_spelling, "plus_equals", _as_given),
    "spelled with while": partial(_spelling, "while_loop", _as_given),
    "spelled counting down": partial(_spelling, "counts_down", _as_given),
    "spelled with break": partial(_spelling, "with_break", _with_limit),
    "spelled with if": partial(_spelling, "with_if", _with_limit),
    "spelled with a reduced bound": partial(_spelling, "reduced_bound", _with_lengths),
    "spelled with a scaled operand": partial(_spelling, "scaled_operand", _with_scale),
    "spelled with gathered rows": partial(_spelling, "gathered_rows", _shuffled),
    "spelled in tiles of 128x128": partial(_plain, BN=128),
    "spelled in tiles of 128x192": partial(_plain, BN=192),
    "spelled in tiles of 192x128": partial(_plain, BM=192, BN=128),
    "spelled with a depth of 96": partial(_plain, BK=96),
    "spelled with a depth of 256": partial(_plain, BK=256),
}
