"""The units of a critic's output, which follow the returns so that nobody has to guess them."""

import sonnet as snt
import tensorflow as tf

_HEADROOM = 1.25
_WIDENING_RATE = 0.01
_NARROWING_RATE = 0.002
_SHIFTING_RATE = 0.005


class ValueScale(snt.Module):
    """Q = shift + scale · z, where the critic gives z and its atoms span [-1, 1].

    The range stays centred on the mean value, however skewed the returns are. Then what an unsure
    critic puts on far atoms cancels, and a wider range does not move that value.
    """

    def __init__(self, bounds: tuple[float, float] | None) -> None:
        """`bounds` fixes the lowest and the highest value. With None they follow the targets."""
        super().__init__(name="value_scale")
        self._fixed = bounds is not None
        low, high = bounds or (-1.0, 1.0)
        self.low = tf.Variable(float(low), trainable=False, name="low")
        self.high = tf.Variable(float(high), trainable=False, name="high")

    def shift(self) -> tf.Tensor:
        return (self.high + self.low) / 2

    def scale(self) -> tf.Tensor:
        half_range = (self.high - self.low) / 2
        if self._fixed:
            return half_range
        # Returns that are all alike would leave no room for their own rounding error.
        return tf.maximum(half_range, 1e-3 * tf.abs(self.shift()) + 1e-12)

    def cover(
        self, reward: tf.Tensor, discount: tf.Tensor, mask: tf.Tensor, restart: tf.Tensor
    ) -> None:
        """Widens the range at once to hold one Bellman step from its middle.

        Args:
            reward: n-step rewards of any shape.
            discount: their discounts, with every factor of γ.
            mask: bool, where they count.
            restart: a bool scalar. If true, the range starts from the value that these rewards
                would have if they went on for ever.
        """
        if self._fixed:
            return
        restart &= (self.low == -1) & (self.high == 1)  # A loaded critic keeps its units.
        lost = tf.reduce_sum(tf.where(mask, 1 - discount, 0.0))
        steady = tf.reduce_sum(tf.where(mask, reward, 0.0)) / tf.maximum(lost, 1.0)
        shift = tf.where(restart, steady, self.shift())
        reached = tf.where(mask, reward + discount * shift, shift)
        half = tf.where(restart, 0.0, (self.high - self.low) / 2)
        self._assign(shift, tf.maximum(half, tf.reduce_max(tf.abs(reached - shift))))

    def follow(self, lowest: tf.Tensor, mean: tf.Tensor, highest: tf.Tensor) -> None:
        """Moves slowly towards a batch's targets, three scalars. Skips an empty batch."""
        if self._fixed:
            return
        seen, shift, half = lowest <= highest, self.shift(), (self.high - self.low) / 2
        shift += tf.where(seen, _SHIFTING_RATE * (mean - shift), 0.0)
        gap = tf.where(seen, _HEADROOM * tf.maximum(shift - lowest, highest - shift) - half, 0.0)
        self._assign(shift, half + tf.where(gap > 0, _WIDENING_RATE, _NARROWING_RATE) * gap)

    def bellman_step(
        self, reward: tf.Tensor, discount: tf.Tensor, source: "ValueScale"
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns (r, d) such that r + d · z is reward + discount · Q in these units.

        `reward` and `discount` have one shape, and z is in the units of `source`.
        """
        offset = reward + discount * source.shift() - self.shift()
        return offset / self.scale(), discount * source.scale() / self.scale()

    def __call__(self, z: tf.Tensor) -> tf.Tensor:
        """Returns values in the units of the reward, for `z` of any shape."""
        return self.shift() + self.scale() * z

    def _assign(self, shift: tf.Tensor, half_range: tf.Tensor) -> None:
        self.low.assign(shift - half_range)
        self.high.assign(shift + half_range)
