"""A preset's environment by itself, with no agent."""

from pathlib import Path
from typing import Any

from repscope.config.experiment import layered, read_source
from repscope.config.keys import Override, read_overrides
from repscope.envs.contact_sheet import contact_sheet
from repscope.envs.contract import Environment, Split
from repscope.system.files import check_image_path
from repscope.system.pictures import save_png


def make_env(
    preset: str | Path, *, split: Split = "train", seed: int = 0, **settings: Any
) -> Environment:
    """A batch of environments, with `reset()`, `step(actions)` and `close()`.

    Args:
        preset: A preset's name, or a TOML file.
        split: `"train"`, or `"test"` for the held-out levels.
        seed: The envs' random streams derive from it.
        settings: The preset's `env.*` keys, such as `task="coinrun"` or `num_envs=8`. For a
            policy that gives actions on the space's own range, pass `rescale_actions=False`.

    Examples:
        >>> with repscope.make_env("assembly", split="test", num_envs=4) as env:
        ...     env.reset().shape
        (4, 3, 6, 16)
    """
    config = layered(
        read_source(preset), "paper", read_overrides([{"seed": seed, "env": settings}])
    )
    return config.env.make(split, config.seed)


def preview(preset: str | Path, *overrides: Override, out: str | Path) -> Path:
    """Draw some training and test observations as a PNG file: images as tiles, numbers as lines.

    Args:
        preset: A preset's name, or a TOML file.
        overrides: Settings, each as `"KEY=VALUE"` or as a dictionary.
        out: The file.

    Examples:
        >>> repscope.preview("sprites", "env.size=32", out="sprites.png").name
        'sprites.png'
    """
    config, path = layered(read_source(preset), "paper", read_overrides(overrides)), Path(out)
    check_image_path(path)
    return save_png(path, contact_sheet(config.env, config.seed))
