"""An iteration of VPG, PPO, TRPO, MAPPO or COMA in float64."""

import numpy as np
import tree

from covey.trainers.rollouts import REPLAYED
from tests.trainers.maac_parts import assert_same
from tests.trainers.refer_in_numpy import under
from tests.trainers.rollout_networks_in_numpy import (
    Group,
    identified,
    join,
    linear,
    relu,
    slopes,
    state_in,
)
from tests.trainers.rollout_parts import DECAY, PROGRESS, rollouts, spoiled


def discounted_sums(terms, factors, goes_on, at_end):
    """Returns x_t = terms_t + factors_t x_{t+1}, with `at_end` for an x_{t+1} of another life."""
    sums = np.zeros(terms.shape)
    for t in reversed(range(terms.shape[1])):
        later = sums[:, (t + 1) % terms.shape[1]]
        sums[:, t] = terms[:, t] + factors[:, t] * np.where(goes_on[:, t], later, at_end[:, t])
    return sums


def next_step(values):
    return np.concatenate([values[:, 1:], np.zeros_like(values[:, :1])], axis=1)


class Iteration:
    """One group's estimates and losses, as they follow from the weights before an update."""

    def __init__(self, learner, batch, name):
        self.config, self.start = learner.config, under("online/", learner.start)
        self.groups = {x: Group(learner, batch, x) for x in learner.spec.groups}
        self.group = self.labelled = group = self.groups[name]
        self.old, self.ahead = group.policy(self.start), group.policy_ahead(self.start)
        if REPLAYED in batch.extras:
            older = tree.map_structure(lambda x: x[0], batch.extras[REPLAYED])
            self.labelled = Group(learner, older, name)
        self._next_actions = dict(zip(self.groups, map(np.array, learner.samples), strict=False))
        self._estimate(batch, name)

    def _estimate(self, batch, name):
        config, real = self.config, self.group.real
        reward = batch.reward[name].astype(float)
        if config.entropy_mode == "max":
            reward += config.entropy_weight * self._entropy(self.old)
        if config.label_entropy_bonus:
            logs = self.old.log_labels, self.ahead.log_labels
            now, then = (-(np.exp(x) * x).sum(-1) / len(config.labels) for x in logs)
            reward += config.label_entropy_bonus * (now - then) * batch.discount[name]
        discount = config.discount * batch.discount[name]
        goes_on = next_step(real) & ~batch.last[name]
        value, next_value = self._baseline(self.old, False), self._baseline(self.ahead, True)
        mix = np.interp(PROGRESS, [0, 0.25], [1, config.td_lambda])
        cut_short = reward + (1 - mix) * discount * next_value
        self.returns = discounted_sums(cut_short, mix * discount, goes_on, next_value)
        errors = reward + discount * next_value - value
        advantage = discounted_sums(errors, config.gae_lambda * discount, goes_on, 0 * errors)
        if config.critic == "counterfactual":
            # The next baseline has fresh samples of the others' actions, so errors do not cancel.
            mix = config.gae_lambda
            terms = reward + (1 - mix) * discount * next_value
            advantage = discounted_sums(terms, mix * discount, goes_on, next_value) - value
        if config.advantage == "critic":
            advantage = self._raw(self.value(self.start)) - value
        advantage = np.ma.array(advantage, mask=~real)
        by_agent = advantage.reshape(-1, real.shape[2])
        if config.centre_advantages:
            by_agent = (by_agent - by_agent.mean(axis=0)) / by_agent.std(axis=0)
        if config.shift_advantages:
            by_agent = by_agent - by_agent.min(axis=0)
        self.advantage = by_agent.filled(0).reshape(real.shape)

    def _entropy(self, policy):
        return (
            np.log1p(np.exp(policy.entropy())) if self.config.entropy_softplus else policy.entropy()
        )

    def _raw(self, values):
        mean, stddev = return_statistics(self.start, self.group.name)
        return mean + stddev * values

    def _baseline(self, policy, ahead):
        if self.config.critic != "counterfactual":
            return self._raw(self.value(self.start, ahead))
        probabilities = np.exp(policy.outputs)
        each = [
            self.value(self.start, ahead, 0 * probabilities + x)
            for x in np.eye(probabilities.shape[-1])
        ]
        return self._raw((probabilities * np.stack(each, axis=-1)).sum(axis=-1))

    def value(self, weights, ahead=False, instead=None):
        """Returns the standardised V or Q. Each agent alone takes its action in `instead`."""
        config, name = self.config, self.group.name
        own = under(f"critic/group_{name}/", weights)
        view = self.group.batch.reached if ahead else self.group.batch.view

        def embedding(group, action):
            inputs = identified(join(view.observation[group], action), config)
            return (
                relu(linear(own, f"encoders/group_{group}/linear_0", inputs))
                * view.present[group][..., None]
            )

        if config.critic == "counterfactual":
            actions = self._next_actions if ahead else {x: g.taken for x, g in self.groups.items()}
            embeddings = np.concatenate(
                [embedding(x, actions[x]) for x in sorted(actions, key=name.__ne__)], 2
            )
            mine = embedding(name, actions[name] if instead is None else instead)
            others = [np.delete(embeddings, i, axis=2).mean(axis=2) for i in range(mine.shape[2])]
            inputs = join(mine, np.stack(others, axis=2))
        else:
            inputs = join(view.observation[name], (self.ahead if ahead else self.old).memory)
            state = np.repeat(state_in(view), inputs.shape[2], axis=2)
            inputs = identified(join(inputs, state), config)
        return linear(own, "head", np.tanh(linear(own, "torso/linear_0", inputs)))[..., 0]

    def ratio(self, policy):
        return np.exp(policy.log_prob(self.group.action) - self.group.behaviour.log_prob)

    def losses(self, weights):
        """Returns each step's policy loss."""
        config, advantage, policy = self.config, self.advantage, self.group.policy(weights)
        ratio, extra = self.ratio(policy), 0
        if config.auxiliary == "head":
            penalty = config.label_weight * label_loss(self.labelled, weights)
            if config.label_loss == "advantage":
                advantage = advantage - penalty
            else:
                extra = penalty
        if config.entropy_mode == "regularized":
            source = self.old if config.entropy_stop_gradient else policy
            extra = extra - config.entropy_weight * self._entropy(source)
        if config.policy_update == "vpg":
            log_prob = policy.log_prob(self.group.action)
            return extra - self.ratio(self.old) * advantage * log_prob
        width = config.clip_range if config.policy_update == "ppo" else np.inf
        return extra - np.minimum(ratio * advantage, ratio.clip(1 - width, 1 + width) * advantage)

    def policy_loss(self, weights):
        """Agents with weights of their own each have a mean of their own."""
        axis = None if self.config.shared_weights else (0, 1)
        return self.losses(weights).mean(axis, where=self.group.real).sum()

    def squared_errors(self, weights, end):
        mean, stddev = return_statistics(end, self.group.name)
        return (self.value(weights) - (self.returns - mean) / stddev) ** 2

    def metrics(self, end):
        """Returns what is logged of the group and of each agent, but for gradients and labels."""
        group, before = self.group, self.start
        if self.config.auxiliary == "classifiers" and self.config.policy_update != "trpo":
            before = before | {name: x for name, x in end.items() if "classifier" in name}
        steps = {
            "mean_target": self.returns,
            "kl_before": self.old.kl(group.policy(before)),
            "kl": self.old.kl(group.policy(end)),
            "entropy": group.policy(end).entropy(),
        }
        for name, first, second in (
            ("policy_loss", self.losses(before), self.losses(end)),
            ("critic_loss", self.squared_errors(self.start, end), self.squared_errors(end, end)),
        ):
            steps |= {f"{name}_before": first, f"{name}_after": second}
            steps[f"{name}_drop"] = first - second
        return steps


