"""Expands a sweep's description into its runs."""

import collections
import contextlib
import hashlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from covey.agents.registry import AGENTS
from covey.environments.registry import short_name
from covey.errors import UsageError, about
from covey.launchers import experiment_files
from covey.runs.config_file import as_text, parse, value_text
from covey.sweeps.member import Member

MOST_RUNS = 10_000

_ARGUMENT = "env_args."  # Marks an environment's argument among the settings that vary.
_LONGEST_FOLDER_BYTES = 200
_USUAL_SEEDS = 3

Values = dict[str, Any]


def members(description: Mapping[str, Any], out: Path) -> list[Member]:
    """Returns the runs, seed after seed, so that a sweep that is cut short compares all cases.

    Raises:
        UsageError: for whatever can be found wrong without TensorFlow.
    """
    common = dict(description)
    agents, environments = _listed(common, "agents"), _listed(common, "envs")
    if not all(isinstance(agent, str) for agent in agents):
        raise UsageError(f"agents = {agents!r}: it should hold names in quotes").about("agents")
    with about("seeds"):
        seeds = _seeds(common.pop("seeds", _USUAL_SEEDS))
    varied = _varied(common.pop("vary", {}))
    count = len(agents) * len(environments) * len(seeds) * math.prod(map(len, varied.values()))
    if count > MOST_RUNS:
        raise UsageError(f"the sweep has {count:,} runs, and the limit is {MOST_RUNS:,}.")
    own = {name: _table(name, common.pop(name)) for name in {*AGENTS, *agents} & common.keys()}
    experiment_files.require_well_formed(common)
    with about("agents"):
        known = {agent: experiment_files.setting_names(agent) for agent in agents}
    _require_known([*common, *(x for x in varied if not x.startswith(_ARGUMENT))], known)

    cases: list[tuple[Path, Values]] = []
    for environment, agent in itertools.product(map(_environment, environments), agents):
        folder, particular = environment
        shared = {key: value for key, value in common.items() if key in known[agent]}
        base = _merged(shared, particular, own.get(agent, {}), {"agent": agent})
        for choice in _choices(varied, known[agent]):
            name = _folder(short_name(agent), choice)
            cases.append((out / folder / name, _merged(base, _nested(choice))))
    _require_sound(cases, seeds)
    return [
        Member(path / f"seed-{x}", values | {"seed": x}) for x in seeds for path, values in cases
    ]


def _listed(description: Values, key: str) -> list[Any]:
    """Takes a list out of the description. One name may stand alone, under the singular too."""
    given = [description.pop(name) for name in (key.removesuffix("s"), key) if name in description]
    if not (given and given[-1]):
        raise UsageError(f"name the {key}: give --{key}, or set `{key}` in the sweep's file.")
    listed = given[-1] if isinstance(given[-1], list) else [given[-1]]
    return [each for index, each in enumerate(listed) if each not in listed[:index]]


def _table(key: str, value: Any) -> Values:
    if not isinstance(value, Mapping):
        raise UsageError(f"{key} = {value!r}: it should be a table, as in [{key}]").about(key)
    return dict(value)


def _seeds(given: Any) -> list[int] | range:
    if isinstance(given, str) and (
        ends := re.fullmatch(r"\s*(\d{1,10})\s*-\s*(\d{1,10})\s*", given)
    ):
        seeds: list[int] | range = range(int(ends[1]), int(ends[2]) + 1)
    elif isinstance(given, list | tuple) and all(map(_is_whole, given)):
        seeds = list(dict.fromkeys(map(int, given)))
    else:
        seeds = range(int(given) if _is_whole(given) else 0)
    if not seeds:
        raise UsageError(
            f"seeds = {given!r}: it should be a count such as 5, a list such as [0, 7], or a range "
            'such as "10-14"'
        )
    return seeds


