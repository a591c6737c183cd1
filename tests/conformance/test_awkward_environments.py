"""Short runs on environments that raise if an action is illegal or outside its space."""

import math

import pytest

import covey
from covey.agents.registry import AGENTS, MIXED
from covey.launchers import local
from tests.conformance.variants import VARIANTS, Variant, make_builder, refusal, small_settings
from tests.environments import awkward
from tests.evaluation.test_dict_policy import actions_in_an_episode

ENVIRONMENTS = {
    True: (*awkward.EITHER_ACTIONS, *awkward.CONTINUOUS_ONLY),
    False: (*awkward.EITHER_ACTIONS, *awkward.DISCRETE_ONLY),
}


def cases():
    for variant in (x for x in VARIANTS if x.replicas == 1):
        mixed = variant.continuous and MIXED in AGENTS[variant.agent].actions
        for factory in ENVIRONMENTS[variant.continuous] + awkward.MIXED * mixed:
            name = f"{variant}-{factory.__name__}"
            by_default = factory is awkward.AllAtOnce and variant == Variant("vpg", False)
            marks = [pytest.mark.full_on_310 if by_default else pytest.mark.full]
            if factory is awkward.Images:  # Without LLVM's optimiser, convolutions crawl.
                marks.append(pytest.mark.trains_long)
            yield pytest.param(variant, factory, id=name, marks=marks)


@pytest.mark.parametrize(("player", "factory"), cases())
def test_it_trains_and_its_snapshot_plays(player, factory, tmp_path):
    env_args = {"continuous_actions": player.continuous}
    assert refusal(player.agent, factory, **env_args) is None
    settings = small_settings(player.agent, **player.settings)
    if "min_replay_size" in settings:
        settings |= {"min_replay_size": 32, "samples_per_insert": 16}
    experiment = covey.Experiment(
        agent=make_builder(player.agent, settings),
        environment_factory=factory,
        env_args=env_args,
        steps=600,
        directory=tmp_path,
        settings=covey.RunSettings(num_copies=2, show_progress=False),
    )
    result = local.run(experiment)
    assert result.updates > 0 and math.isfinite(result.latest.score)

    policy, environment = covey.load_policy(tmp_path), factory(**env_args)
    if factory is awkward.as_aec:
        environment = awkward.MixedEndings(**env_args)
    taken = actions_in_an_episode(policy, environment)
    assert len(taken) == covey.evaluate(tmp_path, episodes=2)["episode_length"]
