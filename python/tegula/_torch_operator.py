"""The operator by which PyTorch's tracers and compilers see a launch.

One operator serves every kernel. Its texts are the launcher's origin, and a layout that says where
each argument and keyword is among the operator's lists. All of `record` is traced by torch.compile.
"""

import numbers
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from tegula import _interop, _launcher
from tegula._errors import InvalidError

_UNSIGNED = 1 << 63

_library = torch.library.Library("tegula", "DEF")
_library.define(
    "launch(Tensor(a!)[] written, Tensor[] read, SymInt[] integers, float[] reals, "
    "str layout, str name, str module) -> ()",
    tags=(torch.Tag.pt2_compliant_tag,),
)


def _add_scalar(value: Any, integers: list[int], reals: list[float], kernel: str, name: str) -> str:
    if not isinstance(value, int | float | torch.SymInt | torch.SymFloat):
        value = _interop.number(value, kernel, name)
    if isinstance(value, float | torch.SymFloat):
        reals.append(value)
        return "real"
    if value >= _UNSIGNED:
        integers.append(value - 2 * _UNSIGNED)
        return "unsigned"
    integers.append(value + 0)  # which makes an int of a bool
    return "integer"


def _add_keyword(name: str, value: Any, integers: list[int]) -> list[str]:
    if name in ("hints", "grid") and value is None:
        return []
    if name == "hints" and isinstance(value, dict):
        integers.extend(value.values())
        return ["hint=" + hint for hint in value]
    if name == "grid" and isinstance(value, tuple):
        integers.extend(value)
        return ["grid" for _ in value]
    if isinstance(value, int | torch.SymInt | numbers.Integral):
        _add_scalar(value, integers, [], "", name)
        return ["generic=" + name]
    return ["type=" + name + "=" + _interop.element_type(value)]


def record(
    launcher: _launcher.Launcher, arguments: Sequence[Any], keywords: dict[str, Any]
) -> None:
    """Calls the operator in place of the launcher."""
    if torch.jit.is_tracing():  # its optimiser drops an operator that writes to a list
        raise InvalidError(f"torch.jit.trace cannot record {launcher.name}; use torch.export")
    if launcher._has_hidden_effects:
        if torch.compiler.is_dynamo_compiling():
            return launcher._launch(*arguments, **keywords)  # which breaks the graph
        raise InvalidError(
            f"{launcher.name} cannot be traced, as a graph shows only writes to arguments; "
            "pass its module variables as tensors"
        )
    tensors: dict[str, list[torch.Tensor]] = {"written": [], "read": []}
    integers: list[int] = []
    reals: list[float] = []
    layout = []
    module, kernel = launcher._origin
    for name, role, value in zip(launcher._names, launcher._roles, arguments, strict=True):
        if role == "scalar":
            layout.append(_add_scalar(value, integers, reals, kernel, name))
        elif value is None:
            layout.append("none")
        elif isinstance(value, torch.Tensor):
            tensors[role].append(value.detach() if value.requires_grad else value)
            layout.append(role)
        else:
            raise TypeError(f"{kernel}: a launch that PyTorch traces takes only its tensors")
    for name, value in keywords.items():
        layout += _add_keyword(name, value, integers)
    lists = (tensors["written"], tensors["read"], integers, reals)
    torch.ops.tegula.launch.default(*lists, " ".join(layout), kernel, module)
    return None


@lru_cache(maxsize=4096)
def _parse(layout: str) -> list[list[str]]:
    return [word.split("=") for word in layout.split()]


def _launch(
    written: list[torch.Tensor],
    read: list[torch.Tensor],
    integers: list[int],
    reals: list[float],
    layout: str,
    name: str,
    module: str,
) -> None:
    whole = iter(integers)
    sources = {
        "written": iter(written),
        "read": iter(read),
        "integer": whole,
        "real": iter(reals),
    }
    arguments: list[object] = []
    keywords: dict[str, Any] = {}
    for kind, *rest in _parse(layout):
        if kind in sources:
            arguments.append(next(sources[kind]))
        elif kind == "unsigned":
            arguments.append(next(whole) + 2 * _UNSIGNED)
        elif kind == "none":
            arguments.append(None)
        elif kind == "hint":
            keywords.setdefault("hints", {})[rest[0]] = next(whole)
        elif kind == "grid":
            keywords["grid"] = (*keywords.get("grid", ()), next(whole))
        else:
            keywords[rest[0]] = rest[1] if kind == "type" else next(whole)
    _launcher.find(module, name)._launch(*arguments, **keywords)


_library.impl("launch", _launch, "CompositeExplicitAutograd")
_library.impl("launch", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("tegula::launch", lambda *_: None, lib=_library)
