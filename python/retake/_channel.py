"""The private channel to the Node process that holds the run. `src/launch/python/messages.ts` lists its messages.

Each line is a JSON list of messages, and is answered by one line: the reply to the last of them. A request has a
connection to itself until it is answered, so threads, tasks and signal handlers never wait for each other's.
"""

from __future__ import annotations

import _socket
import json
import os
import sys
import threading
from collections import Counter
from os import _exit
from typing import Any

from ._scope import current_scope

Message = dict[str, Any]

_EXIT_REFUSED = 4
_PROMPT_NOTES = 64
"""This many notes on a topic are sent at once. Those of a hot loop then go in batches."""
_BATCH = 1000


class Channel:
    def __init__(self) -> None:
        self.address = ""
        self.is_open = False
        self.follows_tape = False
        self._reset()

    def open(self, address: str, follows_tape: bool) -> None:
        self.address = address
        self.follows_tape = follows_tape
        self.is_open = True
        os.register_at_fork(after_in_child=self._reset)

    def close(self) -> None:
        """Sends what is left. Code that runs still later opens another connection."""
        self.flush()
        while self._idle:
            self._idle.pop().close()

    def _reset(self) -> None:
        self.lock = threading.RLock()
        """Held while notes are on their way, so that no request overtakes them."""
        self._idle: list[_socket.socket] = []
        self._notes: list[Message] = []
        self._counts: Counter[str] = Counter()

    def note(self, topic: str, message: Message) -> None:
        """Sends a message that needs no reply, at the latest before the next request."""
        with self.lock:
            self._notes.append(message)
            self._counts[topic] += 1
            if self._counts[topic] <= _PROMPT_NOTES or len(self._notes) >= _BATCH:
                self.flush()

    def flush(self) -> None:
        with self.lock:
            notes, self._notes = self._notes, []
            if notes:
                self._exchange(notes)

    def request(self, op: str, **fields: Any) -> Message:
        """The reply is empty once a recording has lost its channel. The program then goes on unrecorded."""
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
            connection = self._send(messages)
            reply = bytearray()
            while _is_partial(reply, connection.recv(1 << 16)):
                pass
            return self._finish(connection, reply)
        except (ConnectionError, FileNotFoundError):
            return self._lost()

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
