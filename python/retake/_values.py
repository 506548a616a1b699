"""Turns Python values into the JSON that the engine stores, and back.

JSON stays itself. Any other value becomes `{"python:TYPE": CONTENT}`, except that bytes and exceptions take the
engine's own forms. A tape is not trusted: a class is looked for only among those that the program has already
imported, and an instance is made without running any of its code.
"""

from __future__ import annotations

import base64
import collections
import contextlib
import datetime
import enum
import math
import re
import sys
import traceback
from collections.abc import Callable
from types import MemberDescriptorType, ModuleType
from typing import Any

from ._callers import is_installed, is_standard

_TAG = "python:"
_ENGINE_TAG = "$retake"
_MAX_DEPTH = 64
_MAX_EXACT_INTEGER = 2**53
_UNSAFE_KEY = re.compile(r"\d+$|python:|\$+retake$")
"""JavaScript moves keys that are numbers to the front of an object."""

_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "bytearray": bytearray,
    "collections.deque": collections.deque,
}
_MAPPINGS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": lambda pairs: collections.Counter(dict(pairs)),
}
_FROM_TEXT = re.compile(
    r"int|float|complex|decimal\.Decimal|fractions\.Fraction|uuid\.UUID|zoneinfo\.ZoneInfo"
    r"|pathlib\.(_local\.)?(Pure)?(Posix|Windows)Path"
)
"""Classes that make an equal value from its `str`."""
_TIME_FIELDS = {
    datetime.date: ("year", "month", "day"),
    datetime.time: ("hour", "minute", "second", "microsecond", "tzinfo"),
    datetime.datetime: ("year", "month", "day", "hour", "minute", "second", "microsecond", "tzinfo"),
    datetime.timedelta: ("days", "seconds", "microseconds"),
}
_OS_ERROR_FIELDS = ("errno", "strerror", "filename", "filename2")

plain_classes = {"types.SimpleNamespace"}
"""Classes of libraries that hold only data, though they are no dataclass or Pydantic model."""
modules_of_tools: set[str] = set()
"""Modules that a tool was the first to import. A replay skips the tool, and so may lack their classes."""


class Unrestored:
    """Stands for an object that cannot be made again. It prints as the recorded one did."""

    def __init__(self, fields: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in fields.items() if not name.startswith("__")})
        self.__repr = str(fields.get("__repr__", "<unrestored>"))
        self.__str = str(fields.get("__str__", self.__repr))

    def __repr__(self) -> str:
        return self.__repr

    def __str__(self) -> str:
        return self.__str


def encode(value: Any, ancestors: tuple[int, ...] = ()) -> Any:
    """A snapshot of `value` as it is now. It never raises."""
    cls = type(value)
    if value is None or cls is str or cls is bool or _is_exact_in_json(value):
        return value
    if cls is bytes:
        return {_ENGINE_TAG: "bytes", "class": "Buffer", "base64": base64.b64encode(value).decode()}
    if id(value) not in ancestors and len(ancestors) < _MAX_DEPTH:
        inner = (*ancestors, id(value))
        try:
            return _encode_by_class(value, lambda item: encode(item, inner))
        except Exception:
            pass
    return {_TAG + "object": {"__repr__": f"<{_name_of(cls)}>"}}


def encode_arguments(value: Any, depth: int = 0) -> Any:
    """Arguments are only shown and compared. They keep the form that the model gave them, and no addresses."""
    if type(value) is float and math.isfinite(value):
        return value
    if depth < _MAX_DEPTH // 4:
        if isinstance(value, list | tuple):
            return [encode_arguments(item, depth + 1) for item in value]
        if isinstance(value, dict) and not any(str(key).endswith(_ENGINE_TAG) for key in value):
            return {str(key): encode_arguments(item, depth + 1) for key, item in value.items()}
        if _is_model(type(value)):
            fields = _state_of(value).items()
            return encode_arguments({name: item for name, item in fields if name[0] != "_"}, depth + 1)
    name = _name_of(type(value))
    is_simple = name in ("NoneType", "str", "bool", "bytes", "set", "frozenset") or _FROM_TEXT.fullmatch(name)
    if is_simple or type(value) in _TIME_FIELDS or isinstance(value, enum.Enum):
        return encode(value)
    return str.__str__(value) if isinstance(value, str) else f"<{name}>"


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if _ENGINE_TAG in stored:
        return _decode_engine_form(stored)
    key = next(iter(stored), "")
    if len(stored) > 1 or not key.startswith(_TAG):
        return {name: decode(item) for name, item in stored.items()}
    content = decode(stored[key])
    try:
        return _instance(key.removeprefix(_TAG), content)
    except Exception:
        return Unrestored(content if isinstance(content, dict) else {"__repr__": content})


