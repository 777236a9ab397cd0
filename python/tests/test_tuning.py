"""Kernels that tune themselves."""

import contextlib
import io
import os
import pickle
import tempfile
import unittest
from collections.abc import Callable
from itertools import count
from unittest import mock

from libraries import LIBRARIES, needs_torch, np, torch

import tegula

SOURCE = """
    kernel void twice<int B = 64>(mut f32 y[N] at [i : B]) { y[i : B] *= 2; }
    kernel void places<int B = 64>(mut int y[N] at [i : B]) { y[i : B] = iota<B>(); }
"""
RUNS = count()


def printed(work: Callable[[], object]) -> str:
    with contextlib.redirect_stderr(io.StringIO()) as text:
        work()
    return text.getvalue()


class Tuning(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        patch = mock.patch.dict(os.environ, TEGULA_CACHE_DIR=folder.name)
        patch.start()
        self.addCleanup(patch.stop)
        self.module = tegula.compile(SOURCE, defines={"RUN": next(RUNS)})  # so nothing is known

    def test_the_first_launch_of_a_shape_searches_and_runs_once(self) -> None:
        twice = tegula.autotune(self.module.twice, {"B": [32, 128], "warps": [4]})
        for length, library in enumerate(LIBRARIES, 300):
            with self.subTest(library.name):
                y = library.send(np.ones(length, np.float32))
                text = printed(lambda y=y: twice(y))  # type: ignore[misc]
                self.assertRegex(text, r"(?s)\[1/2\] B=32 warps=4 .*tuned twice: B=\d+ warps=4")
                self.assertEqual(printed(lambda y=y: twice(y)), "")  # type: ignore[misc]
                self.assertEqual(set(library.fetch(y).tolist()), {4})
                self.assertIn(twice.choose(y), [{"B": B, "hints": {"warps": 4}} for B in (32, 128)])

    def test_a_derived_search_keeps_the_result(self) -> None:
        y = np.zeros(300, np.int32)
        self.assertIn("'y' differs", printed(lambda: tegula.autotune(self.module.places)(y)))
        np.testing.assert_array_equal(y, np.arange(300) % 64)

    def test_nearby_shapes_share_a_search(self) -> None:
        twice = tegula.autotune(self.module.twice, nearby=True, budget=0.05)
        texts = [printed(lambda n=n: twice(np.ones(n, np.float32))) for n in (300, 500, 600)]  # type: ignore[misc]
        self.assertEqual([bool(text) for text in texts], [True, False, True])

    def test_bad_searches_and_interrupts_write_nothing(self) -> None:
        y = np.ones(300, np.float32)
        with self.assertRaisesRegex(tegula.InvalidError, "no generic 'C'"):
            tegula.autotune(self.module.twice, {"C": [1]})(y)
        with self.assertRaisesRegex(TypeError, "module's kernel"):
            tegula.autotune(tegula.kernels.add)  # type: ignore[arg-type]
        interrupt = mock.patch("builtins.print", side_effect=KeyboardInterrupt)
        with self.assertRaises(KeyboardInterrupt), interrupt:
            tegula.autotune(self.module.twice)(y)
        self.assertEqual(set(y.tolist()), {1})

    @needs_torch
    def test_a_tuned_kernel_is_pickled_and_compiled(self) -> None:
        stored = pickle.dumps(tegula.autotune(self.module.places, {"B": [2]}, compare=False))
        places, y = pickle.loads(stored), torch.zeros(3, dtype=torch.int32)
        printed(lambda: torch.compile(lambda y: places(y), fullgraph=True, backend="aot_eager")(y))
        self.assertEqual(y.tolist(), [0, 1, 0])
