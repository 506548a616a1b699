import asyncio
import sys
import warnings
from typing import Annotated

from chat import effect
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, interrupt


@tool(response_format="content_and_artifact")
def look_up(item: str):
    """Finds an item."""
    effect("look_up")
    return f"one {item}", {"weight": 2.0, 7: (1, 2)}


@tool
def reserve(item: str):
    """Reserves an item."""
    effect("reserve")
    raise ToolException(f"no {item}")


@tool
def note(item: str, call_id: Annotated[str, InjectedToolCallId]):
    """Notes an item."""
    effect("note")
    return Command(update={"messages": [ToolMessage(f"noted {item}", tool_call_id=call_id, status="error")]})


def confirm(item: str):
    """Asks a person."""
    effect("confirm")
    return interrupt({"item": item})


async def confirm_async(item: str):
    """Asks a person."""
    return confirm(item)


async def main():
    is_async = sys.argv[1] == "async"
    reserve.handle_tool_error = True
    tools = [look_up, reserve, note, tool("confirm")(confirm_async if is_async else confirm)]
    agent = create_react_agent(ChatOpenAI(model="gpt-4.1"), tools, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    for given in ({"messages": [("user", "Reserve a lamp")]}, Command(resume="yes")):
        print(await agent.ainvoke(given, config) if is_async else agent.invoke(given, config))


warnings.simplefilter("ignore")
asyncio.run(main())
