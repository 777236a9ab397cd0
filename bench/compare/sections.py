"""What is compared: each NAME_tasks lists one section's work, and begins none of it."""

import importlib
import importlib.util
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import assorted
import breadth
import library
import problems
import scans
import spellings
import torch
import training
import tuner
import unaligned
from contest import OURS, ROUNDS, Problem, Row, Run, Settings, by_turns, check, compete, time_row
from problems import ELEMENTS, EPSILON, SCALE, TOKENS
from torch import Tensor
from torch.nn.attention import SDPBackend
from trial import Maker

import tegula

ROOT = Path(__file__).resolve().parents[2]
LAUNCHES = 2000
WINDOW = 1024
SIZES = (1024, 2048, 4096, 8192, 16384)
# Qwen3-8B's products on one chunk of a prompt, as M, N and K.
PREFILL = {
    "qkv": (2048, 6144, 4096),
    "out": (2048, 4096, 4096),
    "gate and up": (2048, 24576, 4096),
    "down": (2048, 4096, 12288),
}


@dataclass
class Task:
    work: str
    family: str  # the rows that are summed up together
    measure: Callable[[bool], Row]  # given whether to time every peer, or only the main one


@cache
def _working(name: str) -> ModuleType | None:
    """A peer can be installed and yet lack its assembler, so it is tried."""
    try:
        peer = importlib.import_module(name)
        peer.new_add(*torch.zeros((3, 32), device="cuda"), 32)()
    except Exception as error:
        print(f"{name} is left out: {error!r:.200}")
        return None
    return peer


def _compilers(thorough: bool = True) -> list[ModuleType]:
    names = ("peer_cutile", "peer_triton") if thorough else ("peer_triton",)
    return [peer for peer in map(_working, names) if peer]


def _peers(work: str, *arguments: object) -> dict[str, Settings]:
    return {peer.NAME: getattr(peer, work)(*arguments) for peer in _compilers()}


def _only(function: Callable[..., object], *arguments: object, **keywords: object) -> Settings:
    return {"": partial(function, *arguments, **keywords)}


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


@cache
def _compile_times(work: str, thorough: bool) -> dict[str, dict[str, list[float]]]:
    """From source to a finished launch, with the disk caches empty, and then filled."""
    if work == "add":
        problem, tensors = problems.elementwise("add", "f32", 1 << 16)
        ours, sizes = _new_add, (64, 256, 1024, 4096)
    else:
        problem, tensors = problems.gemm("f16", 1024, 1024, 1024)
        ours, sizes = _new_gemm, ((32, 32), (64, 64), (128, 64), (128, 128))
    makers = {OURS: ours} | {it.NAME: getattr(it, f"new_{work}") for it in _compilers(thorough)}
    times = {state: {name: [] for name in makers} for state in ("cold", "warm")}
    for each in times.values():
        for size in sizes:
            for name, make in makers.items():
                each[name].append(_first_run_seconds(problem, partial(make, *tensors, size)))
    return times


def _compile(work: str, state: str, thorough: bool) -> Row:
    times = _compile_times(work, thorough)[state]
    # The first size also pays for starting each compiler.
    return time_row("ms", 1e3, {name: seconds[1:] for name, seconds in times.items()})


def compile_tasks() -> Iterator[Task]:
    for work in ("add", "gemm"):
        for state in ("cold", "warm"):
            yield Task(f"compile {work}, {state}", "", partial(_compile, work, state))


def _launch_seconds(run: Run) -> float:
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / LAUNCHES


def _launch(thorough: bool) -> Row:
    problem, (z, x, y) = problems.elementwise("add", "f32", 1024)
    runs = {OURS: _new_add(z, x, y, 1024), "PyTorch": partial(torch.add, x, y, out=z)}
    if thorough:
        runs |= {peer.NAME: peer.new_add(z, x, y, 1024) for peer in _compilers()}
    for run in runs.values():
        check(problem, run)
    times = by_turns({name: partial(_launch_seconds, run) for name, run in runs.items()}, ROUNDS)
    return time_row("us", 1e6, times)


def launch_tasks() -> Iterator[Task]:
    yield Task("launch from Python", "", _launch)


def _elementwise(kind: str, dtype: str, shape: tuple[int, ...], thorough: bool) -> Row:
    problem, tensors = problems.elementwise(kind, dtype, *shape)
    z, x, y = tensors
    if kind == "gelu":
        contenders = {OURS: _only(tegula.kernels.activate, z, x, kind)}
    else:
        contenders = {OURS: _only(getattr(tegula.kernels, kind), z, x, y)}
    if thorough and dtype == "f32":
        contenders |= {"PyTorch": _only(torch.add, x, y, out=z)} | _peers("add", z, x, y)
    return compete(problem, contenders, problems.copy(tensors))


