"""The first wall: tells the run of all that is about to leave this process, so that a replay can refuse it.

An audit hook sees it before it happens. The run decides, and a refusal ends the process.
"""

from __future__ import annotations

import ipaddress
import os
import re
import socket
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import _commands, _files, _http, _native
from ._callers import is_installed, is_standard
from ._channel import channel
from ._patching import Original, when_imported, wrap
from ._scope import UNOBSERVED, current_scope

_HARMLESS_SYMBOL = re.compile(r"_?Py|pthread_|gnu_get_libc_")

_working_folder = ""
_forked_children: set[int] = set()
"""They keep this wall, so a signal to one stays inside the run."""


def install() -> None:
    global _working_folder
    _working_folder = os.getcwd() + os.sep
    listeners: dict[str, Callable[..., None]] = {
        **_files.LISTENERS,
        **_commands.LISTENERS,
        "socket.connect": _on_connect,
        "socket.bind": _on_bind,
        "socket.sendto": _on_datagram,
        "socket.sendmsg": _on_datagram,
        "socket.getaddrinfo": _on_look_up,
        "socket.gethostbyname": _on_look_up,
        "socket.gethostbyaddr": _on_reverse_look_up,
        "socket.getnameinfo": lambda address: _on_reverse_look_up(address[0]),
        "syslog.syslog": lambda *_: _attempt("socket", "syslog"),
        "os.kill": _on_signal,
        "os.killpg": lambda group, signal: _on_signal(-group, signal),
        "ctypes.dlsym": _on_foreign_function,
        "ctypes.dlsym/handle": _on_foreign_function,
        "import": _native.on_import,
        "os.putenv": _on_variable,
        "exec": _on_code,
    }

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in listeners and current_scope() is not UNOBSERVED:
            listeners[event](*args)

    sys.addaudithook(hook)
    wrap(os, "fork")(_fork)
    when_imported("signal", _watch_process_descriptors)


def _attempt(what: str, target: str) -> None:
    channel.tell("attempt", what=what, target=target)


def _describe(address: Any) -> str:
    return ":".join(map(str, address[:2])) if isinstance(address, tuple) else os.fsdecode(address)


def _on_connect(connection: socket.socket, address: Any) -> None:
    if address != channel.address and not _http.claims(connection, address):
        _attempt("udp" if connection.type == socket.SOCK_DGRAM else "socket", _describe(address))


def _on_bind(connection: socket.socket, address: Any) -> None:
    if connection.family == socket.AF_UNIX and os.fsdecode(address)[:1] not in ("", "\0"):
        _files.before_write(address)


def _on_datagram(_connection: socket.socket, address: Any) -> None:
    if address is not None:
        _attempt("udp", _describe(address))


def _address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if host in ("", "localhost") else host)
    except ValueError:
        return None


def _on_look_up(host: str | bytes | None, *_: Any) -> None:
    if _address_of(name := os.fsdecode(host or "")) is None:
        _attempt("dns", name)


def _on_reverse_look_up(host: str | bytes) -> None:
    address = _address_of(name := os.fsdecode(host))
    if address is None or not address.is_loopback:
        _attempt("dns", name)


def _on_signal(pid: int, signal: int) -> None:
    # Signal 0 only asks whether the process exists.
    if signal != 0 and pid != os.getpid() and pid not in _forked_children:
        _attempt("signal", f"{_commands.signal_name(signal)} to process {pid}")


def _fork(original: Original) -> Any:
    pid = original()
    if pid:
        _forked_children.add(pid)
    return pid


def _watch_process_descriptors(signal: ModuleType) -> None:
    def send(original: Original, *args: Any) -> None:
        _attempt("signal", "a signal through a process descriptor")
        original(*args)

    if hasattr(signal, "pidfd_send_signal"):
        wrap(signal, "pidfd_send_signal")(send)


def _on_foreign_function(_library: object, name: object) -> None:
    """Loading a library is let pass, since many packages do so as they are imported."""
    if not _HARMLESS_SYMBOL.match(str(name)):
        _attempt("addon", f"ctypes ({name})")


def _on_variable(name: bytes, value: bytes) -> None:
    """A program that loads a `.env` file sets keys which the run has not seen."""
    channel.note("variable", {"op": "variable", "name": os.fsdecode(name), "value": os.fsdecode(value)})


def _on_code(code: Any) -> None:
    """A folder that the program loads code from is no mere input, and a replay takes it as it is today."""
    global _working_folder
    file = code.co_filename
    if _working_folder and file.startswith(_working_folder) and not (is_installed(file) or is_standard(file)):
        _working_folder = ""
        channel.tell("own code")
