"""Joins this process to a run, before any of the program's code. Python finds the file through PYTHONPATH.

Every version of Python must be able to run it, since one that is too old has to be reported.
"""

import os
import sys

_IS_SUPPORTED = sys.version_info >= (3, 10)


def _may_run_without_client(address, reason):
    """A replay has no wall in such a process, so the run decides."""
    import json
    import socket

    channel = socket.socket(socket.AF_UNIX)
    try:
        channel.connect(address)
        channel.sendall(json.dumps([{"op": "unsupported", "reason": reason}]).encode() + b"\n")
        return channel.recv(64) == b"{}\n"
    except EnvironmentError:
        return False
    finally:
        channel.close()


def _join(address, follows_tape):
    reason = "Python %d.%d" % sys.version_info[:2]
    if _IS_SUPPORTED:
        try:
            from retake._start import start

            start(address, follows_tape)
            return
        except Exception as error:
            reason += " (%r)" % error
    if not _may_run_without_client(address, reason) and follows_tape:
        os._exit(4)


def _load_the_users_own():
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        # The import that is running this file expects to find a module of its name.
        sys.modules.setdefault(__name__, own)


def _main():
    folder = os.path.dirname(os.path.abspath(__file__))
    mode, _, address = os.environ.get("RETAKE_PYTHON", "").partition(":")
    try:
        if mode == "probe":
            os._exit(42 if _IS_SUPPORTED else 1)
        if address:
            _join(address, mode == "replay")
    finally:
        sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
        # Retake set PYTHONDONTWRITEBYTECODE to this value, to keep bytecode out of its own folder.
        if os.environ.get("PYTHONDONTWRITEBYTECODE") == "retake":
            sys.dont_write_bytecode = False
    _load_the_users_own()


_main()
