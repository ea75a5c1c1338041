"""The objectives attached to one network, as its agent handles them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer
from torch.optim.lr_scheduler import LRScheduler

from repscope.agents.settings import NetworkSettings
from repscope.agents.terms import Term, Terms
from repscope.dotted import Keys
from repscope.errors import UserError
from repscope.objectives.catalogue import find_objective
from repscope.objectives.interface import Batch, Host, Objective, Role
from repscope.progress import say, say_once
from repscope.seeding import derive_seed, seeded_torch
from repscope.state import State

_MODULE_INTERNALS = frozenset(vars(nn.Module()))


class Objectives:
    """Each has a random stream and first weights of its own, so adding one disturbs nothing."""

    def __init__(self, tables: dict[Role, dict[str, Keys]], seed: int, **host: Any) -> None:
        self.attached: dict[str, Objective] = {}
        for role, by_name in tables.items():
            for name, table in sorted(by_name.items()):
                kind, settings = find_objective(f"{role}.objectives.{name}", table)
                own_seed = derive_seed(seed, "objective", role, name)
                generator = torch.Generator().manual_seed(derive_seed(own_seed, "noise"))
                with seeded_torch(own_seed):
                    objective = kind(settings, Host(role=role, generator=generator, **host))
                self.attached[f"{role}/{name}"] = objective
                _check_registered(f"{role}/{name}", objective)
        self._held = {name: _stateful(each).keys() for name, each in self.attached.items()}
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
            optimisers = (e for e in _stateful(objective).values() if isinstance(e, Optimizer))
            groups = [group for each in optimisers for group in each.param_groups]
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

    def state_dict(self) -> State:
        for name, objective in self.attached.items():
            if late := _stateful(objective).keys() - self._held[name]:
                say_once(
                    f"warning: the objective {name} makes {', '.join(sorted(late))} after it has "
                    "started. Make it in __init__, or a resume loses its state, and the host "
                    "trains the same parameters."
                )
        return {
            name: {
                "module": objective.state_dict(),
                "generator": objective.host.generator.get_state(),
                "optimisers": {k: v.state_dict() for k, v in _stateful(objective).items()},
            }
            for name, objective in self.attached.items()
        }

    def load_state_dict(self, state: State) -> None:
        for name, objective in self.attached.items():
            objective.load_state_dict(state[name]["module"])
            objective.host.generator.set_state(state[name]["generator"])
            saved = state[name]["optimisers"]
            for key, held in _stateful(objective).items():
                if key in saved:  # repscope 0.1.0 saved only the optimisers that are attributes
                    held.load_state_dict(saved[key])


class HostAdam(Adam):
    """The optimiser of a network and of its objectives' heads, which come after it."""

    def __init__(
        self, own: Iterable[nn.Parameter], objectives: Objectives, settings: NetworkSettings
    ) -> None:
        self.trained = list(own)
        self._own = len(self.trained)
        self.trained = list(dict.fromkeys([*self.trained, *objectives.parameters()]))
        super().__init__(
            self.trained, settings.learning_rate, eps=settings.adam_epsilon, fused=True
        )

    def load_state_dict(self, state_dict: State) -> None:
        if len(state_dict["param_groups"][0]["params"]) > len(self.trained):
            say(
                "warning: until now this run has trained some parameters of an objective twice. "
                "That stops here, and the moments of the objective's optimisers start again."
            )
            kept = {index: each for index, each in state_dict["state"].items() if index < self._own}
            state_dict = self.state_dict() | {"state": kept}
        super().load_state_dict(state_dict)


def _held(objective: Objective) -> Iterator[tuple[str, object]]:
    """All that an objective or a part of it holds, as an attribute or in a list or a dictionary."""

    def walk(name: str, value: object) -> Iterator[tuple[str, object]]:
        yield name, value
        if isinstance(value, dict | list | tuple):
            for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(f"{name}.{key}", each)

    for prefix, module in objective.named_modules():
        for name in sorted(vars(module).keys() - _MODULE_INTERNALS):
            yield from walk(f"{prefix}.{name}".lstrip("."), vars(module)[name])


def _stateful(objective: Objective) -> dict[str, Optimizer | LRScheduler]:
    return {k: v for k, v in _held(objective) if isinstance(v, Optimizer | LRScheduler)}


def _check_registered(name: str, objective: Objective) -> None:
    """PyTorch does not see a layer in a plain list, so it would be neither trained nor saved."""
    known = {*objective.parameters(), *objective.host.encoder.parameters()}
    for key, value in _held(objective):
        for each in value.parameters() if isinstance(value, nn.Module) else [value]:
            if isinstance(each, nn.Parameter) and each.requires_grad and each not in known:
                raise UserError(
                    f"the objective {name} holds weights in {key}, where they would not be saved. "
                    "Use nn.ModuleList, nn.ModuleDict or nn.ParameterList."
                )


def _named(objective: str, terms: object) -> dict[str, Tensor]:
    if not isinstance(terms, dict) or not all(
        isinstance(value, Tensor) and value.ndim == 0 for value in terms.values()
    ):
        raise UserError(
            f"the objective {objective} must give a dictionary of scalar tensors, "
            'such as {"loss": errors.mean()}.'
        )
    return {f"{objective}/{name}": value for name, value in terms.items()}
