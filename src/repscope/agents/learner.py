"""The one loop that trains every agent: collect some steps, then let the agent learn."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, final

from repscope.agents.interface import Agent, device_of
from repscope.agents.replay import OnProgress, Training
from repscope.agents.settings import AgentSettings
from repscope.agents.terms import TermRecord
from repscope.agents.treating import Treating
from repscope.components.state import State, Stateful
from repscope.networks.devices import fast_gpu_kernels
from repscope.networks.vectors import Normaliser


@final
class Learner:
    """An agent in training. Between two updates, its whole state can be saved."""

    def __init__(self, agent: Agent, training: Training) -> None:
        self.agent, self.compiled = agent, training.compiled
        self.replay = agent.start_training(training)
        self.collector = self.replay.collector
        self._parts: dict[str, Stateful] = {"model": agent}
        self._parts |= self.replay.parts() | agent.training_state()
        env = training.env
        steps_a_round = env.num_envs * env.steps_per_action * training.settings.steps_at_a_time
        self._treating = Treating(agent, agent.patients(self.replay), steps_a_round)
        self._images_on_gpu = bool(env.observation_space.images) and device_of(agent).type == "cuda"
        modules = (each for encoder in agent.encoders().values() for each in encoder.modules())
        self._normalisers = [
            each
            for each in dict.fromkeys(modules)
            if isinstance(each, Normaliser) and each.training
        ]

    @property
    def step(self) -> int:
        """Environment steps so far."""
        return self.replay.step

    def collect_and_update(self, on_progress: OnProgress = lambda step: None) -> TermRecord:
        """Collect and update once. The losses stay on the device until the caller reads them."""
        logged = self._treating.before_rollout(self.step)
        with fast_gpu_kernels(timed=self.compiled) if self._images_on_gpu else nullcontext():
            self.replay.collect(on_progress)
            terms = self.agent.learn(self.replay)
        self.replay.after_learning()
        record = terms if isinstance(terms, TermRecord) else TermRecord(terms)
        record.add(logged | self._treating.after_update(self.step))
        if self._normalisers:
            observations = self.replay.newest_observations()
            for normaliser in self._normalisers:
                normaliser.take_in(observations)
        return record

    def state_dict(self) -> State:
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        return {"step": self.step, "generator": self.replay.generator.get_state(), **parts}

    def load_state_dict(self, state: State) -> None:
        self.replay.step = state["step"]
        self.replay.generator.set_state(state["generator"])
        for name, part in self._parts.items():
            part.load_state_dict(state[name])


class Family(NamedTuple):
    """Algorithms that one `Agent` class implements. A module here registers one as its `FAMILY`."""

    settings: type[AgentSettings]
    agent: Callable[..., Agent]
    """Makes the agent from the settings, the spaces, the seed and the networks' settings."""
