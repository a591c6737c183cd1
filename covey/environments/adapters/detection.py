"""Chooses the adapter for whatever a factory returned."""

from typing import Any

from covey.environments.adapters.api_checks import old_api
from covey.environments.adapters.game import Game
from covey.environments.adapters.layers import DM_ENV, GYMNASIUM, PETTINGZOO, bases_of
from covey.errors import UsageError


def as_game(environment: Any, as_team: bool | None = None) -> Game:
    """Imports only the library in use. `as_team` says how to read Gymnasium's Tuple spaces."""
    bases = bases_of(environment)
    if bases & PETTINGZOO:
        from covey.environments.adapters.pettingzoo_game import PettingZooGame

        return PettingZooGame(environment)
    if GYMNASIUM in bases:
        from covey.environments.adapters.tuple_game import gymnasium_game

        return gymnasium_game(environment, as_team)
    if DM_ENV in bases:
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
