"""CMID (Dunion et al., 2023): make each feature z[n] independent of the others, given its own
previous value p[n] and the previous action b.

A discriminator D(z, c) tells real latents from those whose feature n comes from another row with
nearly the same condition c = (p with all but entry n set to 0, b). The encoder learns to fool it.

    L_D = ½·mean sp(−D(real)) + ½·mean sp(D(permuted))
    L_f = α·mean sp(D(real))
"""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, final

import torch
from torch import Tensor
from torch.nn.functional import softplus

from repscope.networks.devices import sent
from repscope.networks.perceptron import perceptron
from repscope.objectives.interface import Batch, Host, Objective
from repscope.settings import Count, NonNegative, Positive, Width

_LEAST_DEVIATION = 1e-6
_UNITS_A_CHUNK = {"cpu": 2**21, "cuda": 2**27}


class Samples(NamedTuple):
    """For each sample: the row `rest` of z, with entry `feature` and the condition from `own`."""

    feature: Tensor
    own: Tensor
    rest: Tensor


@final
class Cmid(Objective):
    """Make each feature independent of the others, given its own past and the last action."""

    requires: ClassVar[dict[str, Any]] = {"agent.algorithm": "svea", "agent.per_frame": True}
    roles = ("critic",)

    class Settings(Objective.Settings):
        weight: NonNegative = 0.1
        """α. Adam all but cancels it, so encoder_learning_rate is the real strength."""
        encoder_learning_rate: Positive = 1e-3
        """Of the encoder's own Adam for this loss. Too high a rate collapses the features."""
        discriminator_learning_rate: Positive = 1e-2
        """Of the discriminator's Adam."""
        hidden_size: Width = 1024
        """Units in each of the discriminator's two hidden layers."""
        neighbours: Count = 5
        """k, the rows among which a feature is permuted, each row itself included."""
        sampled: bool = False
        """Take one neighbour a row, and only some features an update. Unbiased, and much faster."""
        sampled_features: Count = 8
        """How many features the sampled form takes."""
        conditioned: bool = True
        """If false, the ablation: plain mutual information between features."""

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        inputs = 2 * host.latent_size + host.action_size
        self.discriminator = perceptron(inputs, settings.hidden_size, 1)
        self.discriminator_adam = torch.optim.Adam(
            self.discriminator.parameters(), settings.discriminator_learning_rate, fused=True
        )
        self.encoder_adam = torch.optim.Adam(
            host.encoder.parameters(), settings.encoder_learning_rate, fused=True
        )

    def update(self, batch: Batch) -> dict[str, Tensor]:
        views, latents = len(batch.view_latents), batch.view_latents.flatten(0, 1)
        before = batch.shift(batch.previous_observations, self.host.generator)
        p, b = (
            each.repeat(views, 1) for each in (batch.encode_target(before), batch.previous_actions)
        )
        if not self.settings.conditioned:
            p, b = torch.ones_like(p), torch.zeros_like(b)  # so c says only which feature
        real, permuted = self.draw(p, b)
        z = latents.detach()

        self.discriminator_adam.zero_grad()
        weights: list[Tensor] = list(self.discriminator.parameters())
        discriminator_loss = 0.5 * (
            self._descend(real, z, p, b, sign=-1, weight=0.5, inputs=weights)
            + self._descend(permuted, z, p, b, sign=1, weight=0.5, inputs=weights)
        )
        self.discriminator_adam.step()

        self.encoder_adam.zero_grad()
        z.requires_grad_()
        encoder_loss = self._descend(real, z, p, b, sign=1, weight=self.settings.weight, inputs=[z])
        torch.autograd.backward(latents, z.grad)
        self.encoder_adam.step()
        return {"discriminator_loss": discriminator_loss, "encoder_loss": encoder_loss}

    def draw(self, p: Tensor, b: Tensor) -> tuple[Samples, Samples]:
        """The real samples, one for each (n, i); and the permuted, one for each (n, i, j)."""
        settings, generator, (count, size) = self.settings, self.host.generator, p.shape

        def uniform(high: int, *shape: int) -> Tensor:
            return sent(torch.randint(high, shape, generator=generator), p.device)

        k = min(settings.neighbours, count)
        q = sent(torch.randperm(k, generator=generator), p.device)
        features, j = torch.arange(size), torch.arange(k, device=p.device).expand(size, count, k)
        if settings.sampled:
            features = torch.randperm(size, generator=generator)[: settings.sampled_features]
            j = uniform(k, len(features), count, 1)
        features = sent(features, p.device)
        n, i = features[:, None, None], torch.arange(count, device=p.device)[:, None]
        if settings.conditioned:
            v = nearest_rows(p[:, features], b, k)
            g, h = v.gather(2, j), v.gather(2, q[j])
        else:
            g, h = i, uniform(count, *j.shape)
        return _flat(n, i, i), _flat(n, g, h)

    def _descend(
        self,
        samples: Samples,
        z: Tensor,
        p: Tensor,
        b: Tensor,
        *,
        sign: int,
        weight: float,
        inputs: list[Tensor],
    ) -> Tensor:
        """mean sp(sign·D(samples)), with `weight` times its gradient added to that of `inputs`."""
        shares = []
        for n, own, rest in self._chunks(samples):
            tested = n[:, None] == torch.arange(z.shape[1], device=z.device)
            mixed = torch.where(tested, z.index_select(0, own), z.index_select(0, rest))
            logits = self.discriminator(torch.cat([mixed, p[own] * tested, b[own]], dim=1))
            share = softplus(sign * logits).sum() / len(samples.own)
            torch.autograd.backward(weight * share, inputs=inputs)
            shares.append(share.detach())
        return torch.stack(shares).sum()

    def _chunks(self, samples: Samples) -> Iterator[tuple[Tensor, ...]]:
        units = _UNITS_A_CHUNK.get(samples.own.device.type, _UNITS_A_CHUNK["cpu"])
        rows = max(1, units // self.settings.hidden_size)
        return zip(*(torch.split(column, rows) for column in samples), strict=True)


def nearest_rows(p: Tensor, b: Tensor, k: int) -> Tensor:
    """v, [features, rows, k]: the rows nearest to each in standardised (p[n], b), itself first.

    Both views of a transition have one condition, so there are always ties. Of tied rows, the
    next after i is taken, counting round from the last to the first. That favours neither view.
    """
    p, b = ((x - x.mean(dim=0)) / x.std(dim=0).clamp(min=_LEAST_DEVIATION) for x in (p, b))
    rows = torch.arange(len(p), device=p.device)
    after = (rows[:, None] + rows) % len(p)
    distances = (p.T[:, after] - p.T[:, :, None]).square_() + (b[after] - b[:, None]).square_().sum(
        dim=2
    )
    offsets = []
    for _ in range(k):
        offsets.append(distances.min(dim=2, keepdim=True).indices)
        distances.scatter_(2, offsets[-1], torch.inf)
    return (rows[:, None] + torch.cat(offsets, dim=2)) % len(p)


def _flat(feature: Tensor, own: Tensor, rest: Tensor) -> Samples:
    return Samples(
        *(
            each.expand(*feature.shape[:1], *rest.shape[-2:]).flatten()
            for each in (feature, own, rest)
        )
    )
