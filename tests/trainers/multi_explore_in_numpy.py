"""A first update of Multi-Explore in float64 NumPy."""

import numpy as np

from covey.environments.signals import CELLS
from tests.trainers import maac_family_in_numpy as family
from tests.trainers.maac_family_in_numpy import TEAM, join, linear
from tests.trainers.maac_parts import SPEC
from tests.trainers.refer_in_numpy import huber


def relu(x):
    return np.maximum(x, 0)


def columns(weights, name, parameter_set, inputs, block, width):
    """Applies one of several layers that are stored side by side."""
    part = {
        key: weights[key][..., block * width :][..., :width] for key in (f"{name}/w", f"{name}/b")
    }
    return linear(part, name, parameter_set, inputs)


def policy(weights, i, head, moment, config):
    parameter_set, name = 0 if config.shared_weights else i.index, f"policy/group_{i.group}/head"
    inputs = family.with_identity(i, moment.observation[i], config)
    torso = relu(linear(weights, f"policy/group_{i.group}/torso/linear_0", parameter_set, inputs))
    hidden = relu(columns(weights, f"{name}/hidden", parameter_set, torso, head, config.head_width))
    logits = linear(weights, f"{name}/logits", parameter_set * len(config.heads) + head, hidden)
    return family.Softmax(i, logits, moment)


def branches(weights, i, head, moment, actions, config):
    """Returns E's vector and, for a head with a kind of curiosity, I's."""
    heads, kinds, name = len(config.heads), len(config.kinds), f"critic/group_{i.group}"
    embedding = relu(linear(weights, "critic/state_encoder/linear_0", 0, moment.state))
    others = join(*(actions[j] * moment.present[j][:, None] * (j != i) for j in TEAM))
    found = []
    for branch in [head, heads + head] if head < kinds else [head]:
        parameter_set = i.index * (heads + kinds) + branch
        from_state = columns(
            weights, f"{name}/from_state", 0, embedding, parameter_set, config.critic_layers[0]
        )
        hidden = relu(from_state + linear(weights, f"{name}/from_actions", parameter_set, others))
        found.append(linear(weights, f"{name}/values", parameter_set, hidden))
    return found


def intrinsic_reward(state, i, head, trail, config):
    """Returns the scaled and discounted sum for one row's cells."""
    seat, kind, total = TEAM.index(i), config.kinds[head], 0.0
    if kind == "leader-follower":
        kind = "covering" if seat else "burrowing"
    for step, cell in enumerate(trail):
        if cell > 0:
            novelty = np.maximum(state["curiosity/visits"][cell], 1) ** -config.novelty_power
            own, mean = novelty[seat], novelty.mean()
            rewards = {
                "independent": own,
                "minimum": novelty.min(),
                "covering": own * (own > mean),
                "burrowing": own * (own < mean),
            }
            total += config.intrinsic_discount**step * rewards[kind]
    variance = state["curiosity/squared_gaps"][seat, head] / state["curiosity/count"][seat, 0]
    return total / np.sqrt(variance)


def reward_unit(batch):
    acted = {
        x: present[:, :1] & batch.valid[..., None] for x, present in batch.view.present.items()
    }
    paid = np.concatenate([batch.reward[x][where] for x, where in acted.items()])
    return max(np.sqrt(np.mean(np.square(paid, dtype=float))), 1)


def targets_of(start, lagging, head, batch, later, config):
    """Returns each agent's targets, in the order of `branches`."""
    policies = {i: policy(lagging, i, head, later, config) for i in TEAM}
    sampled, targets = {i: policies[i].sample(later.noise[i][:, head]) for i in TEAM}, {}
    for i in TEAM:
        entropy = -config.entropy_weight * policies[i].log_prob(sampled[i])
        vectors = branches(lagging, i, head, later, sampled, config)
        brackets = [(q * sampled[i]).sum(-1) + entropy for q in vectors]
        _, second, third = config.entropy_weight * i.of(batch.extras["entropy"]).T
        reward = i.of(batch.reward) / reward_unit(batch) + config.discount * (
            second + config.discount * third
        )
        targets[i] = [reward + config.discount * i.of(batch.discount) * brackets[0]]
        if head < len(config.kinds):
            trails, alive = i.of(batch.extras[CELLS]), i.of(batch.discount) > 0
            reward = np.array([intrinsic_reward(start, i, head, x, config) for x in trails])
            reward += config.intrinsic_discount * (second + config.intrinsic_discount * third)
            discount = alive * config.intrinsic_discount ** (trails != 0).sum(-1)
            targets[i].append(reward + discount * brackets[1])
    return targets


def critic_step(online, now, taken, targets, config):
    def errors(weights):
        found = dict.fromkeys(TEAM, 0)
        for head, i in ((head, i) for head in range(len(config.heads)) for i in TEAM):
            vectors = branches(weights, i, head, now, taken, config)
            for q, target, loss in zip(vectors, targets[head][i], (np.square, huber), strict=False):
                found[i] = found[i] + loss((q * taken[i]).sum(-1) - target)
        return found

    count = len(TEAM) * (len(config.heads) + len(config.kinds))
    found = family.slopes(lambda weights: now.summed_means(errors(weights)), online, "critic/")
    found = family.divided(found, count, "critic/state_encoder")
    found, norm = family.clipped(found, config.critic_max_gradient_norm, online, config.critic_l2)
    return now.logged("critic_loss", errors(online)) | {"critic_gradient_norm": norm}, found


def policy_step(online, updated, now, config):
    losses, entropies = {i: [] for i in TEAM}, {}
    for head, name in enumerate(config.heads):
        before = {i: policy(online, i, head, now, config) for i in TEAM}
        fresh = {i: before[i].sample(now.noise[i][:, head]) for i in TEAM}
        for i in TEAM:
            extrinsic, *intrinsic = branches(updated, i, head, now, fresh, config)
            q = extrinsic + config.intrinsic_weight * sum(intrinsic)
            losses[i].append(before[i].loss(fresh[i], q, config))
        entropies |= now.logged(f"entropy_{name}", {i: before[i].entropy() for i in TEAM})

    def by_agent(weights):
        return {
            i: sum(loss(policy(weights, i, head, now, config)) for head, loss in enumerate(own))
            for i, own in losses.items()
        }

    by_group = {}
    for group in SPEC.groups:
        torso, heads = f"policy/group_{group}/torso/", f"policy/group_{group}/head/"
        found = family.slopes(lambda x: now.summed_means(by_agent(x)), online, torso, heads)
        by_group[group] = family.divided(found, len(config.heads), torso)
    metrics, gradients = family.policy_steps(by_group, online, config)
    return metrics | entropies | now.logged("policy_loss", by_agent(online)), gradients


def update(start, end, batch, noise, config):
    """Takes and returns what `maac_in_numpy.update` does."""
    online, lagging, updated = family.three_sets_of_weights(start, end)
    now, later = family.Moment(batch, 0, noise), family.Moment(batch, 1, noise)
    taken = {i: family.one_hot(i, i.of(batch.action)) for i in TEAM}
    heads = range(len(config.heads))
    targets = [targets_of(start, lagging, head, batch, later, config) for head in heads]
    metrics, gradients = policy_step(online, updated, now, config)
    logged, gradients["critic_optimiser"] = critic_step(online, now, taken, targets, config)
    return metrics | logged, gradients
