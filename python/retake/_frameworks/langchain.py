"""LangChain and LangGraph. Tested on `langchain-core` 1.2 and `langgraph` 1.1."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from weakref import WeakSet

from .._patching import Original, when_imported, wrap
from .._steps import Adapter, Call, perform, perform_async
from .._values import plain_classes

_sdk = Adapter("langchain-python")


@dataclass
class _Asked:
    tool: Any
    call: Call
    has_started: bool = False


_asked: ContextVar[_Asked | None] = ContextVar("retake_asked_call", default=None)
_captured_classes: WeakSet[type] = WeakSet()


def install() -> None:
    plain_classes.add("langgraph.types.Send")
    when_imported("langchain_core.tools.base", _capture_tools)
    when_imported("langchain_core.output_parsers.openai_tools", _account_for_output_parsers)
    when_imported("langchain.agents.structured_output", _account_for_output_tools)
    when_imported("langgraph.prebuilt.tool_node", _account_for_unknown_tools)
    when_imported("langgraph.pregel._loop", _account_for_stopped_graphs)


def _capture_tools(module: ModuleType) -> None:
    """Captures `_run` and `_arun`, a tool's own work, so that validation and callbacks still run on replay."""
    base = module.BaseTool

    @contextmanager
    def asking(tool: Any, tool_input: Any, call_id: str | None) -> Iterator[None]:
        _capture_class(type(tool), base)
        asked = _Asked(tool, _call_of(tool, tool_input, call_id))
        token = _asked.set(asked)
        try:
            yield
        finally:
            _asked.reset(token)
            if not asked.has_started and "_run" not in vars(tool):
                _sdk.account([tool.name], "invalid arguments")

    @wrap(base, "run")
    def run(original: Original, tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with asking(tool, tool_input, kwargs.get("tool_call_id")):
            return original(tool, tool_input, *args, **kwargs)

    @wrap(base, "arun")
    async def arun(original: Original, tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with asking(tool, tool_input, kwargs.get("tool_call_id")):
            return await original(tool, tool_input, *args, **kwargs)

    _sdk.ready()


def _capture_class(cls: type, base: Any) -> None:
    if cls in _captured_classes:
        return

    @wrap(cls, "_run")
    def run(original: Original, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = _take_call(tool)
        return perform(call, lambda: original(tool, *args, **kwargs)) if call else original(tool, *args, **kwargs)

    # LangChain knows the default by its identity. It hands the call to `_run`, in a thread.
    if cls._arun is not base._arun:  # type: ignore[attr-defined]

        @wrap(cls, "_arun")
        async def arun(original: Original, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
            if call := _take_call(tool):
                return await perform_async(call, lambda: original(tool, *args, **kwargs))
            return await original(tool, *args, **kwargs)

    _captured_classes.add(cls)


def _take_call(tool: Any) -> Call | None:
    """`None` where one of a tool's methods calls another, or that of its base class."""
    asked = _asked.get()
    if asked is None or asked.tool is not tool or asked.has_started:
        return None
    asked.has_started = True
    return asked.call


def _call_of(tool: Any, tool_input: Any, call_id: str | None) -> Call:
    # The graph adds its state and store to what the model gave.
    if isinstance(tool_input, dict) and hasattr(tool, "_filter_injected_args"):
        tool_input = tool._filter_injected_args(tool_input)
    call = _sdk.call(tool.name, tool_input, call_id, failure_in=_failure_in)
    if tool.response_format == "content_and_artifact":
        call.restore = lambda value: value if isinstance(value, tuple) else (value, None)
    return call


def _failure_in(result: Any) -> str | None:
    """A tool may return a `ToolMessage` whose status is `error`, also as the last in a `Command`."""
    update = result.update if type(result).__name__ == "Command" else None
    messages = update.get("messages") if isinstance(update, dict) else None
    message = messages[-1] if isinstance(messages, list) and messages else result
    has_failed = type(message).__name__ == "ToolMessage" and message.status == "error"
    return str(message.content) if has_failed else None


def _account_for_unknown_tools(module: ModuleType) -> None:
    @wrap(module.ToolNode, "_validate_tool_call")
    def validate(original: Original, node: Any, call: Any) -> Any:
        refusal = original(node, call)
        if refusal is not None:
            _sdk.account([call["name"]], "unknown tool")
        return refusal


def _account_for_stopped_graphs(module: ModuleType) -> None:
    """A graph that stops for an approval, at its step limit or on an error may leave calls unanswered."""

    @wrap(module.PregelLoop, "_suppress_interrupt")
    def on_exit(original: Original, loop: Any, kind: Any, error: Any, traceback: Any) -> Any:
        if error is not None:
            nodes = (getattr(node, "bound", None) for node in loop.nodes.values())
            names = (name for node in nodes for name in getattr(node, "tools_by_name", ()))
            _sdk.account(names, "the graph stopped early")
        return original(loop, kind, error, traceback)


def _account_for_output_parsers(module: ModuleType) -> None:
    """`with_structured_output` may ask for its object as a call to a tool that does not exist."""

    @wrap(module.JsonOutputKeyToolsParser, "parse_result")
    def parse_key(original: Original, parser: Any, *args: Any, **kwargs: Any) -> Any:
        _sdk.account([parser.key_name], "structured output")
        return original(parser, *args, **kwargs)

    @wrap(module.PydanticToolsParser, "parse_result")
    def parse_models(original: Original, parser: Any, *args: Any, **kwargs: Any) -> Any:
        _sdk.account((model.__name__ for model in parser.tools), "structured output")
        return original(parser, *args, **kwargs)


def _account_for_output_tools(module: ModuleType) -> None:
    @wrap(module.OutputToolBinding, "parse")
    def parse(original: Original, binding: Any, *args: Any, **kwargs: Any) -> Any:
        _sdk.account([binding.tool.name], "structured output")
        return original(binding, *args, **kwargs)
