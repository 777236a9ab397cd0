"""The library's top-k and draws, beside PyTorch."""

from functools import partial

import torch
from contest import Problem, Run
from problems import DEVICE, random
from torch import Tensor
from trial import Maker, Trial

from tegula import kernels

VOCABULARY = 151936


def _scores(dtype: str, rows: int, small: bool) -> Tensor:
    return random(1, dtype, *((2, 9000) if small else (rows, VOCABULARY)))[0]


def _top_k(dtype: str, rows: int, count: int, small: bool) -> Trial:
    x = _scores(dtype, rows, small)
    count = min(count, x.shape[1])
    values, indices = x.topk(count)
    problem = Problem("GB/s", x.nbytes / 1e9, values, lambda it: it, values.double(), 0)
    ours = partial(kernels.top_k, values, indices, x)
    theirs: dict[str, Run] = {
        "topk": lambda: x.topk(count).values,
        "sort": lambda: x.sort(descending=True).values[:, :count],
    }
    return Trial(problem, {"": ours}, "PyTorch", lambda: theirs)


def _nucleus(scores: Tensor, p: float) -> Tensor:
    """The odds of the scores, which are in falling order unless p is 1."""
    odds = scores.softmax(-1, torch.float32)
    return odds.masked_fill(odds.cumsum(-1) - odds >= p, 0) if p < 1 else odds


def _pick(odds: Tensor) -> Tensor:
    return (odds / torch.empty_like(odds).exponential_()).argmax(1, True)


def _torch_draws(x: Tensor, count: int, p: float) -> dict[str, Run]:
    def by_top_k() -> Tensor:
        scores, places = x.topk(count, sorted=p < 1)
        return places.gather(1, _pick(_nucleus(scores, p)))[:, 0]

    def by_sorting() -> Tensor:
        scores, places = x.sort(descending=True)
        return places.gather(1, _pick(_nucleus(scores[:, : count or None], p)))[:, 0]

    if count:
        return {"topk": by_top_k, "sort": by_sorting}
    return {"": by_sorting if p < 1 else lambda: _pick(_nucleus(x, 1))[:, 0]}


def _sample(dtype: str, rows: int, count: int, p: float, small: bool) -> Trial:
    """A draw counts as right if the filters, a little loosened, keep it. A count of 0 keeps all."""
    x = _scores(dtype, rows, small)
    indices = torch.empty(len(x), dtype=torch.int64, device=DEVICE)
    count = min(count, x.shape[1])
    best = x.topk(count or x.shape[1]).values
    least = best.masked_fill(_nucleus(best, p + 0.02) == 0, torch.inf).amin(1, True)
    if count:  # ties with the last count too, so they may widen the nucleus
        least = best[:, -1:]
    ones = torch.ones(len(x), dtype=torch.double, device=DEVICE)
    problem = Problem(
        "GB/s",
        x.nbytes / 1e9,
        indices,
        lambda it: (x.gather(1, it[:, None]) >= least)[:, 0],
        ones,
        0,
        0,
    )
    ours = partial(
        kernels.sample,
        indices,
        x,
        torch.rand(len(x), device=DEVICE),
        top_k=torch.tensor(count, dtype=torch.int32, device=DEVICE) if count else None,
        top_p=torch.tensor(p, device=DEVICE) if p < 1 else None,
    )
    return Trial(problem, {"": ours}, "PyTorch", partial(_torch_draws, x, count, p))


_BATCHES = {
    f"{dtype}, {name}": (dtype, rows)
    for dtype in ("bf16", "f32")
    for name, rows in (("1 row", 1), ("64 rows", 64))
}
_FILTERS = {
    "top-k 50 and top-p": (50, 0.9),
    "top-k 5000": (5000, 1),
    "top-k 5000 and top-p": (5000, 0.9),
    "top-k 150000": (150000, 1),
    "top-k 150000 and top-p": (150000, 0.9),
    "top-p": (0, 0.9),
    "no filter": (0, 1),
}
ROWS: dict[str, Maker] = {
    **{
        f"top_k {count}, {batch}": partial(_top_k, *shape, count)
        for count in (50, 1024, 5000, VOCABULARY)
        for batch, shape in _BATCHES.items()
    },
    **{
        f"draw, {name}, {batch}": partial(_sample, *shape, *filters)
        for name, filters in _FILTERS.items()
        for batch, shape in _BATCHES.items()
    },
}
