"""The learned weight of a policy's entropy."""

import sonnet as snt
import tensorflow as tf

from covey.losses.clipping import clip
from covey.losses.masks import deviation, mean_weights, weighted_sum
from covey.networks import names
from covey.specs import GroupSpec

PARTS = "numbers", "choices"  # Of an action. One α for both would buy all the entropy from one.

_SHARE_OF_DEVIATION = 0.1
_WITHOUT_REWARDS = 0.01
_FARTHEST = 15.0  # From log α at first. An entropy out of reach would drive it on for ever.


class Temperature(snt.Module):
    """α of one group, for each set of weights and each of the `PARTS`, in units of reward."""

    def __init__(self, name: str, group: GroupSpec, shared: bool, initial: float) -> None:
        """With an `initial` of 0, `start` chooses."""
        super().__init__(name=names.of_group(name))
        self._initial = tf.Variable(initial, trainable=False, name="initial")
        zeros = tf.zeros([group.parameter_sets(shared), len(PARTS)])
        self.log_factor = tf.Variable(zeros, name="log_factor")

    def __call__(self) -> tf.Tensor:
        """Returns `[parameter set, part]`, without a gradient."""
        return tf.stop_gradient(self._initial * tf.exp(self.log_factor))

    def start(self, reward: tf.Tensor, counted: tf.Tensor) -> None:
        """Suits α to the first rewards that it sees, where the bool `counted` of their shape is."""
        size = deviation(reward, counted) + 1e-3 * tf.abs(
            weighted_sum(reward, mean_weights(counted))
        )
        chosen = tf.where(size > 0, _SHARE_OF_DEVIATION * size, _WITHOUT_REWARDS)
        unset = (self._initial == 0) & tf.reduce_any(counted)
        self._initial.assign(tf.where(unset, chosen, self._initial))

    def loss(self, entropy: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """Returns log α · sg(H - H*), `[batch, time, agent]`, for `[batch, time, agent, part]`."""
        return tf.reduce_sum(self.log_factor * tf.stop_gradient(entropy - target), axis=-1)

    def hold(self) -> None:
        self.log_factor.assign(clip(self.log_factor, _FARTHEST))
