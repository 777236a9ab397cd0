from collections.abc import Callable
from typing import TypeVar

VERSION: str

class Launcher:
    @property
    def name(self) -> str: ...
    @property
    def signature(self) -> str: ...
    def _launch(self, /, *arguments: object, **keywords: object) -> None: ...
    def _choose(self, /, *arguments: object, **keywords: object) -> tuple[tuple[str, int], ...]: ...
    def _explain(self, architecture: int, /, *arguments: object, **keywords: object) -> str: ...
    def _prepare_for_xla(self, number: int, /, *arguments: object, **keywords: object) -> None: ...
    def _describe(self) -> tuple[tuple[tuple[str, str], ...], tuple[str, ...], bool]: ...

_L = TypeVar("_L", bound=Launcher)

def open_module(
    kind: type[_L],
    source: str | None,
    name: bytes,
    defines: tuple[bytes, ...],
    folders: tuple[bytes, ...],
    no_unsafe: bool,
    /,
) -> tuple[_L, ...]: ...
def library_functions(kind: type[_L], /) -> tuple[_L, ...]: ...
def attach_search(
    kind: type[_L],
    kernel: Launcher,
    lists: tuple[tuple[str, bytes], ...],
    budget: float,
    compare: bool,
    nearby: bool,
    reporter: Callable[[int, int, str, float, bytes | None], None],
    /,
) -> _L: ...
def xla_handlers() -> tuple[object, object]: ...
def synchronize() -> None: ...
