"""What an agent of your own is made from. docs/guides/new-agent.md builds one."""

from covey.agents.builders.off_policy import OffPolicyBuilder
from covey.environments.random_play import random_actions
from covey.executors.base import Executor
from covey.networks.modes import training
from covey.networks.policy import DecentralisedPolicy
from covey.replay.interface import Replay
from covey.replay.tables import TableSpec
from covey.settings import setting, settings
from covey.trainers.config import OffPolicyConfig, SequenceConfig
from covey.trainers.metrics import single
from covey.trainers.optimiser import Optimiser
from covey.trainers.phased import Findings, PhasedTrainer
from covey.trainers.priorities import importance_of, row_errors, weighed
from covey.trainers.targets import follow
from covey.trainers.variables import by_name

__all__ = [
    "DecentralisedPolicy",
    "Executor",
    "Findings",
    "OffPolicyBuilder",
    "OffPolicyConfig",
    "Optimiser",
    "PhasedTrainer",
    "Replay",
    "SequenceConfig",
    "TableSpec",
    "by_name",
    "follow",
    "importance_of",
    "random_actions",
    "row_errors",
    "setting",
    "settings",
    "single",
    "training",
    "weighed",
]
