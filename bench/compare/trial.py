"""A kernel of bench/breadth beside one peer: as first written, and at the best of its settings."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch
from contest import FIRST, OURS, Problem, Row, Settings, check, compete

import tegula

KERNELS = Path(__file__).resolve().parents[1] / "breadth"

Keywords = Mapping[str, object]  # of a launch: generics and hints


@cache
def load(name: str) -> tegula.Module:
    return tegula.load(KERNELS / f"{name}.tile")


def settings(run: Callable[..., object], first: Keywords, others: Iterable[Keywords]) -> Settings:
    """`run` as first written, and then with each of the changes to that."""
    return {
        " ".join(f"{key}={value}" for key, value in change.items()): partial(run, **first | change)
        for change in ({}, *others)
    }


@dataclass
class Trial:
    problem: Problem
    ours: Settings  # the first is the kernel as first written
    peer: str
    peer_settings: Callable[[], Settings]  # which may need a GPU
    peer_problem: Problem | None = None  # if the peer's result is not ours

    def measure(self) -> Row:
        contenders = {OURS: self.ours}
        if len(self.ours) > 1:
            contenders[FIRST] = {"": next(iter(self.ours.values()))}
        try:
            contenders[self.peer] = self.peer_settings()
        except Exception as error:
            print(f"{self.peer} failed on the next row: {error!r:.600}", flush=True)
        row = compete(
            self.problem, contenders, checks={self.peer: self.peer_problem or self.problem}
        )
        row.peer = self.peer
        return row

    def check(self) -> None:
        """Every setting on a GPU, the peer's too; the first alone on a CPU, which is slow."""
        runs = [*self.ours.values()]
        if torch.cuda.is_available():
            for run in self.peer_settings().values():
                check(self.peer_problem or self.problem, run)
        else:
            del runs[1:]
        for run in runs:
            check(self.problem, run)


# Sets a row up, given whether to make it small.
Maker = Callable[[bool], Trial]
