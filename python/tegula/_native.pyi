from collections.abc import Callable
from typing import final

VERSION: str

@final
class Kernel:
    @property
    def name(self) -> str: ...
    @property
    def signature(self) -> str: ...
    def __call__(
        self,
        *arguments: object,
        hints: dict[str, int] | None = None,
        grid: tuple[int, ...] | None = None,
        **generics: object,
    ) -> None: ...

def open_module(
    source: str | None,
    name: bytes,
    defines: tuple[bytes, ...],
    folders: tuple[bytes, ...],
    no_unsafe: bool,
    /,
) -> tuple[Kernel, ...]: ...
def synchronize() -> None: ...

# The functions of library.def, which tegula.kernels wraps.
def __getattr__(name: str) -> Callable[..., None]: ...
