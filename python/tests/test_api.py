"""`tool` and `step` outside a run. The tests in `test/launch/python` record and replay them."""

import asyncio
import inspect

import pytest

from retake import step, tool


def test_a_tool_keeps_what_frameworks_read_of_its_function():
    @tool("sum")
    async def add(left: int, right: int = 2) -> int:
        """Adds."""
        return left + right

    assert (add.__name__, add.__doc__) == ("add", "Adds.")
    assert str(inspect.signature(add)) == "(left: int, right: int = 2) -> int"
    assert inspect.iscoroutinefunction(add)
    assert asyncio.run(add(1)) == 3


def test_a_step_passes_its_arguments_on():
    assert step("round", round, 2.55, ndigits=0) == 3
    assert asyncio.run(step("nap", asyncio.sleep, 0, "rested")) == "rested"


def test_a_generator_is_rejected():
    def lines():
        yield "a"

    with pytest.raises(TypeError, match="Return a list"):
        tool(lines)


def test_a_step_needs_a_name():
    with pytest.raises(TypeError, match="takes a name and a function"):
        step(print, "a")
