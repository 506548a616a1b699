"""Values that differ between runs. A recording notes each one, and a replay takes them from the tape."""

from __future__ import annotations

import os
import sys
import zlib
from collections import Counter, deque
from contextvars import ContextVar
from types import FrameType, ModuleType
from typing import Any, TypeVar, cast

from ._callers import module_of, site_of
from ._channel import channel
from ._patching import Original, when_imported, wrap
from ._scope import UNOBSERVED, Scope, current_scope
from ._values import decode, encode

_T = TypeVar("_T")

_MAX_READS_IN_TOOL = 1000
"""What a tool reads is needed only by a fork whose cut lies inside it."""

_upcoming: dict[tuple[int, str], deque[Any] | None] = {}
"""By scope and site, values that were fetched ahead. `None` once the tape has no more."""
_process = ""
"""Tells the sites of a forked child from those of its parent and siblings."""
_fork_count = 0
_job = ContextVar("retake_job", default="")
"""Tells apart the sites of a thread pool's jobs, which reach them in another order in each run."""
_job_counts: Counter[tuple[int, str]] = Counter()


def read(site: str, fresh: _T) -> _T:
    """The next value that the tape has for `site`, or else `fresh`."""
    scope = current_scope()
    scope.read_count += 1
    if scope is UNOBSERVED or (scope.kind == "tool" and scope.read_count > _MAX_READS_IN_TOOL):
        return fresh
    topic, site = site, _qualified(site)
    with channel.lock:
        upcoming = _fetch(scope, site)
        # A value that may be a key is not on the tape.
        served = upcoming.popleft() if upcoming else None
        stored = encode(fresh) if served is None else served
        channel.note(topic, {"op": "read", "scope": scope.id, "site": site, "value": stored})
    return fresh if served is None else cast(_T, decode(served))


def is_on_tape(site: str) -> bool:
    with channel.lock:
        return bool(_fetch(current_scope(), _qualified(site)))


def _qualified(site: str) -> str:
    return site + _job.get() + _process


def _fetch(scope: Scope, site: str) -> deque[Any] | None:
    if not channel.follows_tape:
        return None
    key = (scope.id, site)
    if key not in _upcoming or _upcoming[key] == deque():
        _upcoming[key] = deque(channel.request("upcoming", site=site)["values"]) or None
    return _upcoming[key]


def install() -> None:
    def count_fork() -> None:
        global _fork_count
        _fork_count += 1

    def name_child() -> None:
        global _process
        _process += f" in fork {_fork_count}"

    os.register_at_fork(before=count_fork, after_in_child=name_child)
    when_imported("concurrent.futures.thread", _name_jobs)


def _name_jobs(module: ModuleType) -> None:
    """Only the program's own jobs are named. A package may submit others in each run."""

    @wrap(module.ThreadPoolExecutor, "submit")
    def submit(original: Original, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame: FrameType | None = sys._getframe()
        while frame and module_of(frame).startswith(("retake.", "concurrent.futures.")):
            frame = frame.f_back
        submitter = site_of(frame, "timer")
        if submitter is None:
            return original(pool, function, *args, **kwargs)
        key = (current_scope().id, submitter + _job.get())
        _job_counts[key] += 1
        name = f" in job {_job_counts[key]} of {zlib.crc32(key[1].encode()):x}"

        def named() -> Any:
            token = _job.set(name)
            try:
                return function(*args, **kwargs)
            finally:
                _job.reset(token)

        return original(pool, named)
