"""Compiling kernels and launching them on each library's arrays."""

import copy
import pickle
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from libraries import DEVICES, LIBRARIES, cupy, needs_torch, needs_torch_gpu, np, torch

import tegula

MODULE = tegula.compile(
    """
    kernel void saxpy<type T, int B = 128>(mut T y[N] at [i : B], const T x[N], T alpha)
    {
        y[i : B] += alpha * x[i : B];
    }

    kernel void describe<type T, int K = 1, bool F = false>(mut i64 z[4], u64 big, bool flag)
    {
        z[0] = sizeof(T) * K;
        z[1] = F;
        z[2] = (i64)(big >> 60);
        z[3] = flag;
    }

    kernel void look_up(mut f32 z[N] at [i], const f32 x[M], const int indices[N])
    {
        z[i] = x[indices[i]];
    }

    kernel void count(atomic int total[1])
    {
        atomic_add(total[0], 1);
    }

    unsafe kernel void poke(f32 *p)
    {
        *p = 7;
    }
    """,
    name="kernels.tile",
)


class ProtocolOnly:
    """An array that offers nothing but DLPack, as it was before version 1.0."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack__(self, stream: int | None = None) -> object:
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self) -> object:
        return self.array.__dlpack_device__()


class Compiling(unittest.TestCase):
    def test_an_error_points_at_the_source(self) -> None:
        with self.assertRaisesRegex(tegula.CompileError, r"^bad\.tile:1:\d+: error"):
            tegula.compile("kernel void f(mut f32 z[N]) { z[0] = nothing; }", name="bad.tile")
        with self.assertRaises(tegula.CompileError):
            tegula.compile("unsafe kernel void f(f32 *p) { *p = 1; }", no_unsafe=True)
        with self.assertRaises(OSError):
            tegula.load("/no/such/file.tile")

    def test_files_take_defines_and_includes(self) -> None:
        z = np.zeros(1, np.int32)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "shared").mkdir()
            Path(folder, "shared", "twice.tile").write_text("int twice(int x) { return 2 * x; }")
            path = Path(folder, "main.tile")
            path.write_text(
                '#include "twice.tile"\nkernel void f(mut int z[1]) { z[0] = twice(V); }'
            )
            tegula.load(path, defines={"V": 21}, include=[Path(folder, "shared")])["f"](z)
        self.assertEqual(z[0], 42)

    def test_kernels_and_modules_are_copied_and_pickled(self) -> None:
        self.assertIs(copy.deepcopy(MODULE).saxpy, MODULE.saxpy)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "add.tile")
            path.write_text("kernel void f(mut f64 z[1]) { z[0] += V; }")
            stored = pickle.dumps((MODULE, tegula.load(path, defines={"V": 4}).f))
            program = (
                "import numpy, pickle, sys; module, f = pickle.load(sys.stdin.buffer);"
                "y = numpy.zeros(1); module.saxpy(y, y + 1, 3); f(y); sys.exit(int(y[0]))"
            )
            self.assertEqual(
                subprocess.run([sys.executable, "-c", program], input=stored).returncode, 7
            )

    def test_the_stored_form_of_version_1_opens(self) -> None:
        origin = (
            '{"version": 1, "number": 0, "name": "a", "defines": ["V=2"], "include": [], '
            '"no_unsafe": false, "source": "kernel void f(mut f64 z[1]) { z[0] = V; }"}'
        )
        stored = f"ctegula._launcher\nfind\n(V{origin}\nVf\ntR."
        z = np.zeros(1)
        pickle.loads(stored.encode())(z)
        self.assertEqual(z[0], 2)
        with self.assertRaisesRegex(tegula.InvalidError, "later version"):
            pickle.loads(stored.replace('"version": 1', '"version": 2').encode())

    def test_an_unsafe_kernel_says_so_in_its_name(self) -> None:
        z = np.zeros(1, np.float32)
        self.assertFalse(hasattr(MODULE, "poke"))
        MODULE.poke_unsafe(z, grid=(1,))
        self.assertEqual(z[0], 7)
        self.assertIn("f32 *p", MODULE.poke_unsafe.signature)


class Launching(unittest.TestCase):
    def test_every_library_is_used_in_place(self) -> None:
        x = np.arange(1000, dtype=np.float32)
        for library in LIBRARIES:
            with self.subTest(library.name):
                y = library.send(np.ones_like(x))
                MODULE.saxpy(y, library.send(x), 2, B=64, hints={"occupancy": 2})
                np.testing.assert_array_equal(library.fetch(y), 2 * x + 1)

    def test_a_failed_check_is_an_exception(self) -> None:
        for library in LIBRARIES:
            z, x = (library.send(np.zeros(2, np.float32)) for _ in range(2))
            indices = library.send(np.array([0, 99], np.int32))
            with self.subTest(library.name):
                with self.assertRaisesRegex(tegula.CheckError, r"^kernels\.tile:\d+:.*99"):
                    MODULE.look_up(z, x, indices)
                    tegula.synchronize()
                tegula.synchronize()

    def test_strided_and_empty_arrays(self) -> None:
        matrix = np.arange(6.0).reshape(3, 2)
        MODULE.saxpy(matrix[:, 0], matrix[::-1, 1], np.float32(10))
        MODULE.saxpy(np.zeros(0), np.zeros(0), 1)
        np.testing.assert_array_equal(matrix, [[50, 1], [32, 3], [14, 5]])

    def test_any_rank_serves_as_a_vector_and_rank_0_as_one_element(self) -> None:
        for library in LIBRARIES:
            for shape in ((), (2, 3, 4), (2, 0)):
                with self.subTest(f"{library.name} {shape}"):
                    y, x = (library.send(np.full(shape, n, np.float32)) for n in (1, 2))
                    MODULE.saxpy(y, x, 3)
                    np.testing.assert_array_equal(library.fetch(y), np.full(shape, 7))
        with self.assertRaisesRegex(tegula.InvalidError, "'x'.*copy"):
            MODULE.saxpy(np.zeros((2, 3)), np.zeros((3, 2)).T, 1)

    def test_parameters_may_be_given_by_name(self) -> None:
        y = np.zeros(2)
        MODULE.saxpy(y, y + 1, alpha=2, B=64)
        MODULE.saxpy(alpha=3, x=np.ones(2), y=y)
        np.testing.assert_array_equal(y, [5, 5])
        with self.assertRaisesRegex(TypeError, "'x' is missing"):
            MODULE.saxpy(y, alpha=2)

    def test_a_library_from_before_dlpack_1(self) -> None:
        y = np.zeros(3)
        MODULE.saxpy(ProtocolOnly(y), ProtocolOnly(np.ones(3)), 4.5)
        np.testing.assert_array_equal(y, [4.5] * 3)

    def test_generics_scalars_and_grids(self) -> None:
        z = np.zeros(4, np.int64)
        for dtype in ("f16", np.float16, np.dtype("uint16")):
            MODULE.describe(z, 2**64 - 1, np.True_, T=dtype, K=np.int64(3), F=True)
            np.testing.assert_array_equal(z, [6, 1, 15, 1])
        total = np.zeros(1, np.int32)
        MODULE.count(total, grid=(3, 5))
        self.assertEqual(total[0], 15)

    def test_refusals_name_the_parameter_and_write_nothing(self) -> None:
        y, x = np.zeros(4), np.ones(4)
        frozen = np.broadcast_to(y, 4)
        references = sys.getrefcount(y)
        cases: list[tuple[type[Exception], str, tuple[Any, ...], dict[str, Any]]] = [
            (tegula.InvalidError, "'x'", (y, x[:3], 1), {}),
            (tegula.InvalidError, "'x'", (y, x.astype(np.float32), 1), {}),
            (tegula.InvalidError, "'x'", (y, None, 1), {}),
            (tegula.InvalidError, "'x'", (y, x.astype(complex), 1), {}),
            (tegula.InvalidError, "overlaps 'x'", (y, y[::-1], 1), {}),
            (tegula.InvalidError, "read-only", (frozen, x, 1), {}),
            (tegula.InvalidError, "'C'", (y, x, 1), {"C": 1}),
            (tegula.InvalidError, "wraps", (y, x, 1), {"hints": {"wraps": 4}}),
            (TypeError, "takes 3 arguments", (y, x), {}),
            (TypeError, "not list", (y, [1.0], 1), {}),
            (TypeError, "'alpha' takes a number", (y, x, "1"), {}),
            (TypeError, "element type", (y, x, 1), {"B": 1.5}),
            (TypeError, "'grid'", (y, x, 1), {"grid": [1]}),
            (OverflowError, "", (y, x, 2**64), {}),
        ]
        for error, text, arguments, keywords in cases:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                MODULE.saxpy(*arguments, **keywords)
        del cases, arguments
        self.assertFalse(y.any())
        self.assertEqual(sys.getrefcount(y), references)

    @needs_torch
    def test_views_of_one_address_are_told_apart(self) -> None:
        for device in DEVICES:
            y, x = torch.zeros(5, device=device), torch.ones(5, device=device)
            for _ in range(2):
                MODULE.saxpy(y[:2], x[:2], 1)
                MODULE.saxpy(y[:4:2], x[:2], 10)
                MODULE.saxpy(y[:4], x[:4], 100)
                MODULE.saxpy(y[:4].view(torch.int32), x[:4].view(torch.int32), 0, T="i32")
            self.assertEqual(y.tolist(), [222, 202, 220, 200, 0])
            with self.assertRaisesRegex(tegula.InvalidError, "overlaps"):
                MODULE.saxpy(y[:2], y[:3:2], 1)

    @needs_torch
    def test_torch_types_and_parameters(self) -> None:
        y = torch.zeros(3, dtype=torch.bfloat16)
        weights = torch.nn.Parameter(torch.ones(3, dtype=torch.bfloat16))
        MODULE.saxpy(y, weights, 0.5, T=torch.bfloat16)
        self.assertEqual(y.tolist(), [0.5] * 3)


@needs_torch_gpu
class Streams(unittest.TestCase):
    def setUp(self) -> None:
        self.x = torch.zeros(1024, device="cuda")
        self.y = torch.zeros(1024, device="cuda")
        MODULE.saxpy(self.y, self.x, 1)
        torch.cuda.synchronize()

    def test_a_launch_keeps_its_place_on_the_current_stream(self) -> None:
        for wrap in (lambda tensor: tensor, *([cupy.asarray] if cupy else [])):
            x = wrap(self.x)
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(50_000_000)
                self.x.fill_(3)
                MODULE.saxpy(self.y, x, 2)
                self.assertEqual(self.y.sum().item(), 6 * 1024)
                self.x.zero_()
                self.y.zero_()
            torch.cuda.synchronize()

    def test_launches_can_be_captured(self) -> None:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(200):
                MODULE.saxpy(self.y, self.x, 1)
        self.x.fill_(1)
        graph.replay()
        self.assertEqual(self.y.sum().item(), 200 * 1024)

    def capture(self, work: Callable[[], None]) -> Any:
        """By PyTorch's own recipe."""
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            work()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return graph

    def test_a_graph_keeps_its_scratch_memory(self) -> None:
        a, b = (
            torch.ones(16, 8192, device="cuda").half(),
            torch.ones(8192, 1024, device="cuda").half(),
        )
        c, other, zeros = a.new_zeros(16, 1024), a.new_zeros(16, 1024), torch.zeros_like(a)
        graph = self.capture(lambda: tegula.kernels.gemm(c, a, b, splits=4))
        side = torch.cuda.Stream()
        for _ in range(50):
            c.zero_()
            graph.replay()
            with torch.cuda.stream(side):
                tegula.kernels.gemm(other, zeros, b, splits=4)
            self.assertTrue((c == 8192).all())
        torch.cuda.synchronize()

    def test_a_check_that_fails_in_a_replay_is_reported(self) -> None:
        indices = torch.zeros(1024, dtype=torch.int32, device="cuda")
        graph = self.capture(lambda: MODULE.look_up(self.y, self.x, indices))
        indices[5] = 9999
        graph.replay()
        with self.assertRaisesRegex(tegula.CheckError, "9999"):
            tegula.synchronize()
        indices.zero_()
        graph.replay()
        tegula.synchronize()

    def test_a_gpu_that_is_not_current(self) -> None:
        if torch.cuda.device_count() < 2:
            self.skipTest("there is only one GPU")
        y = torch.ones(9, device="cuda:1")
        MODULE.saxpy(y, y + 1, 2)
        self.assertEqual(y.tolist(), [5] * 9)

    def test_devices_cannot_be_mixed(self) -> None:
        with self.assertRaisesRegex(tegula.InvalidError, "another device"):
            MODULE.saxpy(self.y, self.x.cpu(), 1)
