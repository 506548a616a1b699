"""Joins this process to the run, and installs each boundary."""

from __future__ import annotations

import atexit
import io
import os
import sys
from typing import Any

from . import _ambient, _commands, _files, _http, _native, _reads, _scope, _wall
from ._channel import channel
from ._frameworks import langchain, openai_agents
from ._patching import Original, wrap


def start(address: str, follows_tape: bool) -> None:
    channel.open(address, follows_tape)
    environ = dict(os.environ)
    welcome = channel.greet(sys.orig_argv, environ)
    if "env" not in welcome:
        # This process is tooling such as Poetry, or a tool of an agent in another language.
        channel.is_open = False
        channel.close()
        return

    # The program, and every child of its tools, sees the environment that the user gave it.
    own, joins = welcome["env"], welcome["joins"]
    for name in environ.keys() - own.keys():
        del os.environ[name]
    os.environ.update(own)
    if not follows_tape and "PYTHONDONTWRITEBYTECODE" not in own:
        sys.dont_write_bytecode = "-B" in sys.orig_argv[: -len(sys.argv)]
    _native.checks_imports = follows_tape and not welcome["isContained"]

    _wall.install()
    _scope.install()
    _reads.install()
    _files.install()
    if welcome["hasRealFiles"]:
        _files.skip_repeated_appends()
    _native.install()
    _commands.install({name: joins.get(name, "") for name in own | joins if own.get(name) != joins.get(name)})
    _http.install()
    _ambient.install()
    _watch_stdout()
    _watch_exit()
    langchain.install()
    openai_agents.install()


def _watch_stdout() -> None:
    """Tells the run what the program prints outside its tools, which is all that a replay prints again."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    # Text then reaches the buffer from the code that printed it. The buffer is flushed no more often.
    sys.stdout.reconfigure(write_through=True)
    write = sys.stdout.buffer.write

    def noting_write(data: Any) -> int:
        written: int = write(data)
        if _scope.current_scope() is _scope.PROGRAM:
            channel.note("print", {"op": "print", "latin1": bytes(data)[:written].decode("latin1")})
        return written

    sys.stdout.buffer.write = noting_write


def _watch_exit() -> None:
    atexit.register(channel.close)

    @wrap(os, "_exit")
    def exit(original: Original, status: int) -> None:
        channel.close()
        original(status)
