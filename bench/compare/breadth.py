"""Kernels of many kinds, written plainly from the manual, each beside its best peer."""

import importlib
from functools import partial

import problems
import torch
from contest import Problem, Settings
from problems import DEPTH, DEVICE, SCALE, random, some_rows
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from trial import Keywords, Maker, Trial, load, settings

GROUP = 128  # the weights that share a scale, in 4 bits and in FP8
EXPERT_ROWS = 128  # each expert's tokens are padded to a multiple of this


def _triton(work: str, *arguments: object) -> Settings:
    return getattr(importlib.import_module("peer_triton"), work)(*arguments)


def _whole(tensor: Tensor) -> Tensor:
    return tensor


def _causal_attention(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """One head's output, and its log-sum-exp."""
    later = torch.ones(len(q), len(k), dtype=torch.bool, device=DEVICE).triu(1)
    score = (q @ k.T * SCALE).masked_fill(later, -torch.inf)
    return score.softmax(-1) @ v, score.logsumexp(-1)


def _gradients_problem(q: Tensor, k: Tensor, v: Tensor, d_o: Tensor) -> Problem:
    """Its output is dq, dk and dv, stacked. The first row of dq is zero, so it is not sampled."""
    rows = slice(17, None, 37)
    head = [tensor[-1, -1].double().requires_grad_() for tensor in (q, k, v)]
    gradients = torch.autograd.grad(_causal_attention(*head)[0], head, d_o[-1, -1].double())
    expected = torch.stack(gradients)[:, rows]
    amount = 5 * q.numel() * q.shape[2] / 1e12  # five products, each over half of the scores
    output = q.new_empty((3, *q.shape))
    return Problem("TFLOP/s", amount, output, lambda it: it[:, -1, -1, rows], expected, 5e-2)


def _cudnn_gradients(q: Tensor, k: Tensor, v: Tensor, d_o: Tensor) -> Settings:
    leaves = [tensor.detach().requires_grad_() for tensor in (q, k, v)]
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        o = functional.scaled_dot_product_attention(*leaves, is_causal=True)
    return {"": partial(torch.autograd.grad, o, leaves, d_o, retain_graph=True)}


def _attention_backward(passes: int, small: bool) -> Trial:
    shape = (1, 2, 200, DEPTH) if small else (4, 32, 4096, DEPTH)
    q, k, v, d_o = inputs = random(4, "bf16", *shape)
    o, sums = torch.empty_like(q), torch.empty(shape, device=DEVICE)
    lse, delta = torch.empty((2, *shape[:3]), device=DEVICE)
    for head in ((b, h) for b in range(shape[0]) for h in range(shape[1])):
        o[head], lse[head] = _causal_attention(q[head].float(), k[head].float(), v[head].float())
    problem = _gradients_problem(*inputs)
    dq, dk, dv = problem.output
    module = load("attention_backward")

    def two_passes(**keywords: object) -> None:
        module.deltas(delta, o, d_o)
        module.keys(dk, dv, *inputs, lse, delta, SCALE, **keywords)
        module.queries(dq, *inputs, lse, delta, SCALE, **keywords)

    def one_pass(**keywords: object) -> None:
        module.deltas(delta, o, d_o)
        module.one_pass(dk, dv, sums.zero_(), *inputs, lse, delta, SCALE, **keywords)
        dq.copy_(sums)

    run, last = (two_passes, {"STEP": 128}) if passes == 2 else (one_pass, {"hints": {"stages": 2}})
    ours = settings(run, {}, ({"OWN": 64}, {"STEP": 32}, last))
    return Trial(problem, ours, "cuDNN", partial(_cudnn_gradients, *inputs))


def torch_int4(x: Tensor, codes: Tensor, scales: Tensor, zeros: Tensor) -> Settings:
    """PyTorch adds 8 to each code, and has the first of a pair in the high half of its byte."""
    pairs = ((codes[:, ::2] + 8) << 4 | (codes[:, 1::2] + 8)).to(torch.uint8)
    both = torch.stack((scales.T, zeros.T), -1).contiguous()
    packed = {tiles: torch._convert_weight_to_int4pack(pairs, tiles) for tiles in (4, 8)}
    return {
        f"{tiles} inner tiles": partial(torch._weight_int4pack_mm, x, weights, GROUP, both)
        for tiles, weights in packed.items()
    }


def _four_bit(m: int, first: Keywords, others: tuple[Keywords, ...], small: bool) -> Trial:
    n, k = (128, 1280) if small else (14336, 4096)
    (y,), (x,) = random(1, "bf16", m, n), random(1, "bf16", m, k)
    codes = torch.randint(-8, 8, (n, k), dtype=torch.int32, device=DEVICE)
    packed = (codes[:, ::2] & 15 | (codes[:, 1::2] & 15) << 4).to(torch.uint8)
    scales, zeros = random(2, "bf16", n, k // GROUP)
    weights = (codes.view(n, -1, GROUP) * scales.double()[..., None] + zeros[..., None]).view(n, k)
    unit, amount = ("GB/s", packed.nbytes / 1e9) if m <= 16 else ("TFLOP/s", 2 * m * n * k / 1e12)
    sample = _whole if m <= 16 else some_rows
    problem = Problem(unit, amount, y, sample, sample(x).double() @ weights.T, 3e-2)
    if m == 1:
        run = partial(load("four_bit").matvec, y[0], x[0], packed, scales, zeros)
        peer = partial(torch_int4, x, codes, scales, zeros)
        return Trial(problem, settings(run, first, others), "PyTorch's int4", peer)
    run = partial(load("four_bit").matmul, y, x, packed, scales, zeros)
    unquantised = problems.cublas(y, x, weights.bfloat16().T)["cuBLAS"]
    return Trial(problem, settings(run, first, others), "cuBLAS", lambda: {"": unquantised})


def _block_scaled(small: bool) -> Trial:
    m, n, k = (128, 256, 512) if small else (4096, 4096, 7168)
    (c,), (a,), (b,) = random(1, "bf16", m, n), random(1, "fp8", m, k), random(1, "fp8", n, k)
    a_scales = torch.rand(k // GROUP, m, device=DEVICE) + 0.5
    b_scales = torch.rand(n // GROUP, k // GROUP, device=DEVICE) + 0.5
    left = some_rows(a.double()) * some_rows(a_scales.T).repeat_interleave(GROUP, 1)
    right = b.double() * b_scales.repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)
    problem = Problem("TFLOP/s", 2 * m * n * k / 1e12, c, some_rows, left @ right.T, 2e-2)
    run = partial(load("block_scaled").matmul, c, a, b, a_scales, b_scales)
    ours = settings(run, {}, ({"BM": 64}, {"BN": 64}, {"BM": 256, "BN": 64}))
    peer = partial(torch._scaled_mm, a, b.T, a_scales.T, b_scales.T, out_dtype=c.dtype)
    return Trial(problem, ours, "cuBLASLt", lambda: {"": peer})


def _route(tokens: int, experts: int, chosen: int) -> tuple[Tensor, Tensor]:
    """The tokens of each expert in turn, padded with token 0; and the expert of each tile."""
    choices = torch.rand(tokens, experts).topk(chosen).indices
    lists = [(choices == expert).nonzero()[:, 0] for expert in range(experts)]
    lists = [functional.pad(each, (0, -len(each) % EXPERT_ROWS)) for each in lists]
    owners = torch.repeat_interleave(torch.tensor([len(each) // EXPERT_ROWS for each in lists]))
    return torch.cat(lists).to(DEVICE, torch.int32), owners.to(DEVICE, torch.int32)


def _experts(small: bool) -> Trial:
    m, experts, chosen, n, k = (200, 3, 2, 256, 128) if small else (4096, 64, 8, 2048, 2048)
    tokens, owners = _route(m, experts, chosen)
    (y,), (x,) = random(1, "bf16", len(tokens), n), random(1, "bf16", m, k)
    (w,) = random(1, "bf16", experts, n, k)
    rows = slice(None, None, 37 if small else 331)
    pairs = zip(
        tokens[rows].tolist(), owners.repeat_interleave(EXPERT_ROWS)[rows].tolist(), strict=True
    )
    expected = torch.stack([w[expert].double() @ x[token].double() for token, expert in pairs])
    problem = Problem(
        "TFLOP/s", 2 * m * chosen * n * k / 1e12, y, lambda it: it[rows], expected, 1e-2
    )
    tensors = (y, x, w, tokens, owners)
    others = ({"BN": 256}, {"BN": 256, "hints": {"band": 1}}, {"BK": 128})
    ours = settings(partial(load("experts").experts, *tensors), {}, others)
    return Trial(problem, ours, "Triton", partial(_triton, "experts", *tensors, EXPERT_ROWS))


def _convolve(x: Tensor, w: Tensor) -> Tensor:
    """With the channels last, in the shapes and in memory."""
    y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1)
    return y.permute(0, 2, 3, 1)


def _cudnn_convolution(x: Tensor, w: Tensor) -> Settings:
    torch.backends.cudnn.benchmark = True  # cuDNN times its kernels, and keeps the fastest
    return {"": partial(_convolve, x, w)}


def _convolution(side: int, channels: int, last: Keywords, small: bool) -> Trial:
    images, side = (2, side // 4) if small else (64, side)
    y, x = random(2, "bf16", images, side, side, channels)
    (w,) = random(1, "bf16", channels, 3, 3, channels)
    expected = _convolve(x[-1:].cpu().double(), w.cpu().double()).to(DEVICE)
    amount = 2 * y.numel() * w[0].numel() / 1e12
    problem = Problem("TFLOP/s", amount, y, lambda it: it[-1:], expected, 1e-2)
    pixels = (y.view(-1, channels), x.view(-1, channels))
    run = partial(load("convolution").convolution, *pixels, w, side, side)
    ours = settings(run, {}, ({"BM": 256}, {"BK": 128}, last))
    return Trial(problem, ours, "cuDNN", partial(_cudnn_convolution, x, w))


def _cublas(c: Tensor, a: Tensor, b: Tensor, tf32: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = tf32
    torch.mm(a, b, out=c)
    torch.backends.cuda.matmul.allow_tf32 = False


def _wide_floats(kernel: str, dtype: str, others: tuple[Keywords, ...], small: bool) -> Trial:
    size = 160 if small else 4096
    transposed = kernel == "tf32_nk"
    problem, (c, a, b) = problems.gemm(dtype, size, size, size, transposed)
    ours = settings(
        partial(load("wide_floats")[kernel], c, a, b.T if transposed else b), {}, others
    )
    return Trial(problem, ours, "cuBLAS", lambda: {"": partial(_cublas, c, a, b, dtype == "tf32")})


def _add_rows(dtype: str, small: bool) -> Trial:
    m, n = (256, 1024) if small else (65536, 1024)
    (table,), (x,) = random(1, dtype, m // 4, n), random(1, dtype, m, n)
    rows = (torch.randperm(m, device=DEVICE) // 4).int()
    expected = some_rows(
        torch.zeros_like(table, dtype=torch.double).index_add_(0, rows, x.double())
    )
    tolerance = 3e-2 if dtype == "bf16" else 1e-6
    problem = Problem("GB/s", x.nbytes / 1e9, table, some_rows, expected, tolerance, initial=0)
    others = ({"BM": 1, "BN": 1024}, {"BM": 4, "BN": 1024}, {"BM": 32, "BN": 128})
    ours = settings(partial(load("add_rows").add_rows, table, x, rows), {}, others)
    return Trial(problem, ours, "Triton", partial(_triton, "add_rows", table, x, rows))


_SWAP = {"WEIGHTS_FIRST": True}
_MATVEC = ({"BN": 4, "BK": 2048}, {"BN": 16, "BK": 512}, {"BN": 2, "BK": 4096})
_FEW_ROWS = ({"BN": 32}, _SWAP, _SWAP | {"BN": 32})
_MANY_ROWS = ({"BM": 256}, _SWAP, _SWAP | {"BM": 256})
_TF32 = ({"BN": 256}, {"BM": 256}, {"BK": 64})
_F32 = ({"BK": 8}, {"BK": 32}, {"BN": 256})
_F64 = ({"BM": 64, "BN": 64}, {"BN": 64}, {"BK": 32})

ROWS: dict[str, Maker] = {
    "attention backward, two passes": partial(_attention_backward, 2),
    "attention backward, one pass": partial(_attention_backward, 1),
    "4-bit weights, 1 row": partial(_four_bit, 1, {}, _MATVEC),
    "4-bit weights, 16 rows": partial(_four_bit, 16, {"BM": 16, "BN": 64}, _FEW_ROWS),
    "4-bit weights, 512 rows": partial(_four_bit, 512, {}, _MANY_ROWS),
    "fp8 with block scales": _block_scaled,
    "experts on gathered rows": _experts,
    "convolution 56x56x128": partial(_convolution, 56, 128, {"BM": 64}),
    "convolution 28x28x256": partial(_convolution, 28, 256, {"BN": 256}),
    "tf32 product, K contiguous in one": partial(_wide_floats, "tf32_kn", "tf32", _TF32),
    "tf32 product, K contiguous in both": partial(_wide_floats, "tf32_nk", "tf32", _TF32),
    "f32 product": partial(_wide_floats, "matmul", "f32", _F32),
    "f64 product": partial(_wide_floats, "matmul", "f64", _F64),
    "atomic rows bf16": partial(_add_rows, "bf16"),
    "atomic rows f32": partial(_add_rows, "f32"),
}
