"""A team's spec as JSON, and how one that was stored differs from another."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from covey.errors import UsageError
from covey.specs import (
    ActionSpec,
    ArraySpec,
    BoxAction,
    DiscreteAction,
    GroupSpec,
    MixedAction,
    Part,
    TeamSpec,
)
from covey.types import Nest

_RARE_FIELDS = "joined", "made_up", "waits", "turns"


def spec_to_json(spec: TeamSpec) -> dict[str, Any]:
    """Returns plain dicts and lists, which strict JSON can hold."""
    groups = {
        name: {
            "agents": list(group.agents),
            "observation": _nest_to_json(group.observation),
            "action": _action_to_json(group.action),
            **{k: _with_sequences(list, x) for k in _RARE_FIELDS if (x := getattr(group, k))},
        }
        for name, group in spec.groups.items()
    }
    state = {"state": _nest_to_json(spec.state) if spec.state else None}
    return {"groups": groups} | state | ({"state_is_image": True} if spec.state_is_image else {})


def spec_from_json(data: Mapping[str, Any]) -> TeamSpec:
    """Undoes `spec_to_json`."""
    groups = {
        name: GroupSpec(
            tuple(group["agents"]),
            _nest_from_json(group["observation"]),
            _action_from_json(group["action"]),
            **{k: _with_sequences(tuple, group[k]) for k in _RARE_FIELDS if k in group},
        )
        for name, group in sorted(data["groups"].items())
    }
    state = _nest_from_json(data["state"]) if data["state"] else None
    return TeamSpec(groups, state, data.get("state_is_image", False))


def mismatch(expected: TeamSpec, found: TeamSpec) -> str | None:
    """Returns a sentence on the first difference, or None. No policy reads the state."""
    if expected.groups.keys() != found.groups.keys():
        return f"the groups are {_listed(found.groups)}, not {_listed(expected.groups)}"
    for name, wanted in expected.groups.items():
        if difference := _group_mismatch(wanted, found.groups[name]):
            return f"group {name!r} {difference}"
    return None


def spaces_mismatch(expected: GroupSpec, found: GroupSpec, loosely: bool = False) -> str | None:
    """Ignores the agents' ids, and `loosely` also their number and the values of finite bounds."""
    if found.size != expected.size and not loosely:
        return f"has {found.size} agent{'s' * (found.size != 1)}, not {expected.size}"
    if found.observation != expected.observation:
        return f"observes {nest_text(found.observation)}, not {nest_text(expected.observation)}"
    outputs = [_meaning_of_outputs(group.action) for group in (expected, found)]
    if outputs[0] != outputs[1] or (found.action != expected.action and not loosely):
        return f"has {action_text(found.action)}, not {action_text(expected.action)}"
    return None


def _meaning_of_outputs(action: ActionSpec) -> tuple[Any, ...]:
    ends = action.box.low + action.box.high if action.box else ()
    return *map(math.isfinite, ends), action.discrete and action.discrete.choices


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
    return {name: _with_sequences(list, x) for name, x in dataclasses.asdict(spec).items()}


def _fields_from_json(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _with_sequences(tuple, x) for name, x in data.items() if name != "kind"}


def _with_sequences(kind: type, value: Any) -> Any:
    is_sequence = isinstance(value, list | tuple)
    return kind(_with_sequences(kind, x) for x in value) if is_sequence else value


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
    parts = {
        "parts": [dict(zip(x._fields, _with_sequences(list, x), strict=True)) for x in action.parts]
    }
    if isinstance(action, MixedAction):
        kinds = {"box": _action_to_json(action.box), "discrete": _action_to_json(action.discrete)}
        return {"kind": "mixed", **kinds, **parts}
    if isinstance(action, DiscreteAction):
        return {"kind": "discrete", **_fields_to_json(action), **parts}
    # JSON has no infinity.
    low, high = ([x if math.isfinite(x) else str(x) for x in b] for b in (action.low, action.high))
    return {"kind": "box", "shape": list(action.shape), "low": low, "high": high, **parts}


def _action_from_json(data: Mapping[str, Any]) -> Any:
    parts = tuple(Part(**_fields_from_json(part)) for part in data.get("parts", ()))
    if data["kind"] == "mixed":
        return MixedAction(
            _action_from_json(data["box"]), _action_from_json(data["discrete"]), parts
        )
    if data["kind"] == "discrete":
        return dataclasses.replace(DiscreteAction(**_fields_from_json(data)), parts=parts)
    low, high = (tuple(map(float, data[bound])) for bound in ("low", "high"))
    return BoxAction(tuple(data["shape"]), low, high, parts)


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
    if isinstance(action, MixedAction):
        return f"{action_text(action.box)}, and {action_text(action.discrete)}"
    shape = f" of shape {list(action.shape)}" if action.shape else ""
    if isinstance(action, BoxAction):
        bounds = f"from {_numbers_text(action.low)} to {_numbers_text(action.high)}"
        return f"continuous actions{shape} {bounds}"
    start = f" counted from {_numbers_text(action.start)}" if any(action.start) else ""
    kind = "masked discrete" if action.masked else "discrete"
    return f"{kind} actions{shape} with {_numbers_text(action.choices)} options{start}"
