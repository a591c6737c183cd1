"""SAC's losses on transitions, in float64, from a checkpoint of networks with one hidden layer.

Weights are shared, and no statistics have been fitted. Arrays are `[batch, agent, ...]`.
"""

from typing import NamedTuple

import numpy as np


class Draw(NamedTuple):
    action: np.ndarray
    probs: np.ndarray | None
    entropy: np.ndarray


def linear(state, name, inputs):
    return inputs @ state[f"{name}/w"][0].astype(float) + state[f"{name}/b"][0]


def mlp(state, name, body, inputs):
    hidden = np.maximum(linear(state, f"{name}/{body}/linear_0", inputs), 0)
    return linear(state, f"{name}/head", hidden)


def with_identity(values):
    rows, agents, _ = values.shape
    identity = np.broadcast_to(np.eye(agents), (rows, agents, agents))
    return values if agents == 1 else np.concatenate([values, identity], -1)


def slope(function, state, name):
    """Returns the gradient of `function(state)` for one array, by central differences."""
    found = np.zeros(state[name].shape)
    for index in np.ndindex(found.shape):
        step = np.zeros(found.shape)
        step[index] = 1e-6
        above, below = (function(state | {name: state[name] + x}) for x in (step, -step))
        found[index] = (above - below) / 2e-6
    return found


