"""What a user's module holds that PyTorch does not keep track of."""

from collections.abc import Iterable, Iterator

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from repscope.components.state import State
from repscope.errors import UserError
from repscope.system.messages import warn

_MODULE_INTERNALS = frozenset(vars(nn.Module()))


class Optimisers:
    """The optimisers and schedulers of a module, as attributes or in lists and dictionaries."""

    def __init__(self, module: nn.Module, owner: str) -> None:
        self._module, self._owner = module, owner
        self._first = set(self._found())

    def parameters(self) -> set[nn.Parameter]:
        """Those that they train."""
        optimisers = (each for each in self._found().values() if isinstance(each, Optimizer))
        return {p for each in optimisers for group in each.param_groups for p in group["params"]}

    def state_dict(self) -> State:
        late = self._found().keys() - self._first
        if late:
            warn(
                f"{self._owner} makes {', '.join(sorted(late))} after it has started. Make it in "
                "__init__, so that it is saved in checkpoints and its parameters are not trained "
                "twice."
            )
        return {name: each.state_dict() for name, each in self._found().items()}

    def load_state_dict(self, state: State) -> None:
        for name, each in self._found().items():
            if name in state:
                each.load_state_dict(state[name])

    def _found(self) -> dict[str, Optimizer | LRScheduler]:
        return {k: v for k, v in held(self._module) if isinstance(v, Optimizer | LRScheduler)}


def held(module: nn.Module) -> Iterator[tuple[str, object]]:
    """All that a module or a part of it holds, as an attribute or in a list or a dictionary."""

    def walk(name: str, value: object) -> Iterator[tuple[str, object]]:
        yield name, value
        if isinstance(value, dict | list | tuple):
            for key, each in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(f"{name}.{key}", each)

    for prefix, part in module.named_modules():
        for name in sorted(vars(part).keys() - _MODULE_INTERNALS):
            yield from walk(f"{prefix}.{name}".lstrip("."), vars(part)[name])


def check_registered(module: nn.Module, owner: str, others: Iterable[nn.Parameter] = ()) -> None:
    """PyTorch does not see a layer in a plain list, so it would be neither trained nor saved."""
    known = {*module.parameters(), *others}
    for key, value in held(module):
        for each in value.parameters() if isinstance(value, nn.Module) else [value]:
            if isinstance(each, nn.Parameter) and each.requires_grad and each not in known:
                raise UserError(
                    f"{owner} holds weights in {key}, where they would not be saved. "
                    "Use nn.ModuleList, nn.ModuleDict or nn.ParameterList."
                )


def checked_terms(terms: object, owner: str) -> dict[str, Tensor]:
    """What a user's method gave, if it is named scalars."""
    if not isinstance(terms, dict) or not all(
        isinstance(value, Tensor) and value.ndim == 0 for value in terms.values()
    ):
        raise UserError(
            f'{owner} must give a dictionary of scalar tensors, such as {{"loss": errors.mean()}}.'
        )
    return terms
