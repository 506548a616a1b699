"""The boundary for commands.

One that the program runs to its end outside a tool is a step. Any other outside a tool meets the wall, and where
it may start, it joins the run. One that a tool starts is part of that tool, and gets the user's own environment.
"""

from __future__ import annotations

import _posixsubprocess
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any

from ._callers import module_of
from ._channel import Message, channel
from ._patching import Original, when_imported, wrap
from ._scope import PROGRAM, UNOBSERVED, Scope, current_scope, entered
from ._values import decode, encode

_ASKS_ABOUT_SYSTEM = {"platform", "ctypes.util", "uuid", "distro", "distro.distro"}
"""These modules run commands such as `uname`, which change nothing."""
_STDOUT = 1
_LAST_OUTPUT_SECONDS = 0.3
"""A pipe that is still open this long after the exit is held by a process that the command left behind."""

_joining_variables: dict[str, str] = {}


def install(joining_variables: dict[str, str]) -> None:
    """A child that is given `joining_variables` joins the run."""
    _joining_variables.update(joining_variables)
    wrap(subprocess, "run")(_run)
    wrap(subprocess, "call")(_call)
    wrap(os, "system")(_system)
    wrap(subprocess.Popen, "__init__")(_popen)
    execve = os.execve
    wrap(os, "execv")(lambda _, path, argv: execve(path, argv, _joined(None) or os.environ))
    wrap(os, "execve")(lambda _, path, argv, env: execve(path, argv, _joined(env) or env))
    wrap(_posixsubprocess, "fork_exec")(_fork_exec)
    when_imported("multiprocessing.util", _join_workers)


def _before_start(executable: Any, *_: Any) -> None:
    if current_scope().kind != "command" and not _asks_about_system():
        name = os.path.basename(str(executable) if isinstance(executable, int) else os.fsdecode(executable))
        channel.tell("attempt", what="process", target=name)


LISTENERS: dict[str, Callable[..., None]] = {
    "subprocess.Popen": _before_start,
    "os.exec": _before_start,
    "os.posix_spawn": _before_start,
    "os.system": lambda _line: _before_start("sh"),
}


def _asks_about_system() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and module_of(frame).partition(".")[0] in ("retake", "subprocess"):
        frame = frame.f_back
    return frame is not None and module_of(frame) in _ASKS_ABOUT_SYSTEM


def _joined(env: Mapping[str, str] | None) -> Mapping[str, str] | None:
    """A child that is given a clean environment, as an MCP server is, gets just that."""
    is_inherited = env is None or os.environ.keys() <= env.keys()
    if current_scope() is not PROGRAM or not is_inherited or not channel.is_open:
        return env
    return {**(os.environ if env is None else env), **_joining_variables}


def _popen(original: Original, *args: Any, **options: Any) -> None:
    if (env := _joined(options.get("env"))) is not None:
        options["env"] = env
    original(*args, **options)


def _fork_exec(original: Original, argv: Any, executables: Any, *args: Any) -> Any:
    """Pools of workers start their interpreters through this, which raises no audit event."""
    _before_start(executables[0])
    return original(argv, executables, *args)


def _join_workers(util: ModuleType) -> None:
    """A worker of `multiprocessing` can only inherit its environment."""

    @wrap(util, "spawnv_passfds")
    def spawn(original: Original, *args: Any) -> Any:
        added = _joining_variables if current_scope() is PROGRAM else {}
        _put_variables(added)
        try:
            return original(*args)
        finally:
            _put_variables({name: os.environ.get(name) for name in added})


def _put_variables(variables: Mapping[str, str | None]) -> None:
    """Changes what children inherit, and leaves `os.environ` as it is."""
    with entered(UNOBSERVED):
        for name, value in variables.items():
            if value is None:
                os.unsetenv(name)
            else:
                os.putenv(name, value)


def _is_step(options: dict[str, Any]) -> bool:
    """A command that is given descriptors of the program reads and writes what no step could hold."""
    plain = (None, subprocess.PIPE, subprocess.DEVNULL, subprocess.STDOUT, sys.stdin, sys.stdout, sys.stderr)
    has_plain_streams = all(options.get(name) in plain for name in ("stdin", "stdout", "stderr"))
    is_outside_tools = current_scope() is PROGRAM and channel.is_open
    return is_outside_tools and has_plain_streams and not options.get("pass_fds") and not _asks_about_system()


def _call(original: Original, *args: Any, **options: Any) -> Any:
    return subprocess.run(*args, **options).returncode if _is_step(options) else original(*args, **options)


