"""An update of the Q-learning agents in float64, one row, step and agent at a time.

Weights are named as in a checkpoint. A seat is a group's name and an agent's place in it. Nothing
here reads padding, or what an absent agent saw or did.
"""

import numpy as np

from covey.types import MEMORY
from tests.trainers.refer_in_numpy import under
from tests.trainers.rollout_networks_in_numpy import join, one_hot, relu, slopes

TEAM = "team", 0  # The seat of a mixer's value.


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def linear(weights, name, x, index=0):
    """`index` is the agent or the head, where each has weights of its own."""
    w, b = weights[f"{name}/w"], weights[f"{name}/b"]
    return x @ w[index % len(w)] + b[index % len(b)]


def hidden(weights, name, x, index=0, activation=relu):
    depth = 0
    while f"{name}/linear_{depth}/w" in weights:
        x, depth = activation(linear(weights, f"{name}/linear_{depth}", x, index)), depth + 1
    return x


def mlp(weights, name, x, head=0):
    return linear(weights, name, hidden(weights, f"{name}_hidden", x, head), head)


def normalised_relu(x):
    centred = x - x.sum() / len(x)
    return relu(centred / np.sqrt(centred @ centred / len(x) + 1e-5))


def gru(weights, name, x, memory, index):
    def gate(kind):
        sources = ("input", x), ("memory", memory)
        return [linear(weights, f"{name}/{kind}_from_{k}", v, index) for k, v in sources]

    reset, keep = sigmoid(sum(gate("reset"))), sigmoid(sum(gate("keep")) + 1)
    from_input, from_memory = gate("new")
    return keep * memory + (1 - keep) * np.tanh(from_input + reset * from_memory)


def scaled(weights, name, x):
    if f"{name}/moments_0/mean" not in weights:
        return x.astype(np.float64)
    mean, variance = weights[f"{name}/moments_0/mean"], weights[f"{name}/moments_0/variance"]
    return (x - mean) / (np.sqrt(variance) + 1e-4 * np.abs(mean))


def monotonic(weights, state, chosen):
    first = np.abs(mlp(weights, "critic/first_weights", state)).reshape(len(chosen), -1)
    inner = first.T @ chosen + linear(weights, "critic/first_bias", state)
    elu = np.where(inner > 0, inner, np.exp(inner) - 1)
    second = np.abs(mlp(weights, "critic/second_weights", state))
    return second @ elu + mlp(weights, "critic/second_bias", state)[0]


def transformed(weights, state, utilities):
    """QPLEX's q_i."""
    scale = np.abs(mlp(weights, "critic/weights", state))
    return scale * utilities + mlp(weights, "critic/bias", state)


def kappa(weights, state, joint_action, heads):
    return sum(
        np.abs(mlp(weights, "critic/head_weights", state, k))
        * sigmoid(mlp(weights, "critic/agent_gates", state, k))
        * sigmoid(mlp(weights, "critic/action_gates", join(state, joint_action), k))
        for k in range(heads)
    )


