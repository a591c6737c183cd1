"""A first update of MAAC in float64 NumPy, also with a medium, fault filters or constraints."""

import numpy as np

from covey.environments.signals import COSTS
from covey.executors.maac.filtering import FILTERED, UNFILTERED
from tests.trainers import maac_family_in_numpy as family
from tests.trainers.maac_family_in_numpy import TEAM, join, leaky, linear, members, with_identity
from tests.trainers.maac_parts import SPEC


def attend(weights, name, i, own, embedded, present, heads, uniform=False):
    """Returns agent i's context, and each head's scores and weights, `[..., batch, other]`."""
    others = [j for j in embedded if j != i]
    visible = np.stack([present[j] & present[i] for j in others], axis=-1)
    size, contexts, all_scores, all_shares = own.shape[-1] // heads, [], [], []
    values = [leaky(linear(weights, f"{name}/value", 0, embedded[j])) for j in others]
    products = [np.zeros_like(own)] * len(others)
    if not uniform:
        query = own @ weights[f"{name}/query/w"]
        products = [query * (embedded[j] @ weights[f"{name}/key/w"]) for j in others]
    for head in range(heads):
        part = slice(head * size, (head + 1) * size)
        scores = join(*(x[..., part].sum(-1, keepdims=True) for x in products))
        odds = np.exp(scores / np.sqrt(size)) * visible
        shares = odds / np.maximum(odds.sum(-1, keepdims=True), 1e-300)
        contexts.append(sum(shares[..., k, None] * x[..., part] for k, x in enumerate(values)))
        all_scores.append(scores * visible)
        all_shares.append(shares)
    return join(*contexts), all_scores, all_shares


def encode(weights, name, inputs, config):
    return {
        i: leaky(linear(weights, f"{name}/group_{i.group}", i.index, with_identity(i, x, config)))
        for i, x in inputs.items()
    }


def values_from(weights, name, i, inputs):
    hidden = linear(weights, f"{name}/group_{i.group}/torso/linear_0", i.index, inputs)
    return linear(weights, f"{name}/group_{i.group}/head", i.index, leaky(hidden))


def critic(weights, name, moment, actions, config):
    """Returns each agent's Q vector and attention weights, and the sum of mean squared scores."""
    own = encode(weights, f"{name}/observation_encoders", moment.observation, config)
    acting = {i: join(moment.observation[i], actions[i]) for i in TEAM}
    embedded = encode(weights, f"{name}/action_encoders", acting, config)
    design = moment.present, config.attention_heads, config.attention == "uniform"
    q, shares, penalty = {}, {}, 0
    for i in TEAM:
        context, scores, shares[i] = attend(
            weights, f"{name}/attention", i, own[i], embedded, *design
        )
        embeddings = [own[i]]
        if config.own_action == "input":
            options = [{i: join(moment.observation[i], x)} for x in np.eye(sum(i.choices))]
            embeddings = [encode(weights, f"{name}/option_encoders", x, config)[i] for x in options]
        q[i] = join(
            *(values_from(weights, name, i, join(embedding, context)) for embedding in embeddings)
        )
        pairs = sum((moment.present[i] & moment.present[j]).sum() for j in TEAM if j != i)
        penalty = penalty + sum((x**2).sum((-2, -1)) for x in scores) / max(pairs, 1)
    return q, shares, penalty


def policies(weights, moment, config):
    inputs, medium, found = moment.observation, getattr(config, "medium", None), {}
    if medium:
        inputs = encode(weights, "policy/medium/encoders", inputs, config)
    for i, x in inputs.items():
        seen = [x]
        if medium == "attention":
            design = moment.present, config.attention_heads
            seen.append(attend(weights, "policy/medium/attention", i, x, inputs, *design)[0])
        name, told = f"policy/group_{i.group}", with_identity(i, join(*seen), config)
        hidden = leaky(linear(weights, f"{name}/torso/linear_0", i.index, told))
        found[i] = family.Softmax(i, linear(weights, f"{name}/head", i.index, hidden), moment)
    return found


def standard_rewards(reward, discount, now, config):
    """Returns k · (R - (1 - Γ) · b), with the statistics of the agents that share weights."""
    found = {}
    for i in TEAM:
        peers = members(i.group) if config.shared_weights else [i]
        r, g = (np.concatenate([x[j][now.present[j]] for j in peers]) for x in (reward, discount))
        baseline = r.mean() / (1 - g).mean()
        spread = (r - (1 - g) * baseline).std() + 1e-4 * abs(r.mean())
        found[i] = (reward[i] - (1 - discount[i]) * baseline) / spread
    return found


def rewards_by_critic(start, batch, discount, now, config):
    reward, penalties = {i: i.of(batch.reward).astype(np.float64) for i in TEAM}, {}
    for k, multiplier in enumerate(start.get("multipliers", ())):
        trails = {i: i.of(batch.extras[COSTS])[:, k].astype(np.float64) for i in TEAM}
        cost = {
            i: sum(config.discount**t * c for t, c in enumerate(x.T)) for i, x in trails.items()
        }
        reward = {i: reward[i] - multiplier * cost[i] for i in TEAM}
        penalties[f"penalty_{k}"] = cost
    if config.standardise_rewards:
        reward = standard_rewards(reward, discount, now, config)
    return {"critic": reward, **penalties}