def _system(original: Original, command: Any) -> Any:
    if not _is_step({}):
        return original(command)
    code = subprocess.run(command, shell=True).returncode
    return code << 8 if code >= 0 else -code


def _run(original: Original, *args: Any, check: bool = False, **options: Any) -> Any:
    if len(args) != 1 or not _is_step(options):
        return original(*args, check=check, **options)
    command = _Command(args[0], options)
    reply = channel.request("command", **command.fields())
    result = command.served(reply) if "outcome" in reply else command.run(original, reply)
    if check:
        result.check_returncode()
    return result


class _Command:
    """One call of `subprocess.run`."""

    def __init__(self, args: Any, options: dict[str, Any]) -> None:
        self._args = args
        self._options = options

    def fields(self) -> Message:
        options = self._options
        is_one_word = isinstance(self._args, str | bytes | os.PathLike)
        words = [os.fsdecode(word) for word in ([self._args] if is_one_word else self._args)]
        env = os.environ if options.get("env") is None else options["env"]
        return {
            "words": ["/bin/sh", "-c", *words] if options.get("shell") else words,
            "cwd": os.path.abspath(os.fsdecode(options.get("cwd") or ".")),
            "env": {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()},
            "input": encode(options.get("input")),
        }

    def run(self, original: Original, reply: Message) -> Any:
        """An empty reply means that the command is no step after all."""
        if "run" not in reply:
            return original(self._args, **self._options)
        options = {**self._options, "env": reply["env"]}
        printed = bytearray()

        def end(outcome: str, value: Any, stdout: Any = None, stderr: Any = None) -> None:
            output = [encode(_as_bytes(stdout) or bytes(printed)), encode(_as_bytes(stderr))]
            channel.request("command end", step=reply["run"], outcome=outcome, value=value, output=output)

        try:
            with entered(Scope(reply["run"], "command")), self._copying_stdout(options, printed):
                result = original(self._args, **options)
        except subprocess.TimeoutExpired as error:
            end("ok", {"code": None, "signal": "SIGKILL", "error": "ETIMEDOUT"}, error.stdout, error.stderr)
            raise
        except Exception as error:
            end("error", encode(error))
            raise
        code = result.returncode
        status = {"code": code, "signal": None} if code >= 0 else {"code": None, "signal": signal_name(-code)}
        end("ok", status, result.stdout, result.stderr)
        return result

    def served(self, reply: Message) -> subprocess.CompletedProcess[Any]:
        status = decode(reply["value"])
        if reply["outcome"] != "ok":
            raise status
        stdout, stderr = decode(reply["output"])
        if self._prints:
            _write_to_stdout(stdout)
        if status.get("error") == "ETIMEDOUT":
            timeout = self._options.get("timeout", 0)
            raise subprocess.TimeoutExpired(self._args, timeout, stdout or None, stderr or None)
        name = status["signal"]
        code = status["code"] if name is None else -int(getattr(signal, name, name))
        return subprocess.CompletedProcess(
            self._args, code, self._captured("stdout", stdout), self._captured("stderr", stderr)
        )

    @property
    def _prints(self) -> bool:
        return not self._options.get("capture_output") and self._options.get("stdout") in (None, sys.stdout)

    def _captured(self, stream: str, output: bytes) -> str | bytes | None:
        options = self._options
        if not options.get("capture_output") and options.get(stream) != subprocess.PIPE:
            return None
        is_text = any(options.get(name) for name in ("text", "universal_newlines", "encoding", "errors"))
        return output.decode(errors="surrogateescape") if is_text else output

    @contextmanager
    def _copying_stdout(self, options: dict[str, Any], copy: bytearray) -> Iterator[None]:
        """What the command prints still appears as it is written. A terminal is left alone."""
        if not self._prints or os.isatty(_STDOUT):
            yield
            return
        reader, options["stdout"] = os.pipe()

        def relay() -> None:
            with open(reader, "rb", buffering=0) as pipe:
                while chunk := pipe.read(1 << 16):
                    copy.extend(chunk)
                    _write_to_stdout(chunk)

        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        try:
            yield
        finally:
            os.close(options["stdout"])
            thread.join(_LAST_OUTPUT_SECONDS)


def _write_to_stdout(output: bytes) -> None:
    with open(_STDOUT, "wb", closefd=False) as stdout:
        stdout.write(output)


def _as_bytes(output: str | bytes | None) -> bytes:
    return output.encode(errors="surrogateescape") if isinstance(output, str) else output or b""


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), str(number))