class SoftLosses:
    """The critics are the team's or centralised. The `noise` is `[batch, 1, agent, size]`."""

    def __init__(self, spec, config, state, batch, noise, next_noise):
        self.groups, self.config, self.state, self.batch = spec.groups, config, state, batch
        self.noises, self.of_team = (noise, next_noise), config.critic == "team"
        self.owners = ["team"] if self.of_team else list(spec.groups)

    def present(self, name, time):
        return self.batch.view.present[name][:, time]

    def counted(self, owner):
        return self.batch.valid if self.of_team else self.present(owner, 0)

    def draws(self, state, time):
        return {name: self.draw(state, name, time) for name in self.groups}

    def draw(self, state, name, time):
        view, spec = self.batch.view, self.groups[name].action
        inputs = with_identity(view.observation[name][:, time])
        outputs = mlp(state, f"online/policy/group_{name}", "torso", inputs)
        size, noise = spec.box.size if spec.box else 0, self.noises[time][name][:, 0]
        mean, free, logits = np.split(outputs, [size, 2 * size], -1)
        log_stddev = -5 + 7 / (1 + 0.4 * np.exp(-free))
        numbers = np.tanh(mean + np.exp(log_stddev) * noise[..., :size])
        density = np.exp(-(noise[..., :size] ** 2) / 2 - log_stddev) / np.sqrt(2 * np.pi)
        entropy = np.zeros((*mean.shape[:2], 2))
        entropy[..., 0] = -np.log(density / (1 - numbers**2)).sum(-1)
        if not spec.discrete:
            return Draw(numbers, None, entropy)
        odds = np.exp(logits) * (view.legal[name][:, time] if name in view.legal else 1)
        cuts, action, probs = np.cumsum(spec.discrete.choices)[:-1], [numbers], []
        for each, gumbel in zip(
            *(np.split(x, cuts, -1) for x in (odds, noise[..., size:])), strict=True
        ):
            probs.append(p := each / each.sum(-1, keepdims=True))
            action.append(np.eye(p.shape[-1])[(p * np.exp(gumbel)).argmax(-1)])
            entropy[..., 1] -= (p * np.log(np.where(p > 0, p, 1))).sum(-1)
        return Draw(np.concatenate(action, -1), np.concatenate(probs, -1), entropy)

    def seen(self, name, time, action, agents):
        present = self.present(name, time)[..., None]
        fields = self.batch.view.observation[name][:, time], action, np.ones(present.shape)
        return [(x * present)[:, agents].reshape(len(present), -1) for x in fields]

    def twins(self, side, owner, time, own, others):
        """Returns `[twin, batch, critic, outputs]`. An agent's critic reads `own` for it alone."""
        if self.of_team:
            critics = [[x for k in self.groups for x in self.seen(k, time, own[k], slice(None))]]
        else:
            group, action, critics = self.groups[owner], own[owner].copy(), []
            if group.action.discrete:
                action[..., -group.action.discrete.size :] = 0
            for agent in range(group.size):
                critics.append(self.seen(owner, time, action, [agent]))
                for name, other in self.groups.items():
                    order = np.arange(other.size)
                    order = np.roll(order, -agent)[1:] if name == owner else order
                    critics[-1] += self.seen(name, time, others[name], order)
        inputs = with_identity(np.stack([np.concatenate(x, -1) for x in critics], 1))
        scopes = ["critic", "critic/twin"][: 1 + self.config.twin_critics]
        return np.array(
            [mlp(self.state, f"{side}/{x}/group_{owner}", "mlp", inputs) for x in scopes]
        )

    def value(self, side, owner, time, own, others):
        """Returns `[batch, critic]`, in units of reward."""
        actions = ({name: x.action for name, x in draws.items()} for draws in (own, others))
        lower = self.twins(side, owner, time, *actions).min(0)
        probs = None if self.of_team else own[owner].probs
        shift, scale = self.units(side, owner)
        return shift + scale * (lower if probs is None else lower * probs).sum(-1)

    def units(self, side, owner):
        name = f"{side}/critic/group_{owner}/value_scale"
        low, high = self.state[f"{name}/low"], self.state[f"{name}/high"]
        return (high + low) / 2, (high - low) / 2

    def worth(self, owner, entropy, time):
        """Returns α H, `[batch, critic]`."""
        found = {}
        for name, each in entropy.items():
            scope = f"temperature/group_{name}"
            alpha = self.state[f"{scope}/initial"] * np.exp(self.state[f"{scope}/log_factor"])
            found[name] = (alpha * each).sum(-1) * self.present(name, time)
        if self.of_team:
            return np.concatenate(list(found.values()), 1).sum(1, keepdims=True)
        return found[owner]

    def soft_value(self, side, owner, time, own, others):
        entropy = {name: x.entropy for name, x in own.items()}
        return self.value(side, owner, time, own, others) + self.worth(owner, entropy, time)

    def targets(self, owner):
        batch, later = self.batch, self.draws(self.state, 1)
        if self.of_team:
            reward = np.concatenate(list(batch.reward.values()), 2).mean(2)
            discount = batch.team_discount
        else:
            reward, discount = batch.reward[owner][:, 0], batch.discount[owner][:, 0]
        between = self.worth(owner, {k: x[:, 0] for k, x in batch.extras["entropy"].items()}, 0)
        after = self.soft_value("target", owner, 1, later, later)
        return reward + between + self.config.discount * discount * after

    def taken(self, name):
        spec, stored = self.groups[name].action, self.batch.action[name][:, 0]
        size, choices = (
            spec.box.size if spec.box else 0,
            spec.discrete.choices if spec.discrete else (),
        )
        chosen = [np.eye(n)[stored[..., size + i].astype(int)] for i, n in enumerate(choices)]
        return np.concatenate([stored[..., :size], *chosen], -1)

    def critic_metrics(self):
        found, actions = {}, {name: self.taken(name) for name in self.groups}
        for owner in self.owners:
            z, (shift, scale) = (
                self.twins("online", owner, 0, actions, actions),
                self.units("online", owner),
            )
            if not self.of_team and self.groups[owner].action.discrete:
                z = z * actions[owner][..., -z.shape[-1] :]
            targets, counted = self.targets(owner), self.counted(owner)
            losses = (((targets - shift) / scale - z.sum(-1)) ** 2 / 2).sum(0)
            found[f"mean_target/{owner}"] = targets[counted].mean()
            found[f"critic_loss/{owner}"] = losses[counted].mean()
        return found

    def policy_gradient(self, name):
        """Returns that of a group's output biases."""
        owner, others = "team" if self.of_team else name, self.draws(self.state, 0)

        def loss(state):
            value = self.soft_value("online", owner, 0, self.draws(state, 0), others)
            return -value[self.counted(owner)].mean() / self.units("online", owner)[1]

        return slope(loss, self.state, f"online/policy/group_{name}/head/b")
