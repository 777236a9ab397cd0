"""The kernel library. Each function takes its outputs first, and chooses its own tile sizes."""

from typing import Literal, Protocol, get_args

from tegula._errors import InvalidError
from tegula._launcher import library as _library


class Array(Protocol):
    """An array of PyTorch, CuPy, JAX, NumPy or any other library that speaks DLPack."""

    def __dlpack_device__(self) -> object: ...


# In the order of tg_activation.
Activation = Literal["identity", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"]
_ACTIVATIONS = {name: number for number, name in enumerate(get_args(Activation))}


def _activation(name: Activation) -> int:
    if name not in _ACTIVATIONS:
        raise InvalidError(f"{name!r} is not an activation; they are {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]


def _scale(scale: float | None, name: str = "scale") -> float:
    """The C functions take 0 for their default."""
    if scale == 0:
        raise InvalidError(f"'{name}' may not be 0")
    return scale or 0.0


def add(z: Array, x: Array, y: Array) -> None:
    """z = x + y. Here and in its kin, the inputs broadcast to the output, or may be it."""
    _library.add(z, x, y)


def subtract(z: Array, x: Array, y: Array) -> None:
    """z = x - y."""
    _library.subtract(z, x, y)


def multiply(z: Array, x: Array, y: Array) -> None:
    """z = x * y."""
    _library.multiply(z, x, y)


def divide(z: Array, x: Array, y: Array) -> None:
    """z = x / y; integers truncate."""
    _library.divide(z, x, y)


def minimum(z: Array, x: Array, y: Array) -> None:
    """z = min(x, y), which propagates NaN."""
    _library.minimum(z, x, y)


def maximum(z: Array, x: Array, y: Array) -> None:
    """z = max(x, y), which propagates NaN."""
    _library.maximum(z, x, y)


def activate(y: Array, x: Array, activation: Activation) -> None:
    """y = activation(x)."""
    _library.activate(y, x, _activation(activation))


def gated(z: Array, gate: Array, x: Array, activation: Activation = "silu") -> None:
    """z = activation(gate) * x."""
    _library.gated(z, gate, x, _activation(activation))


def activate_backward(dx: Array, dy: Array, x: Array, activation: Activation) -> None:
    """The gradient of `activate`. Here and in its kin, dx is the gradient of x."""
    _library.activate_backward(dx, dy, x, _activation(activation))


def gated_backward(
    dgate: Array, dx: Array, dz: Array, gate: Array, x: Array, activation: Activation = "silu"
) -> None:
    """The gradients of `gated`."""
    _library.gated_backward(dgate, dx, dz, gate, x, _activation(activation))


def softmax(y: Array, x: Array) -> None:
    """Along the last axis."""
    _library.softmax(y, x)


def rms_norm(y: Array, x: Array, weight: Array, epsilon: float = 1e-6) -> None:
    """Along the last axis."""
    _library.rms_norm(y, x, weight, epsilon)


def layer_norm(y: Array, x: Array, weight: Array, bias: Array, epsilon: float = 1e-5) -> None:
    """Along the last axis."""
    _library.layer_norm(y, x, weight, bias, epsilon)


def add_rms_norm(
    y: Array, total: Array, x: Array, residual: Array, weight: Array, epsilon: float = 1e-6
) -> None:
    """total = x + residual, and y is its norm. `total` may be `residual`, and y may be x."""
    _library.add_rms_norm(y, total, x, residual, weight, epsilon)


def add_layer_norm(
    y: Array,
    total: Array,
    x: Array,
    residual: Array,
    weight: Array,
    bias: Array,
    epsilon: float = 1e-5,
) -> None:
    """As `add_rms_norm`."""
    _library.add_layer_norm(y, total, x, residual, weight, bias, epsilon)


def rms_norm_backward(
    dx: Array, dweight: Array | None, dy: Array, x: Array, weight: Array, epsilon: float = 1e-6
) -> None:
    """The gradients of `rms_norm`. `dweight` may have another float type than x."""
    _library.rms_norm_backward(dx, dweight, dy, x, weight, epsilon)


def layer_norm_backward(
    dx: Array,
    dweight: Array | None,
    dbias: Array | None,
    dy: Array,
    x: Array,
    weight: Array,
    epsilon: float = 1e-5,
) -> None:
    """The gradients of `layer_norm`."""
    _library.layer_norm_backward(dx, dweight, dbias, dy, x, weight, epsilon)


def reduce_sum(y: Array, x: Array, axis: int = -1) -> None:
    """Here and in its kin, y has the shape of x without that axis, or with 1 in its place."""
    _library.reduce_sum(y, x, axis)


def reduce_mean(y: Array, x: Array, axis: int = -1) -> None:
    """The mean along an axis."""
    _library.reduce_mean(y, x, axis)


def reduce_max(y: Array, x: Array, axis: int = -1) -> None:
    """The greatest along an axis, or NaN if there is one."""
    _library.reduce_max(y, x, axis)


def reduce_min(y: Array, x: Array, axis: int = -1) -> None:
    """The least along an axis, or NaN if there is one."""
    _library.reduce_min(y, x, axis)


def cross_entropy(losses: Array, logits: Array, labels: Array, smoothing: float = 0.0) -> None:
    """The float32 loss of each row of logits [R][C]. A row with a negative label gives 0."""
    _library.cross_entropy(losses, logits, labels, smoothing)


def cross_entropy_backward(
    dlogits: Array,
    losses: Array | None,
    dlosses: Array,
    logits: Array,
    labels: Array,
    smoothing: float = 0.0,
) -> None:
    """The gradient, and the losses too. `dlosses` broadcasts, and `dlogits` may be `logits`."""
    _library.cross_entropy_backward(dlogits, losses, dlosses, logits, labels, smoothing)


def adamw(
    weights: Array,
    means: Array,
    squares: Array,
    gradients: Array,
    *,
    step: int,
    learning_rate: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    epsilon: float = 1e-8,
    weight_decay: float = 1e-2,
    gradient_scale: Array | None = None,
) -> None:
    """Updates the weights and their two moments, as PyTorch's AdamW does. Steps count from 1."""
    beta1, beta2 = betas
    numbers = (step, learning_rate, beta1, beta2, epsilon, weight_decay)
    _library.adamw(weights, means, squares, gradients, gradient_scale, *numbers)


def scan_sum(y: Array, x: Array) -> None:
    """The inclusive running sum along the last axis, in y's type."""
    _library.scan_sum(y, x)


def transpose(y: Array, x: Array) -> None:
    """Swaps the last two axes of x, which is [M][N] or [B][M][N]."""
    _library.transpose(y, x)


def embedding(y: Array, table: Array, ids: Array) -> None:
    """y[n] = table[ids[n]]. An id outside the table is a CheckError."""
    _library.embedding(y, table, ids)


def embedding_backward(dtable: Array, dy: Array, ids: Array) -> None:
    """Each row of dtable becomes the sum of the rows of dy that have its id, or 0."""
    _library.embedding_backward(dtable, dy, ids)


def rotary(y: Array, x: Array, starts: Array, theta: float = 10000.0) -> None:
    """Rotates x [B][H][S][D], whose row s of sequence b has position starts[b] + s."""
    _library.rotary(y, x, starts, theta)


def rotary_backward(dx: Array, dy: Array, starts: Array, theta: float = 10000.0) -> None:
    """The gradient of `rotary`. In both, the output may be the input."""
    _library.rotary_backward(dx, dy, starts, theta)


def attention_append(cache: Array, x: Array, starts: Array) -> None:
    """Writes x [B][H][S][D] into cache [B][H][L][D], from row starts[b] of each sequence."""
    _library.attention_append(cache, x, starts)


def attention_append_paged(pages: Array, x: Array, starts: Array, table: Array) -> None:
    """The same for pages [P][H][L][D]: position p is row p % L of page table[b][p // L]."""
    _library.attention_append_paged(pages, x, starts, table)


def argmax(indices: Array, x: Array) -> None:
    """The place of the greatest in each row of x [R][C], as int32 or int64."""
    _library.argmax(indices, x)


def top_k(values: Array, indices: Array, x: Array) -> None:
    """The K greatest of each row, in that order; both outputs are [R][K]."""
    _library.top_k(values, indices, x)


def top_p(indices: Array, x: Array, uniform: Array, p: float, temperature: float = 1.0) -> None:
    """Draws from the nucleus of each row's softmax, by one uniform number for each row."""
    _library.top_p(indices, x, uniform, p, temperature)


def sample(
    indices: Array,
    x: Array,
    uniform: Array,
    *,
    temperature: Array | None = None,
    top_k: Array | None = None,
    top_p: Array | None = None,
    min_p: Array | None = None,
) -> None:
    """As `top_p`, with settings that broadcast to the rows: int32 for top_k, else float32.

    A temperature of 0 takes the first greatest score. A top_k of 0 keeps all.
    """
    _library.sample(indices, x, uniform, temperature, top_k, top_p, min_p)


def penalize(
    x: Array,
    counts: Array,
    *,
    repetition: Array | None = None,
    presence: Array | None = None,
    frequency: Array | None = None,
) -> None:
    """Lowers, in place, each score whose int32 count is positive, by its row's penalties."""
    _library.penalize(x, counts, repetition, presence, frequency)


def gemm(
    c: Array,
    a: Array,
    b: Array,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    activation: Activation = "identity",
    splits: int = 0,
    tf32: bool = False,
) -> None:
    """c = activation(scale * a @ b + bias), perhaps batched. A transposed view costs no copy.

    `splits` is the count of parts of K that are summed apart; 0 chooses. With `tf32`, float32
    operands use the tensor cores, which ignore their last 13 bits.
    """
    product = _library.gemm_in_tf32 if tf32 else _library.gemm_with
    product(c, a, b, bias, _scale(scale), _activation(activation), splits)


def gemm_grouped(c: Array, a: Array, b: Array, ends: Array) -> None:
    """The rows of a [M][K] from ends[g - 1] up to ends[g], times b[g] of [G][K][N]."""
    _library.gemm_grouped(c, a, b, ends)


def gemm_scaled(
    c: Array,
    a: Array,
    a_scales: Array,
    b: Array,
    b_scales: Array,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    activation: Activation = "identity",
    splits: int = 0,
) -> None:
    """c = a @ b.T, with each run of elements along K first multiplied by its scale.

    With float32 scales, the operands are FP8 or int8, and `b_scales` may have one element for each
    block of 128 x 128. The keywords are those of `gemm`.
    """
    options = (bias, _scale(scale), _activation(activation), splits)
    _library.gemm_scaled_with(c, a, a_scales, b, b_scales, *options)


def gemm_quantized(
    c: Array,
    a: Array,
    codes: Array,
    scales: Array,
    zeros: Array | None = None,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    activation: Activation = "identity",
    splits: int = 0,
) -> None:
    """c = a @ w.T, where w is (codes - zeros) * scales, with a scale for each group along K.

    `codes` is [N][K], of bytes or FP8; or uint8 or int8 [N][K / 2], with two codes in a byte, the
    first in its low half. Without zeros, unsigned codes count from 8 or 128.
    """
    options = (bias, _scale(scale), _activation(activation), splits)
    _library.gemm_of_codes(c, a, codes, scales, zeros, *options)


def quantize(codes: Array, scales: Array, zeros: Array | None, x: Array) -> None:
    """Rounds x for `gemm_quantized` or `gemm_scaled`. The shape of `scales` gives the groups."""
    _library.quantize_to_codes(codes, scales, zeros, x)


def experts_route(weights: Array, choices: Array, logits: Array, normalize: bool = True) -> None:
    """The C best experts of each row of logits, and their float32 softmax; both are [M][C]."""
    _library.experts_route(weights, choices, logits, normalize)


def experts(
    y: Array,
    x: Array,
    weights: Array,
    choices: Array,
    gate: Array,
    up: Array,
    down: Array,
    activation: Activation = "silu",
) -> None:
    """The weighted sum of each token's chosen experts. gate and up are [E][I][H], down [E][H][I].

    A negative choice adds nothing, and y may be x.
    """
    _library.experts(y, x, weights, choices, gate, up, down, _activation(activation))


def gemv(y: Array, a: Array, x: Array) -> None:
    """y = a @ x."""
    _library.gemv(y, a, x)


def _attending(
    sinks: Array | None,
    scale: float | None,
    causal: bool,
    window: int,
    soft_cap: float,
    key_scale: float,
    value_scale: float,
) -> tuple[object, ...]:
    scales = _scale(key_scale, "key_scale"), _scale(value_scale, "value_scale")
    return sinks, _scale(scale), causal, window, soft_cap, *scales


def attention(
    o: Array,
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int = 0,
    lse: Array | None = None,
    sinks: Array | None = None,
    soft_cap: float = 0.0,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
) -> None:
    """o and q are [B][H][S][D]; k and v are [B][G][L][D]. The scale defaults to 1 / sqrt(D).

    With `causal`, the last query sees the last key. A positive `window` is causal, and lets a
    query see only that many keys. `lse`, float32 [B][H][S], gets each query's log-sum-exp.

    Each of `sinks` [H] is the score of one more key, whose value is 0. A positive `soft_cap` makes
    a score soft_cap * tanh(score / soft_cap). k and v may be FP8, and are multiplied by `key_scale`
    and `value_scale`. v and o may have their own D.
    """
    options = _attending(sinks, scale, causal, window, soft_cap, key_scale, value_scale)
    if lse is None:
        _library.attention(o, q, k, v, *options)
    else:
        _library.attention_lse(o, lse, q, k, v, *options)


def attention_backward(
    dq: Array,
    dk: Array,
    dv: Array,
    d_o: Array,
    o: Array,
    lse: Array,
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int = 0,
    sinks: Array | None = None,
    soft_cap: float = 0.0,
) -> None:
    """The gradients of `attention`, from its `o` and `lse`, and with the same options."""
    options = _attending(sinks, scale, causal, window, soft_cap, 1.0, 1.0)
    _library.attention_backward(dq, dk, dv, d_o, o, lse, q, k, v, *options)


def attention_ragged(
    o: Array,
    q: Array,
    k: Array,
    v: Array,
    query_lengths: Array,
    key_lengths: Array,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int = 0,
    sinks: Array | None = None,
    soft_cap: float = 0.0,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
) -> None:
    """As `attention`, with int32 counts of queries and keys for each sequence."""
    options = _attending(sinks, scale, causal, window, soft_cap, key_scale, value_scale)
    _library.attention_ragged(o, q, k, v, query_lengths, key_lengths, *options)


def attention_packed(
    o: Array,
    q: Array,
    k: Array,
    v: Array,
    query_ends: Array,
    key_ends: Array,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int = 0,
    sinks: Array | None = None,
    soft_cap: float = 0.0,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
) -> None:
    """As `attention`, for sequences end to end: q is [M][H][D], and k is [N][G][D].

    The rows of sequence b end at query_ends[b] and key_ends[b], which are int32.
    """
    options = _attending(sinks, scale, causal, window, soft_cap, key_scale, value_scale)
    _library.attention_packed(o, q, k, v, query_ends, key_ends, *options)


def attention_decode(
    o: Array,
    q: Array,
    k: Array,
    v: Array,
    lengths: Array,
    *,
    scale: float | None = None,
    window: int = 0,
    sinks: Array | None = None,
    soft_cap: float = 0.0,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
) -> None:
    """One query for each head: o and q are [B][H][D]."""
    options = _attending(sinks, scale, False, window, soft_cap, key_scale, value_scale)
    _library.attention_decode(o, q, k, v, lengths, *options)


def attention_paged(
    o: Array,
    q: Array,
    k: Array,
    v: Array,
    table: Array,
    lengths: Array,
    *,
    scale: float | None = None,
    window: int = 0,
    sinks: Array | None = None,
    soft_cap: float = 0.0,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
) -> None:
    """As `attention_decode`, on pages [P][G][page size][D] that `table` lists for each sequence."""
    options = _attending(sinks, scale, False, window, soft_cap, key_scale, value_scale)
    _library.attention_paged(o, q, k, v, table, lengths, *options)


def attention_paged_balanced(
    o: Array,
    q: Array,
    k: Array,
    v: Array,
    table: Array,
    lengths: Array,
    *,
    scale: float | None = None,
    window: int = 0,
    sinks: Array | None = None,
    soft_cap: float = 0.0,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
) -> None:
    """As `attention_paged`, for lengths that differ widely."""
    options = _attending(sinks, scale, False, window, soft_cap, key_scale, value_scale)
    _library.attention_paged_balanced(o, q, k, v, table, lengths, *options)


def attention_paged_prefill(
    o: Array,
    q: Array,
    k: Array,
    v: Array,
    table: Array,
    lengths: Array,
    ends: Array,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int = 0,
    sinks: Array | None = None,
    soft_cap: float = 0.0,
    key_scale: float = 1.0,
    value_scale: float = 1.0,
) -> None:
    """Packed queries [M][H][D] on pages. Those of sequence b end at ends[b], and are its last."""
    options = _attending(sinks, scale, causal, window, soft_cap, key_scale, value_scale)
    _library.attention_paged_prefill(o, q, k, v, table, lengths, ends, *options)
