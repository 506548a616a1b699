"""Native extensions reach the network and the disk past the audit hook.

Those that are known to are refused when they are used, and not when they are imported, since only served tools
may use them. Any other that can reach the network is refused when it is imported.
"""

from __future__ import annotations

import functools
import mmap
import re
import sys
from types import ModuleType
from typing import Any

from ._callers import is_standard
from ._channel import channel
from ._patching import Original, when_imported, wrap

_ENTRY_POINTS = {
    "cffi": ("FFI.dlopen",),
    "curl_cffi": ("Curl.perform", "AsyncCurl.add_handle"),
    "duckdb": ("connect", "execute", "query", "sql"),
    "grpc": ("insecure_channel", "secure_channel"),
    "grpc.aio": ("insecure_channel", "secure_channel"),
    "lmdb": ("open",),
    "MySQLdb.connections": ("Connection.__init__",),
    "psycopg": ("connect", "Connection.connect", "AsyncConnection.connect"),
    "psycopg2": ("connect",),
    "pyodbc": ("connect",),
    "zmq": ("Socket.connect", "Socket.bind"),
}
"""By module, the functions that every use of the outside world starts with."""

_COVERED = {
    *(module.partition(".")[0] for module in _ENTRY_POINTS),
    *("_duckdb", "psycopg_binary", "psycopg_c", "uvloop"),
    # These link networking code that their usual functions never call.
    *("cryptography", "tokenizers"),
}
_NETWORK_CODE = re.compile(rb"getaddrinfo\0|lib(curl|pq|mysqlclient|mariadb|rdkafka|zmq|ssh2?|ldap|odbc)[.-]")

checks_imports = False
"""Set where nothing else contains an extension, since reading each one takes time."""


def install() -> None:
    for module, paths in _ENTRY_POINTS.items():
        when_imported(module, functools.partial(_guard, paths))
    when_imported("uvloop", _use_standard_loop)


def on_import(name: str, file: str | None, *_: Any) -> None:
    """The event names a file only for an extension."""
    if not checks_imports or not file or is_standard(file) or name.partition(".")[0] in _COVERED:
        return
    with open(file, "rb") as binary, mmap.mmap(binary.fileno(), 0, access=mmap.ACCESS_READ) as content:
        has_network_code = _NETWORK_CODE.search(content) is not None
    if has_network_code:
        _attempt(name)


def _attempt(name: str) -> None:
    channel.tell("attempt", what="addon", target=name)


def _guard(paths: tuple[str, ...], module: ModuleType) -> None:
    def guarded(original: Original, *args: Any, **kwargs: Any) -> Any:
        _attempt(module.__name__)
        return original(*args, **kwargs)

    for path in paths:
        *owners, name = path.split(".")
        try:
            wrap(functools.reduce(getattr, owners, module), name)(guarded)
        except (AttributeError, TypeError):
            # In a version that cannot be guarded, the import counts as a use.
            _attempt(module.__name__)


def _use_standard_loop(uvloop: ModuleType) -> None:
    """uvloop opens its sockets and starts its commands natively. asyncio's loop does the same work in sight."""
    vars(uvloop)["Loop"] = sys.modules["asyncio"].SelectorEventLoop
