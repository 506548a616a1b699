"""Names the place in the code that read the clock or asked for randomness, if its value is to be served.

A name holds the module and function but no line, so it survives edits elsewhere.
"""

from __future__ import annotations

import os
import re
import sys
from types import FrameType
from typing import Literal

Reach = Literal["timer", "calendar", "random"]
"""`timer` is what deadlines are made from, and is served only to the program's own code. The others are served
to packages too, since they put dates and ids into requests."""

Owner = Literal["program", "package", "infrastructure", "relay"]

_INFRASTRUCTURE = re.compile(
    r"""(retake|httpx\w*|httpcore\w*|h2|urllib3|requests|aiohttp|websockets?|anyio|trio|tornado|twisted|gevent
    |uvicorn|grpc|dns|cryptography|OpenSSL|nacl|Crypto(dome)?|paramiko|botocore|google\.(auth|api_core)
    |azure\.core|msal|tenacity|backoff|filelock|tqdm|rich|loguru|structlog|opentelemetry|langsmith
    |langfuse|logfire|sentry_sdk|posthog|_pytest|agents\.tracing|\w+\._base_client)(\.|$)""",
    re.VERBOSE,
)
"""Transports, retries, logs and telemetry keep the real clock and real randomness."""
_RELAYS = re.compile(r"(random|secrets|tempfile|pydantic)(\.|$)")
"""These only pass a call on, as a model does for a field's `default_factory`."""
_MAKES_IDS_FROM_TIME = "langgraph.checkpoint.base.id"
_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

_owners: dict[str, Owner] = {}


def site_of(frame: FrameType | None, reach: Reach) -> str | None:
    while frame:
        module = module_of(frame)
        owner = _owners.get(module) or _owners.setdefault(module, _classify(module, frame))
        if owner == "program":
            return f"{module}:{frame.f_code.co_name}"
        if owner == "package" and (reach != "timer" or module == _MAKES_IDS_FROM_TIME):
            return f"via {module}:{frame.f_code.co_name}"
        if owner != "relay":
            break
        frame = frame.f_back
    return None


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_installed(file: str) -> bool:
    return _INSTALLED.search(file) is not None


def is_standard(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and not is_installed(file)


def _classify(module: str, frame: FrameType) -> Owner:
    file = str(frame.f_globals.get("__file__") or frame.f_code.co_filename)
    is_library = is_installed(file) or is_standard(file) or file.startswith("<frozen ")
    if not is_library and not module.startswith("retake."):
        return "program"
    if _RELAYS.match(module):
        return "relay"
    if not is_installed(file) or _INFRASTRUCTURE.match(module):
        return "infrastructure"
    return "program" if module.partition(".")[0] in _launched_packages() else "package"


def _launched_packages() -> set[str]:
    """The package that `python -m` names, or those whose functions a console script has imported."""
    main = vars(sys.modules["__main__"])
    names = ["__main__", main.get("__package__")]
    if os.path.dirname(main.get("__file__", "")) == os.path.dirname(sys.executable):
        names += [getattr(value, "__module__", None) for value in main.values()]
    return {name.partition(".")[0] for name in names if name}