def critic_step(online, name, now, taken, target, config):
    """Returns one critic's metrics, and what its optimiser is given."""

    def evaluate(weights):
        q, shares, penalty = critic(weights, name, now, taken, config)
        values = {i: (q[i] * taken[i]).sum(-1) for i in TEAM}
        errors = {i: (values[i] - target[i]) ** 2 for i in TEAM}
        return now.summed_means(errors) + config.score_penalty * penalty, errors, values, shares

    count = sum(now.present[i].any() for i in TEAM)
    found = family.slopes(lambda weights: evaluate(weights)[0], online, f"{name}/")
    found = family.divided(found, count, f"{name}/attention", f"{name}/action_encoders")
    found, norm = family.clipped(
        found, config.critic_max_gradient_norm * count, online, config.critic_l2
    )
    _, errors, values, shares = evaluate(online)
    metrics = now.logged(f"{name}_loss", errors) | {f"{name}_gradient_norm": norm}
    if name != "critic":
        return metrics | now.logged(f"{name}_value", values), found
    for head in range(config.attention_heads):
        entropy = {i: -np.log(x[head] ** x[head]).sum(-1) for i, x in shares.items()}
        metrics |= now.logged(f"attention_entropy_{head}", entropy)
    return metrics, found


def policy_step(online, updated, now, config):
    before = policies(online, now, config)
    fresh = {i: before[i].sample(now.noise[i]) for i in TEAM}
    q = critic(updated, "critic", now, fresh, config)[0]
    losses = {i: before[i].loss(fresh[i], q[i], config) for i in TEAM}

    def total(weights):
        return now.summed_means(
            {i: losses[i](x) for i, x in policies(weights, now, config).items()}
        )

    by_group = {
        group: family.slopes(
            total, online, *(f"policy/group_{group}/{x}/" for x in ("torso", "head"))
        )
        for group in SPEC.groups
    }
    metrics, gradients = family.policy_steps(by_group, online, config)
    if found := family.slopes(total, online, "policy/medium"):
        gradients["policy_optimiser/(medium)"], metrics["medium_gradient_norm"] = family.clipped(
            found, config.policy_max_gradient_norm, online, config.medium_l2
        )
    metrics |= now.logged("policy_loss", {i: losses[i](before[i]) for i in TEAM})
    return metrics | now.logged("entropy", {i: before[i].entropy() for i in TEAM}), gradients


def filter_step(online, unfiltered, now, config):
    def errors(weights):
        found = {}
        for i in TEAM:
            seen = np.concatenate([j.of(unfiltered)[now.present[j]] for j in members(i.group)])
            name, x = f"policy/group_{i.group}/filter", family.standardised(i.of(unfiltered), seen)
            embedding = leaky(linear(weights, f"{name}/encoder", i.index, x))
            found[i] = ((linear(weights, f"{name}/decoder", i.index, embedding) - x) ** 2).mean(-1)
        return found

    rejected = {i: x > config.filter_tolerance for i, x in errors(online).items()}
    metrics = now.logged("filter_loss", errors(online)) | now.logged("rejected", rejected)
    filters = [f"policy/group_{group}/filter/" for group in SPEC.groups]
    return metrics, family.slopes(lambda x: now.summed_means(errors(x)), online, *filters)


def update(start, end, batch, noise, config):
    """Returns the metrics, and the gradients that each optimiser hands to Adam.

    Args:
        start: a checkpoint whose normalisers have seen nothing.
        end: the checkpoint after the update. Only its critic is read, for the policies to climb.
        batch: `[batch, 1, ...]` transitions.
        noise: Gumbel samples by group, for the view and for the next view.
        config: the agent's settings.
    """
    online, lagging, updated = family.three_sets_of_weights(start, end)
    every_row = family.Moment(batch, 0, noise)
    if FILTERED in batch.extras:
        batch = batch._replace(valid=batch.valid & batch.extras[FILTERED]["tower"][..., 0])
    now, later = (family.Moment(batch, time, noise, hasattr(config, "medium")) for time in (0, 1))
    taken = {i: family.one_hot(i, i.of(batch.action)) for i in TEAM}
    discount = {i: config.discount * i.of(batch.discount).astype(np.float64) for i in TEAM}
    next_policies = policies(lagging, later, config)
    sampled = {i: next_policies[i].sample(later.noise[i]) for i in TEAM}

    metrics, gradients = policy_step(online, updated, now, config)
    for name, reward in rewards_by_critic(start, batch, discount, now, config).items():
        q, target = critic(lagging, name, later, sampled, config)[0], {}
        for i in TEAM:
            bracket = (q[i] * sampled[i]).sum(-1)
            if name == "critic":
                bracket -= config.entropy_weight * next_policies[i].log_prob(sampled[i])
                # Half way through its rise, γ has come a quarter of the way from 0.6 to 0.8.
                bracket *= (0.65 / 0.8) ** 3
            target[i] = reward[i] + discount[i] * bracket
            if name == "critic":
                target[i] += config.entropy_weight * i.of(batch.extras["entropy"])
        logged, gradients[f"{name}_optimiser"] = critic_step(
            online, name, now, taken, target, config
        )
        metrics |= logged
    if UNFILTERED in batch.extras:
        unfiltered = batch.extras[UNFILTERED]
        logged, gradients["filter_optimiser"] = filter_step(online, unfiltered, every_row, config)
        metrics |= logged
    return metrics, gradients
