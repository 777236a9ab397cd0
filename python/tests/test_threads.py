"""Launching from several threads and processes."""

import multiprocessing
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from libraries import LIBRARIES, np

import tegula

MODULE = tegula.compile("kernel void bump(mut int y[N] at [i : 256]) { y[i : 256] += 1; }")
ROUNDS = 100


def bump_often(y: Any) -> None:
    for _ in range(ROUNDS):
        MODULE.bump(y)


def bump_new(size: int) -> int:
    y = np.zeros(size, np.int32)
    MODULE.bump(y)
    return int(y.sum())


class Processes(unittest.TestCase):
    def test_a_forked_child_runs_kernels_on_the_cpu(self) -> None:
        self.assertEqual(bump_new(1000), 1000)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            self.assertEqual(pool.apply_async(bump_new, (2000,)).get(timeout=60), 2000)


class Threads(unittest.TestCase):
    def test_launches_on_one_array_are_ordered(self) -> None:
        for library in LIBRARIES:
            with self.subTest(library.name), ThreadPoolExecutor(4) as pool:
                y = library.send(np.zeros(50000, np.int32))
                list(pool.map(bump_often, [y] * 4))
                self.assertEqual(set(library.fetch(y).tolist()), {4 * ROUNDS})

    def test_launches_on_views_that_overlap_are_ordered(self) -> None:
        y = np.zeros(50000, np.int32)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(bump_often, [y, y[1:], y[::-1], y[:-1]]))
        self.assertEqual(set(y[1:-1].tolist()), {4 * ROUNDS})
