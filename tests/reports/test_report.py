"""The command, and the files that it writes."""

import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from covey.errors import UsageError
from covey.reports import files, fonts
from tests.cli.commands import call, files_in, refusal
from tests.reports.runs import read_csv, write_run

# What `covey report` of format 1 wrote.
EARLIER = Path(__file__).parent / "format-1"
NAMES = "report.html", "report.png", "report.pdf", "scores.csv", "curves.csv", "runs.csv"
CONTENTS = {name: name.encode() for name in (*NAMES, "marl-eval.json")}


def test_a_name_that_looks_like_a_number_stays_as_it_was_typed(tmp_path):
    write_run(tmp_path / "a", [0, 1], method_name="1e-3", task_name="007")
    assert re.search(r"^007 +1e-3 ", call("report", tmp_path).out, re.MULTILINE)
    page = (tmp_path / "report" / "report.html").read_text()
    assert "<td>007</td><td>1e-3</td>" in page


def test_the_files_hold_the_scores_and_names_stay_text(tmp_path):
    name = '=<script>$\\x{$"&'
    for seed, value in enumerate([-50, 1, 2, 6, 70]):
        write_run(tmp_path / f"a{seed}", [0, 0], seed=seed, agent=name, ends={200: [value] * 37})
        write_run(tmp_path / f"b{seed}", [0, 4, 5], seed=seed)
    status, out, err = call("report", tmp_path)
    assert status == 0, err
    folder = tmp_path / "report"
    shown = (
        "method",
        "runs",
        "steps",
        "iqm",
        "mean",
        "final_iqm",
        "best_iqm",
        "episodes",
        "scored_on",
    )
    winner, other = read_csv(folder / "scores.csv")
    assert [[row[key] for key in shown] for row in (winner, other)] == [
        ["ppo", "5", "200", "4.0", "4.0", "5.0", "", "2", "evaluations"],
        ["'" + name, "5", "200", "3.0", "5.8", "3.0", "13.0", "37", "fresh episodes"],
    ]
    assert float(other["low"]) < 3 < float(other["high"])
    assert {row["axis"] for row in read_csv(folder / "curves.csv")} == {"steps", "seconds"}
    assert {row["episodes"] for row in read_csv(folder / "runs.csv")} == {"2", "37"}
    assert re.search(r" 13 +37 +fresh episodes", out)
    assert "Note: spread: the runs are of unequal length" in out

    page = (folder / "report.html").read_text()
    assert "<script" not in page and "=&lt;script&gt;" in page and "unequal length" in page
    assert "<td>37</td><td>fresh episodes</td><td>13</td>" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"]
    assert (folder / "report.pdf").read_bytes().startswith(b"%PDF")
    colours = {x for _, x in Image.open(folder / "report.png").convert("RGB").getcolors(2**24)}
    assert (0xCC, 0x79, 0xA7) in colours  # That of ppo.


def test_a_report_calls_nothing_that_a_run_names_and_shows_no_credential(stored_run, tmp_path):
    secrets = "hunter2", "swordfish"
    arguments = {"path": str(tmp_path / "called"), "api_key": "hunter2"}
    arguments["url"] = "https://me:swordfish@example.org"
    description = json.loads((stored_run / "snapshots/latest/covey.json").read_text())
    description |= {"environment": "os:mkdir", "env_args": {"path": arguments["path"]}}
    (stored_run / "snapshots/latest/covey.json").write_text(json.dumps(description))
    shutil.copytree(stored_run / "snapshots/latest", stored_run / "snapshots/best")
    description["env_args"] = arguments
    (stored_run / "snapshots/latest/covey.json").write_text(json.dumps(description))
    (tmp_path / "imported.py").write_text(f"open({str(tmp_path / 'called')!r}, 'w')")
    config = (stored_run / "config.toml").read_text().replace('"spread"', '"os:mkdir"')
    config = config.replace('"mad4pg"', f'"{tmp_path}/imported.py:Agent"')
    lines = [f"{key} = {json.dumps(value)}" for key, value in arguments.items()]
    config = config.replace("[env_args]", "\n".join(["[env_args]", *lines]))
    (stored_run / "config.toml").write_text(config)
    sweep = tmp_path / "sweep"
    case = sweep / "os-mkdir,api_key=hunter2,url=https-me-swordfish-example.org/mad4pg"
    shutil.copytree(stored_run, case / "seed-0")
    (case / "seed-1").mkdir()  # It never started.
    (case / "seed-1/sweep.toml").write_text(config)
    write_run(sweep / "other", [1], env="os:mkdir")

    status, out, err = call("report", sweep)
    assert status == 0 and "imported.py:Agent" in out and "example.org" in out and "seed-1" in out
    assert not (tmp_path / "called").exists()
    written = b"".join([*files_in(sweep / "report").values(), (out + err).encode()])
    assert [secret for secret in secrets if secret.encode() in written] == []


