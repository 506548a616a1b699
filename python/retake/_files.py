"""Tells the run of each change to a file before it is made. The run records it, or refuses it."""

from __future__ import annotations

import builtins
import fcntl
import io
import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from ._channel import channel
from ._patching import Original, when_imported, wrap
from ._scope import UNOBSERVED, entered

Kind = Literal["write", "append", "remove"]

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NO_FILE = re.compile(r"/dev/(null|zero|tty|ptmx|stdout|stderr|fd/\d+)$")


def before_write(file: Any, kind: Kind = "write", folder: int | None = None, *, follows: bool = True) -> None:
    """`file` is a path, perhaps from the descriptor `folder`. With `follows`, a link's target is what changes."""
    path = _absolute(file, folder)
    if _NO_FILE.match(path) or "__pycache__" in path.split(os.sep):
        return
    parent, name = os.path.split(path.rstrip(os.sep))
    real = os.path.realpath(path) if follows else os.path.join(os.path.realpath(parent), name)
    channel.tell("write", path=os.path.normpath(real), kind=kind)


def _absolute(file: Any, folder: int | None) -> str:
    if isinstance(file, int):
        return _path_of(file)
    path = os.fsdecode(file)
    if os.path.isabs(path):
        return path
    return os.path.join(os.getcwd() if folder is None or folder < 0 else _path_of(folder), path)


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _on_open(file: Any, _mode: str | None, flags: int, folder: int | None = None) -> None:
    # A descriptor was seen when it was opened.
    if flags & _WRITES and not isinstance(file, int):
        before_write(file, "append" if flags & os.O_APPEND else "write", folder)


def _on_mkdir(path: Any, _mode: int, folder: int) -> None:
    if not os.path.lexists(_absolute(path, folder)):
        before_write(path, "write", folder)


def _on_remove(path: Any, folder: int) -> None:
    before_write(path, "remove", folder, follows=False)


def _on_rename(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    _on_remove(source, source_folder)
    before_write(target, "write", target_folder, follows=False)


def _on_link(source: Any, target: Any, source_folder: int, target_folder: int) -> None:
    # A write through the new name would change the old file.
    before_write(source, "append", source_folder)
    before_write(target, "write", target_folder, follows=False)


def _on_metadata(file: Any, *rest: Any) -> None:
    before_write(file, "write", rest[-1])


def _on_database(location: Any) -> None:
    """SQLite writes past the audit hook, so opening a file counts as a write. Its bytes are not compared."""
    path = os.fsdecode(location)
    if path.startswith("file:"):
        uri = urlsplit(path)
        if re.search(r"\bmode=(ro|memory)\b", uri.query):
            return
        path = unquote(uri.path)
    if path not in ("", ":memory:"):
        before_write(path, "append")


LISTENERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.mkdir": _on_mkdir,
    "os.remove": _on_remove,
    "os.rmdir": _on_remove,
    "os.rename": _on_rename,
    "os.link": _on_link,
    "os.symlink": lambda _target, path, folder: before_write(path, "write", folder, follows=False),
    "os.chmod": _on_metadata,
    "os.chown": _on_metadata,
    "os.utime": _on_metadata,
    **dict.fromkeys(
        ("os.truncate", "os.chflags", "os.setxattr", "os.removexattr"), lambda file, *_: before_write(file)
    ),
    "sqlite3.connect": _on_database,
}


def install() -> None:
    """Covers the writes that raise no audit event, or one that leaves out the folder."""
    _wrap_in_os("open", _open)
    for name in ("mkfifo", "mknod"):
        _wrap_in_os(name, _creates)
    for module in ("dbm.gnu", "dbm.ndbm"):
        when_imported(module, lambda dbm: wrap(dbm, "open")(_opens_database))
    when_imported("readline", _watch_history)
    when_imported("sqlite3.dbapi2", _watch_attached_databases)


def skip_repeated_appends() -> None:
    """A run on the real files drops what it appends before its cut, since those files already hold it."""
    wrap(builtins, "open")(_open_without_repeating)
    wrap(io, "open")(_open_without_repeating)


def _open_without_repeating(original: Original, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    def is_repeated() -> bool:
        return bool(channel.request("append", path=path)["isRepeated"])

    path = os.path.realpath(os.fsdecode(file)) if "a" in mode and not isinstance(file, int) else ""
    if not os.path.isfile(path) or not is_repeated():
        return original(file, mode, *args, **kwargs)
    with entered(UNOBSERVED):
        opened = original(file, mode, *args, **kwargs)

    def write(data: Any) -> Any:
        if is_repeated():
            return len(data)
        before_write(path, "append")
        return real_write(data)

    real_write, opened.write = opened.write, write
    return opened


def _wrap_in_os(name: str, replacement: Callable[..., Any]) -> None:
    takes_folder = getattr(os, name) in os.supports_dir_fd
    wrap(os, name)(replacement)
    if takes_folder:
        os.supports_dir_fd.add(getattr(os, name))


def _open(original: Original, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> Any:
    if dir_fd is None:
        return original(path, flags, mode)
    _on_open(path, None, flags, dir_fd)
    with entered(UNOBSERVED):
        return original(path, flags, mode, dir_fd=dir_fd)


def _creates(original: Original, path: Any, *args: Any, **kwargs: Any) -> Any:
    before_write(path, "write", kwargs.get("dir_fd"))
    return original(path, *args, **kwargs)


def _opens_database(original: Original, path: Any, flag: str = "r", *args: Any) -> Any:
    if not flag.startswith("r"):
        before_write(path, "append")
    return original(path, flag, *args)


def _watch_history(readline: ModuleType) -> None:
    def save(original: Original, *args: Any) -> None:
        # A history is the user's own, and no output of the program.
        if not channel.follows_tape:
            original(*args)

    for name in ("write_history_file", "append_history_file"):
        if hasattr(readline, name):
            wrap(readline, name)(save)


def _watch_attached_databases(sqlite: ModuleType) -> None:
    """`ATTACH` and `VACUUM INTO` open further files."""

    def authorize(action: int, location: str | None, *_: Any) -> Any:
        if action == sqlite.SQLITE_ATTACH:
            # SQLite does not tell a location that is given as a parameter, so it may be anywhere.
            _on_database("/?" if location is None else location)
        return sqlite.SQLITE_OK

    @wrap(sqlite, "connect")
    def connect(original: Original, *args: Any, **kwargs: Any) -> Any:
        connection = original(*args, **kwargs)
        if channel.follows_tape:
            connection.set_authorizer(authorize)
        return connection
