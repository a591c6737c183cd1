"""When each network of an actor-critic trains, and how fast its target follows."""

import dataclasses

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Of every `period` updates, a network trains in `count`, starting with number `offset`.

    Attributes:
        target_rate: the Polyak rate.
        target_period: how many of the network's own steps pass between moves of its target.
    """

    period: int
    count: int
    offset: int
    target_rate: float
    target_period: int

    def trains(self, update: tf.Tensor) -> tf.Tensor | bool:
        """Returns whether the network steps in an update, given its int64 scalar number."""
        if self.count == self.period:
            return True
        return (update - self.offset) % self.period < self.count

    def target_rate_before(self, update: tf.Tensor, steps_taken: tf.Tensor) -> tf.Tensor:
        """Returns how far the target moves before an update. Both arguments are int64 scalars.

        The first update copies, as it has only just fitted the online network's statistics.
        """
        due = tf.logical_and(self.trains(update - 1), steps_taken % self.target_period == 0)
        return tf.where(update == 0, 1.0, tf.where(due, self.target_rate, 0.0))
