"""Factories for environments that need a wrapper or a config object. docs/outside.md trains each.

Each imports only its own packages, so that this file also loads under an environment's own Python.
"""

from typing import Any


def normalised_pursuit(max_cycles: int = 500) -> Any:
    import supersuit
    from pettingzoo.sisl.pursuit import pursuit

    game = pursuit.parallel_env(max_cycles=max_cycles)
    return supersuit.frame_stack_v2(supersuit.normalize_obs_v0(game), 2)


def small_pistonball(size: int = 32, max_cycles: int = 125) -> Any:
    import supersuit
    from pettingzoo.butterfly.pistonball import pistonball

    game = pistonball.parallel_env(n_pistons=8, max_cycles=max_cycles, render_mode="rgb_array")
    return supersuit.resize_v1(supersuit.color_reduction_v0(game, mode="B"), size, size)


def padded_tag() -> Any:
    """All agents get the same spaces."""
    import supersuit
    from mpe2.simple_tag import simple_tag

    return supersuit.pad_observations_v0(simple_tag.parallel_env())


def old_mountain_car() -> Any:
    import shimmy

    return shimmy.GymV26CompatibilityV0("MountainCar-v0")


def pogema_maze(num_agents: int = 4, size: int = 8) -> Any:
    import pogema

    config = pogema.GridConfig(num_agents=num_agents, size=size, obs_radius=3, on_target="restart")
    return pogema.pogema_v0(config)


def highway_convoy(cars: int = 2) -> Any:
    import gymnasium

    observation = {"type": "MultiAgentObservation", "observation_config": {"type": "Kinematics"}}
    action = {"type": "MultiAgentAction", "action_config": {"type": "DiscreteMetaAction"}}
    config = {"controlled_vehicles": cars, "observation": observation, "action": action}
    return gymnasium.make("highway_env:highway-fast-v0", config=config, disable_env_checker=True)
