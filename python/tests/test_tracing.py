"""Launches as PyTorch's autograd, tracers and compilers see them."""

import io
import subprocess
import sys
import unittest
import warnings
from typing import Any

from libraries import DEVICES, needs_torch, torch

import tegula

MODULE = tegula.compile("""
    kernel void saxpy<type T, int B = 64>(mut T y[N] at [i : B], const T x[N], T alpha, int shift)
    {
        y[i : B] += alpha * x[i : B] + (T)shift;
    }

    kernel void tally<type T, bool TWICE = false>(atomic int total[1], u64 big)
    {
        atomic_add(total[0], (int)(big >> 63) * sizeof(T) * (TWICE ? 2 : 1));
    }

    atomic int launches;

    kernel void count(mut int y[1])
    {
        y[0] = atomic_add(launches, 1);
    }
""")


def launched(x: Any) -> Any:
    y = torch.ones_like(x)
    MODULE.saxpy(y, x + 1, 0.5, shift=x.shape[0], B=32, T=x.dtype, hints={"warps": 4})
    z = torch.empty_like(y)
    tegula.kernels.gated(z, x, y, "relu")
    return z * 2


def expected(x: Any) -> Any:
    return x.relu() * (1 + 0.5 * (x + 1) + x.shape[0]) * 2


@needs_torch
class Eager(unittest.TestCase):
    def test_autograd_notices_a_write_to_what_it_saved(self) -> None:
        writes: Any = (
            lambda y: MODULE.saxpy(y, torch.ones_like(y), 1, 0),
            lambda y: tegula.kernels.softmax(y, torch.ones_like(y)),
        )
        for device in DEVICES:
            for write in writes:
                y = torch.zeros(2, device=device, requires_grad=True).exp()
                write(y)
                with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
                    y.sum().backward()

    def test_reading_and_inference_mode_leave_versions_alone(self) -> None:
        x = torch.ones(2)
        with torch.inference_mode():
            y = torch.zeros(2)
            MODULE.saxpy(y, x, 1, 1)
        self.assertEqual((y.tolist(), x._version), ([2, 2], 0))

    def test_a_negated_view_is_refused(self) -> None:
        x = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
        with self.assertRaisesRegex(tegula.InvalidError, "'x' is a negated view"):
            MODULE.saxpy(torch.zeros(2), x, 1, 0)

    def test_a_default_device_changes_nothing(self) -> None:
        for device in DEVICES:
            with torch.device(device):
                x = torch.randn(3, 4)
                torch.testing.assert_close(launched(x), expected(x))


@needs_torch
class Traced(unittest.TestCase):
    def agrees(self, function: Any, *shape: int, device: str = "cpu") -> None:
        x = torch.randn(shape, device=device)
        torch.testing.assert_close(function(x), expected(x))

    def test_make_fx_records_launches(self) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx

        for mode in ("real", "fake", "symbolic"):
            for early in (False, True):
                with self.subTest(mode=mode, pre_dispatch=early):
                    graph = make_fx(launched, tracing_mode=mode, pre_dispatch=early)(
                        torch.ones(3, 4)
                    )
                    self.agrees(graph, 5 if mode == "symbolic" else 3, 4)

    def test_jit_trace_is_refused(self) -> None:
        with warnings.catch_warnings(), self.assertRaisesRegex(tegula.InvalidError, "torch.export"):
            warnings.simplefilter("ignore")  # of its deprecation
            torch.jit.trace(launched, torch.zeros(3))

    def test_compile_makes_one_graph_for_all_shapes(self) -> None:
        from torch._dynamo.testing import CompileCounterWithBackend

        for device in DEVICES:
            torch.compiler.reset()
            counter = CompileCounterWithBackend("inductor" if device == "cuda" else "aot_eager")
            compiled = torch.compile(launched, fullgraph=True, dynamic=True, backend=counter)
            for rows in (3, 7, 100):
                self.agrees(compiled, rows, 4, device=device)
            self.assertEqual(counter.frame_count, 1)

    def test_compile_keeps_writes_to_inputs_and_every_keyword(self) -> None:
        def tally(total: Any) -> None:
            MODULE.tally(total, 2**64 - 1, T="f16", TWICE=True, grid=(3, 5), hints=None)

        total = torch.ones(1, dtype=torch.int32)
        torch.compile(tally, fullgraph=True, backend="aot_eager")(total)
        self.assertEqual(total.item(), 61)

    def test_a_kernel_with_module_variables_stays_out_of_graphs(self) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx

        def second(x: Any) -> Any:
            first, last = torch.zeros_like(x), torch.zeros_like(x)
            MODULE.count(first)
            MODULE.count(last)
            return last - first

        x = torch.zeros(1, dtype=torch.int32)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the break in the graph
            self.assertEqual(torch.compile(second, backend="aot_eager")(x).item(), 1)
        with self.assertRaisesRegex(tegula.InvalidError, "cannot be traced"):
            make_fx(second)(x)

    def test_an_exported_program_runs_in_another_process(self) -> None:
        layer = type("Layer", (torch.nn.Module,), {"forward": lambda _, x: launched(x)})()
        shapes = ({0: torch.export.Dim("rows", max=1000)},)
        for strict in (True, False):
            program = torch.export.export(
                layer, (torch.ones(3, 4),), dynamic_shapes=shapes, strict=strict
            )
            self.agrees(program.module(), 9, 4)
        self.agrees(program.run_decompositions().module(), 9, 4)
        stored = io.BytesIO()
        torch.export.save(program, stored)
        script = (
            "import io, sys, torch, tegula.torch;"
            "layer = torch.export.load(io.BytesIO(sys.stdin.buffer.read())).module();"
            "sys.exit(int(layer(torch.ones(5, 4))[0, 0]))"
        )
        result = subprocess.run([sys.executable, "-c", script], input=stored.getvalue())
        self.assertEqual(result.returncode, 14)

    def test_the_operator_passes_opcheck(self) -> None:
        from torch.utils._python_dispatch import TorchDispatchMode

        calls = []

        def note(_: Any, operator: Any, types: Any, arguments: Any, keywords: Any = None) -> Any:
            if operator.namespace == "tegula":
                calls.append((operator, arguments))
            return operator(*arguments, **keywords or {})

        for device in DEVICES:
            with type("Noting", (TorchDispatchMode,), {"__torch_dispatch__": note})():
                launched(torch.randn(3, 4, device=device))
        self.assertEqual(len(calls), 2 * len(DEVICES))
        for operator, arguments in calls:
            torch.library.opcheck(operator, arguments)
