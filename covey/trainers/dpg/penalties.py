"""What keeps a deterministic policy where its critic can still guide it."""

import numpy as np
import tensorflow as tf

from covey.networks.actions import saturation
from covey.specs import ActionSpec
from covey.trainers.action_value.batch import PreparedBatch, untried
from covey.trainers.dpg.config import DPGConfig


def penalty(
    name: str,
    spec: ActionSpec,
    outputs: tf.Tensor,
    action: tf.Tensor,
    batch: PreparedBatch,
    config: DPGConfig,
) -> tf.Tensor:
    """Maps a group's `[batch, time, agent, size]` outputs and action to `[batch, time, agent]`."""
    box, free = spec.box, np.zeros(spec.size, np.float32)
    numbers, logits = tf.split(outputs, [box.size if box else 0, -1], axis=-1)
    sizes = tf.concat([saturation(numbers, box), tf.abs(logits)], axis=-1)
    excess = tf.nn.relu(sizes - config.output_slack)
    total = config.output_penalty * tf.reduce_mean(tf.square(excess), axis=-1)
    if box and not box.bounded:
        free[: box.size] = box.bounds < 2
        total += untried(box, action, batch.tried[name])
    if config.mean_penalty:  # The mean of this is m², and has the gradient of m².
        mean = (1 - free) * batch.mean_outputs[name]
        total += config.mean_penalty * tf.reduce_mean(mean * (2 * outputs - mean), axis=-1)
    return total
