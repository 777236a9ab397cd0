"""The array libraries that are installed, behind one face, on each device that they have."""

import importlib
import importlib.util
import os
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def optional(name: str) -> Any:
    """The module, or None if it is not installed."""
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


np: Any = importlib.import_module("numpy")
torch = optional("torch")
HAS_GPU = os.path.exists("/dev/nvidiactl") and os.environ.get("TEGULA_BACKEND") != "cpu"
cupy = optional("cupy") if HAS_GPU else None
jax = optional("jax")
DEVICES = ["cpu", "cuda"] if HAS_GPU else ["cpu"]  # PyTorch's
needs_jax = unittest.skipUnless(jax, "JAX is not installed")
needs_transformers = unittest.skipUnless(
    torch and importlib.util.find_spec("transformers"), "PyTorch or Transformers is not installed"
)
needs_torch = unittest.skipUnless(torch, "PyTorch is not installed")
needs_torch_gpu = unittest.skipUnless(torch and HAS_GPU, "there is no PyTorch with a GPU")


@dataclass
class Library:
    """Moves NumPy arrays to and from one library's device."""

    name: str
    send: Callable[[Any], Any]
    fetch: Callable[[Any], Any]


def on_torch(device: str) -> Library:
    return Library(
        f"torch on {device}",
        lambda array: torch.tensor(array, device=device),
        lambda tensor: tensor.cpu().numpy(),
    )


LIBRARIES = [Library("numpy", np.array, np.asarray)]
if torch:
    LIBRARIES += [on_torch(device) for device in DEVICES]
if cupy:
    LIBRARIES.append(Library("cupy", cupy.array, cupy.asnumpy))
if jax:
    LIBRARIES.append(Library("jax", jax.numpy.array, np.asarray))
