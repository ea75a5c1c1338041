"""TED (Dunion et al., 2023): tell a true next step from others, one feature at a time.

logit(x, w) = c + Σ_n (|k1_n·x_n + k2_n·w_n + b_n| − (k̄_n·x_n + b̄_n)²)
loss = mean BCE. The label is 1 for x's own o′; 0 for another row's, or a distant one of its episode
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from repscope import Batch, Host, Objective
from repscope.toolkit import Rule, to_device


class Ted(Objective):
    """Tell the next step from other steps, with a classifier that takes features one by one."""

    needs = ("target",)
    works_with_memory = False
    published_algorithm = "svea"
    run_defaults = (Rule({"agent.shared_features": True}, {"family": "off-policy"}),)

    def __init__(self, settings: Objective.Settings, host: Host) -> None:
        super().__init__(settings, host)
        self.vectors = nn.Parameter(normalize(torch.randn(5, host.latent_size), dim=1))
        self.constant = nn.Parameter(torch.randn(()).sign())

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        views = batch.shifted_observations, batch.convolved_observations
        x = torch.stack([batch.encode(view) for view in views])
        own = batch.encode_target(batch.shifted_next_observations)
        generator, rows = self.host.generator, len(own)
        others = (
            torch.arange(rows) + torch.randint(1, rows, x.shape[:2], generator=generator)
        ) % rows
        distant = batch.shift(batch.same_episode_observations(generator), generator)
        errors = [
            softplus(-self.logits(x, own)),
            softplus(self.logits(x, own[to_device(others, own.device)])),
            softplus(self.logits(x, batch.encode_target(distant))),
        ]
        return {"loss": torch.stack(errors).mean()}

    def logits(self, x: Tensor, w: Tensor) -> Tensor:
        k1, k2, b, k_bar, b_bar = self.vectors
        by_feature: Tensor = (k1 * x + k2 * w + b).abs() - (k_bar * x + b_bar).square()
        return self.constant + by_feature.sum(dim=-1)


OBJECTIVE = Ted
