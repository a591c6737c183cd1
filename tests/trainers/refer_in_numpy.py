"""A first update of ReF-ER in float64 NumPy, with gradients from finite differences.

It serves one group named "pair", and networks with one hidden layer. Arrays are
`[batch, agent, ...]`, and weights are named as in a checkpoint.
"""

import numpy as np

POLICY, CRITIC, VALUE = "policy/group_pair", "critic/group_pair", "value/group_pair"
MOMENTS = f"{POLICY}/normaliser/moments_0"


def under(prefix, state):
    """Returns the arrays whose names start with `prefix`, without it."""
    found = {name: x for name, x in state.items() if name.startswith(prefix)}
    return {name.removeprefix(prefix): np.array(x, np.float64) for name, x in found.items()}


def huber(x):
    return np.where(np.abs(x) <= 1, x**2 / 2, np.abs(x) - 0.5)


def log_prob(unsquashed, mean, stddev):
    """The log density of u, which replay holds."""
    density = np.exp(-0.5 * ((unsquashed - mean) / stddev) ** 2) / np.sqrt(2 * np.pi) / stddev
    return np.log(density).sum(-1)


def squashed_log_prob(unsquashed, mean, stddev):
    """The log density of the action tanh(u)."""
    return log_prob(unsquashed, mean, stddev) + np.log(np.cosh(unsquashed) ** 2).sum(-1)


def slope(function, array):
    """Returns the derivative of a scalar `function()` by each element of an array that it reads."""
    found = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        kept = array[index]
        array[index] = kept + 1e-6
        above = function()
        array[index] = kept - 1e-6
        found[index] = (above - function()) / 2e-6
        array[index] = kept
    return found


class Networks:
    def __init__(self, weights):
        self.weights = weights

    def mean(self, observation):
        return 4 * np.tanh(self._linear(f"{POLICY}/head", self._torso(observation)) / 4)

    def stddev(self, config):
        learned = config.learn_deviation
        return (
            np.exp(self.weights[f"{POLICY}/head/log_stddev"])
            if learned
            else config.policy_deviation
        )

    def value(self, observation):
        return self._linear(VALUE, self._torso(observation))[..., 0]

    def q(self, observation, action):
        inputs = self._inputs(observation, action, np.ones_like(action[..., :1]))
        hidden = np.maximum(self._linear(f"{CRITIC}/mlp/linear_0", inputs), 0)
        return self._linear(f"{CRITIC}/head", hidden)[..., 0]

    def sample(self, observation, noise, stddev):
        """Returns an action and its log-probability."""
        mean = self.mean(observation)
        unsquashed = mean + stddev * noise
        return np.tanh(unsquashed), squashed_log_prob(unsquashed, mean, stddev)

    def _torso(self, observation):
        return np.maximum(self._linear(f"{POLICY}/torso/linear_0", self._inputs(observation)), 0)

    def _inputs(self, observation, *further):
        mean, variance = self.weights[f"{MOMENTS}/mean"], self.weights[f"{MOMENTS}/variance"]
        standard = (observation - mean) / (np.sqrt(variance) + 1e-4 * np.abs(mean))
        parts = [np.clip(standard, -10, 10), *further]
        if len(self.weights[f"{VALUE}/b"]) == 1:  # Shared networks are told whom they serve.
            parts.append(np.tile(np.eye(2), (len(observation), 1, 1)))
        return np.concatenate(parts, axis=-1)

    def _linear(self, name, inputs):
        return (inputs[..., None] * self.weights[f"{name}/w"]).sum(-2) + self.weights[f"{name}/b"]


def moved_targets(state, online, config):
    """Returns the target networks that an update uses, which are `online` if there are none."""
    stored = under("target/", state)
    if not stored or state["updates"] == 0:
        return online
    tau = 0 if state["updates"] % config.target_update_period else config.target_update_rate
    return Networks({name: x + tau * (online.weights[name] - x) for name, x in stored.items()})


