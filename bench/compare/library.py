"""The library's training functions, each beside PyTorch; and all of its rows."""

from collections.abc import Callable
from functools import partial

import library_products
import library_sampling
import library_serving
import torch
from contest import Problem, Run
from library_sampling import VOCABULARY
from problems import DEVICE, EPSILON, random, some_rows
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from trial import Maker, Trial

from tegula import kernels


def _moved(output: Tensor, expected: Tensor, *others: Tensor) -> Problem:
    """Counts the output's bytes and the others'. `expected` is of some rows of the output."""
    amount = sum(tensor.nbytes for tensor in (output, *others)) / 1e9
    return Problem("GB/s", amount, output, some_rows, expected, 2e-2)


def _trial(problem: Problem, ours: Run, theirs: Run) -> Trial:
    return Trial(problem, {"": ours}, "PyTorch", lambda: {"": theirs})


def _backward(
    forward: Callable[..., Tensor], outer: Tensor, *inputs: Tensor
) -> Callable[[], Tensor]:
    """Computes every gradient, and gives the first."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    output = forward(*leaves)
    return lambda: torch.autograd.grad(output, leaves, outer, retain_graph=True)[0]


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def _add_rms_norm(small: bool) -> Trial:
    y, total, x, residual = random(4, "bf16", 40 if small else 16384, 4096)
    (weight,) = random(1, "bf16", 4096)
    expected = _rms_norm(some_rows(x + residual).double(), weight.double())
    ours = partial(kernels.add_rms_norm, y, total, x, residual, weight, EPSILON)
    problem = _moved(y, expected, total, x, residual)
    return _trial(problem, ours, lambda: _rms_norm(torch.add(x, residual, out=total), weight))


def _norm_of_heads(small: bool) -> Trial:
    (fused,), (weight,) = random(1, "bf16", 40 if small else 16384, 48, 128), random(1, "bf16", 128)
    q = fused[:, :32]
    y = q.new_empty(q.shape)
    problem = _moved(y, _rms_norm(some_rows(q).double(), weight.double()), q)
    ours = partial(kernels.rms_norm, y, q, weight, EPSILON)
    return _trial(problem, ours, partial(_rms_norm, q, weight))


def _norm_backward(is_centered: bool, length: int, small: bool) -> Trial:
    dx, dy, x = random(3, "bf16", 40 if small else (1 << 26) // length, length)
    dweight, dbias, weight, bias = random(4, "bf16", length)
    forward: Callable[..., Tensor] = _layer_norm if is_centered else _rms_norm
    parameters = [weight, bias][: 1 + is_centered]
    exact = [tensor.double() for tensor in (some_rows(dy), some_rows(x), *parameters)]
    problem = _moved(dx, _backward(forward, *exact)(), dy, x)
    ours = (
        partial(kernels.layer_norm_backward, dx, dweight, dbias, dy, x, weight, EPSILON)
        if is_centered
        else partial(kernels.rms_norm_backward, dx, dweight, dy, x, weight, EPSILON)
    )
    return _trial(problem, ours, _backward(forward, dy, x, *parameters))


def _gated_backward(small: bool) -> Trial:
    dgate, dx, dz, gate, x = random(5, "bf16", 40 if small else 8192, 12288)

    def swiglu(gate: Tensor, x: Tensor) -> Tensor:
        return functional.silu(gate) * x

    expected = _backward(swiglu, *(some_rows(tensor).double() for tensor in (dz, gate, x)))()
    ours = partial(kernels.gated_backward, dgate, dx, dz, gate, x)
    return _trial(_moved(dgate, expected, dx, dz, gate, x), ours, _backward(swiglu, dz, gate, x))


def _embedding_backward(small: bool) -> Trial:
    words, tokens, width = (300, 200, 64) if small else (32000, 16384, 4096)
    (dtable,), (dy,) = random(1, "bf16", words, width), random(1, "bf16", tokens, width)
    ids = (words ** torch.rand(tokens, device=DEVICE)).long() - 1  # by Zipf's law
    # Adding 1 keeps the rows that no id names from being divided by 0.
    expected = some_rows(dtable.double().zero_().index_add_(0, ids, dy.double())) + 1
    problem = _moved(dtable, expected, dy)
    problem.sample = lambda it: some_rows(it).float() + 1
    theirs = partial(torch.ops.aten.embedding_dense_backward, dy, ids, words, -1, False)
    return _trial(problem, partial(kernels.embedding_backward, dtable, dy, ids), theirs)


def _cross_entropy(classes: int, small: bool) -> Trial:
    dlogits, logits = random(2, "bf16", 3 if small else 4096, classes)
    labels = torch.randint(classes, (len(logits),), device=DEVICE)
    losses, one = torch.empty(len(logits), device=DEVICE), torch.ones((), device=DEVICE)

    def gradient(logits: Tensor, labels: Tensor) -> Tensor:
        leaf = logits.detach().requires_grad_()
        return torch.autograd.grad(functional.cross_entropy(leaf, labels, reduction="sum"), leaf)[0]

    problem = _moved(dlogits, gradient(some_rows(logits).double(), some_rows(labels)), logits)
    problem.tolerance = 0.1  # PyTorch rounds its logarithms to bf16
    ours = partial(kernels.cross_entropy_backward, dlogits, losses, one, logits, labels)
    return _trial(problem, ours, partial(gradient, logits, labels))


def _adamw(small: bool) -> Trial:
    """The moments are those of a gradient that never changes, so every step is alike."""
    weights, gradients = random(2, "f32", 40 if small else 16384, 4096)
    means, squares, step = gradients.clone(), gradients.square(), 1 << 20
    exact = some_rows(gradients).double()
    expected = 0.999 - 0.1 * exact / (exact.abs() + 1e-8)
    problem = _moved(weights, expected, weights, means, means, squares, squares, gradients)
    problem.initial, problem.tolerance = 1, 1e-4
    weights.grad = gradients
    optimiser = torch.optim.AdamW([weights], lr=0.1, fused=True)
    count = torch.tensor(float(step), device=DEVICE)
    optimiser.state[weights] = {"step": count, "exp_avg": means, "exp_avg_sq": squares}
    ours = partial(kernels.adamw, weights, means, squares, gradients, step=step, learning_rate=0.1)
    return _trial(problem, ours, optimiser.step)


def _reduce(kind: str, shape: tuple[int, ...], axis: int, small: bool) -> Trial:
    (x,) = random(1, "bf16", *(min(extent, 70) if small else extent for extent in shape))
    theirs = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[kind]
    expected = theirs(x.double(), axis, True).flatten()
    y = theirs(x, axis, True)
    problem = Problem("GB/s", x.nbytes / 1e9, y, torch.flatten, expected, 1e-2)
    ours = partial(getattr(kernels, f"reduce_{kind}"), y, x, axis)
    return _trial(problem, ours, partial(theirs, x, axis, True))


def _attention_backward(groups: int, length: int, depth: int, small: bool) -> Trial:
    batch, length = (1, 70) if small else (16384 // length, length)
    dq, d_o, o, q = random(4, "bf16", batch, 32, length, depth)
    dk, dv, k, v = random(4, "bf16", batch, groups, length, depth)
    lse = torch.empty(q.shape[:3], device=DEVICE)
    kernels.attention(o, q, k, v, causal=True, lse=lse)
    attend = partial(functional.scaled_dot_product_attention, is_causal=True, enable_gqa=True)
    expected = _backward(attend, *(each[-1:, -1:].double() for each in (d_o, q, k, v)))()
    amount = 5 * q.numel() * length / 1e12  # five products, each over half of the scores
    rows = slice(17, None, 37)
    problem = Problem(
        "TFLOP/s", amount, dq, lambda it: it[-1, -1, rows], expected[0, 0, rows], 5e-2
    )

    def cudnn() -> dict[str, Run]:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return {"": _backward(attend, d_o, q, k, v)}

    ours = partial(kernels.attention_backward, dq, dk, dv, d_o, o, lse, q, k, v, causal=True)
    return Trial(problem, {"": ours}, "cuDNN", cudnn)


_TRAINING: dict[str, Maker] = {
    "add and rms_norm 4096": _add_rms_norm,
    "rms_norm of a fused tensor's heads": _norm_of_heads,
    "rms_norm backward 128": partial(_norm_backward, False, 128),
    "rms_norm backward 4096": partial(_norm_backward, False, 4096),
    "layer_norm backward 4096": partial(_norm_backward, True, 4096),
    "layer_norm backward 16384": partial(_norm_backward, True, 16384),
    "gated backward": _gated_backward,
    "embedding backward": _embedding_backward,
    "cross-entropy and gradient 32000": partial(_cross_entropy, 32000),
    "cross-entropy and gradient 151936": partial(_cross_entropy, VOCABULARY),
    "adamw": _adamw,
    "sum of rows": partial(_reduce, "sum", (16384, 4096), 1),
    "sum of columns": partial(_reduce, "sum", (16384, 4096), 0),
    "sum of one long row": partial(_reduce, "sum", (1 << 26,), 0),
    "mean of a middle axis": partial(_reduce, "mean", (256, 196, 1024), 1),
    "max of short rows": partial(_reduce, "max", (1 << 20, 64), 1),
    "attention backward 64, 1k": partial(_attention_backward, 32, 1024, 64),
    "attention backward 64, 16k": partial(_attention_backward, 32, 16384, 64),
    "attention backward 64, 4k": partial(_attention_backward, 32, 4096, 64),
    "attention backward 128, 4k": partial(_attention_backward, 32, 4096, 128),
    "attention backward 128, 1k, 8 groups": partial(_attention_backward, 8, 1024, 128),
    "attention backward 128, 16k, 8 groups": partial(_attention_backward, 8, 16384, 128),
}

# Each family has its own geometric mean.
FAMILIES = {
    "gemm on random shapes": library_products.SHAPES,
    "the library's other products": library_products.ROWS,
    "serving": library_serving.ROWS,
    "sampling": library_sampling.ROWS,
    "library": _TRAINING,
}
ROWS = {work: make for rows in FAMILIES.values() for work, make in rows.items()}
