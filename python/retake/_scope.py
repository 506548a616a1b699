"""Which step the executing code belongs to. It follows tasks, and threads that the code starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, Literal

from ._patching import when_imported, wrap


class Scope:
    def __init__(self, id: int, kind: Literal["program", "tool", "command", "retake"]) -> None:
        self.id = id
        """The number by which the Node process knows it."""
        self.kind = kind
        self.read_count = 0


PROGRAM = Scope(0, "program")
UNOBSERVED = Scope(0, "retake")
"""Retake's own work, which no boundary intercepts."""

_current = ContextVar("retake_scope", default=PROGRAM)
current_scope = _current.get


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


def install() -> None:
    when_imported("threading", _follow_threads)
    when_imported("concurrent.futures.thread", _follow_executors)


def _bound(function: Callable[..., Any]) -> Callable[..., Any]:
    scope = current_scope()

    def in_scope(*args: Any, **kwargs: Any) -> Any:
        with entered(scope):
            return function(*args, **kwargs)

    return in_scope


def _follow_threads(threading: ModuleType) -> None:
    @wrap(threading.Thread, "start")
    def start(original: Callable[..., None], thread: Any) -> None:
        if current_scope() is not PROGRAM:
            thread.run = _bound(thread.run)
        original(thread)


def _follow_executors(module: ModuleType) -> None:
    """A pool's thread may have been started by one tool, and then be given the work of another."""

    @wrap(module.ThreadPoolExecutor, "submit")
    def submit(original: Callable[..., Any], pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(pool, _bound(function), *args, **kwargs)
