"""Adam with gradient clipping, for a fixed list of variables."""

from collections.abc import Mapping, Sequence
from typing import Literal

import sonnet as snt
import tensorflow as tf

from covey.trainers.per_agent_parameters import PerAgentParameters
from covey.trainers.variables import Named, by_name
from covey.types import Nest

# β_1 and β_2. RMSprop is Adam without momentum, and here keeps its correction of the first steps.
_DECAYS = {"adam": (0.9, 0.999), "rmsprop": (0.0, 0.99)}
_EPSILON = 1e-8


class Optimiser:
    """Steps `variables`, once for each update however many agents share them.

    Attributes:
        steps: an int64 scalar, how many it has taken.
    """

    def __init__(
        self,
        variables: Sequence[tf.Variable],
        learning_rate: float,
        max_norm: float,
        l2: float = 0.0,
        kind: Literal["adam", "rmsprop"] = "adam",
    ) -> None:
        """A `max_norm` of 0 turns clipping off. `l2` · θ is added to the clipped gradient."""
        self._l2 = l2
        self.variables = list(variables)
        self._full_rate = learning_rate
        self._max_norm = max_norm
        self.learning_rate = tf.Variable(learning_rate, trainable=False, dtype=tf.float32)
        self._decays = _DECAYS[kind]
        self.steps = tf.Variable(0, trainable=False, dtype=tf.int64)
        self._moments = {
            moment: [tf.Variable(tf.zeros_like(x), trainable=False) for x in self.variables]
            for moment in ("m", "v")
        }

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> list[tf.Tensor]:
        """Returns the dense gradient of a scalar loss for each variable."""
        return dense_gradients(tape, loss, self.variables)

    def divided(
        self, gradients: Sequence[tf.Tensor], shared: Sequence[tf.Variable], count: tf.Tensor | int
    ) -> list[tf.Tensor]:
        """Divides the gradients of the variables that serve `count` losses by that scalar."""
        ids, pairs = set(map(id, shared)), zip(gradients, self.variables, strict=True)
        return [gradient / count if id(v) in ids else gradient for gradient, v in pairs]

    def apply(
        self,
        gradients: Sequence[tf.Tensor],
        rate_factor: tf.Tensor | float = 1.0,
        due: tf.Tensor | bool = True,
        norm_factor: tf.Tensor | float = 1.0,
    ) -> tf.Tensor:
        """Clips and steps, and returns the global norm from before the clipping.

        Args:
            gradients: shaped like the variables.
            rate_factor: a scalar that multiplies the learning rate.
            due: a bool scalar. If false, nothing moves.
            norm_factor: a scalar that multiplies the largest norm.
        """
        gradients, norm = self._clipped(gradients, norm_factor * self._max_norm)
        if self._l2:
            gradients = [g + self._l2 * v for g, v in zip(gradients, self.variables, strict=True)]
        self.learning_rate.assign(self._full_rate * rate_factor)
        self._adam(gradients, due)
        return norm

    def state(self, prefix: str) -> Named:
        """Returns what a checkpoint must hold."""
        state = {f"{prefix}/step": self.steps}
        for moment, slots in self._moments.items():
            state.update(zip(by_name(f"{prefix}/{moment}", self.variables), slots, strict=True))
        return state

    def _adam(self, gradients: Sequence[tf.Tensor], due: tf.Tensor | bool) -> None:
        """Kingma and Ba's algorithm 1, by TensorFlow's operation. Takes what `apply` does.

        A step that is not due has decays of 1 and a rate of 0, as XLA runs a branch slowly.
        """
        number = tf.cast(self.steps + 1, tf.float32)
        powers = [decay**number for decay in self._decays]
        decays = [tf.where(due, decay, 1.0) for decay in self._decays]
        epsilon = _EPSILON * tf.sqrt(1 - powers[1])  # It adds this before it corrects v.
        scalars = *powers, tf.where(due, self.learning_rate, 0.0), *decays, epsilon
        names = "beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon"
        for x, m, v, grad in zip(self.variables, *self._moments.values(), gradients, strict=True):
            given = {k: tf.cast(y, x.dtype) for k, y in zip(names, scalars, strict=True)}
            tf.raw_ops.ResourceApplyAdam(var=x.handle, m=m.handle, v=v.handle, grad=grad, **given)
        self.steps.assign_add(tf.cast(due, tf.int64))

    def _clipped(
        self, gradients: Sequence[tf.Tensor], max_norm: tf.Tensor | float
    ) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        norm = tf.linalg.global_norm(gradients)
        if self._max_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, max_norm, norm)
        return gradients, norm


class PerAgentOptimiser(Optimiser):
    """Clips each agent's own weights apart from the others', and returns `[agent]` norms."""

    def __init__(
        self, modules: Sequence[snt.Module], agents: int, learning_rate: float, max_norm: float
    ) -> None:
        """`modules` have a set of weights for each of the `agents`."""
        self._parameters = PerAgentParameters(modules, agents)
        super().__init__(self._parameters.variables, learning_rate, max_norm)

    def _clipped(
        self, gradients: Sequence[tf.Tensor], max_norm: tf.Tensor | float
    ) -> tuple[Sequence[tf.Tensor], tf.Tensor]:
        norms = tf.sqrt(self._parameters.dot(gradients, gradients))
        if not self._max_norm:
            return gradients, norms
        return self._parameters.scaled(gradients, max_norm / tf.maximum(norms, max_norm)), norms


def dense_gradients(tape: tf.GradientTape, loss: tf.Tensor, variables: Nest) -> Nest:
    """Returns the gradient of the sum of `loss` for each of a nest of variables, or zeros."""
    found = tape.gradient(loss, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return tf.nest.map_structure(tf.convert_to_tensor, found)


def gradients_for(
    optimisers: Mapping[str, Optimiser], tape: tf.GradientTape, loss: tf.Tensor
) -> dict[str, list[tf.Tensor]]:
    """Returns each optimiser's gradients of a scalar loss, from one backward pass."""
    return dense_gradients(tape, loss, {name: x.variables for name, x in optimisers.items()})


def states_of(optimisers: Mapping[str, Optimiser], prefix: str) -> Named:
    """Returns what a checkpoint must hold. Each one's name takes the place of {} in `prefix`."""
    states = (x.state(prefix.format(name)) for name, x in optimisers.items())
    return {name: variable for state in states for name, variable in state.items()}
