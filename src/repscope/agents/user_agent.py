"""Running an `Agent` from a user's own file, which `agent.class=FILE.py:NAME` names."""

from typing import Any, Literal, final

import torch
from pydantic import Field
from torch import Tensor, nn

from repscope import user_code
from repscope.agents.holdings import check_registered, checked_terms
from repscope.agents.interface import Agent, Output, Setup, device_of
from repscope.agents.learner import Family
from repscope.agents.replay import Replay
from repscope.agents.settings import (
    DEFAULT_NETWORKS,
    AgentSettings,
    Memory,
    Networks,
    NetworkSettings,
)
from repscope.components.dotted import Keys, flatten
from repscope.components.observations import for_each_entry
from repscope.components.registry import Rule
from repscope.components.seeding import derive_seed, seeded_torch
from repscope.components.settings import Count, Fraction, Whole
from repscope.components.state import Stateful
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.devices import to_device
from repscope.networks.encoders import BUILT_IN, make_encoder
from repscope.networks.initialisation import INITIALISATIONS
from repscope.networks.user_encoders import track_next_pass
from repscope.objectives.interface import Role
from repscope.user_code.saved_settings import from_plain, to_plain

_SMOKE = {
    "steps": 256,
    "shift.step": 128,
    "evaluation.interval": 128,
    "measurement.interval": 128,
    "env.num_envs": 8,
    "agent.rollout_length": 16,
    "agent.buffer_size": 1000,
}


class UserAgentSettings(AgentSettings):
    """The class, its encoders, and what is played for it."""

    family = "on-policy"
    built_in_encoders = BUILT_IN
    long_updates = False
    scale_caps = (Rule(_SMOKE, {"scale": "smoke"}),)

    algorithm: Literal["own"] = "own"
    """This is own whenever agent.class is set."""
    reference: str = Field(alias="class")
    """An algorithm of your own, as FILE.py:NAME."""
    options: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The settings that your class declares, such as agent.options.learning_rate."""
    shared_encoder: bool = True
    """If true, the actor and the critic share one encoder. If false, each has its own."""
    encoder: str = "impala"
    """The kind of encoder: impala, nature, small (for tiny images) or mlp. It may also be your own
    module, as FILE.py:NAME, or a pretrained one, as hf:OWNER/MODEL."""
    discount: Fraction = 0.999
    """The discount γ, for your algorithm and for the value metric."""
    rollout_length: Count = 256
    """Steps of each env between updates."""
    buffer_size: Whole = 0
    """Transitions that the replay buffer holds. It always holds the newest rollout."""

    @property
    def name(self) -> str:
        return self.reference.rpartition(":")[2].partition("@")[0]

    @property
    def encoder_names(self) -> tuple[str, ...]:
        return ("shared",) if self.shared_encoder else ("actor", "critic")

    @property
    def steps_at_a_time(self) -> int:
        return self.rollout_length

    def load(self) -> tuple[type[Agent], Agent.Settings]:
        """The user's class, and its settings."""
        kind = user_code.load_subclass("agent.class", self.reference, Agent)  # type: ignore[type-abstract]
        return kind, from_plain(kind.Settings, self.options, "agent.options")

    def completed(self) -> "UserAgentSettings":
        if user_code.is_reference(self.reference) and not user_code.is_trusted(self.reference):
            return self
        return self.model_copy(update={"options": to_plain(self.load()[1])})

    def capacity(self, num_envs: int) -> int:
        return max(self.buffer_size, num_envs * self.rollout_length)

    def weights_prefix(self, encoder: str) -> str:
        return "agent.critic_encoder." if encoder == "critic" else "agent.actor_encoder."

    def algorithm_defaults(self) -> Keys:
        return {}

    def unused_keys(self) -> dict[str, str]:
        whole = "an algorithm of your own is given the whole observation"
        unused = {"agent.state_vector": whole, "agent.critic_only": whole}
        for key in flatten(dict.fromkeys(("actor", "critic"), NetworkSettings().model_dump())):
            if "encoder" not in key and not key.endswith(("activation", "layer_norm")):
                unused[key] = f"{self.name} has its own settings, under agent.options"
            elif key.startswith("critic.") and self.shared_encoder:
                unused[key] = f"there is one encoder. Set {key.replace('critic', 'actor')}"
        return unused

    def check(self, num_envs: int, networks: dict[Role, NetworkSettings]) -> None:
        if self.weights_from and any(each.encoder_from for each in networks.values()):
            raise UserError(f"{self.name} takes agent.weights_from or encoder_from, not both.")

    def untrained_parts(self, rollouts: int, num_envs: int) -> str:
        return ""

    def rehearsal(self, num_envs: int, *, real_minibatch: bool) -> Keys:
        return {"agent.buffer_size": 0}

    def memory_needed(self, num_envs: int, spaces: Spaces, steps: int, chunk_size: int) -> Memory:
        """Its observations alone, as what it does with them is not known."""
        rollout, space = num_envs * self.rollout_length, spaces.observations
        buffer = space.newest_frame.row_bytes * min(self.capacity(num_envs), steps)
        keys = "agent.buffer_size, env.num_envs or agent.rollout_length"
        return Memory(rollout, 2 * rollout * space.row_bytes, buffer, keys)


