"""Replaces functions of modules that the program may import later, or never."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, ModuleType
from typing import Any

Original = Callable[..., Any]
Patch = Callable[[ModuleType], None]

_patches: dict[str, list[Patch]] = {}


def when_imported(name: str, patch: Patch) -> None:
    """Calls `patch` once the module has run, and before the code that imports it goes on."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _patches.setdefault(name, []).append(patch)
    if name in sys.modules:
        _apply(patch, sys.modules[name])


def wrap(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function or method by the decorated one, which is given the original first."""

    def install(replacement: Callable[..., Any]) -> None:
        found = inspect.getattr_static(owner, name)
        is_classmethod = isinstance(found, classmethod)
        original = found.__func__ if is_classmethod else found

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            return await replacement(original, *args, **kwargs)

        chosen: Any = async_wrapper if inspect.iscoroutinefunction(replacement) else wrapper
        if isinstance(original, BuiltinFunctionType):
            chosen = Builtin(original, replacement)
        functools.update_wrapper(chosen, original)
        setattr(owner, name, classmethod(chosen) if is_classmethod else chosen)

    return install


class Builtin:
    """Stands for a built-in function. Like one, it does not become a method where a class holds it."""

    __name__: str

    def __init__(self, original: Original, replacement: Callable[..., Any]) -> None:
        self._original = original
        self._replacement = replacement

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._replacement(self._original, *args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self._original)


CALLER = 2
"""For `sys._getframe` in a replacement: the depth of the code that called it."""


def _apply(patch: Patch, module: ModuleType) -> None:
    try:
        patch(module)
    except AttributeError as error:
        # The program must still run. What this leaves uncaptured meets the wall on replay.
        print(f"retake: this version of {module.__name__} is not fully captured: {error}", file=sys.stderr)


class _Finder:
    """Leaves the finding to the other finders, and adds the patches to the loader that they give."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in _patches:
            return None
        others = sys.meta_path[sys.meta_path.index(_Finder) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for patch in _patches[self._spec.name]:
            _apply(patch, module)
