import asyncio

import uvloop
from agents import Agent, Runner, function_tool
from chat import effect
from pydantic import BaseModel


class Stock(BaseModel):
    item: str
    weight: float


@function_tool
def look_up(item: str) -> Stock:
    effect("look_up")
    return Stock(item=item, weight=2.0)


@function_tool
async def reserve(item: str) -> str:
    effect("reserve")
    raise LookupError(f"no {item}")


@function_tool(timeout=0.05)
async def wait(item: str) -> str:
    effect("wait")
    await asyncio.sleep(60)
    return item


closer = Agent(name="closer", model="gpt-4.1")
helper = Agent(name="helper", model="gpt-4.1-mini").as_tool("ask_helper", "Asks.")
agent = Agent(name="clerk", model="gpt-4.1", tools=[look_up, reserve, wait, helper], handoffs=[closer])
result = uvloop.run(Runner.run(agent, "Reserve a lamp"))
print(result.last_agent.name, result.final_output, result.context_wrapper.usage.requests)
