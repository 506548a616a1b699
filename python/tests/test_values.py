import collections
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import subprocess
import sys
import tempfile
import types
import typing
import uuid
import zoneinfo

import pytest

from retake._values import Unrestored, decode, encode, encode_arguments


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: float


class Colour(str, enum.Enum):
    RED = "red"


class Pair(typing.NamedTuple):
    left: int
    right: Point


class Account:
    made = 0

    def __init__(self, owner):
        Account.made += 1
        self.owner = owner


class Declined(Exception):
    def __init__(self, cents, *, reason):
        super().__init__(f"{cents}: {reason}")
        self.reason = reason


def through_tape(value):
    """As JavaScript would pass it on: whole floats lose their point, and keys that are numbers come first."""
    return decode(
        json.loads(
            json.dumps(encode(value), allow_nan=False),
            parse_float=lambda text: int(number) if (number := float(text)).is_integer() else number,
            object_pairs_hook=lambda pairs: dict(sorted(pairs, key=lambda pair: not pair[0].isdigit())),
        )
    )


@pytest.mark.parametrize(
    "value",
    [
        [1.0, 2.5, -0.0, float("inf"), 10**30, True, None, "\ud800", 1j],
        {"b": 1, "7": 2},
        {(1, 2): {3}, "python:tuple": frozenset()},
        {"$retake": "bytes"},
        (b"\xff", bytearray(b"a"), collections.deque([1]), collections.Counter("aab")),
        datetime.datetime(2026, 1, 2, 3, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
        datetime.datetime(2026, 1, 2, tzinfo=datetime.timezone.utc),
        [datetime.date(2026, 1, 2), datetime.time(3, 4), datetime.timedelta(1, 2, 3)],
        [decimal.Decimal("1.10"), uuid.UUID(int=7), pathlib.Path("a/b")],
        [Pair(1, Point(2.0)), Colour.RED, types.SimpleNamespace(a=(1,))],
    ],
    ids=repr,
)
def test_a_value_comes_back_with_its_types(value):
    restored = through_tape(value)
    assert (restored, repr(restored)) == (value, repr(value))


def test_an_object_of_the_programs_own_comes_back_without_its_constructor():
    account = Account("Ann")
    made = Account.made
    restored = through_tape(account)
    assert (type(restored), restored.owner, Account.made) == (Account, "Ann", made)


def test_an_object_that_cannot_be_made_again_prints_as_it_did():
    @dataclasses.dataclass
    class Local:
        n: int

    for value in (Local(1), subprocess.CompletedProcess("ls", 0), sys.stdin, object()):
        restored = through_tape(value)
        assert (type(restored), repr(restored), str(restored)) == (Unrestored, repr(value), str(value))


def test_a_cycle_is_cut():
    items = [1]
    items.append(items)
    assert repr(through_tape(items)) == "[1, <list>]"


@pytest.mark.parametrize(
    "error",
    [
        Declined(5, reason="no funds"),
        KeyError("a"),
        FileNotFoundError(2, "No such file", "a.txt"),
        SystemExit(3),
        subprocess.CalledProcessError(1, ["ls"]),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
    ],
    ids=repr,
)
def test_an_exception_comes_back_with_its_class_and_fields(error):
    def facts(one):
        return type(one), str(one), one.args, vars(one), getattr(one, "errno", 0), getattr(one, "code", 0)

    assert facts(through_tape(error)) == facts(error)


def test_an_exception_of_an_unknown_class_keeps_its_name_and_base():
    class Local(ValueError):
        pass

    restored = through_tape(Local("odd"))
    assert (type(restored).__name__, str(restored)) == ("Local", "odd")
    assert isinstance(restored, ValueError)


def test_a_tape_cannot_have_a_module_imported():
    assert isinstance(decode({"python:this.Anything": {}}), Unrestored)
    assert "this" not in sys.modules


def test_a_tape_cannot_make_an_object_that_acts():
    for name in (f"{tempfile.__name__}._TemporaryFileCloser", "subprocess.Popen", "os.system", "eval"):
        assert isinstance(decode({f"python:{name}": {"name": "a.txt"}}), Unrestored)


def test_arguments_keep_the_models_form_and_hold_no_address():
    given = {"at": Point(1.0), "ids": (1, 2), "client": object()}
    assert encode_arguments(given) == {"at": {"x": 1.0}, "ids": [1, 2], "client": "<object>"}
