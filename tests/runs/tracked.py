"""Reads back what the trackers' own libraries have stored, and keeps their traffic here."""

import contextlib
import http.server
import json
import os
import threading
from typing import NamedTuple

from covey.runs.directory import RunDirectory
from covey.runs.trackers.mirror import TABLES

_OF_THE_SUMMARY = "final/", "best/", "stopped"


class Record(NamedTuple):
    """`points` has (steps, value) by metric, and `config` has text by flat name."""

    name: str
    project: str
    group: str | None
    config: dict
    points: dict
    summary: dict
    videos: list
    outcome: str


def isolate(monkeypatch, folder):
    for name in [x for x in os.environ if x.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    variables = {
        "HOME": folder,
        "NETRC": folder / "netrc",
        "WANDB_MODE": "offline",
        "WANDB_BASE_URL": "http://127.0.0.1:9",
        "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(folder)


def records(tracker, folder):
    """Returns those under a folder, by their ids."""
    return {"wandb": _wandb_records, "mlflow": _mlflow_records}[tracker](folder)


def points_in(directory):
    """Returns the metrics of a run's own files."""
    points = {}
    for table in TABLES:
        for row in RunDirectory(directory).metric_rows(table):
            for name in row.keys() - {"steps"}:
                points.setdefault(f"{table}/{name}", []).append((row["steps"], row[name]))
    return {name: sorted(x) for name, x in points.items()}


def wandb_entries(folder):
    from wandb.proto import wandb_internal_pb2
    from wandb.sdk.internal.datastore import DataStore

    # A copy of a run has the original's files too.
    files = {(x.parent.name, x.name): x for x in folder.rglob("run-*.wandb")}
    for _, path in sorted(files.items()):
        store = DataStore()
        store.open_for_scan(str(path))
        while (data := store.scan_data()) is not None:
            yield path, wandb_internal_pb2.Record.FromString(data)


def _wandb_records(folder):
    def items(given):
        return {x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in given}

    found, last_step = {}, {}
    for path, entry in wandb_entries(folder):
        key = path.stem.removeprefix("run-")
        record = found.setdefault(key, Record("", "", None, {}, {}, {}, [], "running"))
        match entry.WhichOneof("record_type"):
            case "run":
                run = entry.run
                names = {"name": run.display_name or record.name, "group": run.run_group or None}
                found[key] = record._replace(project=run.project, **names)
            case "config":
                record.config.update(_as_text(items(entry.config.update)))
            case "history":
                row = items(entry.history.item)
                assert row["_step"] > last_step.get(key, -1), "W&B's server would drop the row"
                last_step[key] = row["_step"]
                if "video.path" in row:
                    video = path.parent / "files" / row["video.path"]
                    record.videos.append((row["steps"], video.read_bytes()))
                for name in (x for x in row if "/" in x):
                    record.points.setdefault(name, []).append((row["steps"], row[name]))
                    record.points[name].sort()
            case "summary":
                given = items(entry.summary.update).items()
                record.summary.update(x for x in given if x[0].startswith(_OF_THE_SUMMARY))
            case "exit":
                outcome = {0: "finished", 1: "failed", 255: "interrupted"}[entry.exit.exit_code]
                found[key] = record._replace(outcome=outcome)
    return found


def _as_text(config):
    from covey.runs.config_file import value_text

    tables = {k: x for k, x in config.items() if isinstance(x, dict)}
    inner = {f"{k}.{name}": x for k, table in tables.items() for name, x in table.items()}
    return {k: value_text(x) for k, x in (config | inner).items() if k not in tables}


def _mlflow_records(folder):
    import mlflow

    client, found = mlflow.MlflowClient(f"sqlite:///{folder}/mlflow.db"), {}
    projects = {x.experiment_id: x.name for x in client.search_experiments()}
    for run in client.search_runs([*projects]):
        key, tags = run.info.run_id, run.data.tags
        changed = {k.removeprefix("changed."): x for k, x in tags.items() if "changed." in k}
        summary = {k: x for k, x in run.data.metrics.items() if k.startswith(_OF_THE_SUMMARY)}
        points = {
            name: sorted((x.step, x.value) for x in client.get_metric_history(key, name))
            for name in run.data.metrics.keys() - summary
        }
        videos = (folder / "mlruns").glob(f"*/{key}/artifacts/videos/*")
        outcomes = {"KILLED": "interrupted"}
        found[key] = Record(
            run.info.run_name,
            projects[run.info.experiment_id],
            tags.get("group"),
            run.data.params | changed,
            points,
            summary | {"stopped": tags.get("stopped")},
            sorted((int(x.stem.removeprefix("step-")), x.read_bytes()) for x in videos),
            outcomes.get(run.info.status, run.info.status.lower()),
        )
    return found


class WandbServer:
    """Answers the few questions that W&B's client asks of one run, and keeps its rows."""

    def __init__(self):
        self.ids, self.history, self.received = set(), [], ""

    def __call__(self, path, body):
        self.received += body
        request = json.loads(body or "{}")
        if path.endswith("file_stream"):
            rows = request.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
            self.history += map(json.loads, rows)
            return 200, {}
        variables = request.get("variables") or {}
        if "upsertBucket" in request["query"] and variables.get("name"):
            self.ids.add(variables["name"])
        run = {
            "id": "1",
            "name": min(self.ids, default=""),
            "project": {"name": "covey", "entity": {"name": "team"}},
            "historyLineCount": len(self.history),
            "historyTail": json.dumps([json.dumps(x) for x in self.history[-1:]]),
            "wandbConfig": json.dumps({"t": {}}),
            "eventsLineCount": 0,
            "logLineCount": 0,
            "eventsTail": "[]",
            "summaryMetrics": "{}",
            "config": "{}",
        }
        viewer = {"id": "1", "entity": "team", "username": "me", "teams": {"edges": []}}
        data = {
            "viewer": viewer | {"flags": "{}"},
            "serverInfo": {"features": []},
            "model": {"bucket": run if self.ids else None},
            "upsertBucket": {"bucket": run},
            "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []},
        }
        return 200, {"data": data}


@contextlib.contextmanager
def server(respond):
    """Yields its address. `respond` gives a status and JSON. With None, it never answers."""
    closing = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, contents = respond(self.path, body.decode())
            if status is None:
                closing.wait()
                return
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply := json.dumps(contents).encode())))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST = answer  # noqa: N815

        def log_message(self, *_): ...

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{serving.server_port}"
        finally:
            closing.set()
            serving.shutdown()
