"""Works out what Node would answer to `hello`, from what it has left for the time that it is blocked."""

from __future__ import annotations

import os
import re
from typing import Any


def welcome_from(left: dict[str, Any], argv: list[str], env: dict[str, str]) -> dict[str, Any]:
    """Empty for a process that is not to join the run. `src/launch/python/serve-python.ts` writes `left`."""
    if not left or _is_tooling(left["tooling"], argv):
        return {}
    own, joins = (_changed(env, left[name]) for name in ("env", "joins"))
    return {"env": own, "joins": joins, "isContained": False, "hasRealFiles": False}


def _is_tooling(patterns: dict[str, str], argv: list[str]) -> bool:
    script = next((word for word in argv[1:] if word in ("-c", "-m") or not word.startswith("-")), "")
    return bool(
        re.search(patterns["interpreter"], argv[0]) or re.search(patterns["script"], os.path.basename(script))
    )


def _changed(env: dict[str, str], changes: dict[str, list[str | None]]) -> dict[str, str]:
    """Each change is a value before and after. A variable that a script has set since is left alone."""
    applied = {name: after for name, (before, after) in changes.items() if env.get(name) == before}
    return {name: value for name, value in {**env, **applied}.items() if value is not None}
