"""What a user asks of a search, checked as far as it can be without TensorFlow."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from covey.errors import UsageError
from covey.experiments import files
from covey.runs.config_file import flattened
from covey.settings import build, fields_of, setting, settings
from covey.sweeps import grid
from covey.tuning import space
from covey.tuning.space import Space

_FIRST_SEED = 1000  # Above those that a sweep will report.


@settings
class Effort:
    trials: int = setting(30, "how many settings to try", ge=1, le=grid.MOST_RUNS)
    finalists: int = setting(3, "how many of the best to train again", ge=1, le=100)
    seeds: int = setting(5, "fresh seeds for each of those, and for the defaults", ge=2, le=100)
    prune: bool = setting(True, "stop the trials that fall behind")
    extend: bool = setting(False, "search the agent's own space as well as yours")


@dataclasses.dataclass(frozen=True)
class Request:
    """`values` are the config of a run with the defaults, and `space` is the user's."""

    out: Path
    values: dict[str, Any]
    space: Space
    effort: Effort

    @classmethod
    def of(cls, description: Mapping[str, Any], out: Path) -> "Request":
        """Takes a config file's values, with those of `Effort` and a [space]."""
        given = {"seed": _FIRST_SEED, **description}
        given = {k: x for k, x in given.items() if k not in ("agent", "env") or x != ""}
        effort = build(Effort, {name: given.pop(name) for name in fields_of(Effort) & given.keys()})
        searched = given.pop("space", {})
        if isinstance(agent := given.get("agent"), str):
            known = [*files.setting_names(agent), *fields_of(Effort), "space", "out"]
            for name in given.keys() - known:
                raise files.unknown_setting(name, agent, known)
        seed = files.settings_from(given)[0].seed
        del given["seed"]
        values = grid.members(given | {"seeds": [seed, seed + effort.seeds]}, out)[0].values
        own = space.parsed(searched, values)
        for key in own.keys() & flattened(values).keys():
            raise UsageError(f"{key} has both a value and a space. Leave one out.").about(key)
        return cls(out, values, own, effort)
