"""The OpenAI Agents SDK. Tested on `openai-agents` 0.10."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from .._patching import Original, when_imported, wrap
from .._steps import Adapter, perform_async

_sdk = Adapter("openai-agents-python")
_started: ContextVar[set[str]] = ContextVar("retake_started_calls")
"""The ids of the calls of one reply that have become steps."""


def install() -> None:
    when_imported("agents.agent", _capture_tools)
    when_imported("agents.run_internal.tool_execution", _account_for_held_calls)
    when_imported("agents.run_internal.turn_resolution", _account_for_handoffs)
    when_imported("agents.run_internal.tool_actions", _capture_computer)


def _capture_tools(module: ModuleType) -> None:
    """Every run asks its agent for its tools before each turn, those of MCP servers included."""

    @wrap(module.AgentBase, "get_all_tools")
    async def get_all_tools(original: Original, *args: Any, **kwargs: Any) -> Any:
        tools = await original(*args, **kwargs)
        _sdk.offer(tool.name for tool in tools if _capture(tool))
        return tools

    _sdk.ready()


def _capture(tool: Any) -> bool:
    if hasattr(tool, "on_invoke_tool"):
        _capture_function(tool)
    elif getattr(tool, "executor", None):
        _replace(tool, "executor", functools.partial(_captured_executor, tool.name))
    elif hasattr(tool, "editor"):
        _replace(tool, "editor", _CapturedEditor)
    else:
        return False
    return True


def _replace(owner: Any, name: str, capture: Callable[[Any], Any]) -> None:
    original = getattr(owner, name)
    if getattr(original, "_captured_by_retake", None) is not True:
        captured = capture(original)
        captured._captured_by_retake = True
        setattr(owner, name, captured)


def _capture_function(tool: Any) -> None:
    """Captures the call inside the SDK's own error handling, so that a failure is recorded as one."""
    # An agent that is used as a tool reports its usage and approvals to the outer run, so replay enters it.
    runs_again = getattr(tool, "_is_agent_tool", False)

    def capture(invoke: Original) -> Original:
        async def captured(context: Any, text: str) -> Any:
            call_id = getattr(context, "tool_call_id", "")
            name = getattr(context, "tool_name", tool.name)
            _started.get(set()).add(call_id)
            call = _sdk.call(name, _parsed(text), call_id or None, runs_again=runs_again)
            return await perform_async(call, lambda: invoke(context, text))

        return captured

    if hasattr(tool.on_invoke_tool, "_invoke_tool_impl"):
        _replace(tool.on_invoke_tool, "_invoke_tool_impl", capture)
    else:
        _replace(tool, "on_invoke_tool", capture)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text or "{}")
    except ValueError:
        return text


def _captured_executor(name: str, execute: Original) -> Original:
    async def captured(request: Any) -> Any:
        call = _sdk.call(name, request.data.action, request.data.call_id)
        return await perform_async(call, lambda: execute(request))

    return captured


class _CapturedEditor:
    """Stands for the editor of an `ApplyPatchTool`."""

    def __init__(self, editor: Any) -> None:
        self._editor = editor

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._editor, name)
        if name not in ("create_file", "update_file", "delete_file"):
            return member

        async def captured(operation: Any) -> Any:
            args = {"type": operation.type, "path": operation.path, "diff": operation.diff}
            return await perform_async(_sdk.call("apply_patch", args, None), lambda: member(operation))

        return captured


def _capture_computer(module: ModuleType) -> None:
    @wrap(module.ComputerAction, "_execute_action_and_capture")
    async def act(original: Original, cls: type, computer: Any, asked: Any) -> Any:
        call = _sdk.call("computer", getattr(asked, "actions", None) or asked.action, asked.call_id)
        return await perform_async(call, lambda: original(cls, computer, asked))


def _account_for_held_calls(module: ModuleType) -> None:
    """The SDK runs, holds or refuses each call. The last two get a note."""

    @wrap(module, "execute_function_tool_calls")
    async def execute(original: Original, **options: Any) -> Any:
        started: set[str] = set()
        token = _started.set(started)
        try:
            return await original(**options)
        finally:
            _started.reset(token)
            asked = (run.tool_call for run in options["tool_runs"])
            _sdk.account((call.name for call in asked if call.call_id not in started), "not run by the SDK")

    @wrap(module, "resolve_approval_status")
    async def resolve(original: Original, **options: Any) -> Any:
        status, item = await original(**options)
        if status is not True:
            _sdk.account([options["tool_name"]], "needs approval")
        return status, item


def _account_for_handoffs(module: ModuleType) -> None:
    @wrap(module, "process_model_response")
    def process(original: Original, **options: Any) -> Any:
        processed = original(**options)
        _sdk.account((handoff.tool_call.name for handoff in processed.handoffs), "handoff")
        return processed
