"""The boundary for the clock and for randomness."""

from __future__ import annotations

import datetime
import gc
import os
import sys
import time
import zlib
from types import ModuleType
from typing import Any, TypeVar

from ._callers import Reach, site_of
from ._channel import channel
from ._patching import CALLER, Builtin, Original, when_imported, wrap
from ._reads import read
from ._scope import PROGRAM, current_scope
from ._values import encode

_T = TypeVar("_T")

_real_time = time.time


def install() -> None:
    for name in ("time", "monotonic", "perf_counter", "process_time"):
        _serve_timer(name)
        _serve_timer(f"{name}_ns")
    _serve_time_of_day()
    _serve_dates()
    wrap(os, "urandom")(_urandom)
    when_imported("random", _serve_random)
    when_imported("uuid", _serve_uuids)
    when_imported("uuid_utils.compat", _serve_uuids)
    when_imported("tempfile", _serve_temporary_names)
    when_imported("hmac", _watch_keys)


def _served(api: str, reach: Reach, fresh: _T, depth: int = CALLER) -> _T:
    """`depth` is that of the reading code, seen from the function that calls this one."""
    site = site_of(sys._getframe(depth + 1), reach)
    return fresh if site is None else read(f"{api} {site}", fresh)


def _serve_timer(name: str) -> None:
    wrap(time, name)(lambda original: _served(name, "timer", original()))


def _serve_time_of_day() -> None:
    """These functions read the clock where they are given no time."""
    localtime = time.localtime

    def from_seconds(original: Original, seconds: float | None = None, /) -> Any:
        return original(_served("now", "calendar", _real_time()) if seconds is None else seconds)

    for name in ("localtime", "gmtime", "ctime"):
        wrap(time, name)(from_seconds)

    @wrap(time, "asctime")
    def asctime(original: Original, moment: Any = None, /) -> Any:
        return original(moment or localtime(_served("now", "calendar", _real_time())))

    @wrap(time, "strftime")
    def strftime(original: Original, format: str, moment: Any = None, /) -> Any:
        return original(format, moment or localtime(_served("now", "calendar", _real_time())))


def _serve_dates() -> None:
    """Changes the classes in place. Subclasses would fail the exact type checks of pickle and of C extensions."""

    def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> datetime.datetime:
        return cls.fromtimestamp(_served("now", "calendar", _real_time(), depth=1), tz)

    def utcnow(cls: type[datetime.datetime]) -> datetime.datetime:
        seconds = _served("now", "calendar", _real_time(), depth=1)
        return cls.fromtimestamp(seconds, datetime.timezone.utc).replace(tzinfo=None)

    def today(cls: type[datetime.date]) -> datetime.date:
        return cls.fromtimestamp(_served("now", "calendar", _real_time(), depth=1))

    for cls, method in ((datetime.datetime, now), (datetime.datetime, utcnow), (datetime.date, today)):
        # A built-in class refuses assignments, but its dictionary is an ordinary one behind a read-only view.
        [attributes] = gc.get_referents(vars(cls))
        attributes[method.__name__] = classmethod(method)
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()


def _urandom(original: Original, size: int, /) -> Any:
    # The engine keeps what may be a key off the tape, and knows such a read by the start of this name.
    return _served(f"randomBytes{size}", "random", original(size))


def _serve_random(random: ModuleType) -> None:
    """Each value of the shared generator is served, since a tool that is skipped would have drawn from it too."""
    shared = random._inst
    seeded = ""
    """Part of each site once the program has given a seed, so that another seed is not served these values."""

    def getrandbits(original: Original, count: int, /) -> Any:
        return _served(f"getrandbits{count}{seeded}", "random", original(count))

    for name, replacement in (
        ("random", lambda original: _served(f"random{seeded}", "random", original())),
        ("getrandbits", getrandbits),
    ):
        wrap(random, name)(replacement)
        getattr(random, name).__module__ = "random"
        setattr(shared, name, getattr(random, name))

    @wrap(random, "seed")
    def seed_shared(original: Original, a: Any = None, *args: Any, **kwargs: Any) -> None:
        nonlocal seeded
        original(a, *args, **kwargs)
        if current_scope() is PROGRAM and site_of(sys._getframe(CALLER), "timer"):
            seeded = "" if a is None else f" seeded {zlib.crc32(repr(a).encode()):x}"

    if not isinstance(random._urandom, Builtin):
        random._urandom = os.urandom  # type: ignore[attr-defined]

    @wrap(random.Random, "seed")
    def seed(original: Original, generator: Any, a: Any = None, *args: Any, **kwargs: Any) -> None:
        if a is None and generator is not shared:
            a = _served("seed", "random", os.urandom(16).hex())
        original(generator, a, *args, **kwargs)


def _serve_uuids(module: ModuleType) -> None:
    def make(original: Original, *args: Any, **kwargs: Any) -> Any:
        fresh = original(*args, **kwargs)
        return type(fresh)(_served("randomUUID", "random", str(fresh)))

    for name in ("uuid1", "uuid4", "uuid6", "uuid7"):
        if hasattr(module, name):
            wrap(module, name)(make)


def _serve_temporary_names(tempfile: ModuleType) -> None:
    @wrap(tempfile._RandomNameSequence, "__next__")
    def next_name(original: Original, names: Any) -> Any:
        # The first use of the module draws one more name, and may lie in a tool that a replay skips.
        is_probe = sys._getframe(CALLER).f_code.co_name == "_get_default_tempdir"
        return original(names) if is_probe else _served("mkdtemp", "timer", original(names))


def _watch_keys(hmac: ModuleType) -> None:
    """Random bytes that the program signs with must not stay on the tape."""

    def note_key(original: Original, key: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(key, bytes):
            channel.note("key", {"op": "key", "key": encode(key)})
        return original(key, *args, **kwargs)

    wrap(hmac, "new")(note_key)
    wrap(hmac, "digest")(note_key)
