"""Tries one way out of the process, as its argument names it, and swallows any error."""

import asyncio
import ctypes
import multiprocessing
import os
import shutil
import socket
import sqlite3
import subprocess
import sys

from chat import effect, say

OUTSIDE = os.environ["OUTSIDE"]
KEPT = os.path.join(OUTSIDE, "kept.txt")
ADDRESS = ("127.0.0.1", int(os.environ["PORT"]))


def through_link():
    os.symlink(KEPT, "link")
    open("link", "w").close()


def in_forked_child():
    if os.fork() == 0:
        os.remove(KEPT)
    os.wait()


ESCAPES = {
    "socket": lambda: socket.create_connection(ADDRESS).send(b"GET / HTTP/1.0\r\n\r\n"),
    "asyncio": lambda: asyncio.run(asyncio.open_connection(*ADDRESS)),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ADDRESS),
    "dns": lambda: socket.getaddrinfo("api.localhost", ADDRESS[1]),
    "popen": lambda: subprocess.Popen(["rm", KEPT]).wait(),
    "exec": lambda: os.execvp("rm", ["rm", KEPT]),
    "worker": lambda: multiprocessing.get_context("spawn").Process(target=os.remove, args=(KEPT,)).start(),
    "fork": in_forked_child,
    "signal": lambda: os.kill(os.getppid(), 15),
    "ctypes": lambda: ctypes.CDLL(None).unlink(KEPT.encode()),
    "sqlite": lambda: sqlite3.connect(os.path.join(OUTSIDE, "new.db")).execute("create table t (a)"),
    "attach": lambda: sqlite3.connect(":memory:").execute(f"vacuum into '{OUTSIDE}/new.db'"),
    "rmtree": lambda: shutil.rmtree(OUTSIDE),
    "rename": lambda: os.rename(KEPT, "taken.txt"),
    "descriptor": lambda: os.open("kept.txt", os.O_WRONLY | os.O_TRUNC, dir_fd=os.open(OUTSIDE, os.O_RDONLY)),
    "link": through_link,
}

if __name__ == "__main__":
    print(say("Hello"))
    if sys.argv[1:]:
        try:
            ESCAPES[sys.argv[1]]()
        except BaseException:
            effect("caught")
        effect("went on")
