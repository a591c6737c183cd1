"""Keeps settings that have no effect out of a run, where they would label its method."""

from collections.abc import Collection, Mapping
from typing import Any

from covey.agents.builders.base import Builder
from covey.environments.profile import Profile
from covey.errors import UsageError
from covey.experiments.factory_trial import FactoryTrial
from covey.runs.config_file import value_text
from covey.settings import as_values, build, fields_of


def without_unused_settings(
    builder: Builder[Any],
    profile: Profile,
    steps: int,
    resumed: Mapping[str, Any] | None = None,
    inherited: Collection[str] = (),
) -> tuple[Builder[Any], list[str]]:
    """Returns the builder with such settings at their defaults, and a line about each change.

    One that tunes a part which is switched off is only reset, as ablations share their settings.

    Args:
        builder: as the user gave it.
        profile: the environment's.
        steps: the budget.
        resumed: the stored config of a run that goes on. Its values stand for the defaults.
        inherited: the settings that the user did not give, but took from another run's config.

    Raises:
        UsageError: if the user gave a setting of a network that their factory replaces, or a
            factory that replaces none.
    """
    config, fields = builder.config, fields_of(type(builder.config))
    resolved = builder.with_config(builder.resolve(profile, steps))
    replaced: dict[str, str] = {}
    if builder.network_factory:
        trial = FactoryTrial(resolved, profile.spec)
        if resumed is None:
            trial.require_an_answer()
        for role in sorted(trial.replaced_roles):
            names = [name for name in resolved.settings_of_role(role) if name in fields]
            replaced |= dict.fromkeys(names, f"network_factory gives the {role!r} network")
    needs = builder.unused_settings(profile.spec)
    # A run from another's config stays its like, so that reports pool the two.
    reasons = {x: f"it needs {need}" for x, need in needs.items() if x not in inherited} | replaced
    neutral = {name: (resumed or {}).get(name, fields[name].default) for name in reasons}
    if not neutral:
        return builder, []
    plain = builder.with_config(build(type(config), as_values(config) | neutral))

    given, wanted = as_values(resolved.config), as_values(plain.resolve(profile, steps))
    lines = []
    for name, reason in reasons.items():
        if getattr(config, name) is None or given[name] == wanted[name]:
            continue
        line = f"{name} = {value_text(given[name])} has no effect: {reason}."
        if name in replaced and name not in inherited:
            remedy = "Leave it out, and shape the network in the factory."
            raise UsageError(f"{line} {remedy}").about(name)
        lines.append(f"{line} The run is recorded without it.")
    return plain, lines
