"""Which agents to try first on an environment, as the table in docs/agents/README.md says."""

from collections.abc import Iterator

from covey.agents.builders.refusals import serving
from covey.environments.profile import Profile

_MOST = 3
_LARGE_TEAM, _CROWD = 10, 32


def recommended(profile: Profile) -> dict[str, str]:
    """Returns two or three of those that fit, the most promising first, each with its reason."""
    fitting, found = serving(profile), dict[str, str]()
    for agent, reason in _candidates(profile):
        if agent in fitting and len(found) < _MOST:
            found.setdefault(agent, reason)
    return found


def _candidates(profile: Profile) -> Iterator[tuple[str, str]]:
    """Yields some that may not serve its actions."""
    agents, groups = profile.spec.num_agents, profile.spec.groups.values()
    choices = all(group.action.discrete for group in groups)
    if profile.spec.turns:
        if profile.constant_sum and not profile.perfect_information:
            yield "nfsp", "rivals may not see all, and its average policy is hard to exploit"
        yield "ppo", "it serves turns, and its steps cost least"
        yield "iql", "it serves turns, and learns from replay"
        yield "sac", "it serves turns, and learns continuous actions from replay"
    if profile.cost_limits:
        cost, limit = min(profile.cost_limits.items())
        flag = f"--set 'limits={{{cost}={limit:g}}}'"
        yield "macaac", "it keeps to the limits that the environment puts on its costs"
        yield "mappo", f"it keeps a cost under a limit, with {flag}"
        yield "masac", "it takes such limits too, and learns from replay"
    if profile.sparse:
        yield (
            "multi-explore",
            "rewards are rare, and it is curious about the reported cells",
        )
    if agents == 1:
        yield "iql", "it is DQN, and learns a lone agent's choices from few steps"
        yield "sac", "it learns from few steps, and tunes its own exploration"
        yield "d4pg", "its distributional critic suits noisy returns"
        yield "ppo", "its steps cost least, which pays where the environment is fast"
        return
    if profile.cooperative and agents >= _LARGE_TEAM and len(groups) == 1 and not choices:
        yield "pic", f"its critic does not grow with a team of {agents} like agents"
    if profile.cooperative:
        yield "qmix", "a team shares one reward, and it splits that among discrete choices"
    elif agents >= _CROWD:
        yield "mfq", f"each of {agents} agents has a reward, and it sees the others as a crowd"
    else:
        yield "maac", "each agent has a reward, and its critic attends to those who matter"
    if not choices:
        yield "mad4pg", "it learns continuous actions from few steps, with a critic of the team"
        yield "masac", "it also needs few steps, and tunes its own exploration"
    yield "mappo", "it is the usual baseline, and its steps cost least"
    yield "masac", "it learns from replay, and tunes its own exploration"
