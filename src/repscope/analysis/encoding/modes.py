"""Putting a user's modules in evaluation mode, and afterwards back exactly as they were."""

import inspect
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.parameter import is_lazy


class _SavedTensor(NamedTuple):
    module: nn.Module
    name: str
    tensor: Tensor
    values: Tensor
    requires_grad: bool


class HeldModules:
    """Modules that are in evaluation mode until `release`."""

    def __init__(self) -> None:
        self._modes: dict[nn.Module, bool] = {}
        self._saved: list[_SavedTensor] = []

    def hold(self, root: nn.Module) -> None:
        """Remember the state of a module and of all inside it, and switch them to evaluation."""
        if root in self._modes:
            return
        modules = [each for each in root.modules() if each not in self._modes]
        # A module's own train() may change weights, as one that merges a low-rank adapter does.
        weights_may_change = any(map(_has_own_switch, modules))
        for module in modules:
            self._modes[module] = _is_training(module)
            tensors = list(module.named_buffers(recurse=False))
            if weights_may_change:
                tensors += module.named_parameters(recurse=False)
            self._saved += [
                _SavedTensor(module, name, tensor, tensor.detach().clone(), tensor.requires_grad)
                for name, tensor in tensors
                if not is_lazy(tensor)
            ]
        for module in modules:
            _switch(module, training=False)

    def release(self) -> None:
        """Give every module its mode back, from the outermost in, and then its tensors."""
        for module, training in self._modes.items():
            _switch(module, training=training)
        for module, name, tensor, values, requires_grad in self._saved:
            tensor.data.copy_(values)
            if tensor.requires_grad != requires_grad:
                tensor.requires_grad_(requires_grad)
            if getattr(module, name) is not tensor:
                setattr(module, name, tensor)


def _is_training(module: nn.Module) -> bool:
    """A frozen TorchScript module has no mode."""
    return getattr(module, "training", False)


def _switch(module: nn.Module, *, training: bool) -> None:
    if _is_training(module) == training:
        return
    if _has_own_switch(module):
        module.train(training)
    module.training = training


def _has_own_switch(module: nn.Module) -> bool:
    """Whether it overrides `train` to switch modes. An agent's may instead start learning."""
    train = type(module).train
    if train is nn.Module.train:
        return False
    _, *parameters = inspect.signature(train).parameters.values()
    if not parameters:
        return False
    return parameters[0].name in ("mode", "training", "args") or parameters[0].default is True