def test_a_users_own_file_stops_the_report_before_it_writes(tmp_path):
    write_run(tmp_path / "run", [1])
    (tmp_path / "report.pdf").write_text("my paper")
    before = files_in(tmp_path)
    message = refusal("report", tmp_path / "run", "--out", tmp_path)
    assert "has report.pdf, which Covey did not write" in message and files_in(tmp_path) == before


@pytest.fixture(params=["this format", "format 1"])
def report(request, tmp_path):
    if request.param == "format 1":
        return shutil.copytree(EARLIER, tmp_path / "report")
    files.write({name: b"older " + data for name, data in CONTENTS.items()}, tmp_path / "report")
    return tmp_path / "report"


def test_a_report_replaces_an_earlier_one(report):
    files.write(CONTENTS, report)
    assert {name: (report / name).read_bytes() for name in CONTENTS} == CONTENTS


@pytest.mark.parametrize("name", CONTENTS)
def test_a_file_that_was_changed_is_not_replaced(name, report):
    with (report / name).open("ab") as file:
        file.write(b"my remark\r\n")
    before = files_in(report)
    with pytest.raises(UsageError, match=re.escape(name)):
        files.write(CONTENTS, report)
    assert files_in(report) == before


def test_a_corrected_score_in_a_report_of_format_1_is_not_replaced(tmp_path):
    path = shutil.copytree(EARLIER, tmp_path / "report") / "scores.csv"
    path.write_bytes(path.read_bytes().replace(b"-19.", b"-18.", 1))
    with pytest.raises(UsageError, match=r"has scores\.csv,"):
        files.write(CONTENTS, path.parent)


@pytest.mark.parametrize("is_users", [False, True])
def test_without_marl_eval_only_a_reports_own_export_goes(is_users, report):
    if is_users:
        (report / "marl-eval.json").write_text("{}")
    files.write({name: CONTENTS[name] for name in NAMES}, report)
    assert (report / "marl-eval.json").exists() == is_users


@pytest.mark.parametrize(("name", "message"), [("absent", "not a directory"), ("", "no run in")])
def test_a_folder_without_runs_is_refused(name, message, tmp_path):
    assert message in refusal("report", tmp_path / name)


def test_seconds_are_those_until_the_rows_steps_as_in_a_runs_own_metrics(tmp_path):
    write_run(tmp_path / "short", [0, 1], agent="vpg")
    write_run(tmp_path / "long", [0, 2, 2, 2, 2])
    assert call("report", tmp_path).status == 0
    for name in ("scores.csv", "runs.csv"):
        rows = read_csv(tmp_path / "report" / name)
        assert [(x["seconds"], x["final_seconds"]) for x in rows] == [
            ("2.0", "5.0"),
            ("2.0", "2.0"),
        ]


@pytest.mark.parametrize(
    ("env", "record", "films"),
    [("spread", {}, True), ("a.py:B", {"draws": True}, True), ("a.py:B", {"draws": False}, False)],
)
def test_a_video_is_suggested_only_where_there_are_pictures(env, record, films, tmp_path):
    write_run(tmp_path / "a", [0, 1], env=env, record=record)
    assert ("--video" in call("report", tmp_path).out) == films


@pytest.mark.filterwarnings("error:Glyph")
def test_no_letter_of_a_name_is_drawn_as_a_box(tmp_path):
    write_run(tmp_path / "a", [0, 1], method_name="方法 한글 Жук", task_name="ภารกิจ कार्य 🙂")
    assert call("report", tmp_path).status == 0
    assert fonts.legible("Жук é") == "Жук é"
    assert fonts.legible("方法") in ("方法", "FangFa")  # With a font for it, or without.
