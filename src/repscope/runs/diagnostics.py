"""The health of every layer of an agent's networks, for the log. Taking it changes nothing."""

from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from repscope.agents.learner import Learner
from repscope.agents.sample import Draw, Numbers, Sample, Sampling
from repscope.analysis.plasticity import by_layer, loss_left, norms
from repscope.components.seeding import derive_seed, seeded_torch
from repscope.config.schema import Config
from repscope.errors import UserError
from repscope.networks.targets import in_evaluation_mode
from repscope.networks.watching import Weighted

_VECTOR_ROWS, _IMAGE_ROWS, _IMAGE_CHUNK = 1024, 256, 64
_CAPACITY_STEPS = 200


def diagnostics(learner: Learner, config: Config) -> dict[str, float]:
    """As `layers/NETWORK/LAYER/KEY`; and if it is asked for, `NETWORK/capacity_loss`."""
    agent, replay, metrics = learner.agent, learner.replay, dict[str, float]()
    has_images = bool(agent.routes.space.images)
    sampling = Sampling(learner.collector.env.actions, agent.routes, 0, 0)
    rows = replay.spread(_IMAGE_ROWS if has_images else _VECTOR_ROWS)
    size = _IMAGE_CHUNK if has_images else len(rows)

    def sample(numbers: Numbers) -> Sample:
        return Sample(Draw(replay.store, numbers, 0), sampling)

    def outputs(network: nn.Module, places: Numbers) -> Tensor:
        return network.outputs(sample(rows[places]))  # type: ignore[operator, no-any-return]

    chunks = np.array_split(np.arange(len(rows)), -(-len(rows) // size))
    with seeded_torch(0), in_evaluation_mode(agent):
        for name, network in agent.whole_networks().items():
            gradients = _gradients(network, agent.own_loss(name, sample(replay.spread(size))))
            layers = {
                layer: norms(module, gradients)
                for layer, module in network.named_modules()
                if isinstance(module, Weighted) and "head" in layer and _is_last(network, layer)
            }
            with suppress(UserError):  # a divergence has its own message
                layers = by_layer(network, chunks, partial(outputs, network), gradients) | layers
            for layer, health in layers.items():
                metrics |= {f"layers/{name}/{layer}/{k}": v for k, v in health.items()}  # type: ignore[misc]
            if config.diagnostics.capacity:
                fresh = agent.fresh_networks(derive_seed(config.seed, "capacity"))[name]
                for own, live in zip(fresh.buffers(), network.buffers(), strict=True):
                    own.copy_(live)  # so that it normalises observations alike
                left = loss_left(network, fresh, outputs, len(rows), _CAPACITY_STEPS)
                metrics[f"{name}/capacity_loss"] = left
    return {name: value for name, value in metrics.items() if np.isfinite(value)}


def _gradients(network: nn.Module, loss: Tensor | None) -> dict[Tensor, Tensor | None]:
    trained = [each for each in network.parameters() if each.requires_grad]
    if loss is None or not loss.requires_grad:
        return {}
    return dict(zip(trained, torch.autograd.grad(loss, trained, allow_unused=True), strict=True))


def _is_last(network: nn.Module, layer: str) -> bool:
    """Whether a head's layer gives its output, and so has no nonlinearity to be logged under."""
    parent = network.get_submodule(layer.rpartition(".")[0])
    return not isinstance(parent, nn.Sequential) or parent[-1] is network.get_submodule(layer)
