"""What is compared: each NAME_rows makes one section's problems, on normal random data."""

import importlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

import torch
from contest import OURS, ROUNDS, Problem, Row, Run, Settings, by_turns, check, compete, time_row
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import tegula

ROOT = Path(__file__).resolve().parents[2]
EPSILON = 1e-5
LAUNCHES = 2000
HEADS, DEPTH, TOKENS, WINDOW = 32, 128, 16384, 1024
SCALE = DEPTH**-0.5


def _installed_peers() -> Iterator[ModuleType]:
    for name in ("peer_cutile", "peer_triton"):
        try:
            yield importlib.import_module(name)
        except ImportError as error:
            print(f"{name} is left out: {error}")


PEERS = list(_installed_peers())


def _peers(work: str, *arguments: object) -> dict[str, Settings]:
    return {peer.NAME: getattr(peer, work)(*arguments) for peer in PEERS}


def _only(function: Callable[..., object], *arguments: object, **keywords: object) -> Settings:
    return {"": partial(function, *arguments, **keywords)}


def _random(count: int, dtype: torch.dtype, *shape: int) -> list[Tensor]:
    return [torch.randn(shape, dtype=dtype, device="cuda") for _ in range(count)]


def _some_rows(tensor: Tensor) -> Tensor:
    return tensor[:: len(tensor) // 4099 * 8 + 37]


def _add_problem(z: Tensor, x: Tensor, y: Tensor) -> Problem:
    expected = _some_rows(x).double() + _some_rows(y)
    return Problem("add f32 2^28", "GB/s", 3 * z.nbytes / 1e9, z, _some_rows, expected, 1e-7)


def _gemm_problem(c: Tensor, a: Tensor, b: Tensor) -> Problem:
    expected = _some_rows(a).double() @ b.double()
    amount = 2 * len(c) ** 3 / 1e12
    return Problem(f"GEMM f16 {len(c)}", "TFLOP/s", amount, c, _some_rows, expected, 2e-3)


def _first_run_seconds(problem: Problem, make: Callable[[], Run]) -> float:
    start = time.perf_counter()
    run = make()
    run()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    check(problem, run)
    return seconds


def _new_add(z: Tensor, x: Tensor, y: Tensor, piece: int) -> Run:
    return partial(tegula.load(ROOT / "examples/add.c").add, z, x, y, B=piece)


def _new_gemm(c: Tensor, a: Tensor, b: Tensor, tile: tuple[int, int]) -> Run:
    module = tegula.load(ROOT / "examples/matmul.tile")
    return partial(module.matmul, c, a, b, BM=tile[0], BN=tile[1])


def compile_rows() -> Iterator[Row]:
    """From source to a finished launch, with the disk cache empty, and then filled."""
    vectors, matrices = _random(3, torch.float32, 1 << 16), _random(3, torch.float16, 1024, 1024)
    for work, ours, problem, tensors, sizes in (
        ("add", _new_add, _add_problem(*vectors), vectors, (64, 128, 256, 4096)),
        (
            "gemm",
            _new_gemm,
            _gemm_problem(*matrices),
            matrices,
            ((32, 32), (64, 64), (128, 64), (32, 128)),
        ),
    ):
        makers = {OURS: ours} | {peer.NAME: getattr(peer, f"new_{work}") for peer in PEERS}
        for cache in ("cold", "warm"):
            times: dict[str, list[float]] = {name: [] for name in makers}
            for size in sizes:
                for name, make in makers.items():
                    times[name].append(_first_run_seconds(problem, partial(make, *tensors, size)))
            # The first size also pays for starting each compiler.
            later = {name: seconds[1:] for name, seconds in times.items()}
            yield time_row(f"compile {work}, {cache}", "ms", 1e3, later)


def _launch_seconds(run: Run) -> float:
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / LAUNCHES


def launch_rows() -> Iterator[Row]:
    z, x, y = _random(3, torch.float32, 1024)
    runs = {OURS: _new_add(z, x, y, 1024), "PyTorch": partial(torch.add, x, y, out=z)}
    runs |= {peer.NAME: peer.new_add(z, x, y, 1024) for peer in PEERS}
    for run in runs.values():
        check(_add_problem(z, x, y), run)
    times = by_turns({name: partial(_launch_seconds, run) for name, run in runs.items()}, ROUNDS)
    yield time_row("launch from Python", "us", 1e6, times)


def add_rows() -> Iterator[Row]:
    z, x, y = _random(3, torch.float32, 1 << 28)
    contenders = {
        OURS: _only(tegula.kernels.add, z, x, y),
        "PyTorch": _only(torch.add, x, y, out=z),
    }
    copy = (partial(z.copy_, x), 2 * z.nbytes / 1e9)
    yield compete(_add_problem(z, x, y), contenders | _peers("add", z, x, y), copy)


def _torch_row(kind: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if kind == "softmax":
        return torch.softmax(x, -1)
    if kind == "rms_norm":
        return functional.rms_norm(x, weight.shape, weight, EPSILON)
    return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def rows_rows() -> Iterator[Row]:
    for kind in ("softmax", "rms_norm", "layer_norm"):
        for width in (1024, 4096, 32768):
            y, x = _random(2, torch.bfloat16, (1 << 28) // width, width)
            weight, bias = _random(2, torch.bfloat16, width)
            expected = _torch_row(kind, _some_rows(x).double(), weight.double(), bias.double())
            amount = 2 * x.nbytes / 1e9
            problem = Problem(f"{kind} bf16 {width}", "GB/s", amount, y, _some_rows, expected, 1e-2)
            rest = {"rms_norm": (weight, EPSILON), "layer_norm": (weight, bias, EPSILON)}
            contenders = {
                OURS: _only(getattr(tegula.kernels, kind), y, x, *rest.get(kind, ())),
                "PyTorch": _only(_torch_row, kind, x, weight, bias),
                **_peers("rows", kind, y, x, weight, bias, EPSILON),
            }
            yield compete(problem, contenders, (partial(y.copy_, x), amount))


def gemm_rows() -> Iterator[Row]:
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    for size in (1024, 2048, 4096, 8192, 16384):
        c, a, b = _random(3, torch.float16, size, size)
        contenders = {
            OURS: _only(tegula.kernels.gemm, c, a, b),
            "cuBLAS": _only(torch.mm, a, b, out=c),
            **_peers("gemm", c, a, b),
        }
        yield compete(_gemm_problem(c, a, b), contenders)


def _attention_problem(work: str, length: int, window: int) -> tuple[Problem, list[Tensor]]:
    o, q, k, v = tensors = _random(4, torch.bfloat16, TOKENS // length, HEADS, length, DEPTH)

    def sample(tensor: Tensor) -> Tensor:
        return tensor[-1, ::15, ::37]

    positions = torch.arange(length, device="cuda")
    distance = positions[::37, None] - positions
    score = sample(q).double() @ k[-1, ::15].double().mT * SCALE
    weight = score.masked_fill((distance < 0) | (distance >= window), -torch.inf).softmax(-1)
    pairs = window * (length - window / 2)
    amount = 4 * len(q) * HEADS * pairs * DEPTH / 1e12
    expected = weight @ v[-1, ::15].double()
    return Problem(f"{work} {length}", "TFLOP/s", amount, o, sample, expected, 3e-2), tensors


def _torch_attention(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def attention_rows() -> Iterator[Row]:
    for length in (1024, 4096, 16384):
        problem, (o, q, k, v) = _attention_problem("causal attention bf16", length, length)
        contenders = {
            OURS: _only(tegula.kernels.attention, o, q, k, v, causal=True),
            "cuDNN": _only(_torch_attention, SDPBackend.CUDNN_ATTENTION, q, k, v),
            "PyTorch": _only(_torch_attention, SDPBackend.FLASH_ATTENTION, q, k, v),
            **_peers("attention", o, q, k, v, SCALE),
        }
        yield compete(problem, contenders)


def _with_and_without_fast_math(
    path: str, tensors: list[Tensor], **generics: int
) -> dict[str, Settings]:
    source = (ROOT / path).read_text()
    sources = {OURS: source.replace("kernel void", "[[fast_math]] kernel void"), "strict": source}
    return {
        name: _only(tegula.compile(text).attention, *tensors, SCALE, **generics)
        for name, text in sources.items()
    }


def plain_rows() -> Iterator[Row]:
    """Untuned source with [[fast_math]] added and no hints; `strict` is the same without it."""
    for length in (4096, 16384):
        problem, tensors = _attention_problem("attention.tile", length, length)
        cudnn = _only(_torch_attention, SDPBackend.CUDNN_ATTENTION, *tensors[1:])
        contenders = _with_and_without_fast_math("examples/attention.tile", tensors)
        yield compete(problem, contenders | {"cuDNN": cudnn})
    problem, tensors = _attention_problem(f"window.tile, {WINDOW} of", TOKENS, WINDOW)
    yield compete(problem, _with_and_without_fast_math("bench/window.tile", tensors, W=WINDOW))
