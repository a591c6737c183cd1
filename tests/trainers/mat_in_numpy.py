"""MAT in float64. Its transformer sees one step at a time, and only the agents that are there."""

import numpy as np

from covey.types import BEHAVIOUR
from tests.trainers.refer_in_numpy import under
from tests.trainers.rollout_networks_in_numpy import (
    Policy,
    identified,
    join,
    linear,
    log_softmax,
    one_hot,
    state_in,
)
from tests.trainers.rollout_updates_in_numpy import discounted_sums, next_step, return_statistics


def gelu(x):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


def norm(weights, name, x):
    standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return standard * weights[f"{name}/scale"] + weights[f"{name}/offset"]


def attention(weights, name, tokens, others, heads, causal):
    """Takes two `[agent, width]`."""
    keys, values = np.split(linear(weights, f"{name}/keys_and_values", others), 2, axis=-1)
    parts, found = (linear(weights, f"{name}/query", tokens), keys, values), []
    for q, k, v in zip(*(np.split(x, heads, axis=-1) for x in parts), strict=True):
        odds = np.exp(q @ k.T / np.sqrt(q.shape[1]))
        odds = np.tril(odds) if causal else odds
        found.append(odds / odds.sum(axis=1, keepdims=True) @ v)
    return norm(weights, f"{name}/norm", tokens + linear(weights, f"{name}/output", join(*found)))


def feed_forward(weights, block, tokens):
    name = f"{block}/feed_forward"
    hidden = gelu(linear(weights, f"{name}/hidden", tokens))
    return norm(weights, f"{name}/norm", tokens + linear(weights, f"{name}/output", hidden))


class MAT:
    """Arrays are `[batch, time, agent, ...]`, by group, and weights are those under "online/"."""

    def __init__(self, learner, batch):
        self.config, self.groups, self.batch = learner.config, learner.spec.groups, batch
        self.real = {k: x & batch.valid[..., None] for k, x in batch.view.present.items()}

    def _by_group(self, team):
        ends = np.cumsum([group.size for group in self.groups.values()])[:-1]
        return dict(zip(self.groups, np.split(team, ends, axis=2), strict=True))

    def _each_step(self, view, function, *tokens):
        present = join(*view.present.values())
        tokens = [np.concatenate([*x.values()], axis=2) for x in tokens]
        found = np.zeros(tokens[0].shape)
        for step in map(tuple, np.argwhere(present.any(axis=2))):
            found[step][present[step]] = function(*(x[step][present[step]] for x in tokens))
        return self._by_group(found)

    def codes(self, weights, view):
        weights, tokens = under("policy/", weights), {}
        for name in self.groups:
            own, seen = under(f"group_{name}/", weights), view.observation[name]
            hidden = gelu(linear(own, "torso/linear_0", identified(seen, self.config)))
            embedded = linear(own, "observation_embedding", hidden)
            tokens[name] = norm(own, "observation_norm", embedded)

        def encode(x):
            for block in (f"encoder_{k}" for k in range(self.config.blocks)):
                heads = self.config.attention_heads
                x = attention(weights, f"{block}/attention", x, x, heads, causal=False)
                x = feed_forward(weights, block, x)
            return x

        return self._each_step(view, encode, tokens)

    def _actions(self, name):
        """Returns an action's numbers and its one-hot choices, of which either may be empty."""
        spec, action = self.groups[name].action, self.batch.action[name]
        numbers, chosen = np.split(action, [spec.box.size if spec.box else 0], axis=-1)
        return numbers, one_hot(chosen, spec.discrete.choices) if spec.discrete else chosen

    def outputs(self, weights):
        """Returns the means, and then the logits."""
        codes, taken = self.codes(weights, self.batch.view), {}
        weights, heads = under("policy/", weights), self.config.attention_heads
        for name in self.groups:
            own = under(f"group_{name}/", weights)
            embedded = linear(own, "action_embedding", join(*self._actions(name)))
            taken[name] = norm(own, "action_norm", gelu(embedded + own["actors"]))

        def decode(codes, taken):
            x = np.concatenate([weights["start"][None], taken[:-1]])
            for block in (f"decoder_{k}" for k in range(self.config.blocks)):
                x = attention(weights, f"{block}/actions", x, x, heads, causal=True)
                x = attention(weights, f"{block}/codes", codes, x, heads, causal=True)
                x = feed_forward(weights, block, x)
            return norm(weights, "last_norm", gelu(linear(weights, "last", x)))

        hidden = self._each_step(self.batch.view, decode, codes, taken)
        return {name: linear(weights, f"group_{name}/head", x) for name, x in hidden.items()}

    def log_probs_and_entropies(self, weights):
        """The entropy of a mixed action is that of its choices."""
        found = {}
        for name, outputs in self.outputs(weights).items():
            spec, (numbers, chosen), log_prob = self.groups[name].action, self._actions(name), 0
            means, logits = np.split(outputs, [numbers.shape[-1]], axis=-1)
            if spec.box:
                log_stddev = 0 * means + weights[f"policy/group_{name}/head/log_stddev"]
                policy = Policy(means, log_stddev, None, None)
                log_prob = policy.log_prob(self.batch.extras[BEHAVIOUR][name].unsquashed_action)
            if spec.discrete:
                logits = np.where(self.batch.view.legal.get(name, True), logits, -1e4)
                policy = Policy(log_softmax(logits, spec.discrete.choices), None, None, None)
                log_prob = log_prob + policy.log_prob(chosen)
            found[name] = log_prob, policy.entropy()
        return found

    def values(self, weights, view):
        """Returns them standardised."""
        found = {}
        for name, codes in self.codes(weights, view).items():
            own = under(f"critic/group_{name}/", weights)
            state = np.repeat(state_in(view), codes.shape[2], axis=2)
            hidden = linear(own, "torso/linear_0", identified(join(codes, state), self.config))
            found[name] = linear(own, "head", np.tanh(hidden))[..., 0]
        return found

    def estimates(self, weights):
        """Returns each group's returns, and its advantages, which are centred for each agent."""
        batch, config, found = self.batch, self.config, {}
        both = [self.values(weights, view) for view in (batch.view, batch.reached)]
        for name, real in self.real.items():
            mean, stddev = return_statistics(weights, name)
            now, later = (mean + stddev * x[name] for x in both)
            discount = config.discount * batch.discount[name]
            errors = batch.reward[name] + discount * later - now
            goes_on = next_step(real) & ~batch.last[name]
            gae = discounted_sums(errors, config.gae_lambda * discount, goes_on, 0 * errors)
            centred = (gae - gae.mean((0, 1), where=real)) / gae.std((0, 1), where=real)
            found[name] = now + gae, centred
        return found

    def losses(self, weights, estimates, end):
        """Returns each group's policy and critic losses, in the units of the returns at `end`."""
        config, values, found = self.config, self.values(weights, self.batch.view), {}
        for name, (log_prob, entropy) in self.log_probs_and_entropies(weights).items():
            (returns, advantage), (mean, stddev) = estimates[name], return_statistics(end, name)
            ratio = np.exp(log_prob - self.batch.extras[BEHAVIOUR][name].log_prob)
            held = ratio.clip(1 - config.clip_range, 1 + config.clip_range)
            gain = np.minimum(ratio * advantage, held * advantage) + config.entropy_weight * entropy
            found[name] = -gain, (values[name] - (returns - mean) / stddev) ** 2
        return found

    def loss(self, *arguments):
        """Returns the mean over all agents' real steps, for what `losses` takes."""
        each = (x + self.config.value_weight * y for x, y in self.losses(*arguments).values())
        return join(*each)[join(*self.real.values())].mean()
