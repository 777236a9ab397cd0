"""Differentiable PyTorch functions over the kernel library, and an optimiser.

They take f16, bf16 or f32. Importing this also registers the operator of exported programs.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from tegula import _torch_operator, kernels  # noqa: F401
from tegula._errors import InvalidError

__all__ = ["AdamW", "attention", "cross_entropy", "gated", "layer_norm", "rms_norm", "rotary"]


def _like(*tensors: Tensor) -> list[Tensor]:
    return [torch.empty_like(tensor) for tensor in tensors]


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        y = x.new_empty(x.shape)
        kernels.rms_norm(y, x, weight.to(x.dtype), epsilon)
        context.save_for_backward(x, weight)
        context.epsilon = epsilon
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        dx = x.new_empty(x.shape)
        dweight = torch.empty_like(weight) if context.needs_input_grad[1] else None
        kernels.rms_norm_backward(dx, dweight, dy, x, weight.to(x.dtype), context.epsilon)
        return dx, dweight, None


def rms_norm(x: Tensor, weight: Tensor, epsilon: float = 1e-6) -> Tensor:
    """Along the last axis. The result has the type of x."""
    return _RmsNorm.apply(x, weight, epsilon)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        y = x.new_empty(x.shape)
        kernels.layer_norm(y, x, weight.to(x.dtype), bias.to(x.dtype), epsilon)
        context.save_for_backward(x, weight, bias)
        context.epsilon = epsilon
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias = context.saved_tensors
        dx, (dweight, dbias) = x.new_empty(x.shape), _like(weight, bias)
        kernels.layer_norm_backward(dx, dweight, dbias, dy, x, weight.to(x.dtype), context.epsilon)
        return dx, dweight, dbias, None


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    """Along the last axis. The result has the type of x."""
    return _LayerNorm.apply(x, weight, bias, epsilon)


class _Gated(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gate: Tensor, x: Tensor, activation: kernels.Activation) -> Tensor:
        z = x.new_empty(x.shape)
        kernels.gated(z, gate, x, activation)
        context.save_for_backward(gate, x)
        context.activation = activation
        return z

    @staticmethod
    @once_differentiable
    def backward(context: Any, dz: Tensor) -> tuple[Tensor | None, ...]:
        gate, x = context.saved_tensors
        dgate, dx = x.new_empty(x.shape), x.new_empty(x.shape)
        kernels.gated_backward(dgate, dx, dz, gate, x, context.activation)
        return dgate, dx, None


def gated(gate: Tensor, x: Tensor, activation: kernels.Activation = "silu") -> Tensor:
    """activation(gate) * x, which by default is SwiGLU. The two broadcast."""
    if gate.shape != x.shape:
        gate, x = torch.broadcast_tensors(gate, x)
    return _Gated.apply(gate, x, activation)


class _Rotary(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, starts: Tensor, theta: float) -> Tensor:
        y = torch.empty_like(x)
        kernels.rotary(y, x, starts, theta)
        context.save_for_backward(starts)
        context.theta = theta
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        dx = torch.empty_like(dy)
        kernels.rotary_backward(dx, dy, context.saved_tensors[0], context.theta)
        return dx, None, None


def rotary(x: Tensor, starts: Tensor | None = None, theta: float = 10000.0) -> Tensor:
    """Rotates x [B][H][S][D], whose row s of sequence b has position starts[b] + s; or s."""
    if starts is None:
        starts = x.new_zeros(x.shape[:1], dtype=torch.int32)
    return _Rotary.apply(x, starts, theta)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        scale: float | None,
        causal: bool,
        window: int,
    ) -> Tensor:
        is_alike = q.shape[-1] == v.shape[-1]
        o = torch.empty_like(q) if is_alike else q.new_empty((*q.shape[:-1], v.shape[-1]))
        lse = q.new_empty(q.shape[:-1], dtype=torch.float32)
        kernels.attention(o, q, k, v, scale=scale, causal=causal, window=window, lse=lse)
        context.save_for_backward(o, lse, q, k, v)
        context.options = {"scale": scale, "causal": causal, "window": window}
        return o

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_o: Tensor) -> tuple[Tensor | None, ...]:
        o, lse, q, k, v = context.saved_tensors
        dq, dk, dv = _like(q, k, v)
        kernels.attention_backward(dq, dk, dv, d_o, o, lse, q, k, v, **context.options)
        return dq, dk, dv, None, None, None


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int = 0,
) -> Tensor:
    """As `tegula.kernels.attention`. The result lies in memory as q does. It follows autocast."""
    if torch.is_autocast_enabled(q.device.type):
        q, k, v = (each.to(torch.get_autocast_dtype(q.device.type)) for each in (q, k, v))
    return _Attention.apply(q, k, v, scale, causal, window)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        losses = logits.new_empty(labels.shape, dtype=torch.float32)
        kernels.cross_entropy(losses, logits, labels, smoothing)
        context.save_for_backward(logits, labels)
        context.smoothing = smoothing
        return losses

    @staticmethod
    @once_differentiable
    def backward(context: Any, dlosses: Tensor) -> tuple[Tensor | None, ...]:
        logits, labels = context.saved_tensors
        dlogits = torch.empty_like(logits)
        kernels.cross_entropy_backward(dlogits, None, dlosses, logits, labels, context.smoothing)
        return dlogits, None, None


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    *,
    reduction: Literal["mean", "sum", "none"] = "mean",
    smoothing: float = 0.0,
) -> Tensor:
    """The float32 loss, with the classes on the last axis. A negative label is ignored."""
    if reduction not in ("mean", "sum", "none"):
        raise InvalidError(f"{reduction!r} is not a reduction; they are mean, sum and none")
    if logits.shape[:-1] != labels.shape:
        raise InvalidError(
            "cross_entropy: 'labels' must have the shape of 'logits' less its last axis"
        )
    rows = logits.reshape(labels.numel(), logits.shape[-1])
    losses = _CrossEntropy.apply(rows, labels.reshape(-1), smoothing)
    if reduction == "none":
        return losses.view(labels.shape)
    return losses.sum() / (labels >= 0).sum() if reduction == "mean" else losses.sum()


class AdamW(torch.optim.Optimizer):
    """As `torch.optim.AdamW`, in one kernel for each parameter. Each loads the other's state."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            if group.get("amsgrad") or group.get("maximize"):
                raise InvalidError("this AdamW has neither 'amsgrad' nor 'maximize'")
            for weights in group["params"]:
                if weights.grad is not None:
                    self._update(weights, group)
        return loss

    def _update(self, weights: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weights]
        if not state:
            state.update(
                step=0, exp_avg=torch.zeros_like(weights), exp_avg_sq=torch.zeros_like(weights)
            )
        step = int(state["step"]) + 1
        kernels.adamw(
            weights,
            state["exp_avg"],
            state["exp_avg_sq"],
            weights.grad,
            step=step,
            learning_rate=group["lr"],
            betas=group["betas"],
            epsilon=group["eps"],
            weight_decay=group["weight_decay"],
        )
        state["step"] = step
