"""The data that flows between environments, executors, replay and trainers.

Agents are an axis. Every per-agent field is a dict from group name to arrays, in the axis order
`[batch, time, agent, ...]`. An environment's batch is its copies, and it has no time axis.
"""

from typing import Any, NamedTuple

Array = Any  # A NumPy array or a tensor.
Nest = Any  # An array, or dicts and tuples of them.
ByGroup = dict[str, Any]


# Keys of the extras of a row, each with a dict of groups.
MEMORY = "memory"  # The policy's, `[batch, agent, width]`, from before the row's first step.
BEHAVIOUR = "behaviour"  # A `Behaviour`.
# A step's is -log μ(a) of the policy that acted, `[batch, agent]`. An n-step transition's is the
# discounted sum over its steps after the first, which a soft value counts beside their rewards.
ENTROPY = "entropy"
# Keys of the extras of a batch from a prioritised table.
SAMPLED = "sampled"  # A `Sampled`, as the table gives it.
IMPORTANCE = "importance"  # In its place when the trainer has it: float32 `[batch]` weights.


class View(NamedTuple):
    """What the team perceives at one moment. `...` is `[batch]` or `[batch, time]`.

    Attributes:
        observation: nests of `[..., agent, *shape]`, zero for an absent agent.
        legal: bool `[..., agent, options]`, only for groups whose actions are masked.
            Every choice is legal for an absent agent.
        present: bool `[..., agent]`, who acts. In a turn-based game, only the player on turn.
        first: bool `[..., agent]`, true for the first observation of an agent's life.
        state: `[..., *shape]`, the global state, or `()` without one.
        time_left: float32 `[...]`, the share of the `horizon` that is left. Only rows of replay
            have it, and only with that setting.
    """

    observation: ByGroup
    legal: ByGroup
    present: ByGroup
    first: ByGroup
    state: Nest = ()
    time_left: Array = ()


class Step(NamedTuple):
    """The result of one joint action in every copy of an environment.

    A copy whose episode ends restarts within the same step. In a turn-based game a step is one
    move, and `discount` and `last` are of the players whom it ends or brings to their turn.

    Attributes:
        reward: float32 `[batch, agent]`. An agent that has left, or has yet to join, may be paid.
        discount: float32 `[batch, agent]`. For an agent that acted, 0 on true termination, and
            otherwise the environment's own, or else 1, also at a time limit. 0 for the others. A
            0 alone ends no life: `last` does.
        last: bool `[batch, agent]`, true where an agent acted for the last time.
        over: bool `[batch]`, true where the episode ended.
        reached: the true next view, to bootstrap from. An agent that met a time limit is still
            present in it, and one that terminated is not.
        view: the view to act on next. Where `over`, it opens a new episode.
        extras: further named arrays of `[batch, ...]`, such as labels or costs.
    """

    reward: ByGroup
    discount: ByGroup
    last: ByGroup
    over: Array
    reached: View
    view: View
    extras: dict[str, Nest]


class Behaviour(NamedTuple):
    """How the policy that took an action came by it, `[..., agent, ...]`.

    Attributes:
        log_prob: float32 `[..., agent]`. That of a continuous action is the density of u, where the
            action is tanh(u): the tanh cancels in any ratio.
        unsquashed_action: u, as a tanh that has rounded to ±1 cannot be undone. `()` without a Box.
        mean: that of u, or `()` if the trainer does not need it.
        log_stddev: that of u, or `()` likewise.
    """

    log_prob: Array
    unsquashed_action: Array = ()
    mean: Array = ()
    log_stddev: Array = ()


class Record(NamedTuple):
    """One joint step of every copy, as `[batch, ...]` arrays. `Step` explains most fields.

    Attributes:
        cut: bool, true where no transition may go on past this step: the episode ended, or the
            team changed. It has one view to bootstrap from, so it ends for all agents at once.
    """

    view: View
    action: ByGroup
    reward: ByGroup
    discount: ByGroup
    last: ByGroup
    team_discount: Array
    over: Array
    cut: Array
    reached: View
    extras: dict[str, Nest]


class Experience(NamedTuple):
    """Rows of replay: each is `time` steps of one episode, and the view that they led to.

    An n-step transition is a row with `time` 1. Its reward is the discounted sum, and its discounts
    hold γ^(n-1), so that a trainer supplies one factor of γ per step of any row.

    Attributes:
        view: `[batch, time + 1, ...]`. Step t leads from view t to view t + 1.
        action: `[batch, time, agent, ...]`, as the group's action spec describes.
        reward: float32 `[batch, time, agent]`. An absent agent's counts for the team. Unless the
            critic is the team's, what an agent was paid after leaving is in its last step instead.
        discount: float32 `[batch, time, agent]`, 0 on true termination.
        last: bool `[batch, time, agent]`, true where an agent's life ends.
        team_discount: float32 `[batch, time]`, 0 when no agent is left to bootstrap from.
        valid: bool `[batch, time]`, false on padding, which comes after the real steps.
        extras: further named arrays of `[batch, ...]`, such as the policy's memory.
    """

    view: View
    action: ByGroup
    reward: ByGroup
    discount: ByGroup
    last: ByGroup
    team_discount: Array
    valid: Array
    extras: dict[str, Nest]


class Rollout(NamedTuple):
    """Rows of a queue: each is `time` steps of one copy in a row, across the ends of episodes.

    `Step` and `Experience` explain the fields.

    Attributes:
        view: `[batch, time, ...]`, what each step was taken from.
        reached: `[batch, time, ...]`, the true view after each step.
        over: bool `[batch, time]`.
        extras: `[batch, time, agent, ...]` by group, but for `MEMORY`.
    """

    view: View
    action: ByGroup
    reward: ByGroup
    discount: ByGroup
    last: ByGroup
    team_discount: Array
    over: Array
    reached: View
    valid: Array
    extras: dict[str, Nest]
