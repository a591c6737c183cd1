"""Refuses what an agent cannot serve, and names the agents that can."""

from typing import TYPE_CHECKING, Any

from covey.agents.registry import AGENTS, CONTINUOUS, DISCRETE, MIXED
from covey.environments.profile import Profile
from covey.errors import UsageError
from covey.specs import GroupSpec

if TYPE_CHECKING:
    from covey.agents.builders.base import Builder


def require_actions(profile: Profile, *served: str) -> None:
    for group in profile.spec.groups.values():
        if (kind := _kind(group)) not in served:
            switch = f"--env-arg continuous_actions={str(served[0] == CONTINUOUS).lower()}"
            hint = "" if kind == MIXED else f" The particle tasks switch with {switch}."
            raise refusal(
                profile,
                f"agent {group.agents[0]!r} has {kind} actions, and this algorithm serves only "
                f"{' or '.join(served)} ones.{hint}",
            )


def require_turns_served(builder: "Builder[Any]", profile: Profile) -> None:
    if not profile.spec.turns:
        return
    if not builder.serves_turns:
        raise refusal(
            profile,
            "the players of this game take turns, and this algorithm, with these settings, needs "
            "agents that act at the same time.",
        )
    for name in ("limits", "horizon"):
        if getattr(builder, name):
            raise UsageError(f"{name} needs agents that act at the same time.").about(name)


def refusal(profile: Profile, reason: str) -> UsageError:
    return UsageError(f"{reason} As it is, these can serve it: {', '.join(serving(profile))}.")


def serving(profile: Profile) -> list[str]:
    """Returns the agents that take an environment's actions, and find in it what they need."""
    kinds = {_kind(group) for group in profile.spec.groups.values()}
    offered = {None: True, "costs": bool(profile.costs), "cells": profile.has_cells}
    return [
        name
        for name, x in AGENTS.items()
        if kinds <= set(x.actions) and offered[x.needs] and (x.turns or not profile.spec.turns)
    ]


def _kind(group: GroupSpec) -> str:
    if not group.action.box:
        return DISCRETE
    return MIXED if group.action.discrete else CONTINUOUS
