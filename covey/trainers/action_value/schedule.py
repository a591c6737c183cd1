"""When each network trains, and when its target follows."""

import dataclasses

import tensorflow as tf

from covey.trainers.action_value.config import ActionValueConfig
from covey.trainers.config import TargetConfig
from covey.trainers.targets import target_rate


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Of every `period` updates, a network trains in `count`, starting with number `offset`."""

    period: int
    count: int
    offset: int
    target: TargetConfig

    def trains(self, update: tf.Tensor) -> tf.Tensor | bool:
        """Returns whether the network steps in an update, given its int64 scalar number."""
        if self.count == self.period:
            return True
        return (update - self.offset) % self.period < self.count

    def target_rate_before(self, update: tf.Tensor, steps_taken: tf.Tensor) -> tf.Tensor:
        """Returns how far the target moves before an update. Both arguments are int64 scalars.

        The first update copies, as it has only just fitted the online network's statistics.
        """
        rate = tf.where(self.trains(update - 1), target_rate(steps_taken, self.target), 0.0)
        return tf.where(update == 0, 1.0, rate)


def policy_schedule(config: ActionValueConfig) -> Schedule:
    return Schedule(config.policy_period, config.policy_count, 0, config)


def critic_schedule(config: ActionValueConfig) -> Schedule:
    """It holds for the observation networks too."""
    period, count, target = config.critic_period, config.critic_count, config
    if config.critic_target in ("hard", "episodic"):
        between = count if config.critic_target == "episodic" else 1
        target = dataclasses.replace(config, target_update_rate=1.0, target_update_period=between)
    return Schedule(period, count, period - count, target)
