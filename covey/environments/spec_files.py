"""A team's spec as JSON, and how one that was stored differs from another."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from covey.errors import UsageError
from covey.specs import ActionSpec, ArraySpec, BoxAction, DiscreteAction, GroupSpec, TeamSpec
from covey.types import Nest


def spec_to_json(spec: TeamSpec) -> dict[str, Any]:
    """Returns plain dicts and lists, which strict JSON can hold."""
    groups = {
        name: {
            "agents": list(group.agents),
            "observation": _nest_to_json(group.observation),
            "action": _action_to_json(group.action),
        }
        for name, group in spec.groups.items()
    }
    return {"groups": groups, "state": _nest_to_json(spec.state) if spec.state else None}


def spec_from_json(data: Mapping[str, Any]) -> TeamSpec:
    """Undoes `spec_to_json`."""
    groups = {
        name: GroupSpec(
            tuple(group["agents"]),
            _nest_from_json(group["observation"]),
            _action_from_json(group["action"]),
        )
        for name, group in sorted(data["groups"].items())
    }
    return TeamSpec(groups, _nest_from_json(data["state"]) if data["state"] else None)


def mismatch(expected: TeamSpec, found: TeamSpec) -> str | None:
    """Returns a sentence on the first difference, or None. No policy reads the state."""
    if expected.groups.keys() != found.groups.keys():
        return f"the groups are {_listed(found.groups)}, not {_listed(expected.groups)}"
    for name, wanted in expected.groups.items():
        if difference := _group_mismatch(wanted, found.groups[name]):
            return f"group {name!r} {difference}"
    return None


def spaces_mismatch(expected: GroupSpec, found: GroupSpec, loosely: bool = False) -> str | None:
    """Ignores the agents' ids, and `loosely` also their number and all but an action's size."""
    if found.size != expected.size and not loosely:
        return f"has {found.size} agent{'s' * (found.size != 1)}, not {expected.size}"
    if found.observation != expected.observation:
        return f"observes {nest_text(found.observation)}, not {nest_text(expected.observation)}"
    outputs = [getattr(group.action, "choices", group.action.size) for group in (expected, found)]
    if outputs[0] != outputs[1] or (found.action != expected.action and not loosely):
        return f"has {action_text(found.action)}, not {action_text(expected.action)}"
    return None


def counterpart(team: TeamSpec, name: str, group: GroupSpec, owner: str) -> str:
    """Returns the group of `owner`'s `team` that has this name, or else alone has such spaces."""
    if name in team.groups:
        return name
    alike = [x for x, each in team.groups.items() if not spaces_mismatch(each, group, loosely=True)]
    if len(alike) != 1:
        raise UsageError(
            f"{owner} has no group {name!r}, nor just one with its spaces among "
            f"{_listed(team.groups)}."
        )
    return alike[0]


def _group_mismatch(expected: GroupSpec, found: GroupSpec) -> str | None:
    if found.size == expected.size and found.agents != expected.agents:
        return f"has the agents {_listed(found.agents)}, not {_listed(expected.agents)}"
    return spaces_mismatch(expected, found)


def _fields_to_json(spec: Any) -> dict[str, Any]:
    return {k: list(v) if isinstance(v, tuple) else v for k, v in dataclasses.asdict(spec).items()}


def _fields_from_json(data: Mapping[str, Any]) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in data.items() if k != "kind"}


def _nest_to_json(nest: Nest) -> dict[str, Any]:
    if isinstance(nest, ArraySpec):
        return {"kind": "array", **_fields_to_json(nest)}
    if isinstance(nest, Mapping):
        return {"kind": "dict", "parts": {key: _nest_to_json(part) for key, part in nest.items()}}
    return {"kind": "tuple", "parts": [_nest_to_json(part) for part in nest]}


def _nest_from_json(data: Mapping[str, Any]) -> Nest:
    if data["kind"] == "array":
        return ArraySpec(**_fields_from_json(data))
    if data["kind"] == "dict":
        return {key: _nest_from_json(part) for key, part in data["parts"].items()}
    return tuple(map(_nest_from_json, data["parts"]))


def _action_to_json(action: ActionSpec) -> dict[str, Any]:
    if isinstance(action, DiscreteAction):
        return {"kind": "discrete", **_fields_to_json(action)}
    # JSON has no infinity.
    low, high = ([x if math.isfinite(x) else str(x) for x in b] for b in (action.low, action.high))
    return {"kind": "box", "shape": list(action.shape), "low": low, "high": high}


def _action_from_json(data: Mapping[str, Any]) -> ActionSpec:
    if data["kind"] == "discrete":
        return DiscreteAction(**_fields_from_json(data))
    low, high = (tuple(map(float, data[bound])) for bound in ("low", "high"))
    return BoxAction(tuple(data["shape"]), low, high)


def _listed(names: Any) -> str:
    return ", ".join(names)


def _numbers_text(values: tuple[float, ...]) -> str:
    return str(values[0]) if len(set(values)) == 1 else str(list(values))


def nest_text(nest: Nest) -> str:
    if isinstance(nest, Mapping):
        return "{" + _listed(f"{key}: {nest_text(part)}" for key, part in nest.items()) + "}"
    if not isinstance(nest, ArraySpec):
        return f"({_listed(map(nest_text, nest))})"
    text = f"{nest.dtype}{list(nest.shape)}"
    if nest.categories:
        text += f" of {_numbers_text(nest.categories)} values from {_numbers_text(nest.start)}"
    return text


def action_text(action: ActionSpec) -> str:
    shape = f" of shape {list(action.shape)}" if action.shape else ""
    if isinstance(action, BoxAction):
        bounds = f"from {_numbers_text(action.low)} to {_numbers_text(action.high)}"
        return f"continuous actions{shape} {bounds}"
    start = f" counted from {_numbers_text(action.start)}" if any(action.start) else ""
    kind = "masked discrete" if action.masked else "discrete"
    return f"{kind} actions{shape} with {_numbers_text(action.choices)} options{start}"
