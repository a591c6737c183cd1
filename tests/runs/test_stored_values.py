import collections
import enum
import json
import math
from pathlib import Path

import numpy as np
import pytest

from covey.errors import UsageError
from covey.runs import config_file, stored_values

VALUES = [
    (2, 3),
    [(), [(1,)], {"a": (None, "None")}],
    {1: "a", (0, 1): {None: 2.0}, "1": True},
    {"z": {"inner": 1}, "a": 1, "rows": [{"x": 1}, {"x": {"y": []}}], "": {}},
    [{"x": 1}, {"x": 2}],
    {"_tuple": [1]},
    {"env_args": {"a": "None"}},
    None,
    "None",
    'γ "\\\n\r\t\x00\x1b\x7f',
    [1, 1.0, True, -0.0, 1e-320, 2**70],
    [math.inf, -math.inf, math.nan],
    {3, 1, (2, "b")},
    frozenset("a"),
    b"\x00\xff",
    Path("None"),
    range(1, 9, 2),
    1 + 2j,
    collections.OrderedDict(b=1, a=2),
    np.array([[0.1, np.nan], [np.inf, 3]], np.float32),
    np.zeros((0, 3), np.int8),
    np.array(3, np.uint64),
    np.array(["None", "b"]),
    np.array([True]),
    [np.float64(0.1), np.float16(0.1), np.int32(3), np.bool_(True), np.str_("a")],
]


def shown(value):
    """`repr` leaves out the type of NumPy's scalars, and a set's order is not fixed."""
    if isinstance(value, list | set):
        parts = [*map(shown, value)]
        return type(value), parts if isinstance(value, list) else sorted(parts, key=repr)
    return type(value), repr(value)


@pytest.mark.parametrize("value", VALUES)
def test_an_argument_comes_back_as_it_was_given(value):
    text = config_file.as_text({"env_args": {"x": value, "after": 1}, "steps": 3})
    arguments = config_file.parse(text)["env_args"]
    assert ([*arguments], shown(arguments["x"])) == (["x", "after"], shown(value))
    text = json.dumps(stored_values.encoded(value), allow_nan=False)
    assert shown(stored_values.decoded(json.loads(text))) == shown(value)


def test_unlike_values_have_unlike_canonical_forms():
    values = [*VALUES, [2, 3], np.array([2, 3]), np.array([2, 3], np.int8)]
    assert len({*map(stored_values.canonical, values)}) == len(values)


@pytest.mark.parametrize(
    "value",
    [
        collections.namedtuple("Place", "x y")(2, 3),
        enum.IntEnum("Level", "easy").easy,
        collections.defaultdict(int),
        [{"f": len}],
        np.array([None]),
        np.ma.array([1]),
        "\udcff",
    ],
    ids=lambda x: type(x).__name__,
)
def test_what_would_come_back_changed_is_not_stored(value):
    assert not stored_values.can_be_stored(value)


def test_a_sweeps_file_spells_arguments_alike_at_every_depth():
    text = """
        envs = [{env = "a", env_args = {place = {_tuple = [2, 3]}}}]
        vary = {"env_args.a" = ["None", 1], env_args = {b = [{_set = [1]}]}, critic = ["None"]}
    """
    assert config_file.parse(text) == {
        "envs": [{"env": "a", "env_args": {"place": (2, 3)}}],
        "vary": {"env_args.a": [None, 1], "env_args": {"b": [{1}]}, "critic": ["None"]},
    }


def test_a_type_with_the_wrong_contents_is_refused():
    with pytest.raises(UsageError, match="a _tuple cannot be made"):
        config_file.parse("env_args = {place = {_tuple = 2}}")
