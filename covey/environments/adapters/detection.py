"""Chooses the adapter for whatever a factory returned."""

from typing import Any

from covey.environments.adapters.api_checks import old_api
from covey.environments.adapters.game import Game
from covey.errors import UsageError


def as_game(environment: Any) -> Game:
    """Goes by the names of the base classes, so that only the library in use is imported."""
    bases = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(environment).__mro__}
    if bases & {("pettingzoo", "ParallelEnv"), ("pettingzoo", "AECEnv")}:
        from covey.environments.adapters.pettingzoo_game import PettingZooGame

        return PettingZooGame(environment)
    if ("gymnasium", "Env") in bases:
        from covey.environments.adapters.gymnasium_game import GymnasiumGame
        from covey.environments.adapters.tuple_game import holds_a_team, tuple_game

        return tuple_game(environment) if holds_a_team(environment) else GymnasiumGame(environment)
    if ("dm_env", "Environment") in bases:
        from covey.environments.adapters.dm_env_game import DmEnvGame

        return DmEnvGame(environment)
    if ("gym", "Env") in bases:
        raise old_api(f"{type(environment).__name__} is a gym.Env, not a gymnasium.Env")
    if ("gymnasium", "VectorEnv") in bases:
        raise UsageError(
            "the factory returned a vector environment. Return a single one, for Covey to copy."
        )
    raise UsageError(
        f"the factory returned a {type(environment).__name__}. Return a subclass of PettingZoo's "
        "ParallelEnv or AECEnv, gymnasium.Env or dm_env.Environment."
    )
