"""Launches under jax.jit, on JAX's default device."""

import unittest
from typing import Any

from libraries import jax, needs_jax, np

import tegula

if jax:
    from tegula.jax import call

MODULE = tegula.compile("""
    kernel void saxpy<type T, int B = 64>(mut T y[N] at [i : B], const T x[N], T alpha)
    {
        y[i : B] += alpha * x[i : B];
    }

    kernel void look_up(mut f32 z[N] at [i], const f32 x[M], const int indices[N])
    {
        z[i] = x[indices[i]];
    }
""")


@needs_jax
class Jitted(unittest.TestCase):
    def test_an_output_starts_from_an_array_that_stays_as_it_was(self) -> None:
        def twice(y: Any, x: Any) -> Any:
            return call(MODULE.saxpy, call(MODULE.saxpy, y, x, 2), x, alpha=3, B=32) + y

        for dtype in ("float32", "bfloat16", "int32"):
            y, x = jax.numpy.ones((2, 3), dtype), jax.numpy.arange(6, dtype=dtype).reshape(2, 3)
            for function in (twice, jax.jit(twice), jax.vmap(twice)):
                np.testing.assert_array_equal(function(y, x), 2 + 5 * x)
            np.testing.assert_array_equal(y, np.ones((2, 3)))

    def test_library_functions_return_their_outputs(self) -> None:
        def best(a: Any, b: Any) -> Any:
            c = call(tegula.kernels.gemm, jax.ShapeDtypeStruct((2, 5), a.dtype), a, b, scale=2.0)
            outputs = [jax.ShapeDtypeStruct((2, 1), dtype) for dtype in (a.dtype, "int32")]
            return call(tegula.kernels.top_k, *outputs, c)

        b = np.arange(15, dtype=np.float32).reshape(3, 5)
        values, indices = jax.jit(best)(np.array([[1, 0, 0], [0, 0, -1]], np.float32), b)
        self.assertEqual((values.tolist(), indices.tolist()), ([[8], [-20]], [[4], [0]]))

    def test_a_tuned_kernel(self) -> None:
        tuned = tegula.autotune(MODULE.saxpy, {"B": [32, 128]}, progress=False)
        x = jax.numpy.ones(300)
        np.testing.assert_array_equal(jax.jit(lambda x: call(tuned, x, x, 2))(x), 3 * x)

    def test_a_failed_check_is_an_exception(self) -> None:
        x = jax.numpy.zeros(2)
        with self.assertRaisesRegex(Exception, "99"):
            call(MODULE.look_up, x, x, np.array([0, 99], np.int32)).block_until_ready()
            tegula.synchronize()

    def test_misuse_names_its_remedy(self) -> None:
        x = jax.numpy.zeros(2)
        cases = {
            r"tegula\.jax\.call": lambda x: MODULE.saxpy(x, x + 1, 2),
            "'alpha' takes a Python number": lambda x: call(MODULE.saxpy, x, x, x[0]),
            "'x' is read": lambda x: call(MODULE.saxpy, x, jax.ShapeDtypeStruct((2,), x.dtype), 1),
        }
        for text, function in cases.items():
            with self.subTest(text), self.assertRaisesRegex(TypeError, text):
                jax.jit(function)(x)
        with self.assertRaisesRegex(Exception, "'x'"):
            call(MODULE.saxpy, x, jax.numpy.zeros(3), 1).block_until_ready()
