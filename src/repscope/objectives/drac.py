"""DrAC (Raileanu et al., 2021): a shifted image should get the same policy, or the same value.

on the actor:   −mean log π(a | aug(o)), with a drawn from π(· | o)
on the critic:  ½·mean((V(aug(o)) − sg V(o))²), or off-policy with Q(·, a) for V
"""

from torch import Tensor

from repscope import Batch, Objective
from repscope.toolkit import Few, NonNegative, Rule, random_shift


class Drac(Objective):
    """Give a shifted image the same policy (on the actor) or value (on the critic)."""

    needs_images = True
    preset_defaults = (
        Rule({"padding": 4}, {"family": "off-policy"}),
        Rule({"padding": 1}, {"preset": ("assembly", "shortcut", "sprites", "minigrid")}),
    )

    class Settings(Objective.Settings):
        weight: NonNegative = 0.1
        """The loss's weight."""
        padding: Few = 12
        """The most that an image is shifted, in pixels."""

    settings: Settings

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        generator = self.host.generator
        shifted = batch.encode(random_shift(batch.observations, self.settings.padding, generator))
        if self.host.role == "actor":
            actions = batch.policy(batch.latents).sample(generator)
            return {"loss": -batch.policy(shifted).log_probability(actions).mean()}
        error = batch.value(shifted) - batch.value(batch.latents).detach()
        return {"loss": 0.5 * error.square().mean()}


OBJECTIVE = Drac
