"""The private channel to the Node process that holds the run. `src/launch/python/messages.ts` lists its messages.

Each line is a JSON list of messages, and is answered by one line: the reply to the last of them. A request has a
connection to itself until it is answered, so threads, tasks and signal handlers never wait for each other's.

Node cannot answer while it waits for a synchronous command, which may in turn wait for this process. In a recording
it says so in a file, and all that needs no reply is then kept for later.
"""

from __future__ import annotations

import _socket
import json
import os
import sys
import threading
from collections import Counter
from contextlib import suppress
from os import _exit
from select import POLLIN, poll
from typing import Any

from ._scope import current_scope
from ._welcome import welcome_from

Message = dict[str, Any]

_EXIT_REFUSED = 4
_PROMPT_NOTES = 64
"""This many notes on a topic are sent at once. Those of a hot loop then go in batches."""
_BATCH = 1000
_BLOCKED_CHECK_MS = 50


class Channel:
    def __init__(self) -> None:
        self.address = ""
        self.is_open = False
        self.follows_tape = False
        self._has_asked = False
        self._reset()

    def open(self, address: str, follows_tape: bool) -> None:
        self.address = address
        self.follows_tape = follows_tape
        self.is_open = True
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self.lock = threading.RLock()
        """Held while notes are on their way, so that no request overtakes them."""
        self._idle: list[_socket.socket] = []
        self._notes: list[Message] = []
        self._counts: Counter[str] = Counter()
        self._unanswered: list[_socket.socket] = []
        """The connection of notes that were sent just before Node was blocked."""

    def close(self) -> None:
        """Sends what is left. Code that runs still later opens another connection."""
        # A process that made no step does not wait for a blocked Node, since a script may wait for its exit.
        self.flush(waits=self._has_asked)
        with self.lock, suppress(ConnectionError, FileNotFoundError):
            if self._notes:
                notes, self._notes = self._notes, []
                self._idle.append(self._send(notes))
        for connections in (self._idle, self._unanswered):
            while connections:
                connections.pop().close()

    def greet(self, argv: list[str], env: dict[str, str]) -> Message:
        """Node's welcome, or else the one that it has left for the time that it is blocked."""
        hello = {"op": "hello", "scope": 0, "argv": argv, "env": env}
        try:
            connection = self._send([hello])
            while not self._awaits_reply(connection):
                if (left := self._left_by_node()) is not None:
                    self._unanswered.append(connection)
                    return welcome_from(left, argv, env)
            return self._receive(connection)
        except (ConnectionError, FileNotFoundError):
            return self._lost()

    def tell(self, op: str, **fields: Any) -> None:
        """Like `request`, for a message that only a replay can refuse."""
        if self.follows_tape:
            self.request(op, **fields)
            return
        with self.lock:
            self._notes.append({"op": op, "scope": current_scope().id, **fields})
            self.flush(waits=False)

    def note(self, topic: str, message: Message) -> None:
        """Sends a message that needs no reply, at the latest before the next request."""
        with self.lock:
            self._notes.append(message)
            self._counts[topic] += 1
            if self._counts[topic] <= _PROMPT_NOTES or len(self._notes) >= _BATCH:
                self.flush(waits=False)

    def flush(self, *, waits: bool = True) -> None:
        """Without `waits`, the notes are kept if Node is blocked."""
        with self.lock:
            try:
                while self.is_open and (self._unanswered or self._notes):
                    if not waits and self._is_node_blocked():
                        return
                    if self._unanswered:
                        connection = self._unanswered.pop()
                    else:
                        notes, self._notes = self._notes, []
                        connection = self._send(notes)
                    if waits or self._awaits_reply(connection):
                        self._receive(connection)
                    else:
                        self._unanswered.append(connection)
            except (ConnectionError, FileNotFoundError):
                self._lost()
            if not self.is_open:
                self._notes.clear()

    def _awaits_reply(self, connection: _socket.socket) -> bool:
        """Waits for a reply to begin. False if Node is blocked first."""
        if self.follows_tape:
            return True
        replies = poll()
        replies.register(connection, POLLIN)
        while not replies.poll(_BLOCKED_CHECK_MS):
            if self._is_node_blocked():
                return False
        return True

    def _is_node_blocked(self) -> bool:
        return not self.follows_tape and os.access(f"{self.address}.blocked", os.F_OK)

    def _left_by_node(self) -> Message | None:
        try:
            with open(f"{self.address}.blocked", "rb") as file:
                left: Message = json.load(file)
        except (FileNotFoundError, ValueError):
            # Node is free again, or is still writing the file.
            return None
        return left

    def request(self, op: str, **fields: Any) -> Message:
        """The reply is empty once a recording has lost its channel. The program then goes on unrecorded."""
        self._has_asked = True
        self.flush()
        return self._exchange([{"op": op, "scope": current_scope().id, **fields}])

    async def request_async(self, op: str, **fields: Any) -> Message:
        """Like `request`, for a reply that may have to wait for what other tasks do."""
        asyncio = sys.modules.get("asyncio")
        loop = asyncio and asyncio._get_running_loop()
        if not loop or not self.follows_tape:
            return self.request(op, **fields)
        self.flush()
        try:
            connection = self._send([{"op": op, "scope": current_scope().id, **fields}])
            connection.setblocking(False)
            reply = bytearray()
            try:
                while _is_partial(reply, await loop.sock_recv(connection, 1 << 16)):
                    pass
            except BaseException:
                connection.close()
                raise
            return self._finish(connection, reply)
        except ConnectionError:
            return self._lost()

    def _exchange(self, messages: list[Message]) -> Message:
        if not self.is_open:
            return {}
        try:
            return self._receive(self._send(messages))
        except (ConnectionError, FileNotFoundError):
            return self._lost()

    def _receive(self, connection: _socket.socket) -> Message:
        reply = bytearray()
        while _is_partial(reply, connection.recv(1 << 16)):
            pass
        return self._finish(connection, reply)

    def _send(self, messages: list[Message]) -> _socket.socket:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _socket.socket(_socket.AF_UNIX)
            connection.setblocking(True)
            connection.connect(self.address)
        connection.sendall(json.dumps(messages).encode() + b"\n")
        return connection

    def _finish(self, connection: _socket.socket, line: bytearray) -> Message:
        reply: Message = json.loads(line)
        if reply.get("isRefused"):
            # No exception is raised, since the program could catch it and go on.
            _exit(_EXIT_REFUSED)
        connection.setblocking(True)
        self._idle.append(connection)
        return reply

    def _lost(self) -> Message:
        self.is_open = False
        if self.follows_tape:
            _exit(_EXIT_REFUSED)
        return {}


def _is_partial(reply: bytearray, received: bytes) -> bool:
    if not received:
        raise ConnectionResetError
    reply += received
    return not reply.endswith(b"\n")


channel = Channel()
