"""Marks a program's tools and other uses of the outside world, so that a replay serves them from the tape.

Outside `retake record`, `replay` and `fork`, both functions only call through.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, TypeVar, cast, overload

from . import _steps

__all__ = ["step", "tool"]

_P = ParamSpec("_P")
_R = TypeVar("_R")
_F = TypeVar("_F", bound=Callable[..., Any])


@overload
def tool(function: _F, /) -> _F: ...
@overload
def tool(name: str, /, *, replay: Literal["serve", "run"] = "serve") -> Callable[[_F], _F]: ...
def tool(target: Callable[..., Any] | str, /, *, replay: Literal["serve", "run"] = "serve") -> Any:
    """Makes each call of a function a tool step. A replay gives back its result without running it.

    The name is the function's, unless it is given as in `@tool("charge")`. It must be the one that the
    model uses. With `replay="run"` it runs again on replay, for a tool whose effects are in memory.
    """
    if isinstance(target, str):
        return functools.partial(_as_tool, target, runs_again=replay == "run")
    if not callable(target):
        raise TypeError('tool() takes a function or a name, as in @tool or @tool("charge")')
    return _as_tool(target.__name__, target, runs_again=replay == "run")


def step(name: str, function: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
    """Calls `function` as one step: any use of the outside world that is neither HTTP nor a tool.

    Await the result where the function is asynchronous. The arguments are passed on, and are not recorded.
    """
    if not isinstance(name, str) or not callable(function):
        raise TypeError('step() takes a name and a function, as in step("load", lambda: ...)')
    _reject_generator(name, function)
    call, work = _steps.Call("effect", name), functools.partial(function, *args, **kwargs)
    perform = _steps.perform_async if inspect.iscoroutinefunction(function) else _steps.perform
    return cast(_R, perform(call, work))


def _as_tool(name: str, function: Callable[..., Any], *, runs_again: bool) -> Callable[..., Any]:
    _reject_generator(name, function)
    signature = inspect.signature(function)
    wrapped_after = _steps.declare_tool(name, runs_again)

    def call_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _steps.Call:
        named = _named_arguments(signature, args, kwargs)
        return _steps.Call("tool", name, named, wrapped_after=wrapped_after)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return _steps.perform(call_of(args, kwargs), lambda: function(*args, **kwargs))

    @functools.wraps(function)
    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await _steps.perform_async(call_of(args, kwargs), lambda: function(*args, **kwargs))

    return async_wrapper if inspect.iscoroutinefunction(function) else wrapper


def _named_arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments as a model gives them: by name, and without the object that a method belongs to."""
    positional = [
        name
        for name, parameter in signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    named = {name: value for name, value in zip(positional, args, strict=False) if name not in ("self", "cls")}
    rest = args[len(positional) :]
    return {**named, **({"*": rest} if rest else {}), **kwargs}


def _reject_generator(name: str, function: Callable[..., Any]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f'"{name}" is a generator, whose body would run after its step. Return a list instead.')
