"""The `agent.*` keys of a user's algorithm. It takes a preset's on-policy defaults."""

import inspect
import math
from typing import Any, Literal

from pydantic import Field, ValidationError

from repscope import user_code
from repscope.agents.own.interface import Agent
from repscope.agents.settings import AgentSettings, Memory, NetworkSettings
from repscope.dotted import Keys, flatten
from repscope.envs.contract import Spaces
from repscope.errors import UserError, unknown
from repscope.networks.encoders import BUILT_IN
from repscope.objectives.interface import Role
from repscope.objectives.saved_settings import from_plain, to_plain
from repscope.registry import Rule
from repscope.settings import Count, Fraction, Whole, explain

_SMOKE = {
    "steps": 256,
    "shift.step": 128,
    "evaluation.interval": 128,
    "measurement.interval": 128,
    "env.num_envs": 8,
    "agent.rollout_length": 16,
    "agent.buffer_size": 1000,
}


class OwnSettings(AgentSettings):
    """The class, its encoders, and what is played for it."""

    family = "on-policy"
    built_in_encoders = BUILT_IN
    long_advances = False
    scale_caps = (Rule(_SMOKE, {"scale": "smoke"}),)

    algorithm: Literal["own"] = "own"
    """own follows from agent.class."""
    reference: str = Field(alias="class")
    """An algorithm of your own, as FILE.py:NAME."""
    options: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The fields of its Settings, such as agent.options.learning_rate."""
    shared_encoder: bool = True
    """One encoder for actor and critic, or one each."""
    encoder: str = "impala"
    """impala; small, for a few hundred pixels; nature; FILE.py:NAME; or hf:OWNER/MODEL."""
    discount: Fraction = 0.999
    """γ, for the algorithm and the value metric."""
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
        if not user_code.is_reference(name := self.reference):
            raise UserError(f"agent.class must be FILE.py:NAME or MODULE:NAME, not {name}.")
        kind = user_code.load(name)
        if not (isinstance(kind, type) and issubclass(kind, Agent)):
            raise UserError(f"{name} must be a subclass of repscope.Agent.")
        if not issubclass(kind.Settings, Agent.Settings):
            raise UserError(f"{name}'s Settings must extend repscope.Agent.Settings.")
        if inspect.isabstract(kind):
            raise UserError(f"{name} needs a method {min(kind.__abstractmethods__)}.")
        known = [f"agent.options.{field}" for field in kind.Settings.model_fields]
        for field in self.options.keys() - kind.Settings.model_fields.keys():
            raise unknown("key", f"agent.options.{field}", known)
        try:
            return kind, from_plain(kind.Settings, self.options)
        except ValidationError as invalid:
            raise UserError(explain(invalid, "agent.options.")) from None

    def completed(self) -> "OwnSettings":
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
        unused = {"agent.state_vector": "an algorithm of your own is given images alone"}
        for key in flatten(dict.fromkeys(("actor", "critic"), NetworkSettings().model_dump())):
            if not key.endswith(("encoder_from", "freeze_encoder")):
                unused[key] = f"{self.name} has its own settings, under agent.options"
            elif key.startswith("critic.") and self.shared_encoder:
                unused[key] = f"there is one encoder. Set {key.replace('critic', 'actor')}"
        return unused

    def check(self, num_envs: int, networks: dict[Role, NetworkSettings]) -> None:
        if self.weights_from and any(each.encoder_from for each in networks.values()):
            raise UserError(f"{self.name} takes agent.weights_from or encoder_from, not both.")
        for role in (role for role, each in networks.items() if each.objectives):
            raise UserError(f"{role}.objectives are for built-in algorithms, not for {self.name}.")

    def untrained_parts(self, advances: int, num_envs: int) -> str:
        return ""

    def rehearsal(self, num_envs: int, *, real_minibatch: bool) -> Keys:
        return {"agent.buffer_size": 0}

    def memory(self, num_envs: int, spaces: Spaces, steps: int, chunk_size: int) -> Memory:
        """Its images alone, as what it does with them is not known."""
        rollout, pixels = num_envs * self.rollout_length, math.prod(spaces.shape[1:])
        buffer = spaces.frame_channels * pixels * min(self.capacity(num_envs), steps)
        keys = "agent.buffer_size, env.num_envs or agent.rollout_length"
        return Memory(rollout, 2 * rollout * spaces.shape[0] * pixels, buffer, keys)
