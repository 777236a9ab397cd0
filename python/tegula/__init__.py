"""Safe GPU tile kernels, run on PyTorch, CuPy, JAX and NumPy arrays without copying."""

import atexit
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tegula import _launcher, _native, kernels
from tegula._errors import (
    CheckError,
    CompileError,
    DeviceError,
    Error,
    FileError,
    InvalidError,
    OutOfMemoryError,
    UnavailableError,
)
from tegula._launcher import Kernel, TunedKernel, autotune
from tegula._native import synchronize

__version__ = _native.VERSION
__all__ = [
    "CheckError",
    "CompileError",
    "DeviceError",
    "Error",
    "FileError",
    "InvalidError",
    "Kernel",
    "Module",
    "OutOfMemoryError",
    "TunedKernel",
    "UnavailableError",
    "autotune",
    "compile",
    "get_include",
    "kernels",
    "load",
    "synchronize",
]

_Path = str | os.PathLike[str]
_Defines = Mapping[str, str | int | float]


class Module:
    """The kernels of one source, as attributes, and by name with `module["name"]`."""

    def __init__(self, members: Iterable[Kernel]) -> None:
        vars(self).update({sys.intern(kernel.name): kernel for kernel in members})

    def __getitem__(self, name: str) -> Kernel:
        kernel: Kernel = vars(self)[name]
        return kernel

    def __repr__(self) -> str:
        return f"<tegula.Module with {', '.join(vars(self)) or 'no kernels'}>"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Kernel: ...


def _open(
    source: str | None,
    name: _Path,
    defines: _Defines | None,
    include: Iterable[_Path],
    no_unsafe: bool,
) -> Module:
    definitions = [f"{key}={value}" for key, value in (defines or {}).items()]
    folders = [os.fsdecode(folder) for folder in include]
    return Module(_launcher.open_module(source, os.fsdecode(name), definitions, folders, no_unsafe))


def compile(
    source: str,
    *,
    name: str = "source",
    defines: _Defines | None = None,
    include: Iterable[_Path] = (),
    no_unsafe: bool = False,
) -> Module:
    """Checks kernel source. Each variant of a kernel is compiled at its first launch."""
    return _open(source, name, defines, include, no_unsafe)


def load(
    path: _Path,
    *,
    defines: _Defines | None = None,
    include: Iterable[_Path] = (),
    no_unsafe: bool = False,
) -> Module:
    """As `compile`, for a file."""
    return _open(None, path, defines, include, no_unsafe)


def get_include() -> str:
    """The folder that holds `tegula/tegula.h`, for a C compiler's -I."""
    return str(Path(__file__).with_name("include"))


def _use_packaged_assembler() -> None:
    """Points the library at the tileiras that the `gpu` extra installs, unless one is named."""
    for folder in sys.path:
        assembler = Path(folder, "nvidia", "cu13", "bin", "tileiras")
        if assembler.is_absolute() and os.access(assembler, os.X_OK):
            os.environ.setdefault("TEGULA_TILEIRAS", str(assembler))
            return


_use_packaged_assembler()
atexit.register(synchronize)  # so that a failed check is never lost in silence
