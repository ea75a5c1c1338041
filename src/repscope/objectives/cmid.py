"""CMID (Dunion et al., 2023): make each feature z[n] independent of the others, given its own
previous value p[n] and the previous action b.

A discriminator D(z, c) tells real latents from those whose feature n comes from another row with
nearly the same condition c = (p with all but entry n set to 0, b). The encoder learns to fool it.

    L_D = ½·mean sp(−D(real)) + ½·mean sp(D(permuted))
    L_f = α·mean sp(D(real))
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from repscope import Batch, Host, Objective
from repscope.toolkit import Count, NonNegative, Positive, Rule, mlp, to_device

_LEAST_STD = 1e-6
_UNITS_A_CHUNK = {"cpu": 2**21, "cuda": 2**27}
_DISTANCES_A_CHUNK = 2**24
_REDUCED_CONTROL = {
    "family": "off-policy",
    "scale": ("small", "smoke"),
    "preset": ("distractors", "correlated", "gymnasium"),
    "observation": "image",
}
"""The runs whose sizes a scale reduces. The published rates of 1e-3 collapse their features."""


class Samples(NamedTuple):
    """For each sample: the row `rest` of z, with entry `feature` and the condition from `own`."""

    feature: Tensor
    own: Tensor
    rest: Tensor


class Cmid(Objective):
    """Make each feature independent of the others, given its own past and the last action."""

    needs = ("target",)
    works_with_memory = False
    requires = (Rule({"agent.per_frame": True}, {"stacked": True}),)
    published_algorithm = "svea"
    run_defaults = (
        Rule({"agent.per_frame": True}, {"family": "off-policy", "observation": "image"}),
        Rule({"critic.learning_rate": 1e-4}, _REDUCED_CONTROL),
    )

    preset_defaults = (
        Rule({"sampled": True, "encoder_learning_rate": 1e-4}, {"family": "on-policy"}),
        Rule({"hidden_size": 64}, {"preset": ("assembly", "minigrid")}),
        Rule({"encoder_learning_rate": 1e-4, "hidden_size": 128}, {"preset": "shortcut"}),
        Rule({"encoder_learning_rate": 1e-4, "hidden_size": 64}, {"preset": "sprites"}),
        Rule({"weight": 0.5}, {"preset": "correlated", "env.task": "cartpole_swingup"}),
        Rule({"encoder_learning_rate": 1e-5}, _REDUCED_CONTROL),
        Rule(
            {"sampled": True, "encoder_learning_rate": 3e-5, "hidden_size": 256},
            {"observation": "vector"},
        ),
    )
    scale_caps = (
        Rule(
            {"hidden_size": 256},
            {"scale": "small", "preset": ("distractors", "correlated", "gymnasium")},
        ),
        Rule({"hidden_size": 64}, {"scale": "smoke"}),
    )
    collapse_advice = (
        "With cmid, keep its encoder_learning_rate at a tenth of the critic's rate, and lower both."
    )

    class Settings(Objective.Settings):
        weight: NonNegative = 0.1
        """The loss's weight α. It has little effect, as Adam divides it out. To change CMID's
        strength, set encoder_learning_rate."""
        encoder_learning_rate: Positive = 1e-3
        """The rate at which this loss trains the encoder. Too high a rate collapses the
        features."""
        discriminator_learning_rate: Positive = 1e-2
        """The discriminator's learning rate."""
        hidden_size: Count = 1024
        """Units in each of the discriminator's two hidden layers."""
        neighbours: Count = 5
        """Each feature is permuted among this many nearest rows, counting the row itself."""
        sampled: bool = False
        """Estimate the loss from one neighbour of each row, and from only some features. It is
        unbiased, and much faster."""
        sampled_features: Count = 8
        """How many features the sampled form takes."""
        conditioned: bool = True
        """If false, minimise the plain mutual information between features, as an ablation."""

    settings: Settings

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        inputs = 2 * host.latent_size + host.action_size
        self.discriminator = mlp(inputs, settings.hidden_size, 1)
        self.discriminator_adam = torch.optim.Adam(
            self.discriminator.parameters(), settings.discriminator_learning_rate, fused=True
        )
        self.encoder_adam = torch.optim.Adam(
            host.encoder.parameters(), settings.encoder_learning_rate, fused=True
        )

    def update(self, batch: Batch) -> dict[str, Tensor]:
        # 1. The latents z of both views.
        views = batch.shifted_observations, batch.convolved_observations
        latents = torch.cat([batch.encode(view) for view in views])
        detached = latents.detach()
        # 2. The condition that each came from.
        condition = self.condition(batch)
        # 3. For each feature, the rows whose conditions are nearest.
        # 4. The real samples, and those with that feature permuted among these neighbours.
        real, permuted = self.draw(*condition)
        # 5. Step the discriminator on L_D.
        self.discriminator_adam.zero_grad()
        weights: list[Tensor] = list(self.discriminator.parameters())
        discriminator_loss = 0.5 * (
            self._descend(real, detached, condition, sign=-1, weight=0.5, inputs=weights)
            + self._descend(permuted, detached, condition, sign=1, weight=0.5, inputs=weights)
        )
        self.discriminator_adam.step()
        # 6. With the stepped discriminator, step the encoder on L_f.
        inputs, weight = [detached.requires_grad_()], self.settings.weight
        encoder_loss = self._descend(
            real, detached, condition, sign=1, weight=weight, inputs=inputs
        )
        self.encoder_adam.zero_grad()
        torch.autograd.backward(latents, detached.grad)
        self.encoder_adam.step()
        return {"discriminator_loss": discriminator_loss, "encoder_loss": encoder_loss}

    def condition(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The previous latents p and the previous actions b, once for each view."""
        before = batch.shift(batch.previous_observations, self.host.generator)
        latents = batch.encode_target(before).repeat(2, 1)
        actions = batch.previous_actions.repeat(2, 1).to(latents.dtype)
        if self.settings.conditioned:
            return latents, actions
        return torch.ones_like(latents), torch.zeros_like(actions)  # c says only which feature

    def draw(self, previous_latents: Tensor, previous_actions: Tensor) -> tuple[Samples, Samples]:
        """A real sample for each feature and row; and a permuted one for each neighbour too."""
        settings, generator, device = self.settings, self.host.generator, previous_latents.device
        count, size = previous_latents.shape

        def uniform(high: int, *shape: int) -> Tensor:
            return to_device(torch.randint(high, shape, generator=generator), device)

        k = min(settings.neighbours, count)
        permutation = to_device(torch.randperm(k, generator=generator), device)
        features, ranks = torch.arange(size), torch.arange(k, device=device).expand(size, count, k)
        if settings.sampled:
            features = torch.randperm(size, generator=generator)[: settings.sampled_features]
            ranks = uniform(k, len(features), count, 1)
        features, rows = to_device(features, device), torch.arange(count, device=device)[:, None]
        if settings.conditioned:
            neighbours = nearest_rows(previous_latents[:, features], previous_actions, k)
            own, rest = neighbours.gather(2, ranks), neighbours.gather(2, permutation[ranks])
        else:
            own, rest = rows, uniform(count, *ranks.shape)
        return _samples(features, rows, rows), _samples(features, own, rest)

    def _descend(
        self,
        samples: Samples,
        latents: Tensor,
        condition: tuple[Tensor, Tensor],
        *,
        sign: int,
        weight: float,
        inputs: list[Tensor],
    ) -> Tensor:
        """mean sp(sign·D(samples)), with `weight` times its gradient added to that of `inputs`."""
        shares, (previous_latents, previous_actions) = [], condition
        units = _UNITS_A_CHUNK.get(latents.device.type, _UNITS_A_CHUNK["cpu"])
        chunks = (torch.split(each, max(1, units // self.settings.hidden_size)) for each in samples)
        for feature, own, rest in zip(*chunks, strict=True):
            tested = feature[:, None] == torch.arange(latents.shape[1], device=latents.device)
            mixed = torch.where(tested, latents.index_select(0, own), latents.index_select(0, rest))
            given = previous_latents[own] * tested, previous_actions[own]
            logits = self.discriminator(torch.cat([mixed, *given], dim=1))
            share = softplus(sign * logits).sum() / len(samples.own)
            torch.autograd.backward(weight * share, inputs=inputs)
            shares.append(share.detach())
        return torch.stack(shares).sum()


def nearest_rows(previous_latents: Tensor, previous_actions: Tensor, k: int) -> Tensor:
    """[features, rows, k]: the rows nearest to each in standardised (p[n], b), itself first.

    Both views of a transition have one condition, so there are always ties. Of tied rows, the
    next after the row itself is taken, counting round. That favours neither view.
    """
    latents, actions = (
        (each - each.mean(dim=0)) / each.std(dim=0).clamp(min=_LEAST_STD)
        for each in (previous_latents, previous_actions)
    )
    count = len(latents)
    every, found = torch.arange(count, device=latents.device), []
    width = count * max(latents.shape[1], actions.shape[1])
    for rows in torch.split(every, max(1, _DISTANCES_A_CHUNK // width)):
        after = (rows[:, None] + every) % count
        distances = (latents.T[:, after] - latents.T[:, rows, None]).square_()
        distances += (actions[after] - actions[rows, None]).square_().sum(dim=2)
        offsets = []
        for _ in range(k):
            offsets.append(distances.min(dim=2, keepdim=True).indices)
            distances.scatter_(2, offsets[-1], torch.inf)
        found.append((rows[:, None] + torch.cat(offsets, dim=2)) % count)
    return torch.cat(found, dim=1)


def _samples(features: Tensor, own: Tensor, rest: Tensor) -> Samples:
    shape, columns = (len(features), *rest.shape[-2:]), (features[:, None, None], own, rest)
    return Samples(*(each.expand(shape).flatten() for each in columns))


OBJECTIVE = Cmid
