"""Calling an agent's treatments between its updates."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, final

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from repscope.agents.objectives import Objectives, named_terms
from repscope.objectives.interface import Batch
from repscope.objectives.treatment import Progress, Treatment

if TYPE_CHECKING:
    from repscope.agents.interface import Agent

BATCH_ROWS = 256


class Patient(NamedTuple):
    """One network in training, as its treatments need to know it."""

    name: str
    objectives: Objectives
    optimiser: Optimizer
    updates_at: Callable[[int], int]
    """Its optimiser steps by an environment step."""
    batch: Callable[[], Batch]
    """Some of the steps that the agent holds. Making it draws no random number."""


@final
class Treating:
    """Both methods do nothing before the first update, and give the scalars to log."""

    def __init__(self, agent: "Agent", patients: list[Patient], steps_a_round: int) -> None:
        self._agent, self._steps_a_round = agent, steps_a_round
        self._patients = [each for each in patients if each.objectives.treatments]
        self._optimisers = [each.optimiser for each in patients]
        self._optimisers += [own for each in patients for own in each.objectives.optimisers()]
        self._networks = agent.whole_networks() if self._patients else {}

    def before_rollout(self, step: int) -> dict[str, Tensor]:
        return self._call(step, lambda each, patient, progress: each.before_rollout(progress))

    def after_update(self, step: int) -> dict[str, Tensor]:
        def call(each: Treatment, patient: Patient, progress: Progress) -> dict[str, Tensor]:
            if type(each).after_update is Treatment.after_update:
                return {}  # without fetching a batch for nothing
            return each.after_update(progress, patient.batch())

        return self._call(step, call)

    def _call(
        self, step: int, call: Callable[[Treatment, Patient, Progress], dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        logged: dict[str, Tensor] = {}
        previous = step - self._steps_a_round
        for patient in (each for each in self._patients if each.updates_at(step)):
            for name, treatment in patient.objectives.treatments.items():
                progress = Progress(
                    step=step,
                    previous_step=previous,
                    updates=patient.updates_at(step),
                    previous_updates=patient.updates_at(previous),
                    networks=self._networks,
                    optimisers=self._optimisers,
                    fresh_network=partial(self._fresh, patient.name, treatment.host.generator),
                )
                like = next(treatment.host.network.parameters())
                values = named_terms(name, call(treatment, patient, progress) or {})
                logged |= {key: value.detach().to(like, copy=True) for key, value in values.items()}
        return logged

    def _fresh(self, name: str, generator: torch.Generator) -> nn.Module:
        return self._agent.fresh_networks(int(torch.randint(2**62, (), generator=generator)))[name]
