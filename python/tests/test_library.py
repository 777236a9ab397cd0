"""Each function of the kernel library gets its arguments in the right places."""

import unittest
from collections.abc import Callable
from typing import Any

from libraries import LIBRARIES, np

import tegula
from tegula import kernels

# The tests in C try the kernels themselves, so one library on the CPU and one on a GPU will do.
TRIED = [library for library in LIBRARIES if library.name in ("numpy", "torch on cuda")]
RANDOM = np.random.default_rng(1)


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def integers(*values: object) -> Any:
    return np.array(values, np.int32)


def softmax(x: Any) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


class Library(unittest.TestCase):
    def check(
        self, function: Callable[..., None], expected: Any, *inputs: Any, **keywords: Any
    ) -> None:
        """Calls the function with zeroed outputs, one for each expected array, and compares."""
        wanted = expected if isinstance(expected, tuple) else (expected,)
        for library in TRIED:

            def send(value: Any, send: Callable[[Any], Any] = library.send) -> Any:
                return send(value) if isinstance(value, np.ndarray) else value

            with self.subTest(f"{function.__name__} with {library.name}"):
                outputs = [send(np.zeros_like(array)) for array in wanted]
                function(*outputs, *map(send, inputs), **{k: send(v) for k, v in keywords.items()})
                tegula.synchronize()
                for output, array in zip(outputs, wanted, strict=True):
                    np.testing.assert_allclose(library.fetch(output), array, rtol=5e-3, atol=5e-3)

    def test_element_wise(self) -> None:
        x, y = normal(3, 50), normal(50)
        for name in ("add", "subtract", "multiply", "divide", "minimum", "maximum"):
            self.check(getattr(kernels, name), getattr(np, name)(x, y), x, y)
        self.check(kernels.activate, np.tanh(x), x, "tanh")
        self.check(kernels.gated, x / (1 + np.exp(-x)) * y, x, y)
        with self.assertRaisesRegex(tegula.InvalidError, "not an activation"):
            kernels.activate(x, y, "swish")  # type: ignore[arg-type]

    def test_rows(self) -> None:
        x, weight, bias = normal(3, 50), normal(50), normal(50)
        rms = np.sqrt((x * x).mean(-1, keepdims=True) + 0.5)
        centred = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.5)
        self.check(kernels.softmax, softmax(x), x)
        self.check(kernels.rms_norm, x / rms * weight, x, weight, epsilon=0.5)
        self.check(kernels.layer_norm, centred * weight + bias, x, weight, bias, epsilon=0.5)
        self.check(kernels.scan, x.cumsum(-1), x)

    def test_layout(self) -> None:
        x = normal(3, 50)
        self.check(kernels.transpose, x.T.copy(), x)
        self.check(kernels.embedding, x[[2, 0]], x, integers(2, 0))

    def test_sequences(self) -> None:
        x = normal(1, 1, 1, 4)
        turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(3j * np.array([1, 0.1]))
        rotated = np.concatenate([turned.real, turned.imag], -1).astype(np.float32)
        self.check(kernels.rotary, rotated, x, integers(3), theta=100)
        cache = np.zeros((2, 1, 4, 4), np.float32)
        cache[0, 0, 3] = x[0, 0, 0]
        self.check(kernels.cache_append, cache[:1], x, integers(3))
        self.check(kernels.cache_append_paged, cache, x, integers(7), integers([1, 0]))

    def test_sampling(self) -> None:
        x = normal(3, 50)
        order = np.argsort(-x).astype(np.int32)
        self.check(kernels.argmax, order[:, 0].copy(), x)
        self.check(kernels.top_k, (-np.sort(-x)[:, :4], order[:, :4].copy()), x)
        self.check(kernels.top_p, order[:, 0].copy(), x, np.full(3, 0.9, np.float32), 0.01)
