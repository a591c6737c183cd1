"""TRPO's step: Schulman et al., "Trust Region Policy Optimization"."""

import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from covey.trainers.shares import Shares

Vector = list[tf.Tensor]  # Shaped like the variables.
# Returns each owner's loss, its divergence from the old policy, and the part of that to be bounded.
Measure = Callable[[], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]

# The length of the probes that give Hessian-vector products. Differences of gradients need no
# second derivative, which recurrent cores lack, as users' modules may.
_PROBE = 1e-2


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrustRegionOptions:
    """The settings of the same names."""

    max_kl: float
    conjugate_gradient_steps: int
    damping: float
    backtrack_ratio: float
    backtracks: int


class TrustRegion:
    """Each owner of weights has a region of its own. Scalars here are `[owner]`."""

    def __init__(self, shares: Shares, options: TrustRegionOptions) -> None:
        self._shares, self._options = shares, options

    def step(
        self, measure: Measure, training_loss: Callable[[], tf.Tensor] | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the gradient's norm, and the part of the full step that was taken, or 0.

        `measure` must not be random. `training_loss` may be, and gives the gradient in its place.
        """
        start = [tf.identity(variable) for variable in self._shares.variables]
        loss, gradient = self._gradient(training_loss or (lambda: measure()[0]))
        if training_loss:
            loss = measure()[0]
        direction = self._solve(lambda x: self._curvature(measure, start, x), gradient)
        # Every iterate of conjugate gradients has xᵀFx = xᵀg.
        squared = self._shares.dot(direction, gradient)
        length = tf.where(squared > 0, tf.sqrt(2 * self._options.max_kl / squared), 0.0)
        taken = self._search(measure, loss, start, self._shares.scaled(direction, -length))
        return tf.sqrt(self._shares.dot(gradient, gradient)), taken

    def _gradient(self, function: Callable[[], tf.Tensor]) -> tuple[tf.Tensor, Vector]:
        with tf.GradientTape() as tape:
            values = function()
        zero = tf.UnconnectedGradients.ZERO
        found = tape.gradient(values, self._shares.variables, unconnected_gradients=zero)
        return values, [tf.convert_to_tensor(gradient) for gradient in found]

    def _curvature(self, measure: Measure, start: Vector, vector: Vector) -> Vector:
        """Returns (F + damping) · vector, and leaves the weights wherever it last looked."""
        norm = tf.sqrt(self._shares.dot(vector, vector))
        slopes = []
        for side in (1, -1):
            self._move(start, vector, tf.math.divide_no_nan(side * _PROBE, norm))
            slopes.append(self._gradient(lambda: measure()[1])[1])
        gaps = [ahead - behind for ahead, behind in zip(*slopes, strict=True)]
        damped = [self._options.damping * x for x in vector]
        return self._added(damped, gaps, norm / (2 * _PROBE))

    def _solve(self, times: Callable[[Vector], Vector], target: Vector) -> Vector:
        """Returns x such that `times(x)` is near `target`, by conjugate gradients."""
        dot = self._shares.dot

        def improve(solution: Vector, residual: Vector, direction: Vector) -> tuple[Vector, ...]:
            product, before = times(direction), dot(residual, residual)
            curvature = dot(direction, product)
            rate = tf.where(curvature > 0, before / curvature, 0.0)
            residual = self._added(residual, product, -rate)
            kept = tf.math.divide_no_nan(dot(residual, residual), before)
            solution = self._added(solution, direction, rate)
            return solution, residual, self._added(residual, direction, kept)

        start = [tf.zeros_like(x) for x in target], target, target
        steps = self._options.conjugate_gradient_steps
        return tf.while_loop(
            lambda *_: True, improve, start, maximum_iterations=steps, parallel_iterations=1
        )[0]

    def _search(self, measure: Measure, loss: tf.Tensor, start: Vector, full: Vector) -> tf.Tensor:
        """Takes the first of ever shorter steps that lowers `loss` within the bound."""
        options = self._options

        def attempt(part: tf.Tensor, taken: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            self._move(start, full, tf.where(taken > 0, taken, part))
            lowered, _, divergence = measure()
            accepted = (taken == 0) & (lowered < loss) & (divergence <= options.max_kl)
            return part * options.backtrack_ratio, tf.where(accepted, part, taken)

        _, taken = tf.while_loop(
            lambda _, taken: tf.reduce_any(taken == 0),
            attempt,
            (tf.constant(1.0), tf.zeros_like(loss)),
            maximum_iterations=options.backtracks,
            parallel_iterations=1,
        )
        self._move(start, full, taken)
        return taken

    def _move(self, start: Vector, direction: Vector, distance: tf.Tensor) -> None:
        moved = self._added(start, direction, distance)
        for variable, value in zip(self._shares.variables, moved, strict=True):
            variable.assign(value)

    def _added(self, base: Sequence[tf.Tensor], other: Vector, factor: tf.Tensor) -> Vector:
        return [x + y for x, y in zip(base, self._shares.scaled(other, factor), strict=True)]