def return_statistics(weights, group):
    mean, variance = (weights[f"critic/group_{group}/returns/{x}"] for x in ("mean", "variance"))
    return mean, np.sqrt(variance) + 1e-4 * abs(mean)


def label_loss(group, weights):
    return -(group.labels * group.policy(weights).log_labels).sum() / max(group.labels.sum(), 1)


def assert_first_step(state, start, optimiser, gradients, rate):
    """Checks the gradients that an Adam was given, and the rate of the step that it took."""
    assert state[f"{optimiser}/step"] == 1
    assert_same({k: 10 * x for k, x in under(f"{optimiser}/m/", state).items()}, gradients, 2e-5)
    for name, gradient in gradients.items():
        step, clear = state[f"online/{name}"] - start[f"online/{name}"], np.abs(gradient) > 1e-4
        expected = -rate * (1 - DECAY * PROGRESS) * np.sign(gradient[clear])
        np.testing.assert_allclose(step[clear], expected, 1e-2, err_msg=name)


def checked_update(learner, batch=None, groups=None):
    """Compares an update with NumPy's, and returns its metrics, its checkpoint and an `Iteration`.

    The trainer gets the batch spoiled, and the reference gets it as it is.
    """
    batch, config = batch or rollouts(learner), learner.config
    metrics, state = learner.update(spoiled(batch))
    end = under("online/", state)
    for name in groups or learner.spec.groups:
        iteration, expected = Iteration(learner, batch, name), {}
        real, agents = iteration.group.real, learner.spec.groups[name].agents
        for metric, values in iteration.metrics(end).items():
            expected[f"{metric}/{name}"] = values[real].mean()
            for agent, mean in zip(agents, values.mean((0, 1), where=real), strict=True):
                expected |= {f"{metric}/{name}/{agent}": mean} if len(agents) > 1 else {}
        assert_same({key: metrics[key] for key in expected}, expected, 2e-5)

        losses = {"critic": lambda x, i=iteration: i.squared_errors(x, end)[i.group.real].mean()}
        if config.policy_update != "trpo" and config.auxiliary != "classifiers":
            losses["policy"] = iteration.policy_loss
        for role, loss in losses.items():
            prefix = f"critic/group_{name}/" if role == "critic" else f"policy/group_{name}/"
            names = [x for x in end if x.startswith(prefix) and "/returns/" not in x]
            gradients = slopes(loss, iteration.start, names)
            rate = getattr(config, f"{role}_learning_rate")
            assert_first_step(state, learner.start, f"{role}_optimiser/{name}", gradients, rate)
    return metrics, state, iteration
