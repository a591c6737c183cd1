"""An outside environment as a stack of wrappers, whichever library they come from."""

from typing import Any

PETTINGZOO = frozenset([("pettingzoo", "ParallelEnv"), ("pettingzoo", "AECEnv")])
GYMNASIUM = ("gymnasium", "Env")
DM_ENV = ("dm_env", "Environment")
_SERVED = PETTINGZOO | {GYMNASIUM, DM_ENV}


def bases_of(thing: Any) -> set[tuple[str, str]]:
    """Returns the package and the name of each base class, so that no library is imported."""
    return {(str(cls.__module__).partition(".")[0], cls.__name__) for cls in type(thing).__mro__}


def is_environment(thing: Any) -> bool:
    return bool(bases_of(thing) & _SERVED)


def layers_of(environment: Any) -> list[Any]:
    """Returns `environment` and those that it holds, each before the ones inside it."""
    layers = [environment]
    for layer in layers:
        for held in getattr(layer, "__dict__", {}).values():
            if is_environment(held) and not any(held is known for known in layers):
                layers.append(held)
    return layers
