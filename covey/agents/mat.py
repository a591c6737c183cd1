"""The Multi-Agent Transformer. It acts centrally, on the whole team's observations."""

from collections.abc import Iterator

from covey.agents.builders.base import critic_arguments, policy_arguments
from covey.agents.builders.surrogate import SurrogateBuilder
from covey.environments.profile import Profile
from covey.networks.actor_critic import ActorCritic
from covey.networks.critics.baselines import Value
from covey.networks.mat import TransformerPolicy
from covey.networks.memory import MemoryLayout
from covey.specs import TeamSpec
from covey.trainers.mat.config import MATConfig as Config
from covey.trainers.mat.trainer import MATTrainer
from covey.types import Nest

__all__ = ["Builder", "Config"]


class Builder(SurrogateBuilder[Config]):
    """Its `network_factory` is asked for the roles "observation", "policy" and "critic"."""

    config_type = Config
    memory_layout = MemoryLayout()

    @property
    def needs_state(self) -> bool:
        return self.config.critic_state

    def resolve(self, profile: Profile, steps: int) -> Config:
        return self._with_surrogate_chosen(self.config, profile, steps)

    def make_policy(self, spec: TeamSpec) -> TransformerPolicy:
        config, arguments = self.config, policy_arguments(self) | {"head": self._head()}
        width, heads = config.attention_width, config.attention_heads
        return TransformerPolicy(spec, width=width, heads=heads, blocks=config.blocks, **arguments)

    def make_networks(self, spec: TeamSpec) -> ActorCritic[Value]:
        critics = self._values(spec, Value, {name: name for name in spec.groups})
        return ActorCritic(self.make_policy(spec), critics, **critic_arguments(self))

    def make_trainer(self, spec: TeamSpec, dataset: Iterator[Nest], seed: int) -> MATTrainer:
        return MATTrainer(self.make_networks(spec), self.config, dataset, seed)