class Row:
    """The real steps of one row, and the view that they led to."""

    def __init__(self, agent, config, spec, batch, index):
        self.agent, self.config, self.spec = agent, config, spec
        self.batch, self.view, self.index = batch, batch.view, index
        self.steps = int(batch.valid[index].sum())
        self.seats = [(name, i) for name, x in spec.groups.items() for i in range(x.size)]
        self.of_team = agent not in ("iql", "mfq")
        self._advantages = {}

    def at(self, field, time, seat):
        return field[seat[0]][self.index, time, seat[1]]

    def present(self, time):
        return [seat for seat in self.seats if self.at(self.view.present, time, seat)]

    def meets_a_limit(self, time, seat):
        """For one that is present after the step, and has not just taken another's place."""
        ends = seat in self.present(time) and self.at(self.batch.last, time, seat)
        return ends and not self.at(self.view.first, time + 1, seat)

    def learners(self, time):
        """Returns the seats whose values are fitted at a step."""
        return [TEAM] if self.of_team else self.present(time)

    def action_spec(self, seat):
        return self.spec.groups[seat[0]].action

    def taken(self, time, seat):
        return one_hot(self.at(self.batch.action, time, seat), self.action_spec(seat).choices)

    def time_left(self, time):
        return float(self.view.time_left[self.index, time]) if self.config.horizon else 1.0

    def clock(self, time):
        """Returns what a mixer is told beside any state: the standardised time left, and a 1."""
        share = [np.sqrt(12) * (self.time_left(time) - 0.5)] if self.config.horizon else []
        return np.array([*share, 1.0])

    def stored(self, seat):
        """Returns the core's state and the previous action from before the row."""
        memory = self.batch.extras[MEMORY][seat[0]][self.index, seat[1]].astype(np.float64)
        return np.split(memory, [self.config.memory_size * self.config.recurrent])

    def previous(self, time, seat):
        if self.at(self.view.first, time, seat):
            return np.zeros(self.action_spec(seat).size)
        return self.taken(time - 1, seat) if time else self.stored(seat)[1]

    def mean_field(self, time, seat):
        others = [x for x in self.present(time) if x != seat and x[0] == seat[0]]
        acted = [self.previous(time, x) for x in others if not self.at(self.view.first, time, x)]
        return sum(acted) / len(acted) if acted else np.zeros(self.action_spec(seat).size)

    def utilities(self, weights, owner="policy"):
        """Returns each option's, by the time and the seat of whoever is present."""
        config, found, cores = self.config, {}, {}
        activation = normalised_relu if config.policy_layer_norm else relu
        for time in range(self.steps + 1):
            for seat in self.present(time):
                name, i, size = f"{owner}/group_{seat[0]}", seat[1], self.spec.groups[seat[0]].size
                x = scaled(
                    weights, f"{name}/normaliser", self.at(self.view.observation, time, seat)
                )
                if config.previous_action:
                    x = join(x, self.previous(time, seat))
                if self.agent == "mfq":
                    x = join(x, self.mean_field(time, seat))
                if config.agent_identity and config.shared_weights and size > 1:
                    x = join(x, np.arange(size) == i)
                x = hidden(weights, f"{name}/torso", x, i, activation)
                if config.recurrent:
                    before = cores[seat] if seat in cores else self.stored(seat)[0]
                    if seat not in cores and owner != "policy":
                        before = np.tanh(linear(weights, f"{owner}/start_{seat[0]}", before, i))
                    if self.at(self.view.first, time, seat):
                        before = np.zeros(config.memory_size)
                    cores[seat] = gru(weights, f"{name}/core", x, before, i)
                    x = join(x, cores[seat])
                q = linear(weights, f"{name}/head", x, i)
                if config.dueling:
                    q = linear(weights, f"{name}/head/value", x, i) + q - q.sum() / len(q)
                found[time, seat] = q
        return found

    def preferred(self, q, time, seat, temperature=0.0):
        """Returns each choice's best legal option as a one-hot, or else its softmax."""
        if seat[0] in self.view.legal:
            q = np.where(self.at(self.view.legal, time, seat), q, -np.inf)
        found, start = [], 0
        for count in self.action_spec(seat).choices:
            own, start = q[start : start + count], start + count
            odds = np.exp((own - own.max()) / temperature) if temperature else own == own.max()
            found.append(odds / odds.sum())
        return join(*found)

    def values(self, weights, role, utilities, time, actions, keep_advantages=False):
        """Returns each learner's value of `actions`, which holds a vector for each present seat.

        With `keep_advantages`, QPLEX's stay as the first such call found them: a stop-gradient.
        """

        def in_order(worth):
            return np.array([worth(seat) if seat in actions else 0.0 for seat in self.seats])

        chosen = in_order(lambda seat: utilities[time, seat] @ actions[seat])
        if self.agent in ("iql", "mfq", "vdn"):
            values = dict(zip(self.seats, chosen, strict=True)) | {TEAM: chosen.sum()}
            if not self.config.horizon:
                return values
            log_scale, shift = mlp(weights, "critic/timing", self.clock(time))
            return {seat: np.exp(log_scale) * x + shift for seat, x in values.items()}

        state = scaled(weights, "state_normaliser", self.view.state[self.index, time])
        state = join(state, self.clock(time))
        if role == "central":
            body = mlp(weights, "central/body", join(state, chosen))
            return {TEAM: (body + mlp(weights, "central/bias", state))[0]}
        if self.agent != "qplex":
            return {TEAM: monotonic(weights, state, chosen)}

        best = in_order(lambda x: utilities[time, x] @ self.preferred(utilities[time, x], time, x))
        q = transformed(weights, state, chosen)
        advantages = q - transformed(weights, state, best)
        if keep_advantages:
            advantages = self._advantages.setdefault(time, advantages)
        joint = join(*(actions.get(x, np.zeros(self.action_spec(x).size)) for x in self.seats))
        weighing = kappa(weights, state, joint, self.config.advantage_heads)
        return {TEAM: q.sum() + (weighing - 1) @ advantages}

    def taken_values(self, weights, role):
        """Returns those of the actions that were taken, by time and learner."""
        utilities = self.utilities(weights, "central/policy" if role == "central" else "policy")
        found = {}
        for time in range(self.steps):
            actions = {seat: self.taken(time, seat) for seat in self.present(time)}
            values = self.values(weights, role, utilities, time, actions, keep_advantages=True)
            found |= {(time, seat): values[seat] for seat in self.learners(time)}
        return found

    def outcome(self, time, seat):
        """Returns a step's raw reward, γ d, and the share of the baseline that the step uses up."""
        if seat == TEAM:
            reward = np.mean([float(self.at(self.batch.reward, time, x)) for x in self.seats])
            discount = self.batch.team_discount[self.index, time]
        else:
            reward, discount = (
                self.at(x, time, seat) for x in (self.batch.reward, self.batch.discount)
            )
        discount = self.config.discount * float(discount)
        return float(reward), discount, self.time_left(time) - discount * self.time_left(time + 1)

    def targets(self, online, target, units):
        """Returns y by time and learner. `units` holds each learner's baseline and scale."""
        config, role = self.config, "central" if self.agent == "wqmix" else "critic"
        deciding = self.utilities(online if config.double_q else target)
        valuing = self.utilities(target, "central/policy" if role == "central" else "policy")
        temperature = online["policy/temperature"] if self.agent == "mfq" else 0.0
        found = {}
        for time in reversed(range(self.steps)):
            after = time + 1
            actions = {
                seat: self.preferred(deciding[after, seat], after, seat, temperature)
                for seat in self.present(after)
                if not (config.horizon and self.meets_a_limit(time, seat))
            }
            for seat in self.learners(time):
                reward, discount, lost = self.outcome(time, seat)
                baseline, scale = units[seat]
                found[time, seat] = scale * (reward - lost * baseline)
                if discount:
                    bootstrap = self.values(target, role, valuing, after, actions)[seat]
                    later, mix = found.get((after, seat), bootstrap), config.td_lambda
                    found[time, seat] += discount * ((1 - mix) * bootstrap + mix * later)
        return found


