from benchmarks import results
from benchmarks.suites import Case, Suite


def result(case, seed, score, **more):
    return {
        "case": case,
        "seed": seed,
        "commit": "abc1234",
        "steps": 50_000,
        "seconds": 60 + seed,
        "scores": {"mean_return": score},
        "random": {"mean_return": -2000.4},
        "rule": {},
    } | more


def test_a_table_shows_every_seed_and_its_commit():
    suite = Suite("", dict.fromkeys(["first", "never run", "second"], Case("")))
    found = [
        result("second", 0, 7, rule={"mean_return": 5}),
        *map(result, ["first"] * 2, [0, 2], [-1, -2]),
    ]
    assert results.table(suite, found).splitlines() == [
        "| Case | Steps | Each seed | Mean | Rule | Random play | Time |",
        "|---|---|---|---|---|---|---|",
        "| first | 50,000 | −1, −2 | −1.5 |  | −2,000 | 61 s |",
        "| second | 50,000 | 7 | 7 | 5 | −2,000 | 60 s |",
        "",
        "Seeds 0, 2, at abc1234.",
    ]


def test_a_measured_table_fills_its_own_place_alone_even_an_empty_one():
    rest = "\nText.\n<!-- measured: other -->\nkept\n<!-- end -->\n"
    for before in ("", "old\n"):
        page = f"<!-- measured: peers -->\n{before}<!-- end -->{rest}"
        filled = f"<!-- measured: peers -->\nnew\n<!-- end -->{rest}"
        assert results.with_measured(page, "peers", "new") == filled
