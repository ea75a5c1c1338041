"""The objectives attached to one network, as its agent handles them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from repscope.agents.holdings import Optimisers, check_registered, checked_terms, held
from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import Term, Terms
from repscope.components.dotted import Keys
from repscope.components.seeding import derive_seed, seeded_torch
from repscope.components.state import State
from repscope.errors import UserError
from repscope.objectives.catalogue import find_objective
from repscope.objectives.interface import Batch, Host, Objective, Role
from repscope.objectives.treatment import Treatment
from repscope.system.messages import logger


class Objectives:
    """Each has a random stream and first weights of its own, so adding one disturbs nothing."""

    def __init__(
        self,
        tables: dict[Role, dict[str, Keys]],
        seed: int,
        trained: Mapping[Role, Mapping[str, nn.Parameter]],
        **host: Any,
    ) -> None:
        self.attached: dict[str, Objective] = {}
        self._optimisers: dict[str, Optimisers] = {}
        for role, by_name in tables.items():
            for name, table in sorted(by_name.items()):
                kind, settings = find_objective(f"{role}.objectives.{name}", table)
                own_seed = derive_seed(seed, "objective", role, name)
                generator = torch.Generator().manual_seed(derive_seed(own_seed, "noise"))
                with seeded_torch(own_seed):
                    objective = kind(
                        settings,
                        Host(role=role, generator=generator, parameters=trained[role], **host),
                    )
                self.attached[f"{role}/{name}"] = objective
                owner = f"the objective {role}/{name}"
                check_registered(objective, owner, objective.host.network.parameters())
                self._optimisers[f"{role}/{name}"] = Optimisers(objective, owner)
        for name in tables.get("critic", {}):
            _check_apart(
                name, *(self.attached.get(f"{role}/{name}") for role in ("actor", "critic"))
            )
        weighted = {name: each for name, each in self.attached.items() if each.settings.weight}
        self.treatments = {k: each for k, each in weighted.items() if isinstance(each, Treatment)}
        self._weighted = {k: each for k, each in weighted.items() if k not in self.treatments}

    @property
    def any_weighted(self) -> bool:
        return bool(self._weighted)

    @property
    def need_target(self) -> bool:
        return any(each.needs for each in self.attached.values())

    def to(self, like: Tensor) -> None:
        """Move every objective to a tensor's device and type."""
        for objective in self.attached.values():
            objective.to(like)

    def parameters(self) -> Iterator[nn.Parameter]:
        """Those that the host's optimiser is to train."""
        for name, objective in self.attached.items():
            own = self._optimisers[name].parameters()
            yield from (p for p in objective.parameters() if p.requires_grad and p not in own)

    def terms(self, batch: Batch) -> Terms:
        """The loss of every objective that is no treatment, on a whole minibatch."""
        others = {k: each for k, each in self.attached.items() if not isinstance(each, Treatment)}
        return _terms(others, batch)

    def penalties(self, batch: Batch) -> Terms:
        """The treatments' losses, which may be taken chunk by chunk."""
        return _terms(self.treatments, batch)

    def optimisers(self) -> list[Optimizer]:
        """Those that the objectives hold."""
        parts = (value for each in self.attached.values() for _, value in held(each))
        return [each for each in parts if isinstance(each, Optimizer)]

    def after_step(self) -> None:
        for objective in self.attached.values():
            objective.after_step()

    def update(self, new_batch: Callable[[], Batch]) -> dict[str, Tensor]:
        """Let each take steps of its own. As it may move the encoder, each gets latents anew."""
        return {
            key: value.detach()
            for name, objective in self._weighted.items()
            for key, value in named_terms(name, objective.update(new_batch()) or {}).items()
        }

    def state_dict(self) -> State:
        return {
            name: {
                "module": objective.state_dict(),
                "generator": objective.host.generator.get_state(),
                "optimisers": self._optimisers[name].state_dict(),
            }
            for name, objective in self.attached.items()
        }

    def load_state_dict(self, state: State) -> None:
        for name, objective in self.attached.items():
            objective.load_state_dict(state[name]["module"])
            objective.host.generator.set_state(state[name]["generator"])
            self._optimisers[name].load_state_dict(state[name]["optimisers"])


class HostAdam(Adam):
    """The optimiser of a network and of its objectives' heads, which come after it."""

    def __init__(
        self, own: Iterable[nn.Parameter], objectives: Objectives, settings: NetworkSettings
    ) -> None:
        self.trained = list(own)
        self._own = len(self.trained)
        self.trained = list(dict.fromkeys([*self.trained, *objectives.parameters()]))
        super().__init__(
            self.trained,
            settings.learning_rate,
            eps=settings.adam_epsilon,
            weight_decay=settings.weight_decay,
            decoupled_weight_decay=True,
            fused=True,
        )

    def load_state_dict(self, state_dict: State) -> None:
        if len(state_dict["param_groups"][0]["params"]) > len(self.trained):
            logger.warning(
                "until now this run has trained some parameters of an objective twice. "
                "That stops here, and the moments of the objective's optimisers start again."
            )
            kept = {index: each for index, each in state_dict["state"].items() if index < self._own}
            state_dict = self.state_dict() | {"state": kept}
        super().load_state_dict(state_dict)


def _terms(objectives: Mapping[str, Objective], batch: Batch) -> Terms:
    return {
        key: Term(value, objective.settings.weight)
        for name, objective in objectives.items()
        for key, value in named_terms(name, objective.loss(batch)).items()
    }


def named_terms(objective: str, terms: object) -> dict[str, Tensor]:
    checked = checked_terms(terms, f"the objective {objective}")
    return {f"{objective}/{name}": value for name, value in checked.items()}


def _check_apart(name: str, actors: Objective | None, critics: Objective | None) -> None:
    """One treatment on both roles of a shared network would treat its encoder twice over."""
    if isinstance(actors, Treatment) and isinstance(critics, Treatment):
        twice = [each for each in actors.names if each in critics.names]
        if twice:
            raise UserError(
                f"the actor's and the critic's {name} would both act on {twice[0]}, which they "
                f"share. Set critic.objectives.{name}.layers=heads."
            )
