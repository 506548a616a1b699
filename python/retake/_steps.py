"""Makes a call a step. The Node process either serves its result, or has it run here and is told how it ended."""

from __future__ import annotations

import inspect
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from ._channel import Message, channel
from ._reads import is_on_tape, read
from ._scope import Scope, entered
from ._values import decode, encode, encode_arguments, modules_of_tools

_CANCEL_GRACE_SECONDS = 10


@dataclass
class Call:
    kind: Literal["tool", "effect"]
    name: str
    args: Any = None
    call_id: str | None = None
    via: str | None = None
    """The adapter that intercepted it."""
    wrapped_after: int | None = None
    runs_again: bool = False
    restore: Callable[[Any], Any] = lambda value: value
    """Adapts a served result, which may be the bare value that a fork or a policy supplied."""
    failure_in: Callable[[Any], str | None] = lambda _: None
    """The error that a result reports. The step then counts as failed, and the program still gets the result."""

    def fields(self) -> Message:
        fields = {
            "kind": self.kind,
            "name": self.name,
            "callId": self.call_id,
            "via": self.via,
            "wrappedAfter": self.wrapped_after,
            "replay": "run" if self.runs_again else None,
        }
        given = {name: value for name, value in fields.items() if value is not None}
        return {"call": given, "args": encode_arguments(self.args)}


def perform(call: Call, work: Callable[[], Any]) -> Any:
    """Runs `work` as a step. Where it proves to give an awaitable, so does this."""
    if not channel.is_open:
        return work()
    awaits = f"awaits {call.name}"
    if is_on_tape(awaits):
        read(awaits, True)
        return perform_async(call, work)

    reply = channel.request("call", **call.fields())
    if "outcome" in reply:
        return _served(call, reply)
    step = _LiveStep(call, reply)
    try:
        with step.running():
            result = work()
    except BaseException as error:
        channel.request("end", **step.failed(error))
        raise
    if inspect.isawaitable(result):
        read(awaits, True)
        return _finish_async(step, lambda: result)
    return step.settled(result, channel.request("end", **step.returned(result)))


async def perform_async(call: Call, work: Callable[[], Any]) -> Any:
    if not channel.is_open:
        return await _awaited(work())
    reply = await channel.request_async("call", **call.fields())
    if "outcome" not in reply:
        return await _finish_async(_LiveStep(call, reply), work)
    if seconds := reply.get("cancelledAfter"):
        # The program cancelled this call, and has to do so again: its timeout only then raises what it had.
        await sys.modules["asyncio"].sleep(seconds + _CANCEL_GRACE_SECONDS)
    return _served(call, reply)


async def _finish_async(step: _LiveStep, work: Callable[[], Any]) -> Any:
    try:
        with step.running():
            result = await _awaited(work())
    except GeneratorExit:
        # The task was dropped as the program ended, so the step stays unfinished.
        raise
    except BaseException as error:
        await channel.request_async("end", **step.failed(error))
        raise
    return step.settled(result, await channel.request_async("end", **step.returned(result)))


async def _awaited(result: Awaitable[Any] | Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def _served(call: Call, reply: Message) -> Any:
    value = decode(reply.get("value"))
    if reply["outcome"] == "ok":
        return call.restore(value)
    raise value if isinstance(value, BaseException) else RuntimeError(value)


class _LiveStep:
    def __init__(self, call: Call, reply: Message) -> None:
        self._call = call
        self._id = reply.get("run", 0)
        self._started_at = time.monotonic()

    @contextmanager
    def running(self) -> Iterator[None]:
        module_count = len(sys.modules)
        try:
            with entered(Scope(self._id, "tool")):
                yield
        finally:
            if len(sys.modules) > module_count:
                modules_of_tools.update(list(sys.modules)[module_count:])

    def returned(self, result: Any) -> Message:
        failure = self._call.failure_in(result)
        return {"step": self._id, "outcome": "ok", "value": encode(result), "failure": failure}

    def failed(self, error: BaseException) -> Message:
        ending = {"step": self._id, "outcome": "error", "value": encode(error)}
        if type(error).__module__.startswith("asyncio") and type(error).__name__ == "CancelledError":
            ending["cancelledAfter"] = time.monotonic() - self._started_at
        return ending

    def settled(self, result: Any, reply: Message) -> Any:
        """The reply has an outcome only where a policy has overruled the tool's own."""
        return _served(self._call, reply) if "outcome" in reply else result


def declare_tool(name: str, runs_again: bool) -> int | None:
    """Tells a replay that the tool is still captured. Returns how many steps have begun."""
    return channel.request("tools", names=[name], runsAgain=runs_again).get("stepCount")


class Adapter:
    """Turns one framework's tool calls into steps. `via` is its name on the tape."""

    def __init__(self, via: str) -> None:
        self.via = via
        self._is_ready = False

    def ready(self) -> None:
        """Declares that the framework's tools are now captured. Until then, replay refuses its tapes."""
        self._is_ready = True
        channel.tell("adapter", via=self.via)

    def call(self, name: str, args: Any, call_id: str | None, **options: Any) -> Call:
        return Call("tool", name, args, call_id, self.via, **options)

    def offer(self, names: Iterable[str]) -> None:
        """Declares tools that cannot run uncaptured, so that a live model may ask for them."""
        channel.tell("tools", names=list(names))

    def account(self, names: Iterable[str], reason: str) -> None:
        """Notes that the framework handled calls to these tools without running them.

        Replay serves a reply that asks for a noted tool, so never note one that could run uncaptured.
        """
        tools = sorted(set(names))
        if tools and self._is_ready:
            channel.request("account", via=self.via, tools=tools, reason=reason)