def elementwise_tasks() -> Iterator[Task]:
    yield Task("add f32 2^28", "element-wise", partial(_elementwise, "add", "f32", (ELEMENTS,)))
    for kind in problems.ELEMENTWISE:
        for width in (1024, 32768):
            measure = partial(_elementwise, kind, "bf16", (ELEMENTS // width, width))
            yield Task(f"{kind} bf16 {width}", "element-wise", measure)


def _rows(kind: str, width: int, thorough: bool) -> Row:
    problem, tensors = problems.rows(kind, width)
    arguments = problems.row_arguments(kind, tensors)
    contenders = {OURS: _only(getattr(tegula.kernels, kind), *arguments)}
    if thorough:
        contenders["PyTorch"] = _only(problems.torch_row, kind, *tensors[1:])
        contenders |= _peers("rows", kind, *tensors, EPSILON)
    return compete(problem, contenders, problems.copy(tensors))


def rows_tasks() -> Iterator[Task]:
    for kind in ("softmax", "rms_norm", "layer_norm"):
        for width in (*SIZES, 32768):
            yield Task(f"{kind} bf16 {width}", "softmax and norms", partial(_rows, kind, width))


def _gemm(dtype: str, shape: tuple[int, int, int], transposed: bool, thorough: bool) -> Row:
    problem, tensors = problems.gemm(dtype, *shape, transposed)
    contenders = {OURS: _only(tegula.kernels.gemm, *tensors)}
    contenders |= {name: {"": run} for name, run in problems.cublas(*tensors).items()}
    if thorough and dtype == "f16" and not transposed:
        contenders |= _peers("gemm", *tensors)
    return compete(problem, contenders)


def _products(dtype: str, family: str) -> Iterator[Task]:
    for size in SIZES:  # cuBLASLt takes fp8 only with K contiguous
        measure = partial(_gemm, dtype, (size, size, size), dtype == "fp8")
        yield Task(f"GEMM {dtype} {size}", family, measure)
    for name, shape in PREFILL.items():
        yield Task(f"GEMM {dtype} prefill {name}", family, partial(_gemm, dtype, shape, True))


def gemm_tasks() -> Iterator[Task]:
    for dtype in ("f16", "bf16"):
        yield from _products(dtype, "GEMM f16 and bf16")


def fp8_tasks() -> Iterator[Task]:
    return _products("fp8", "GEMM fp8")


def _attention(length: int, causal: bool, thorough: bool) -> Row:
    problem, tensors = problems.attention(length, causal)
    peer = partial(_only, problems.torch_attention, tensors, causal)
    contenders = {OURS: _only(tegula.kernels.attention, *tensors, causal=causal), "cuDNN": peer()}
    if thorough:
        contenders["PyTorch"] = peer(SDPBackend.FLASH_ATTENTION)
    if thorough and causal:
        contenders |= _peers("attention", *tensors, SCALE)
    return compete(problem, contenders)


def attention_tasks() -> Iterator[Task]:
    for name, causal in (("causal", True), ("full", False)):
        for length in SIZES:
            measure = partial(_attention, length, causal)
            yield Task(f"{name} attention bf16 {length}", "attention", measure)


def _plain(path: str, length: int, window: int, thorough: bool) -> Row:
    problem, tensors = problems.attention(length, True, window)
    source = (ROOT / path).read_text()
    sources = {OURS: source.replace("kernel void", "[[fast_math]] kernel void")}
    if thorough:
        sources["strict"] = source
    generics = {"W": window} if window else {}
    contenders = {
        name: _only(tegula.compile(text).attention, *tensors, SCALE, **generics)
        for name, text in sources.items()
    }
    if not window:
        contenders["cuDNN"] = _only(problems.torch_attention, tensors, True)
    return compete(problem, contenders)


def plain_tasks() -> Iterator[Task]:
    """Untuned source with [[fast_math]] added and no hints; `strict` is the same without it."""
    for length in SIZES:
        measure = partial(_plain, "examples/attention.tile", length, 0)
        yield Task(f"attention.tile {length}", "attention.tile", measure)
    measure = partial(_plain, "bench/window.tile", TOKENS, WINDOW)
    yield Task(f"window.tile, {WINDOW} of {TOKENS}", "", measure)


def _trial(make: Maker, _thorough: bool) -> Row:
    return make(False).measure()


def spellings_tasks() -> Iterator[Task]:
    for work, make in spellings.ROWS.items():
        yield Task(work, "spellings", partial(_trial, make))


def breadth_tasks() -> Iterator[Task]:
    for work, make in breadth.ROWS.items():
        yield Task(work, "breadth", partial(_trial, make))


def assorted_tasks() -> Iterator[Task]:
    for work, make in assorted.ROWS.items():
        yield Task(work, "assorted", partial(_trial, make))


def unaligned_tasks() -> Iterator[Task]:
    for work, make in unaligned.ROWS.items():
        yield Task(work, "unaligned", partial(_trial, make))


def scans_tasks() -> Iterator[Task]:
    for work, make in scans.ROWS.items():
        yield Task(work, "scans", partial(_trial, make))


def library_tasks() -> Iterator[Task]:
    for family, rows in library.FAMILIES.items():
        for work, make in rows.items():
            yield Task(work, family, partial(_trial, make))


def tuner_tasks() -> Iterator[Task]:
    for work in tuner.SPACES:
        yield Task(f"tuned: {work}", "the tuner given no lists", partial(tuner.measure, work))


def training_tasks() -> Iterator[Task]:
    if not importlib.util.find_spec("transformers"):
        print("training is left out: it needs Transformers")
        return
    yield Task("training step", "", lambda thorough: training.measure(thorough)[0])
    yield Task("training step's peak memory", "", lambda thorough: training.measure(thorough)[1])
