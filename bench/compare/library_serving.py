"""The library's attention for serving; and work that memory bounds, on awkward shapes."""

from collections.abc import Sequence
from functools import partial

import torch
from contest import OURS, Problem, Row, Run, compete
from problems import DEPTH, DEVICE, DTYPES, SCALE, attention, random, some_rows, torch_attention
from torch import Tensor
from trial import Maker, Trial

from tegula import kernels

GROUPS, SHARE = 8, 4


class _BesideCopy(Trial):
    """Its peer copies `source`, and is credited with the bytes that it reads and writes."""

    def __init__(self, problem: Problem, ours: Run, source: Tensor) -> None:
        super().__init__(problem, {"": ours}, "copy", dict)
        self.source = source

    def measure(self) -> Row:
        copy = partial(torch.empty_like(self.source).copy_, self.source)
        row = compete(self.problem, {OURS: self.ours}, (copy, 2 * self.source.nbytes / 1e9))
        row.peer = self.peer
        return row


def _moved(y: Tensor, x: Tensor, expected: Tensor, ours: Run) -> Trial:
    problem = Problem("GB/s", (x.nbytes + y.nbytes) / 1e9, y, some_rows, expected, 2e-2)
    return _BesideCopy(problem, ours, x)


def _integers(values: Sequence[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32, device=DEVICE)


def _decode(dtype: str, page: int, lengths: list[int], is_clean: bool, small: bool) -> Trial:
    """The pages are shuffled. Lengths that differ take the balanced function."""
    lengths = [20 + length // 512 for length in lengths[:2]] if small else lengths
    counts = [-(-length // page) for length in lengths]
    (cache,) = random(1, dtype, 2, sum(counts), GROUPS, page, DEPTH)
    lists = torch.randperm(sum(counts), device=DEVICE).int().split(counts)
    table = torch.nn.utils.rnn.pad_sequence(list(lists), batch_first=True)
    o, q = random(2, "bf16", len(lengths), GROUPS * SHARE, DEPTH)

    def exact(b: int) -> Tensor:
        k, v = cache[:, :, -1].float()[:, lists[b].long()].flatten(1, 2)[:, : lengths[b]].double()
        return (q[b, -SHARE:].double() @ k.T * SCALE).softmax(-1) @ v

    expected = torch.stack([exact(0), exact(1)])
    problem = Problem("GB/s", cache.nbytes / 1e9, o, lambda it: it[:2, -SHARE:], expected, 3e-2)
    problem.is_clean = is_clean
    attend = kernels.attention_paged_balanced if len(set(lengths)) > 1 else kernels.attention_paged
    return _BesideCopy(problem, partial(attend, o, q, *cache, table, _integers(lengths)), cache)


def _prefill(page: int, small: bool) -> Trial:
    """Causal prompts of one length, so that cuDNN can take them too. A page of 0 is none."""
    if small:
        o, q, k, v = tensors = random(4, "bf16", 2, 1, 64, DEPTH)
        expected = torch.nn.functional.scaled_dot_product_attention(
            q.double(), k.double(), v.double(), is_causal=True
        )
        problem = Problem("TFLOP/s", 0, o, lambda it: it, expected, 3e-2)
    else:
        problem, tensors = attention(4096, True)
    batch, heads, length, _ = tensors[0].shape
    o, q, k, v = (each.transpose(1, 2).contiguous().flatten(0, 1) for each in tensors)
    problem.output = o.unflatten(0, (batch, length)).transpose(1, 2)
    ends = _integers(range(length, (batch + 1) * length, length))
    ours = partial(kernels.attention_packed, o, q, k, v, ends, ends, causal=True)
    if page:
        k, v = (each.view(-1, page, heads, DEPTH).transpose(1, 2).contiguous() for each in (k, v))
        table, lengths = _integers(range(len(k))).view(batch, -1), _integers([length] * batch)
        ours = partial(
            kernels.attention_paged_prefill, o, q, k, v, table, lengths, ends, causal=True
        )
    return Trial(
        problem, {"": ours}, "cuDNN", lambda: {"": partial(torch_attention, tensors, True)}
    )


def _quantize(dtype: torch.dtype, run: int, small: bool) -> Trial:
    (x,) = random(1, "bf16", 40 if small else 16384, 4096)
    codes = torch.empty_like(x, dtype=dtype)
    scales = torch.empty((4096 // run, len(x)), device=DEVICE).T

    def values(codes: Tensor) -> Tensor:
        return some_rows(codes).double() * some_rows(scales).repeat_interleave(run, 1)

    problem = Problem("GB/s", 1.5 * x.nbytes / 1e9, codes, values, some_rows(x).double(), 7e-2, 0)
    return _BesideCopy(problem, partial(kernels.quantize, codes, scales, None, x), x)


def _softmax(width: int, small: bool) -> Trial:
    y, x = random(2, "bf16", 2 if small else (1 << 26) // width, width)
    return _moved(y, x, some_rows(x).double().softmax(-1), partial(kernels.softmax, y, x))


def _rotary(is_back: bool, small: bool) -> Trial:
    y, x = random(2, "bf16", 4, 32, 16 if small else 4096, DEPTH)
    frequency = 10000.0 ** (torch.arange(0, DEPTH, 2, dtype=torch.double, device=DEVICE) / -DEPTH)
    angle = torch.arange(x.shape[2], device=DEVICE)[:, None] * (
        -frequency if is_back else frequency
    )
    low, high = some_rows(x).double().chunk(2, -1)
    halves = (low * angle.cos() - high * angle.sin(), high * angle.cos() + low * angle.sin())
    turn = kernels.rotary_backward if is_back else kernels.rotary
    return _moved(y, x, torch.cat(halves, -1), partial(turn, y, x, _integers([0] * 4)))


def _append(small: bool) -> Trial:
    (x,) = random(1, "bf16", 16, GROUPS, 32 if small else 4096, DEPTH)
    paged = x.unflatten(2, (-1, 16)).transpose(1, 2).flatten(0, 1)
    pages, table = paged.new_empty(paged.shape), _integers(range(len(paged))).view(16, -1)
    ours = partial(kernels.attention_append_paged, pages, x, _integers([0] * 16), table)
    return _moved(pages, x, some_rows(paged).double(), ours)


def _bias(small: bool) -> Trial:
    y, x = random(2, "bf16", *((2, 4) if small else (64, 256)), 56, 56)
    (bias,) = random(1, "bf16", x.shape[1], 1, 1)
    return _moved(y, x, some_rows(x).double() + bias, partial(kernels.add, y, x, bias))


def _transpose(small: bool) -> Trial:
    (x,) = random(1, "bf16", *((31, 49) if small else (8191, 8193)))
    y = x.new_empty(x.T.shape)
    return _moved(y, x, some_rows(x.T).double(), partial(kernels.transpose, y, x))


UNEVEN = [32768] + [512] * 31
DECODES = {
    "128 MB": ("bf16", 64, [1024] * 32),
    "1 GB": ("bf16", 64, [4096] * 64),
    "uneven": ("bf16", 64, UNEVEN),
    "mixed": ("bf16", 64, [37 + 11 * b * b // 16 for b in range(65)]),
    "pages of 16": ("bf16", 16, [4096] * 32),
    "uneven pages of 16": ("bf16", 16, UNEVEN),
    "fp8": ("fp8", 64, [4096] * 32),
}
ROWS: dict[str, Maker] = {
    **{
        f"paged decode, {name}{', clean' * is_clean}": partial(_decode, *case, is_clean)
        for name, case in DECODES.items()
        for is_clean in (False, True)
    },
    "prefill, packed": partial(_prefill, 0),
    "prefill, pages of 64": partial(_prefill, 64),
    "prefill, pages of 16": partial(_prefill, 16),
    "quantising to fp8 by runs": partial(_quantize, DTYPES["fp8"], 128),
    "quantising to i8 by rows": partial(_quantize, torch.int8, 4096),
    "awkward softmax 77": partial(_softmax, 77),
    "awkward softmax 50257": partial(_softmax, 50257),
    "awkward rotary": partial(_rotary, False),
    "awkward rotary backward": partial(_rotary, True),
    "awkward paged append": _append,
    "awkward bias over NCHW": _bias,
    "awkward transpose": _transpose,
}
