"""The objectives attached to one network, as its agent handles them."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from repscope.agents.terms import Term, Terms
from repscope.errors import UserError
from repscope.objectives.catalogue import find_objective
from repscope.objectives.interface import Batch, Host, Objective, Role
from repscope.seeding import derive_seed, seeded_torch


class Objectives:
    """Each has a random stream and first weights of its own, so adding one disturbs nothing."""

    def __init__(
        self, tables: dict[Role, dict[str, dict[str, Any]]], seed: int, **host: Any
    ) -> None:
        self.attached: dict[str, Objective] = {}
        for role, by_name in tables.items():
            for name, table in sorted(by_name.items()):
                kind, settings = find_objective(f"{role}.objectives.{name}", table)
                own_seed = derive_seed(seed, "objective", role, name)
                generator = torch.Generator().manual_seed(derive_seed(own_seed, "noise"))
                with seeded_torch(own_seed):
                    objective = kind(settings, Host(role=role, generator=generator, **host))
                self.attached[f"{role}/{name}"] = objective
        self._weighted = {
            name: each for name, each in self.attached.items() if each.settings.weight
        }

    @property
    def any_weighted(self) -> bool:
        return bool(self._weighted)

    def to(self, like: Tensor) -> None:
        """Move every objective to a tensor's device and type."""
        for objective in self.attached.values():
            objective.to(like)

    def parameters(self) -> Iterator[nn.Parameter]:
        """Those that the host's optimiser is to train."""
        for objective in self.attached.values():
            groups = [g for each in _optimisers(objective).values() for g in each.param_groups]
            own = {parameter for group in groups for parameter in group["params"]}
            yield from (p for p in objective.parameters() if p.requires_grad and p not in own)

    def terms(self, batch: Batch) -> Terms:
        """Every objective's loss on a whole minibatch."""
        return {
            key: Term(value, objective.settings.weight)
            for name, objective in self.attached.items()
            for key, value in _named(name, objective.loss(batch)).items()
        }

    def after_step(self) -> None:
        for objective in self.attached.values():
            objective.after_step()

    def update(self, new_batch: Callable[[], Batch]) -> dict[str, Tensor]:
        """Let each take steps of its own. As it may move the encoder, each gets latents anew."""
        return {
            key: value.detach()
            for name, objective in self._weighted.items()
            for key, value in _named(name, objective.update(new_batch()) or {}).items()
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            name: {
                "module": objective.state_dict(),
                "generator": objective.host.generator.get_state(),
                "optimisers": {k: v.state_dict() for k, v in _optimisers(objective).items()},
            }
            for name, objective in self.attached.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, objective in self.attached.items():
            objective.load_state_dict(state[name]["module"])
            objective.host.generator.set_state(state[name]["generator"])
            for key, optimiser in _optimisers(objective).items():
                optimiser.load_state_dict(state[name]["optimisers"][key])


def _optimisers(objective: Objective) -> dict[str, Optimizer]:
    return {name: each for name, each in vars(objective).items() if isinstance(each, Optimizer)}


def _named(objective: str, terms: object) -> dict[str, Tensor]:
    if not isinstance(terms, dict) or not all(
        isinstance(value, Tensor) and value.ndim == 0 for value in terms.values()
    ):
        raise UserError(
            f"the objective {objective} must give a dictionary of scalar tensors, "
            'such as {"loss": errors.mean()}.'
        )
    return {f"{objective}/{name}": value for name, value in terms.items()}
