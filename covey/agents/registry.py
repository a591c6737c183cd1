"""The agents by name. It imports no TensorFlow until a builder is asked for."""

import dataclasses
from typing import TYPE_CHECKING

from covey import import_paths
from covey.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from covey.agents.builder import Builder


@dataclasses.dataclass(frozen=True)
class Entry:
    """The import path of an agent's config class, and one line about the agent."""

    config: str
    summary: str


AGENTS = {
    "mad4pg": Entry(
        "covey.agents.dpg.presets:MAD4PGConfig",
        "deterministic policies, and a distributional critic that sees the whole team",
    ),
    "maddpg": Entry(
        "covey.agents.dpg.presets:MADDPGConfig",
        "deterministic policies, and a scalar critic that sees the whole team",
    ),
    "d4pg": Entry(
        "covey.agents.dpg.presets:D4PGConfig",
        "one agent, or independent ones, with a distributional critic",
    ),
    "ddpg": Entry(
        "covey.agents.dpg.presets:DDPGConfig",
        "one agent, or independent ones, with a scalar critic",
    ),
    "pic": Entry(
        "covey.agents.dpg.presets:PICConfig",
        "MADDPG with a permutation invariant graph critic, for large cooperative teams",
    ),
    "refer": Entry(
        "covey.agents.sac.config:ReFERConfig",
        "soft actor-critic, kept near its replay by ReF-ER; each agent learns on its own",
    ),
}


def config_type(agent: str) -> type:
    """Returns the settings class of a name, or of a user's builder given as an import path."""
    if agent in AGENTS:
        return import_paths.load(AGENTS[agent].config)
    return builder_type(agent).config_type


def builder_type(agent: str) -> type["Builder"]:
    if agent in AGENTS:
        return import_paths.load(_builder_path(agent))
    if ":" not in agent:
        raise unknown_name("agent", agent, AGENTS)
    found = import_paths.load(agent)
    from covey.agents.builder import Builder

    if not (isinstance(found, type) and issubclass(found, Builder)):
        raise UsageError(f"{agent} is not an agent: it must be a subclass of an agent's Builder.")
    return found


def name_of(builder: "Builder") -> str | None:
    """Returns what `builder_type` takes, or None for a class that cannot be imported again."""
    path = import_paths.path_of(type(builder))
    return next((name for name in AGENTS if path == _builder_path(name)), path)


def _builder_path(agent: str) -> str:
    return f"covey.agents.{agent.replace('-', '_')}:Builder"
