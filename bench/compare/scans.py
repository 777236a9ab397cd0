"""Scans, sorts and histograms beside Triton's, and packed attention beside the dense kernel."""

import importlib
from functools import partial

import torch
from contest import Problem, Settings
from problems import DEPTH, DEVICE, SCALE, random, some_rows
from torch import Tensor
from torch.nn import functional
from trial import Keywords, Maker, Trial, load, settings


def _triton(work: str, *tensors: Tensor) -> Settings:
    return getattr(importlib.import_module("peer_triton_scans"), work)(*tensors)


def _warps(count: int) -> Keywords:
    return {"hints": {"warps": count}}


def _recurrence(small: bool) -> Trial:
    shape = (4, 4096) if small else (8192, 8192)
    h, b = random(2, "f32", *shape)
    a = torch.rand(shape, device=DEVICE)
    fades, expected = some_rows(a).double(), some_rows(b).double()
    for t in range(1, shape[1]):
        expected[:, t] += fades[:, t] * expected[:, t - 1]
    problem = Problem("GB/s", 3 * h.nbytes / 1e9, h, some_rows, expected, 1e-5)
    ours = settings(partial(load("scans").recurrence, h, a, b), {}, ({"B": 512}, {"B": 2048}))
    return Trial(problem, ours, "Triton", partial(_triton, "recurrence", h, a, b))


def _welford(small: bool) -> Trial:
    rows, columns = (4, 2048) if small else (8192, 16384)
    (x,), (both,) = random(1, "f32", rows, columns), random(1, "f32", 2, rows)
    expected = torch.stack((x.double().mean(1), x.double().var(1, correction=0)))
    problem = Problem("GB/s", x.nbytes / 1e9, both, lambda it: it, expected, 1e-4)
    run = partial(load("scans").welford, *both, x)
    ours = settings(run, {}, ({"B": 512}, {"B": 2048}, _warps(1)))
    return Trial(problem, ours, "Triton", partial(_triton, "welford", *both, x))


def _sort(small: bool) -> Trial:
    y, x = random(2, "f32", 4 if small else 32768, 1024)
    expected = some_rows(x).double().sort().values
    problem = Problem("GB/s", 2 * x.nbytes / 1e9, y, some_rows, expected, 1e-9)
    ours = settings(partial(load("scans").sort_rows, y, x), {}, (_warps(1), _warps(2)))
    return Trial(problem, ours, "Triton", partial(_triton, "sort", y, x))


def _histogram(small: bool) -> Trial:
    x = torch.randint(256, (1 << (15 if small else 26),), dtype=torch.uint8, device=DEVICE)
    bins = torch.zeros(256, dtype=torch.int32, device=DEVICE)
    expected = torch.bincount(x, minlength=256).double()
    problem = Problem("GB/s", x.nbytes / 1e9, bins, lambda it: it, expected, 1e-9, initial=0)
    ours = settings(partial(load("scans").histogram, bins, x), {}, ({"B": 16384},))
    return Trial(problem, ours, "Triton", partial(_triton, "histogram", bins, x))


def _packed_attention(small: bool) -> Trial:
    """The sequences have one length, so that the dense kernel can do the same work."""
    heads, count, length = (1, 2, 160) if small else (32, 8, 4096)
    o, q, k, v = tensors = random(4, "bf16", heads, count * length, DEPTH)
    starts = torch.arange(count + 1, dtype=torch.int32, device=DEVICE) * length
    last = [tensor[-1:, -length:].double() for tensor in (q, k, v)]
    expected = functional.scaled_dot_product_attention(*last, is_causal=True, scale=SCALE)[0]
    amount = 2 * q.numel() * length / 1e12
    problem = Problem("TFLOP/s", amount, o, lambda it: it[-1, -length:], expected, 3e-2)
    module = load("scans")
    ours = settings(partial(module.packed_attention, *tensors, starts, SCALE), {}, ())
    views = [tensor.view(heads, count, length, DEPTH) for tensor in tensors]
    return Trial(problem, ours, "dense", lambda: {"": partial(module.attention, *views, SCALE)})


ROWS: dict[str, Maker] = {
    "scan of a linear recurrence": _recurrence,
    "Welford's variance": _welford,
    "sort of rows of 1,024": _sort,
    "histogram of 256 bins": _histogram,
    "packed attention": _packed_attention,
}