def _is_whole(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 2**32 and value == int(value)


def _varied(given: Any) -> dict[str, list[Any]]:
    varied = _table("vary", given)
    varied |= {_ARGUMENT + k: x for k, x in _table("env_args", varied.pop("env_args", {})).items()}
    for key, values in varied.items():
        if not (isinstance(values, list | tuple) and values):
            message = f"{key} = {values!r}: what varies should be a list of its values"
            raise UsageError(message).about(key.removeprefix(_ARGUMENT))
    return {key: list({repr(x): x for x in values}.values()) for key, values in varied.items()}


def _require_known(names: list[str], known: Mapping[str, list[str]]) -> None:
    """A setting goes to the agents that have it, and at least one must."""
    anybodys = sorted({name for each in known.values() for name in each})
    for name in names:
        if name in ("seed", "agent", "env"):
            raise UsageError(f"a sweep takes `{name}s` in place of `{name}`.").about(name)
        if name not in anybodys:
            valid = [*anybodys, "agents", "envs", "seeds", "vary", "out", *known]
            raise experiment_files.unknown_setting(name, " or ".join(known), valid)


def _environment(given: Any) -> tuple[str, Values]:
    """Returns an environment's folder, and the values that its table holds."""
    values = dict(given) if isinstance(given, Mapping) else {"env": given}
    name = values.pop("name", None)
    experiment_files.require_well_formed(values)
    if "env" not in values:
        raise UsageError(f"each table in envs needs an `env`, unlike {given!r}.").about("envs")
    if name is not None:
        return _folder(str(name), {}), values
    return _folder(short_name(values["env"]), values.get("env_args", {})), values


def _choices(varied: Mapping[str, list[Any]], known: list[str]) -> Iterator[Values]:
    keys = [key for key in varied if key in known or key.startswith(_ARGUMENT)]
    for values in itertools.product(*(varied[key] for key in keys)):
        yield dict(zip(keys, values, strict=True))


def _nested(choice: Values) -> Values:
    arguments = {k.removeprefix(_ARGUMENT): x for k, x in choice.items() if k.startswith(_ARGUMENT)}
    settings = {key: value for key, value in choice.items() if not key.startswith(_ARGUMENT)}
    return settings | {"env_args": arguments}


def _merged(*layers: Values) -> Values:
    """Later layers win, and add to the earlier ones' `env_args`."""
    merged: Values = {"env_args": {}}
    for layer in layers:
        experiment_files.require_well_formed(layer)
        merged |= layer | {"env_args": merged["env_args"] | layer.get("env_args", {})}
    return merged


def _folder(name: str, choice: Mapping[str, Any]) -> str:
    parts = [name, *(f"{k.removeprefix(_ARGUMENT)}={value_text(x)}" for k, x in choice.items())]
    text = ",".join(re.sub(r"[^\w.=+-]+", "-", re.sub(r"[][{}]", "", part)) for part in parts)
    if len(text.encode()) > _LONGEST_FOLDER_BYTES:
        text = f"{text[:40]}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return text.lstrip(".-") or "unnamed"


def _require_sound(cases: list[tuple[Path, Values]], seeds: list[int] | range) -> None:
    path, count = collections.Counter(path for path, _ in cases).most_common(1)[0]
    if count > 1:
        raise UsageError(f"two cases would share {path}. Give each table in envs a `name`.")
    for _, values in cases:
        experiment_files.settings_from(values | {"seed": max(seeds)})
    by_source = {repr([*map(x.get, ("env", "env_args", "groups"))]): x for _, x in cases}
    for values in by_source.values():
        with _leaving_faults_to_the_run():
            experiment_files.source_from(parse(as_text(values)))  # As the run will read them.


@contextlib.contextmanager
def _leaving_faults_to_the_run() -> Iterator[None]:
    """An environment that crashes fails its own runs, with a traceback, and no others."""
    try:
        yield
    except UsageError:
        raise
    except Exception:
        return
