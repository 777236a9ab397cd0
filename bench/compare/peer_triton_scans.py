"""Scans, sorts and histograms in Triton. The sizes are multiples of the tiles."""

from collections.abc import Callable, Iterable
from functools import partial

import triton
import triton.language as tl
from contest import Settings
from torch import Tensor


@triton.jit
def _then(first_a, first_b, second_a, second_b):
    return first_a * second_a, second_a * first_b + second_b


@triton.jit
def _recurrence(h, a, b, T, B: tl.constexpr):
    column = tl.arange(0, B)
    before = 0.0
    for t in range(0, T, B):
        i = tl.program_id(0) * T + t + column
        times, plus = tl.associative_scan((tl.load(a + i), tl.load(b + i)), 0, _then)
        states = times * before + plus
        tl.store(h + i, states)
        before = tl.sum(tl.where(column == B - 1, states, 0), 0)


@triton.jit
def _merge(a_count, a_mean, a_squares, b_count, b_mean, b_squares):
    count, gap = a_count + b_count, b_mean - a_mean
    share = tl.where(count > 0, b_count / count, 0)
    return count, a_mean + gap * share, a_squares + b_squares + gap * gap * a_count * share


@triton.jit
def _welford(means, variances, x, C, B: tl.constexpr):
    count = tl.zeros((B,), tl.float32)
    mean, squares = count, count
    for c in range(0, C, B):
        part = tl.load(x + tl.program_id(0) * C + c + tl.arange(0, B))
        count, mean, squares = _merge(count, mean, squares, 1.0, part, 0.0)
    total, average, spread = tl.reduce((count, mean, squares), 0, _merge)
    tl.store(means + tl.program_id(0), average)
    tl.store(variances + tl.program_id(0), spread / total)


@triton.jit
def _sort(y, x, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, tl.sort(tl.load(x + i)))


@triton.jit
def _histogram(bins, x, B: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * B + tl.arange(0, B)).to(tl.int32)
    tl.atomic_add(bins + tl.arange(0, 256), tl.histogram(values, 256), sem="relaxed")


def _settings(launch: Callable[..., object], sizes: Iterable[int]) -> Settings:
    return {
        f"B={size} {warps} warps": partial(launch, B=size, num_warps=warps)
        for size in sizes
        for warps in (2, 4, 8)
    }


def recurrence(h: Tensor, a: Tensor, b: Tensor) -> Settings:
    return _settings(partial(_recurrence[(len(h),)], h, a, b, h.shape[1]), (1024, 2048, 4096))


def welford(mean: Tensor, variance: Tensor, x: Tensor) -> Settings:
    return _settings(partial(_welford[(len(x),)], mean, variance, x, x.shape[1]), (512, 1024, 2048))


def sort(y: Tensor, x: Tensor) -> Settings:
    return _settings(partial(_sort[(len(x),)], y, x), (x.shape[1],))


def histogram(bins: Tensor, x: Tensor) -> Settings:
    return _settings(partial(_histogram[lambda it: (len(x) // it["B"],)], bins, x), (4096, 16384))