class Update:
    """An update from a checkpoint whose normalisers have seen nothing. It is not the first.

    Attributes:
        online: the weights before the step, with the statistics of the batch.
        target: the target networks' weights, which have moved towards those.
    """

    def __init__(self, agent, config, spec, state, batch):
        self.config, self.spec = config, spec
        rows = (Row(agent, config, spec, batch, index) for index in range(len(batch.valid)))
        self.rows = [row for row in rows if row.steps]
        self.roles = ["critic", "central"] if agent == "wqmix" else ["critic"]
        self.online = under("online/", state)
        self._fit_statistics()
        due = state["updates"] % config.target_update_period == 0
        self.target = {
            name: x + due * config.target_update_rate * (self.online[name] - x)
            for name, x in under("target/", state).items()
        }
        self.units = {seat: self._units(seat) for seat in (TEAM, *self.rows[0].seats)}
        self.targets = self._of_all(lambda row: row.targets(self.online, self.target, self.units))
        self.loss(self.online)  # It fixes QPLEX's advantages before any weight is nudged.

    def errors(self, weights, role):
        values = self._of_all(lambda row: row.taken_values(weights, role))
        return {key: x - self.targets[key] for key, x in values.items()}

    def loss(self, weights):
        """Each group's mean counts alike, as its networks are its own."""
        total = 0.0
        for role in self.roles:
            optimistic = role == "critic" and "central" in self.roles
            above = self.config.overestimate_weight if optimistic else 1.0
            errors = self.errors(weights, role).items()
            total += sum(_means({k: x**2 * (1 if x < 0 else above) for k, x in errors}).values())
        return total

    def slopes_along(self, directions):
        """Returns the loss's derivative along a direction in each array, for which it is named."""

        def moved(steps):
            ahead = {
                name: self.online[name] + x * directions[name] for name, x in steps.items() if x
            }
            return self.loss(self.online | ahead)

        return slopes(moved, dict.fromkeys(directions, np.zeros(())), directions)

    def metrics(self):
        def raw(values):
            return {
                (row, time, seat): row.time_left(time) * self.units[seat][0]
                + x / self.units[seat][1]
                for (row, time, seat), x in values.items()
            }

        errors = {role: self.errors(self.online, role) for role in self.roles}
        found = {f"{role}_loss": {k: x**2 for k, x in errors[role].items()} for role in self.roles}
        found["mean_target"] = raw(self.targets)
        found["mean_q"] = raw({key: x + self.targets[key] for key, x in errors["critic"].items()})
        return {f"{name}/{k}": x for name, each in found.items() for k, x in _means(each).items()}

    def _of_all(self, function):
        return {(row, *key): x for row in self.rows for key, x in function(row).items()}

    def _fit_statistics(self):
        seen = {}
        for row in self.rows:
            for time in range(row.steps + 1):
                for seat in row.present(time):
                    observation = row.at(row.view.observation, time, seat)
                    seen.setdefault(f"group_{seat[0]}/normaliser", []).append(observation)
                if row.present(time):
                    seen.setdefault("state_normaliser", []).append(row.view.state[row.index, time])
        for normaliser, samples in seen.items():
            values = np.array(samples, np.float64)
            for moment, x in ("mean", values.mean(0)), ("variance", values.var(0)), ("batches", 1):
                ending = f"{normaliser}/moments_0/{moment}"
                self.online |= {name: x for name in self.online if name.endswith(ending)}

    def _units(self, seat):
        """Returns b and k, with which Q becomes k (Q - τ b). Those who share weights share them."""
        outcomes = [
            row.outcome(time, other)
            for row in self.rows
            for time in range(row.steps)
            for other in row.learners(time)
            if other == seat or (self.config.shared_weights and other[0] == seat[0])
        ]
        if not (self.config.standardise_rewards and outcomes):
            return 0.0, 1.0
        reward, _, lost = np.transpose(outcomes)
        baseline = reward.mean() / lost.mean()
        return baseline, 1 / ((reward - lost * baseline).std() + 1e-4 * abs(reward.mean()))


def _means(values):
    """Takes values by row, time and seat, and returns each group's mean."""
    by_group = {}
    for (_, _, (group, _)), x in values.items():
        by_group.setdefault(group, []).append(x)
    return {group: sum(x) / len(x) for group, x in by_group.items()}
