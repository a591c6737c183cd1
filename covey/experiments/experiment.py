"""What to train, where, and for how long."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic

from covey.environments.registry import EnvironmentSource, Factory
from covey.errors import UsageError
from covey.evaluation.play import MOST_EPISODES
from covey.evaluation.players import PlayerName, require_players
from covey.experiments.callbacks import GivenCallback, require_callback
from covey.needs import Needs, unless
from covey.settings import LARGEST_COUNT, Auto, build, setting, settings

if TYPE_CHECKING:
    from covey.agents.builders.base import Builder
    from covey.experiments.warm_start import Origins
    from covey.runs.user_loggers import LoggerFactory

_ONE_OR_MORE_NAMES = pydantic.BeforeValidator(
    lambda x: [os.fspath(x)] if isinstance(x, str | os.PathLike) else x
)


@settings
class Budget:
    """The settings that have flags of their own."""

    steps: int = setting(
        600_000, "joint steps of the environment, over all its copies", ge=1, le=LARGEST_COUNT
    )
    seed: int = setting(0, "for weights, noise and environments", ge=0, lt=2**32)


@settings
class RunSettings:
    """The settings that belong to no agent. None leaves the choice to Covey."""

    num_copies: Auto[int] = setting(
        None, "copies of the environment that an executor steps together", ge=1, le=10_000
    )
    env_workers: int | None = setting(
        None, "processes that step those copies, or 0. auto: one a core, if slow", ge=0, le=256
    )
    env_python: str = setting("", "the environment's own Python, such as .venv/bin/python")
    critic_warm_up: Auto[int] = setting(
        None,
        "updates before the policy moves, and as many until it does so at its full rate. "
        "auto: after --init-from, a quarter of the run with replay and a twentieth without; else 0",
        ge=0,
        le=LARGEST_COUNT,
    )
    evaluation_period: Auto[int] = setting(
        None, "steps between evaluations. auto: up to 20 in a run", ge=1, le=LARGEST_COUNT
    )
    evaluation_episodes: Auto[int] = setting(
        None, "episodes in an evaluation. auto: up to 100, as cost allows", ge=1, le=MOST_EPISODES
    )
    final_episodes: Auto[int] = setting(
        None,
        "fresh episodes that score the snapshots at a run's end. auto: 100, or fewer if long",
        ge=1,
        le=MOST_EPISODES,
    )
    best_by: str | None = setting(
        None, "the measure that picks the best snapshot, such as info/win; -NAME takes the lowest"
    )
    stop_at: float | Literal["never"] = setting(
        "never", "end the run once an evaluation's score, or its best_by, is this good"
    )
    stop_patience: int = setting(
        0, "end the run after so many evaluations without a new best, or 0", ge=0, le=LARGEST_COUNT
    )
    stop_min_delta: float = setting(0.0, "what a new best must gain, to count for that", ge=0)
    opponents: Auto[Literal["none", "latest", "pool", "prioritised"]] = setting(
        None,
        "whom rivals train against: each other, or also earlier snapshots, drawn alike or by "
        "how hard they are. auto: prioritised if one side's gain is the other's loss",
    )
    sides: Auto[dict[str, tuple[str | int, ...]]] = setting(
        None, 'who plays with whom, as {red=["p0","p2"],blue=["p1","p3"]}. auto: by the rewards'
    )
    pool_share: Auto[float] = setting(
        None, "the share of episodes against earlier snapshots. auto: a half", gt=0, le=1
    )
    pool_random_share: Auto[float] = setting(
        None,
        "the share of those in which random play takes the snapshot's place. auto: 0 where the "
        "returns have a constant sum; else 0.75",
        ge=0,
        le=1,
    )
    pool_epsilon: Auto[float] = setting(
        None,
        "the share of the snapshots' moves that are random. auto: one in a game, where players "
        "take turns and see all; else 0",
        ge=0,
        le=1,
    )
    pool_size: int = setting(20, "the most earlier snapshots that are kept", ge=2, le=1000)
    pool_period: Auto[int] = setting(
        None, "steps between them. auto: twice pool_size in a run", ge=1, le=LARGEST_COUNT
    )
    evaluation_opponents: Annotated[tuple[str, ...], _ONE_OR_MORE_NAMES] = setting(
        (), "runs, snapshots or functions that rivals are scored against, besides random play"
    )
    sample: Auto[bool] = setting(
        None, "evaluations and frozen snapshots draw their actions. auto: if the game needs mixing"
    )
    log_period: Auto[int] = setting(
        None, "steps between rows of metrics. auto: 200 in a run", ge=1, le=LARGEST_COUNT
    )
    checkpoint_seconds: float = setting(120.0, "time between checkpoints", gt=0)
    stall_seconds: float = setting(
        300.0, "how long a node may be silent before the run ends; a warning comes at a fifth", gt=0
    )
    stop_seconds: float = setting(
        40.0, "how long a run may take to stop after a signal; a stuck step gets a quarter", gt=0
    )
    repeatable: bool = setting(
        False, "one seed gives one result, bit for bit, also across a resume. For local runs"
    )
    threads: int = setting(1, "threads that one TensorFlow operation may use", ge=1, le=1024)
    show_progress: bool = setting(True, "write progress to standard error")
    task_name: str | None = setting(
        None, "what reports call the task. auto: its environment and arguments", min_length=1
    )
    method_name: str | None = setting(
        None, "what reports call the method. auto: its agent and settings", min_length=1
    )
    tracker: Literal["none", "wandb", "mlflow"] = setting(
        "none", "where the run is also recorded: wandb or mlflow, each with the extra of that name"
    )
    tracker_project: str | None = setting(
        None, "its project or experiment there. auto: by its variables, or covey", min_length=1
    )
    tracker_group: str | None = setting(
        None, "the runs that it belongs with there. auto: its sweep, if any", min_length=1
    )
    tracker_videos: int = setting(
        1, "videos for the tracker, evenly spaced up to the run's end, if it draws", ge=0, le=1000
    )

    def unused_settings(self) -> Needs:
        pooled = self.opponents in ("pool", "prioritised", None)
        shares = "pool_share", "pool_random_share", "pool_epsilon"
        pool = unless(pooled, "a pool of opponents", *shares)
        rivals = "sides", "pool_size", "pool_period", "evaluation_opponents"
        return pool | unless(self.opponents != "none", "opponents", *rivals)


NAME_SETTINGS = frozenset(["task_name", "method_name"])
# Runs that differ only in these learn alike.
INCIDENTAL_SETTINGS = NAME_SETTINGS | frozenset(
    [
        "checkpoint_seconds",
        "env_python",
        "env_workers",
        "log_period",
        "repeatable",
        "show_progress",
        "stall_seconds",
        "stop_seconds",
        "threads",
        "tracker",
        "tracker_group",
        "tracker_project",
        "tracker_videos",
    ]
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment:
    """Everything that a launcher needs.

    Attributes:
        agent: an agent's builder.
        environment_factory: a name as `--env` takes it, or a callable that returns an environment.
        env_args: the factory's keyword arguments.
        groups: agent ids by group name, where their prefixes should not decide.
        learners: by group, another agent's builder that trains it instead.
        frozen: by group, who plays it instead of the agent: "random", a snapshot or a function.
        init_from: a run or a snapshot whose weights to start from, or one for each of some groups.
        logger_factory: takes "trainer", "executors" or "evaluation", and returns an Acme logger.
        callback: a `Callback` or its class, or a function to call with the run at each evaluation.
        steps: joint steps to train for, counted over all copies and from the run's beginning.
        seed: for weights, noise and environments.
        directory: where the run is stored. By default, a new folder under runs/.
        settings: the settings that belong to no agent.
        resume: whether to go on with a run that `directory` holds. Otherwise one is refused.
        same_run: with `resume`, whether to refuse a run whose task, settings or seed differ.
        inherited: the settings that were taken from a stored run, and not given by the user.
        older_reading: set by Covey for a stored run that read its environment in an older way.
    """

    agent: "Builder[Any]"
    environment_factory: Factory
    env_args: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    groups: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    learners: Mapping[str, "Builder[Any]"] = dataclasses.field(default_factory=dict)
    frozen: Mapping[str, PlayerName] = dataclasses.field(default_factory=dict)
    init_from: "Origins | None" = None
    logger_factory: "LoggerFactory | None" = None
    callback: GivenCallback | None = None
    steps: int = Budget().steps
    seed: int = Budget().seed
    directory: str | os.PathLike[str] | None = None
    settings: RunSettings = dataclasses.field(default_factory=RunSettings)
    resume: bool = False
    same_run: bool = False
    inherited: frozenset[str] = frozenset()
    older_reading: bool = False

    def __post_init__(self) -> None:
        budget = build(Budget, {"steps": self.steps, "seed": self.seed})
        object.__setattr__(self, "steps", budget.steps)  # 1e6 becomes an int.
        object.__setattr__(self, "seed", budget.seed)
        for name in ("env_args", "groups", "learners", "frozen"):
            if not isinstance(given := getattr(self, name), Mapping):
                raise UsageError(f"{name} should be a dict, and is a {type(given).__name__}.")
        if not isinstance(self.settings, RunSettings):
            raise UsageError("settings should be a covey.RunSettings.")
        require_players(self.frozen, "frozen")
        if self.callback is not None:
            require_callback(self.callback)
        origins = self.init_from if isinstance(self.init_from, Mapping) else {"": self.init_from}
        if not all(isinstance(x, str | os.PathLike | None) for x in origins.values()):
            raise UsageError("init_from should be the path of a run, or a dict of those by group.")

    @property
    def builders(self) -> dict[str, "Builder[Any]"]:
        """The agent under "", and then the other learners."""
        return {"": self.agent, **dict(sorted(self.learners.items()))}

    @property
    def source(self) -> EnvironmentSource:
        return EnvironmentSource(
            self.environment_factory,
            self.env_args,
            self.groups,
            python=self.settings.env_python,
            older_reading=self.older_reading,
            apart=[*self.learners],
        )
