"""Periodic resets (Nikishin et al., 2022): some layers start again, and the data is kept."""

from torch import Tensor

from repscope import Host, Progress, Treatment
from repscope.toolkit import Count, Listed


class Reset(Treatment):
    """Initialise some layers again on a schedule, with their optimiser state and their targets."""

    class Settings(Treatment.Settings):
        interval: Count = 200_000
        """Environment steps between resets."""
        layers: Listed = "heads"
        """The layers to reset: heads, all, or names such as encoder.layers.2, with commas
        between."""

    settings: Settings

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host)
        self.names = list(self.parameters_in(settings.layers))

    def before_rollout(self, progress: Progress) -> dict[str, Tensor]:
        if progress.every_steps(self.settings.interval):
            fresh = progress.fresh_network()
            for name in self.names:
                progress.rewrite(self.host.parameters[name], fresh.get_parameter(name).expand_as)
        return {}


OBJECTIVE = Reset
