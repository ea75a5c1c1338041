"""The presets, each registered by its suite."""

from repscope.components.registry import registered
from repscope.envs.preset import Preset
from repscope.errors import unknown

PRESETS: dict[str, Preset] = registered("repscope.envs.suites", "PRESET")


def find_preset(name: str) -> Preset:
    """The preset of that name."""
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]
