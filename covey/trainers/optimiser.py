"""Adam with gradient clipping, for a fixed list of variables."""

from collections.abc import Sequence

import sonnet as snt
import tensorflow as tf

from covey.trainers.variables import Named, by_name


class Optimiser:
    """Steps `variables`, once for each update however many agents share them."""

    def __init__(
        self, variables: Sequence[tf.Variable], learning_rate: float, max_norm: float
    ) -> None:
        """A `max_norm` of 0 turns clipping off."""
        self.variables = list(variables)
        self._full_rate = learning_rate
        self._max_norm = max_norm
        self.learning_rate = tf.Variable(learning_rate, trainable=False, dtype=tf.float32)
        self._adam = snt.optimizers.Adam(self.learning_rate)
        # Sonnet makes its moments on first use. A zero gradient moves nothing.
        self._adam.apply([tf.zeros_like(v) for v in self.variables], self.variables)
        self._adam.step.assign(0)

    @property
    def steps(self) -> tf.Variable:
        return self._adam.step

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> list[tf.Tensor]:
        """Returns the dense gradient of a scalar loss for each variable."""
        zero = tf.UnconnectedGradients.ZERO
        found = tape.gradient(loss, self.variables, unconnected_gradients=zero)
        return [tf.convert_to_tensor(gradient) for gradient in found]

    def apply(
        self,
        gradients: Sequence[tf.Tensor],
        rate_factor: tf.Tensor | float = 1.0,
        due: tf.Tensor | bool = True,
    ) -> tf.Tensor:
        """Clips and steps, and returns the global norm from before the clipping.

        Args:
            gradients: shaped like the variables.
            rate_factor: a scalar that multiplies the learning rate.
            due: a bool scalar. If false, nothing moves.
        """
        norm = tf.linalg.global_norm(gradients)
        if self._max_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self._max_norm, norm)
        self.learning_rate.assign(self._full_rate * rate_factor)
        if due is True:
            self._adam.apply(gradients, self.variables)
        else:
            tf.cond(due, lambda: self._adam.apply(gradients, self.variables), lambda: None)
        return norm

    def state(self, prefix: str) -> Named:
        """Returns what a checkpoint must hold."""
        state = {f"{prefix}/step": self._adam.step}
        for moment, slots in (("m", self._adam.m), ("v", self._adam.v)):
            state.update(zip(by_name(f"{prefix}/{moment}", self.variables), slots, strict=True))
        return state
