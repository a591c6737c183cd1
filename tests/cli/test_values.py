import argparse

import pytest

from covey.cli.values import parse_pairs, parse_value, whole_number


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("true", True),
        ("False", False),
        ("None", None),
        ("1e6", 1e6),
        (".5", 0.5),
        ("1_000", 1000),
        ("[64, 64]", [64, 64]),
        ("64,64", (64, 64)),
        ('{a=["b"]}', {"a": ["b"]}),
        ("team", "team"),
        ('"3"', "3"),
        ("2024-01-02", "2024-01-02"),
        ("3 #4", "3 #4"),
        ("maps/a=b.txt", "maps/a=b.txt"),
        ("-" * 5000 + "x", "-" * 5000 + "x"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_value_is_read_as_it_was_meant(text, value):
    found = parse_value(text)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("text", ["1000000", "1e6", "1_000_000", "1,000,000"])
def test_the_ways_to_write_a_million(text):
    assert whole_number(text) == 10**6


def test_a_long_whole_number_keeps_every_digit():
    assert whole_number("9007199254740993") == 2**53 + 1


@pytest.mark.parametrize("text", ["", "1.5", "1,5", "inf", "nan", "1M"])
def test_what_is_no_whole_number(text):
    with pytest.raises(argparse.ArgumentTypeError):
        whole_number(text)


def test_the_last_of_a_repeated_key_wins():
    assert parse_pairs("--set", ["a=1", " b = x=y ", "a=2"]) == {"a": 2, "b": "x=y"}
