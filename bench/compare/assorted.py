"""More kernels of other kinds, written plainly, each beside its best peer."""

import importlib
from functools import partial

import torch
from contest import Problem, Settings
from problems import DEVICE, random, some_rows, torch_attention
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from trial import Maker, Trial, load, settings


def _gated(small: bool) -> Trial:
    m, n, k = (200, 256, 128) if small else (4096, 12288, 4096)
    (y,), (x,), (both,) = (
        random(1, "bf16", m, n),
        random(1, "bf16", m, k),
        random(1, "bf16", 2 * n, k),
    )
    x *= k**-0.5

    def unfused(rows: Tensor) -> Tensor:
        gate, up = (rows @ both.to(rows.dtype).T).chunk(2, 1)
        return functional.silu(gate).mul_(up)

    problem = Problem(
        "TFLOP/s", 4 * m * n * k / 1e12, y, some_rows, unfused(some_rows(x).double()), 3e-2
    )
    ours = settings(
        partial(load("assorted").gated, y, x, *both.chunk(2)), {}, ({"BM": 256, "BN": 64},)
    )
    return Trial(problem, ours, "cuBLAS and PyTorch", lambda: {"": partial(unfused, x)})


def _sdpa(backend: SDPBackend, *tensors: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(*tensors)


def _biased_attention(small: bool) -> Trial:
    shape = (1, 2, 200, 96) if small else (8, 16, 2048, 96)
    o, q, k, v = random(4, "bf16", *shape)
    (bias,) = random(1, "bf16", shape[1], shape[2], shape[2])
    head = [tensor[-1:, -1:].double() for tensor in (q, k, v, bias[None])]
    expected = _sdpa(SDPBackend.MATH, *head)
    problem = Problem(
        "TFLOP/s", 4 * q.numel() * shape[2] / 1e12, o, lambda it: it[-1:, -1:], expected, 3e-2
    )
    run = partial(load("assorted").biased_attention, o, q, k, v, bias, 96**-0.5)
    peer = partial(_sdpa, SDPBackend.CUDNN_ATTENTION, q, k, v, bias[None])
    return Trial(problem, settings(run, {}, ({"BN": 64},)), "cuDNN", lambda: {"": peer})


def _triton(work: str, *tensors: Tensor) -> Settings:
    return getattr(importlib.import_module("peer_triton_assorted"), work)(*tensors)


def _nearest(small: bool) -> Trial:
    m, c = (200, 300) if small else (1 << 17, 4096)
    (points,), (centres,) = random(1, "bf16", m, 128), random(1, "bf16", c, 128)
    norms, least = centres.float().square().sum(1), torch.empty(m, device=DEVICE)
    expected = (norms - 2 * some_rows(points).double() @ centres.double().T).amin(1)
    problem = Problem("TFLOP/s", 2 * points.numel() * c / 1e12, least, some_rows, expected, 1e-4)
    tensors = (least, points, centres, norms)
    ours = settings(partial(load("assorted").nearest, *tensors), {}, ({"BN": 256}, {"BM": 256}))
    return Trial(problem, ours, "Triton", partial(_triton, "nearest", *tensors))


def _weight_gradient(small: bool) -> Trial:
    m, n, k = (5000, 128, 256) if small else (65536, 512, 512)
    (dy,), (x,), (dw,) = random(1, "bf16", m, n), random(1, "bf16", m, k), random(1, "f32", n, k)
    expected = some_rows(dy.T).double() @ x.double()
    problem = Problem("TFLOP/s", 2 * m * n * k / 1e12, dw, some_rows, expected, 1e-2)

    def run(share: int = 4096, width: int = 128) -> None:
        grid = (-(-m // share), n // 128, k // width)
        load("assorted").weight_gradient(dw.zero_(), dy, x, SHARE=share, BK=width, grid=grid)

    ours = settings(run, {}, ({"share": 8192}, {"width": 256}))
    return Trial(problem, ours, "cuBLAS", lambda: {"": partial(torch.mm, dy.T, x)})


def _adapted(small: bool) -> Trial:
    m, n, k, r = (200, 256, 128, 16) if small else (8192, 4096, 4096, 16)
    (y,), (x,), (w,) = random(1, "bf16", m, n), random(1, "bf16", m, k), random(1, "bf16", n, k)
    (a,), (b,) = random(1, "bf16", r, k), random(1, "bf16", n, r)
    b *= r**-0.5

    def unfused(rows: Tensor) -> Tensor:
        whole, down, up = (tensor.to(rows.dtype).T for tensor in (w, a, b))
        return (rows @ whole).addmm_(rows @ down, up)

    problem = Problem(
        "TFLOP/s", 2 * m * n * k / 1e12, y, some_rows, unfused(some_rows(x).double()), 3e-2
    )
    ours = settings(partial(load("assorted").adapted, y, x, w, a, b), {}, ({"BN": 128},))
    return Trial(problem, ours, "cuBLAS", lambda: {"": partial(unfused, x)})


def _residual(small: bool) -> Trial:
    m, n, k = (200, 256, 128) if small else (16384, 4096, 2048)
    (y, before), (x,), (w,) = (
        random(2, "bf16", m, n),
        random(1, "bf16", m, k),
        random(1, "bf16", n, k),
    )
    x *= k**-0.5
    expected = some_rows(before).double() + some_rows(x).double() @ w.double().T
    problem = Problem("TFLOP/s", 2 * m * n * k / 1e12, y, some_rows, expected, 1e-2)
    ours = settings(partial(load("assorted").residual, y, x, w, before), {}, ({"BN": 128},))

    def in_place() -> None:
        """cuBLAS adds to its output. The copy is made only for the run that is checked."""
        if not started:
            started.append(y.copy_(before))
        y.addmm_(x, w.T)

    started: list[Tensor] = []
    return Trial(problem, ours, "cuBLAS", lambda: {"": in_place})


def _wide_attention(depth: int, small: bool) -> Trial:
    shape = (1, 1, 200, depth) if small else (4, 16, 4096, depth)
    o, *inputs = tensors = random(4, "bf16", *shape)
    head = [tensor[-1:, -1:].double() for tensor in inputs]
    expected = functional.scaled_dot_product_attention(*head, is_causal=True)
    amount = 2 * o.numel() * shape[2] / 1e12
    problem = Problem("TFLOP/s", amount, o, lambda it: it[-1:, -1:], expected, 3e-2)
    ours = settings(partial(load("scans").attention, *tensors, depth**-0.5), {}, ({"BN": 64},))
    return Trial(problem, ours, "cuDNN", lambda: {"": partial(torch_attention, tensors, True)})


def _diffuse(small: bool) -> Trial:
    side = 200 if small else 8192
    y, x = random(2, "f32", side, side)
    wide = functional.pad(x, (1, 1, 1, 1))
    sides = (wide[:-2, 1:-1], wide[2:, 1:-1], wide[1:-1, :-2], wide[1:-1, 2:])
    expected = 0.5 * some_rows(x).double() + sum(some_rows(each).double() for each in sides) / 8
    problem = Problem("GB/s", 2 * x.nbytes / 1e9, y, some_rows, expected, 1e-6)
    ours = settings(partial(load("assorted").diffuse, y, x), {}, ({"BM": 4, "BN": 256},))
    return Trial(problem, ours, "Triton", partial(_triton, "diffuse", y, x))


ROWS: dict[str, Maker] = {
    "gated MLP": _gated,
    "attention with a bias, d = 96": _biased_attention,
    "nearest centre": _nearest,
    "weight gradient, split": _weight_gradient,
    "low-rank adapter": _adapted,
    "diffusion stencil": _diffuse,
    "product with a residual": _residual,
    "causal attention, d = 192": partial(_wide_attention, 192),
    "causal attention, d = 256": partial(_wide_attention, 256),
}
