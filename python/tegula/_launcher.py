"""Kernels and the library's functions: what a call does, and how each is found again by name.

A launcher's origin is two texts, which pickles and exported programs store. The first is JSON that
says how its module was opened, or empty for the library. The second is its name, and for a tuned
kernel a space and the JSON of its search.
"""

import itertools
import json
import os
import sys
import weakref
from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from tegula import _interop, _native
from tegula._errors import InvalidError

_ORIGIN_VERSION = 1

_module_numbers = itertools.count()  # modules of one source have their own variables
_living: weakref.WeakValueDictionary[tuple[str, str], "Launcher"] = weakref.WeakValueDictionary()
_revived: list["Launcher"] = []  # those that only an origin asks for


class Launcher(_native.Launcher):
    """The extension module runs a plain launch by itself, and calls `__call__` for the rest."""

    def _enrol(self, module: str, name: str) -> None:
        parameters, self._generics, uses_variables = self._describe()
        self._names = tuple(name for name, _ in parameters)
        self._roles = tuple(role for _, role in parameters)
        self._has_hidden_effects = uses_variables or "written" not in self._roles
        self._origin = (module, name)
        _living.setdefault(self._origin, self)

    def _by_position(
        self, arguments: tuple[object, ...], keywords: dict[str, Any]
    ) -> tuple[object, ...]:
        """Takes the parameters that were given by name out of `keywords`."""
        for name in self._names[len(arguments) :]:
            if name not in keywords:
                count = len(self._names)
                raise TypeError(f"{self.signature} takes {count} arguments; '{name}' is missing")
            arguments = (*arguments, keywords.pop(name))
        return arguments

    def __call__(self, /, *arguments: object, **keywords: object) -> None:
        arguments = self._by_position(arguments, keywords)
        if len(arguments) > len(self._names):
            self._launch(*arguments, **keywords)  # which refuses them
        elif _interop.is_traced_by_torch(arguments):
            from tegula import _torch_operator

            _torch_operator.record(self, arguments, keywords)
        elif _interop.is_traced_by_jax(arguments):
            from tegula import jax

            jax._record(self, arguments, keywords)
        else:
            self._launch(*arguments, **keywords)

    def __reduce__(self) -> tuple[object, ...]:
        return find, self._origin


class Kernel(Launcher):
    """A kernel. Call it with its arguments, then its generics, `hints` and `grid` by keyword."""

    def explain(self, /, *arguments: object, **keywords: Any) -> str:
        """What `tegula emit --explain` says of such a launch, which does not run.

        It is for the arrays' GPU, or for sm_90 if they are on the CPU. `arch=80` names another.
        """
        arguments = self._by_position(arguments, keywords)
        architecture = 0 if "arch" in self._generics else keywords.pop("arch", 0)
        return self._explain(architecture, *arguments, **keywords)

    def __repr__(self) -> str:
        return f"<tegula.{type(self).__name__} {self.signature}>"


class TunedKernel(Kernel):
    """A kernel that finds its fastest settings at the first launch of each shape."""

    def choose(self, /, *arguments: object, **keywords: object) -> dict[str, Any]:
        """The keywords that the tuner adds to such a launch. It searches if need be."""
        settings = dict(self._choose(*self._by_position(arguments, keywords), **keywords))
        generics = {name: settings.pop(name) for name in self._generics if name in settings}
        return generics | {"hints": settings}


def _open(origin: str, name: str | None = None) -> tuple[Kernel, ...]:
    given = json.loads(origin)
    if given["version"] != _ORIGIN_VERSION:
        raise InvalidError("this kernel was stored by a later version of Tegula; upgrade")
    kernels = _native.open_module(
        Kernel,
        given["source"],
        os.fsencode(name or given["name"]),
        tuple(definition.encode() for definition in given["defines"]),
        tuple(map(os.fsencode, given["include"])),
        given["no_unsafe"],
    )
    for kernel in kernels:
        kernel._enrol(origin, kernel.name)
    return kernels


def open_module(
    source: str | None, name: str, defines: list[str], include: list[str], no_unsafe: bool
) -> tuple[Kernel, ...]:
    """With no source, `name` is its file. Messages call it so, whatever the origin says."""
    origin = {
        "version": _ORIGIN_VERSION,
        "number": next(_module_numbers),
        "name": os.path.abspath(name) if source is None else name,
        "defines": defines,
        "include": [os.path.abspath(folder) for folder in include],
        "no_unsafe": bool(no_unsafe),
        "source": source,
    }
    return _open(json.dumps(origin), name)


def _report(
    kernel: str,
    shown: bool,
    done: int,
    total: int,
    choice: str,
    seconds: float,
    error: bytes | None,
) -> None:
    """On a terminal, each candidate's line takes the place of the last."""
    if not shown:
        return
    outcome = f"{seconds * 1e6:.1f} us"
    if error:
        outcome = error.decode(errors="replace").partition("\n")[0]
    is_terminal = sys.stderr.isatty()
    start, end = ("\r\x1b[K", "" if done else "\n") if is_terminal else ("", "\n")
    line = f"tuning {kernel} [{done}/{total}]" if done else f"tuned {kernel}:"
    line = f"{line} {choice}  {outcome}"
    print(
        start + (line[:79] if done and is_terminal else line), end=end, file=sys.stderr, flush=True
    )


def _tuned(kernel: Launcher, search: Mapping[str, Any]) -> TunedKernel:
    lists = tuple((name, array("q", values).tobytes()) for name, values in search["space"].items())
    reporter = partial(_report, kernel.name, search["progress"])
    options = (search["budget"], search["compare"], search["nearby"])
    tuned = _native.attach_search(TunedKernel, kernel, lists, *options, reporter)
    tuned._enrol(kernel._origin[0], f"{kernel.name} {json.dumps(search)}")
    return tuned


def autotune(
    kernel: Kernel,
    space: Mapping[str, Iterable[int]] | None = None,
    *,
    budget: float | None = None,
    compare: bool = True,
    nearby: bool = False,
    progress: bool = True,
) -> TunedKernel:
    """The kernel, with the fastest of the generics and hints that `space` lists by name.

    With no space, the tuner derives one from the kernel. `budget` is in seconds, for each search.
    `compare` passes over a candidate whose result differs from the default's. With `nearby`, shapes
    that round up to the same powers of two share one search.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"autotune takes a module's kernel, not {type(kernel).__name__}")
    if not space and not compare:
        raise InvalidError("a derived space is always compared; list the values to turn that off")
    if budget is not None and not budget > 0:
        raise InvalidError(f"a search cannot have a budget of {budget} seconds")
    lists: dict[str, Sequence[int]] = {k: array("q", v).tolist() for k, v in (space or {}).items()}
    flags = {"compare": bool(compare), "nearby": bool(nearby), "progress": bool(progress)}
    return _tuned(kernel, {"space": lists, "budget": float(budget or 0), **flags})


def find(module: str, name: str) -> Launcher:
    """The launcher of that origin: this process's own if it has one, else one that is made anew."""
    if found := _living.get((module, name)):
        return found
    plain, _, search = name.partition(" ")
    if search:
        _revived.append(_tuned(find(module, plain), json.loads(search)))
    elif module:
        _revived.extend(_open(module))
    if found := _living.get((module, name)):
        return found
    raise InvalidError(f"the stored kernel or function '{plain}' no longer exists")


library = SimpleNamespace(**{each.name: each for each in _native.library_functions(Launcher)})
for _name, _function in vars(library).items():
    _function._enrol("", _name)
