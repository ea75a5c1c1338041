"""A run's keys in format 1, and the behaviour that was corrected after it."""

import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from repscope.components.dotted import Keys, flatten, nest
from repscope.config.keys import read_toml
from repscope.errors import UserError
from repscope.system.messages import warn

_NEW_KEY = re.compile(
    r"env\.state|shift\.(sequence|interval).*|measurement\.lags"
    r"|agent\.(critic_only|normalise_observations|memory|gaussian|sequence_length)"
    r"|agent\.(standardise_advantages|early_action)"
    r"|(actor|critic)\.(activation|layer_norm|weight_decay|(encoder|head)_(width|depth))"
)
_READING = ("env.pictures", "env.layout", "env.pixel_range")
_LIMITS = {
    "env.time_limit": 10**8,
    "measurement.steps": 10**8,
    "evaluation.episodes": 10**6,
    "evaluation.interval_episodes": 10**6,
    "saliency.played": 10**6,
    "measurement.shuffles": 10**4,
}
"""Format 1 took larger values. No run can have reached these."""


def config(keys: Keys) -> Keys:
    """The keys that make a run what it was."""
    keys = keys | {
        k: most for k, most in _LIMITS.items() if isinstance(keys.get(k), int) and keys[k] > most
    }
    if keys.get("saliency.baseline") == 0:  # black was the default, and so no choice of the user's
        del keys["saliency.baseline"]
    graphs = keys.pop("runtime.graphs", False)
    keys["runtime.compile"] = graphs or keys.get("runtime.compile", False)
    if keys.get("agent.state_vector", "none") != "none":
        keys["env.state"] = True
    if keys.get("preset") == "gymnasium":
        from_first_release = keys.pop("env.legacy", True)
        with suppress(UserError, ImportError):  # then nothing can run it, and so read it wrongly
            keys |= _gymnasium_reading(json.dumps(nest(keys)["env"]), from_first_release)
    return keys


def earlier_keys(keys: Keys, config_file: Path) -> Keys:
    """The way back, for a run that format 1 wrote."""
    earlier = {key: value for key, value in keys.items() if not _NEW_KEY.fullmatch(key)}
    stored = flatten(read_toml(config_file))
    return earlier | {key: stored[key] for key in _READING if key in stored}


def corrections(keys: Keys) -> list[str]:
    """What a run with these keys does otherwise from now on."""
    found = []
    if keys["preset"] == "distractors" and keys["env.video_mode"] != "none":
        found.append("Videos run on across episodes, and their frames are squashed, not cropped.")
    if keys["agent.encoder"].startswith("hf:"):
        found.append("The pretrained encoder's images are prepared by its own image processor.")
    if any(key.startswith("env.test_kwargs.") and key.count(".") > 2 for key in keys):
        found.append("A table in env.test_kwargs keeps the entries that it does not name.")
    return found


@cache
def _gymnasium_reading(env_keys: str, from_first_release: bool) -> Keys:
    """The keys that ask for what format 1 always took: one image of bytes, if need be rendered."""
    from repscope.envs.suites.gymnasium import BuildableSettings, mujoco_contexts
    from repscope.envs.suites.gymnasium.environment import make_gymnasium_env
    from repscope.envs.suites.gymnasium.images import choose_reading, is_image
    from repscope.envs.suites.gymnasium.observations import entries

    settings = BuildableSettings(**json.loads(env_keys))
    if settings.pictures == "render":
        return {}
    env = make_gymnasium_env(settings.task, settings.arguments("train"))
    try:
        space, actions, first = env.observation_space, env.action_space, env.reset(seed=0)[0]
    finally:
        mujoco_contexts.close(env)
    if from_first_release:
        _warn_of_other_actions(actions, settings)
        own = _first_release_reading(space, first, settings)
        if own:
            return own
    if settings.pictures == "observation" or settings.observation_key != "":
        return {}
    if not any(is_image(part.space, settings) for part in entries(space)):
        return {"env.pictures": "render"}
    if (
        is_image(space, settings)
        and choose_reading(space, first, settings, as_bytes=False).as_bytes
    ):
        return {}
    return {"env.pictures": "observation"}


def _first_release_reading(space: Any, first: Any, settings: Any) -> Keys:
    """The keys that make images what they were in repscope 0.1.0, where they would now differ.

    It took only a plain `Box` for an image, read floats from 0 to 1, and guessed the layout by a
    simpler rule. An agent that it trained has learned those images.
    """
    import numpy as np
    from gymnasium.spaces import Box

    from repscope.envs.suites.gymnasium.images import choose_reading

    white = 1.0 if np.issubdtype(space.dtype or np.uint8, np.floating) else 255.0
    was_image = isinstance(space, Box) and space.low.min() >= 0 and space.high.max() <= white
    if not was_image or len(space.shape or ()) not in (2, 3):
        return {"env.pictures": "render"}
    first = np.asarray(first)
    last = first.ndim == 2 or first.shape[-1] <= 4 or first.shape[-1] < first.shape[0]
    with suppress(UserError):
        now = choose_reading(space, first, settings, as_bytes=True)
        if (now.channels_last, now.range) == (last, (0, white)):
            return {}
    layout = "channels_last" if last else "channels_first"
    return {"env.layout": layout, "env.pixel_range": [0.0, white]}


def _warn_of_other_actions(actions: Any, settings: Any) -> None:
    import numpy as np
    from gymnasium.spaces import Box

    if not isinstance(actions, Box):
        return
    reach = np.abs([actions.low, actions.high]).max()
    wide = reach > 1 and not (settings.rescale_actions and reach < 1e30)
    if wide or actions.low.dtype.kind != "f":
        warn(
            f"repscope 0.1.0 could not reach all of {settings.task}'s actions, {actions}. Its "
            "agents act otherwise now, so new results will differ from their saved ones."
        )
