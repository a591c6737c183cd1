"""The bandit that picks which head the team plays."""

import numpy as np

from covey.trainers.multi_explore.config import MultiExploreConfig


class HeadSelector:
    """Heads' episodes may arrive mixed. A head has its update whenever it has enough of them."""

    def __init__(self, config: MultiExploreConfig, rng: np.random.Generator) -> None:
        self._config, heads = config, len(config.heads)
        self._learns = config.selector == "learned"
        self._logits = rng.normal(0, 0.01 * self._learns, heads)
        self._waiting_total, self._waiting_count = np.zeros(heads), np.zeros(heads, np.int64)
        self._means, self._turns = np.zeros(heads), np.zeros(heads, np.int64)
        self._latest = np.zeros(heads)

    @property
    def probabilities(self) -> np.ndarray:
        """Π, `[head]`."""
        return np.exp(self._log_probabilities())

    @property
    def entropy(self) -> float:
        return float(-self.probabilities @ self._log_probabilities())

    @property
    def best_head(self) -> int:
        """The likeliest head or, where all are as likely, the one whose last turn was best."""
        if self._learns:
            return int(self._logits.argmax())
        return int(np.where(self._turns > 0, self._latest, -np.inf).argmax())

    def add_episode(self, head: int, discounted_return: float, unit: float = 1.0) -> None:
        """`unit` is the reward that counts as 1."""
        self._waiting_total[head] += discounted_return
        self._waiting_count[head] += 1
        if self._waiting_count[head] >= self._config.selector_episodes:
            self._take_turn(head, self._waiting_total[head] / self._waiting_count[head], unit)
            self._waiting_total[head] = self._waiting_count[head] = 0

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the very arrays that hold its state."""
        return {
            "logits": self._logits,
            "waiting_total": self._waiting_total,
            "waiting_count": self._waiting_count,
            "means": self._means,
            "turns": self._turns,
            "latest": self._latest,
        }

    def _take_turn(self, head: int, mean_return: float, unit: float) -> None:
        if not self._turns.any():
            self._means[:] = mean_return
        self._turns[head] += 1
        self._means[head] += (mean_return - self._means[head]) / self._turns[head]
        self._latest[head] = mean_return
        config, played = self._config, np.arange(len(self._logits)) == head
        for _ in range(config.selector_steps * self._learns):
            log_probabilities = self._log_probabilities()
            probabilities = np.exp(log_probabilities)
            advantage = (mean_return - probabilities @ self._means) / unit
            advantage -= config.selector_entropy_weight * log_probabilities[head]
            gradient = advantage * (probabilities - played) + config.selector_l2 * self._logits
            self._logits -= config.selector_learning_rate * gradient

    def _log_probabilities(self) -> np.ndarray:
        return self._logits - np.logaddexp.reduce(self._logits)
