"""Commands that train on the small games."""

import json

from tests.cli.commands import call
from tests.competition import games

NIM, DUEL = (f"{games.__name__}:{name}" for name in ("Nim", "Duel"))
QUICK = {"evaluation_episodes": 10, "final_episodes": 20, "show_progress": False}
SMALL_PPO = {"policy_layers": 16, "critic_layers": 16, "policy_epochs": 2, "critic_epochs": 1}


def flags(prefix="", **settings):
    return [f"--set={prefix}{name}={json.dumps(x)}" for name, x in settings.items()]


def arguments(agent, env, steps, out, *more, **settings):
    quick = QUICK | {"evaluation_period": steps // 4}
    return (
        "train",
        agent,
        f"--env={env}",
        f"--steps={steps}",
        f"--out={out}",
        *more,
        *flags(**quick | settings),
    )


def trained(agent, env, steps, out, *more, **settings):
    status, _, err = call(*arguments(agent, env, steps, out, *more, **settings))
    assert status == 0, err
    return out