@final
class UserAgent(Agent):
    """Makes the user's agent with the run's encoders, and shows its errors as its own."""

    def __init__(
        self,
        settings: UserAgentSettings,
        spaces: Spaces,
        seed: int,
        networks: Networks = DEFAULT_NETWORKS,
    ) -> None:
        super().__init__(Agent.Settings())
        self._settings, self._seed, encoders = settings, seed, {}
        for name in settings.encoder_names:
            with seeded_torch(derive_seed(seed, "weights", name)):
                start = INITIALISATIONS["orthogonal"]
                encoders[name] = make_encoder(
                    settings.encoder,
                    spaces.observations,
                    start,
                    networks["critic" if name == "critic" else "actor"],
                    normalise=settings.normalise_observations,
                )
        critic_encoder = encoders[settings.encoder_of("critic")]
        self._setup = Setup(
            actor_encoder=encoders[settings.encoder_of("actor")],
            critic_encoder=critic_encoder,
            latent_size=critic_encoder.latent_size,
            observations=spaces.observations,
            actions=spaces.actions,
            discount=settings.discount,
        )
        self.routes = settings.routes(spaces)
        self.encoders_replaced()

    def encoders_replaced(self) -> None:
        """The user's agent is made anew, as it may keep copies of them."""
        (kind, options), reference = self._settings.load(), self._settings.reference
        seed = derive_seed(self._seed, "agent")
        with seeded_torch(seed), user_code.blamed(reference, "__init__"):
            self.agent = kind(options, self._setup)
        check_registered(self.agent, reference)
        if getattr(self.agent, "actor_encoder", None) is not self._setup.actor_encoder:
            raise UserError(
                f"{reference} must call super().__init__(settings, setup), and keep its encoders. "
                "For another kind, set agent.encoder."
            )

    def act(self, observations: Any, generator: torch.Generator, *, evaluating: bool) -> Tensor:
        seen = for_each_entry(lambda each: to_device(each, device_of(self)), observations)
        with torch.no_grad(), user_code.blamed(self._settings.reference, "act"):
            return torch.as_tensor(self.agent.act(seen, generator, evaluating=evaluating))

    def learn(self, replay: Replay) -> dict[str, Tensor]:
        track_next_pass(self)
        with user_code.blamed(self._settings.reference, "learn"):
            terms = self.agent.learn(replay) or {}
        checked = checked_terms(terms, f"learn of {self._settings.reference}")
        return {name: value.detach().to(device_of(self)) for name, value in checked.items()}

    def encoders(self) -> dict[str, nn.Module]:
        return Agent.encoders(self.agent)

    def acting_layer(self) -> nn.Module:
        return self.agent.acting_layer()

    def outputs(self) -> dict[str, Output]:
        return self.agent.outputs()

    def training_state(self) -> dict[str, Stateful]:
        return self.agent.training_state()


FAMILY = Family(UserAgentSettings, UserAgent)