def _is_exact_in_json(value: Any) -> bool:
    """JavaScript has one kind of number, which would turn 1.0 into 1."""
    if type(value) is float:
        return math.isfinite(value) and not value.is_integer()
    return type(value) is int and abs(value) < _MAX_EXACT_INTEGER


def _encode_by_class(value: Any, inner: Callable[[Any], Any]) -> Any:
    cls = type(value)
    name = _name_of(cls)
    if cls is list:
        return [inner(item) for item in value]
    if cls is dict and all(type(key) is str and not _UNSAFE_KEY.match(key) for key in value):
        return {key: inner(item) for key, item in value.items()}
    if isinstance(value, BaseException):
        return _encode_error(value, inner)

    content: Any
    if name in _CONTAINERS:
        content = inner(bytes(value) if cls is bytearray else list(value))
    elif _FROM_TEXT.fullmatch(name):
        content = str(value)
    elif cls in _TIME_FIELDS:
        content = [inner(getattr(value, field)) for field in _TIME_FIELDS[cls]]
    elif isinstance(value, datetime.tzinfo):
        name, content = "datetime.timezone", value.utcoffset(None).total_seconds()  # type: ignore[union-attr]
    elif _is_data(cls):
        content = {field: inner(item) for field, item in _state_of(value).items()}
        if "<locals>" in name or cls.__module__ in modules_of_tools:
            content |= _printed_forms(value)
    elif isinstance(value, dict):
        name = name if name in _MAPPINGS else "dict"
        content = [[inner(key), inner(item)] for key, item in value.items()]
    elif base := next((base for base in (str, int, float, list, tuple) if isinstance(value, base)), None):
        return inner(base(value))
    else:
        content = _printed_forms(value)
        name = "object"
    return {_TAG + name: content}


def _instance(name: str, content: Any) -> Any:
    if make := _CONTAINERS.get(name) or _MAPPINGS.get(name):
        return make(content)
    if name == "datetime.timezone":
        return datetime.timezone(datetime.timedelta(seconds=content))
    if _FROM_TEXT.fullmatch(name):
        # The pattern admits only a few modules of the standard library.
        __import__(name.partition(".")[0] if "." in name else "builtins")
        name = name.replace("._local.", ".")
    cls = _loaded_class(name)
    if cls and _FROM_TEXT.fullmatch(name):
        return cls(content)
    if cls in _TIME_FIELDS:
        return cls(*content)
    if not cls or not _is_data(cls):
        return Unrestored(content)

    fields = {field: item for field, item in content.items() if field not in ("__repr__", "__str__")}
    if issubclass(cls, enum.Enum):
        return cls(fields["value"])
    if issubclass(cls, tuple):
        return tuple.__new__(cls, fields.values())
    instance = cls() if name == "types.SimpleNamespace" else object.__new__(cls)
    _set_state(instance, fields)
    return instance


def _name_of(cls: type) -> str:
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"


def _loaded_class(name: str) -> Any:
    """Reads only dictionaries, since a module's `__getattr__` may import."""
    parts = name.split(".")
    for split in reversed(range(len(parts))):
        found: Any = sys.modules.get(".".join(parts[:split]) or "builtins")
        for part in parts[split:]:
            found = vars(found).get(part) if isinstance(found, type | ModuleType) else None
        if isinstance(found, type):
            return found
    return None


def _is_model(cls: type) -> bool:
    return hasattr(cls, "__dataclass_fields__") or hasattr(cls, "__pydantic_fields_set__")