def update(state, batch, noise, config, progress=0.0):
    """Returns the metrics, and each optimiser's gradients before clipping.

    Args:
        state: a checkpoint whose normalisers have seen nothing.
        batch: `[batch, 1, ...]` transitions, none of which is padding.
        noise: `[batch, 2, agent, action.size]`.
        config: the agent's settings.
        progress: the fraction of the run that is done.
    """
    observations, present = batch.view.observation["pair"], batch.view.present["pair"]
    before, after, acted = observations[:, 0], observations[:, 1], present[:, 0]
    behaviour = batch.extras["behaviour"]["pair"]._asdict()
    stored = {name: x[:, 0].astype(np.float64) for name, x in behaviour.items() if len(x)}
    alpha = config.entropy_weight

    def average(values):
        return values[acted].mean()

    online = Networks(under("online/", state))
    seen = observations[present].astype(np.float64)
    online.weights |= {f"{MOMENTS}/mean": seen.mean(0), f"{MOMENTS}/variance": seen.var(0)}
    lagging = moved_targets(state, online, config)

    reward = batch.reward["pair"][:, 0].astype(np.float64)
    discount = config.discount * batch.discount["pair"][:, 0].astype(np.float64)
    baseline, scale = 0.0, 1.0
    if config.standardise_rewards:
        baseline = average(reward) / average(1 - discount)
        spread = (reward - (1 - discount) * baseline)[acted].std()
        scale = 1 / (spread + 1e-4 * abs(average(reward)))
    next_action, next_log_pi = lagging.sample(after, noise[:, 1], lagging.stddev(config))
    bootstrap = np.minimum(
        lagging.value(after), lagging.q(after, next_action) - alpha * next_log_pi
    )
    target = scale * (reward - (1 - discount) * baseline) + discount * bootstrap
    target += alpha * batch.extras["entropy"]["pair"][:, 0]

    annealing = 1 + config.annealing_rate * state["updates"]
    c_max = 1 + (config.c_max - 1) / annealing
    log_pi = log_prob(stored["unsquashed_action"], online.mean(before), online.stddev(config))
    ratio = np.exp(log_pi - stored["log_prob"])
    near = (1 / c_max < ratio) & (ratio < c_max)
    trusted = near if config.refer and config.mask_far_samples else 1.0
    beta = config.initial_beta if config.refer else 1.0

    # These stay as they are while the weights are nudged, as if under a stop-gradient.
    sampled, sampled_log_pi = online.sample(before, noise[:, 0], online.stddev(config))
    value_target = online.q(before, sampled) - alpha * sampled_log_pi
    dqda = slope(lambda: online.q(before, sampled).sum(), sampled)
    if config.dqda_clipping:
        dqda /= np.maximum(np.linalg.norm(dqda, axis=-1, keepdims=True) / config.dqda_clipping, 1)

    def q_taken():
        return online.q(before, batch.action["pair"][:, 0])

    def value_loss():
        return huber(online.value(before) - value_target)

    def kl():
        old = np.exp(stored["log_stddev"]) if config.learn_deviation else online.stddev(config)
        squares = old**2 + (stored["mean"] - online.mean(before)) ** 2
        return (
            np.log(online.stddev(config) / old) + squares / (2 * online.stddev(config) ** 2) - 0.5
        ).sum(-1)

    def critic_objective():
        return average(trusted * (q_taken() - target) ** 2 / 2)

    def policy_objective():
        action, log_pi = online.sample(before, noise[:, 0], online.stddev(config))
        usual = -(dqda * action).sum(-1) + alpha * log_pi + value_loss()
        return average(trusted * usual + (1 - beta) / beta * kl())

    trained = {
        name: x for name, x in online.weights.items() if name.endswith(("/w", "/b", "stddev"))
    }
    gradients = {
        "critic": {
            name: slope(critic_objective, x) for name, x in trained.items() if CRITIC in name
        },
        "policy": {
            name: slope(policy_objective, x) for name, x in trained.items() if CRITIC not in name
        },
    }

    rate_factor = (1 - config.learning_rate_decay * progress) / annealing
    metrics = {
        "critic_loss/pair": average((q_taken() - target) ** 2 / 2),
        "value_loss/pair": average(value_loss()),
        "policy_loss/pair": average((dqda**2).sum(-1) / 2),
        "entropy_loss/pair": average(alpha * sampled_log_pi),
        "kl/pair": average(kl()),
        "kl_loss/pair": average((1 - beta) / beta * kl()),
        "mean_q/pair": average(baseline + q_taken() / scale),
        "far_fraction/pair": average(~near),
        "abs_log_ratio/pair": average(np.abs(np.log(ratio))),
        "reward_shift/pair": average(1 - discount) * baseline,
        "reward_scale/pair": scale,
        "c_max": c_max,
        "critic_learning_rate": config.critic_learning_rate * rate_factor,
        "policy_learning_rate": config.policy_learning_rate * rate_factor,
    }
    for role, found in gradients.items():
        metrics[f"{role}_gradient_norm/pair"] = np.sqrt(sum((x**2).sum() for x in found.values()))
    return metrics, gradients
