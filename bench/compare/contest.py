"""Checks each contender, finds its best setting, and times them all by turns."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial

import torch

OURS = "Tegula"
FIRST = "as first written"  # Tegula again, without the search for its best setting
ROUNDS = 7
TURN_SECONDS = 0.005
HEAD_START_CYCLES = 1_000_000

# One run. It returns its result, a tuple of its slices, or None if it wrote the problem's `output`.
Run = Callable[[], object]
Settings = Mapping[str, Run]


@dataclass
class Figure:
    value: float
    ratio: float  # Tegula's speed over this one's: the median of the rounds
    setting: str
    first_ratio: float | None = None  # the same for FIRST's speed, if that was timed


@dataclass
class Row:
    unit: str
    figures: dict[str, Figure]
    work: str = ""
    family: str = ""
    peer: str = ""  # the one that it must be measured against, if any

    @property
    def is_complete(self) -> bool:
        return OURS in self.figures and (not self.peer or self.peer in self.figures)


@dataclass
class Problem:
    unit: str
    amount: float  # in the unit's terms, for one run
    output: torch.Tensor
    sample: Callable[[torch.Tensor], torch.Tensor]  # the part of a result that is compared
    expected: torch.Tensor
    tolerance: float  # relative to each element, plus the mean element of its row
    initial: float = float("nan")  # what the output holds before a run that is checked
    is_clean: bool = False  # see device_seconds; never for a copy, which leaves writes of its own


@cache
def _cache_filler() -> torch.Tensor:
    return torch.empty(256 << 20, dtype=torch.uint8, device="cuda")


def device_seconds(run: Run, count: int, is_clean: bool = False) -> float:
    """The median of some runs, by events, each after the L2 cache was flushed. The flush writes,
    unless it must leave the cache clean: with nothing that the run has to write back."""
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    torch.cuda._sleep(HEAD_START_CYCLES)  # so that the GPU does not wait for Python
    for start, end in events:
        if is_clean:
            _cache_filler().view(torch.int32).max()
        else:
            _cache_filler().zero_()
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in events)) / 1e3


def check(problem: Problem, run: Run) -> None:
    problem.output.fill_(problem.initial)
    returned = run()
    if isinstance(returned, tuple):
        returned = torch.stack(returned)
    result = returned if isinstance(returned, torch.Tensor) else problem.output
    size = problem.expected.abs()
    error = (problem.sample(result).double() - problem.expected).abs()
    worst = (error / (size + size.mean(-1, keepdim=True))).max().item()
    if not worst <= problem.tolerance or result.isnan().any():
        raise ArithmeticError(f"a wrong result: a NaN, or an error of {worst:.2g}")


def best_setting(problem: Problem, name: str, settings: Settings) -> str | None:
    """A setting that fails is reported and left out; any failure of Tegula's voids its figure."""
    working = []
    for setting, run in settings.items():
        try:
            check(problem, run)
            working.append(setting)
        except Exception as error:
            print(f"{name} {setting} failed on the next row: {error!r:.600}", flush=True)
            if name == OURS:
                return None
    if len(working) <= 1:
        return next(iter(working), None)
    times = by_turns({key: partial(device_seconds, settings[key], 3) for key in working}, 3)
    return min(working, key=lambda key: statistics.median(times[key]))


def by_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each round starts with another contender, so that heat favours none."""
    names = list(timers)
    times: dict[str, list[float]] = {name: [] for name in names}
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            times[name].append(timers[name]())
    return times


def ratio(times: Mapping[str, list[float]], name: str, ours: str = OURS) -> float:
    if ours not in times:
        return float("nan")
    return statistics.median(t / mine for t, mine in zip(times[name], times[ours], strict=True))


def compete(
    problem: Problem,
    contenders: Mapping[str, Settings],
    copy: tuple[Run, float] | None = None,
    checks: Mapping[str, Problem] | None = None,
) -> Row:
    """`copy` is a run that sets the pace of memory, and its amount. It has no result to check.

    `checks` names any contenders whose results are checked against another problem.
    """
    chosen = {
        name: best_setting((checks or {}).get(name, problem), name, each)
        for name, each in contenders.items()
    }
    runs = {name: contenders[name][key] for name, key in chosen.items() if key is not None}
    amounts = dict.fromkeys(runs, problem.amount)
    if copy:
        runs["copy"], amounts["copy"] = copy

    def timer(name: str) -> Callable[[], float]:
        count = min(max(int(TURN_SECONDS / device_seconds(runs[name], 1)), 3), 9)
        is_clean = problem.is_clean and name != "copy"
        return lambda: device_seconds(runs[name], count, is_clean) / amounts[name]

    times = by_turns({name: timer(name) for name in runs}, ROUNDS)
    figures = {
        name: Figure(1 / statistics.median(times[name]), ratio(times, name), chosen.get(name) or "")
        for name in runs
    }
    if FIRST in times:
        for name in figures.keys() - {OURS, FIRST}:
            figures[name].first_ratio = ratio(times, name, FIRST)
    return Row(problem.unit, figures)


def time_row(unit: str, scale: float, times: Mapping[str, list[float]]) -> Row:
    """A row of times on the host, where less is better."""
    figures = {
        name: Figure(scale * statistics.median(times[name]), ratio(times, name), "")
        for name in times
    }
    return Row(unit, figures)