def _is_data(cls: type) -> bool:
    """Whether an instance is its fields and no more. One with a finalizer acts on what its fields name."""
    if hasattr(cls, "__del__"):
        return False
    if issubclass(cls, enum.Enum) or _name_of(cls) in plain_classes:
        return True
    if issubclass(cls, tuple):
        return hasattr(cls, "_fields")
    return _is_model(cls) or all(_is_programs_own(base) for base in cls.__mro__[:-1] or [object])


def _is_programs_own(cls: type) -> bool:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return cls.__module__ == "__main__" or bool(file and not is_installed(file) and not is_standard(file))


def _slots_of(cls: type) -> dict[str, MemberDescriptorType]:
    members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, MemberDescriptorType)}


def _state_of(value: Any) -> dict[str, Any]:
    if isinstance(value, enum.Enum):
        return {"value": value.value}
    if isinstance(value, tuple):
        return dict(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    slots = {name: getattr(value, name) for name in _slots_of(type(value)) if hasattr(value, name)}
    return {**getattr(value, "__dict__", {}), **slots}


def _set_state(instance: Any, fields: dict[str, Any]) -> None:
    """Assignment could run a property's setter."""
    slots = _slots_of(type(instance))
    for name, value in fields.items():
        if name in slots:
            slots[name].__set__(instance, value)
        else:
            vars(instance)[name] = value


def _printed_forms(value: Any) -> dict[str, str]:
    text, printed = repr(value), str(value)
    return {"__repr__": text} if printed == text else {"__repr__": text, "__str__": printed}


def _encode_error(error: BaseException, inner: Callable[[Any], Any]) -> Any:
    cls = type(error)
    fields = dict(vars(error))
    if isinstance(error, OSError):
        fields |= {name: value for name in _OS_ERROR_FIELDS if (value := getattr(error, name)) is not None}
    python = {
        "classes": [_name_of(base) for base in cls.__mro__ if issubclass(base, BaseException)],
        "args": inner(list(error.args)),
        "fields": inner(fields),
        "repr": repr(error),
    }
    return {
        _ENGINE_TAG: "error",
        "class": cls.__name__,
        "name": cls.__name__,
        "message": str(error),
        "stack": "".join(traceback.format_exception(error)),
        "fields": {"python": python},
    }


def _decode_engine_form(stored: dict[str, Any]) -> Any:
    tag = stored[_ENGINE_TAG]
    if tag == "error":
        return _decode_error(stored)
    if tag == "bytes":
        if "text" in stored:
            return stored["text"].encode()
        return stored["latin1"].encode("latin1") if "latin1" in stored else base64.b64decode(stored["base64"])
    return None if tag == "undefined" else stored


def _decode_error(stored: dict[str, Any]) -> BaseException:
    """An instance of the recorded class, or of a class with its name that extends the nearest one at hand."""
    message = stored["message"]
    python = decode(stored.get("fields", {}).get("python"))
    if not python:
        # A fork's `--fail`, or a policy.
        return RuntimeError(message)

    printed = {"__str__": lambda _: message, "__repr__": lambda _: python["repr"]}
    for name in (*python["classes"], "Exception"):
        base = _loaded_class(name)
        if not base or not issubclass(base, BaseException) or hasattr(base, "__del__"):
            continue
        try:
            if name == python["classes"][0]:
                error = _new_error(base, python["args"], python["fields"])
                if str(error) == message:
                    return error
            return _new_error(type(stored["class"], (base,), printed), python["args"], python["fields"])
        except Exception:
            continue
    return RuntimeError(message)


def _new_error(cls: type[BaseException], args: list[Any], fields: dict[str, Any]) -> BaseException:
    built_in = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    error: BaseException = built_in.__new__(cls, *args)
    # The constructors of built-in exceptions fill fields such as `SystemExit.code`.
    with contextlib.suppress(TypeError):
        built_in.__init__(error, *args)  # type: ignore[misc]
    error.args = tuple(args)
    for name, value in fields.items():
        if isinstance(error, OSError) and name in _OS_ERROR_FIELDS:
            setattr(error, name, value)
        else:
            vars(error)[name] = value
    return error
