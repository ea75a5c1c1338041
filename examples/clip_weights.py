"""A treatment of one's own: weight clipping (Elsayed et al., 2024), which also logs a count.

repscope train sorting actor.objectives.clip.class=examples/clip_weights.py:ClipWeights --out run
"""

import torch

import repscope


class ClipWeights(repscope.Treatment):
    class Settings(repscope.Treatment.Settings):
        bound: float = 1.0

    def __init__(self, settings, host):
        super().__init__(settings, host)
        self.register_buffer("clipped", torch.zeros(()))  # a buffer is checkpointed

    def after_update(self, progress, batch):
        bound = self.settings.bound
        for parameter in self.host.parameters.values():
            too_large = parameter.abs() > bound
            progress.rewrite(parameter, lambda weights: weights.clamp(-bound, bound), too_large)
            self.clipped += too_large.sum()
        return {"clipped_so_far": self.clipped}
