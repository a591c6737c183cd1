"""Elo ratings, fitted to a whole table at once, as running updates depend on the games' order."""

import math

import numpy as np
from scipy import optimize, special

_POINTS_PER_LOGIT = 400 / math.log(10)
_SMOOTHING = 0.01  # Added to each count, or a player that never loses would have no rating.


def elo(points: np.ndarray, anchor: int | None = None) -> np.ndarray:
    """Returns the likeliest `[player]` ratings, with the `anchor`'s at 0, or else their mean.

    `points` is `[player, opponent]`: its wins against that one, and half of their draws.
    """
    points = (points + _SMOOTHING) * (1 - np.eye(len(points)))
    games = points + points.T

    def expected(logits: np.ndarray) -> np.ndarray:
        return special.expit(logits[:, None] - logits)

    # The last term holds the mean at 0, which the likelihood leaves open.
    def loss(logits: np.ndarray) -> float:
        return -(points * special.log_expit(logits[:, None] - logits)).sum() + logits.sum() ** 2 / 2

    def gradient(logits: np.ndarray) -> np.ndarray:
        return (games * expected(logits) - points).sum(axis=1) + logits.sum()

    def hessian(logits: np.ndarray) -> np.ndarray:
        weights = games * expected(logits) * expected(-logits)
        return np.diag(weights.sum(axis=1)) - weights + 1

    start, precision = np.zeros(len(points)), {"gtol": 1e-8}
    logits = optimize.minimize(
        loss, start, jac=gradient, hess=hessian, method="trust-exact", options=precision
    ).x
    return _POINTS_PER_LOGIT * (logits - (logits.mean() if anchor is None else logits[anchor]))
