"""A run's keys in format 1, and the behaviour that was corrected after it."""

import json
from contextlib import suppress
from functools import cache

from repscope.components.dotted import Keys, nest
from repscope.errors import UserError
from repscope.system.messages import warn


def config(keys: Keys) -> Keys:
    """Black was the default baseline of saliency, so it was no choice of the user's."""
    keys = dict(keys)
    if keys.get("saliency.baseline") == 0:
        del keys["saliency.baseline"]
    if keys.get("preset") == "gymnasium" and keys.pop("env.legacy", True):
        try:
            keys |= _first_gymnasium_reading(json.dumps(nest(keys)["env"]))
        except (UserError, ImportError):
            return keys  # its environment cannot be made here, so nothing will read it wrongly
    return keys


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
def _first_gymnasium_reading(env_keys: str) -> Keys:
    """The keys that make images what they were in repscope 0.1.0, where they would now differ.

    It took only a plain `Box` for an image, read floats from 0 to 1, and guessed the layout by a
    simpler rule. An agent that it trained has learned those images.
    """
    import numpy as np
    from gymnasium.spaces import Box

    from repscope.envs.suites.gymnasium import PRESET, mujoco_contexts, observations
    from repscope.envs.suites.gymnasium.environment import make_gymnasium_env
    from repscope.envs.suites.gymnasium.settings import GymnasiumSettings

    settings = PRESET.env(**json.loads(env_keys))
    assert isinstance(settings, GymnasiumSettings)
    env = make_gymnasium_env(settings.task, settings.arguments("train"))
    try:
        space, actions, first = env.observation_space, env.action_space, env.reset(seed=0)[0]
    finally:
        mujoco_contexts.close(env)
    if isinstance(actions, Box):
        rescaled = settings.rescale_actions and np.abs([actions.low, actions.high]).max() < 1e30
        wide = not rescaled and np.abs([actions.low, actions.high]).max() > 1
        if wide or actions.low.dtype.kind != "f":
            warn(
                f"repscope 0.1.0 could not reach all of {settings.task}'s actions, {actions}. Its "
                "agents act otherwise now, so new results will differ from their saved ones."
            )

    try:
        path = observations.find_image(space, settings)
    except UserError:
        path = ("one of several",)
    white = 1.0 if np.issubdtype(space.dtype or np.uint8, np.floating) else 255.0
    was_image = isinstance(space, Box) and space.low.min() >= 0 and space.high.max() <= white
    if settings.pictures == "render" or not was_image or len(space.shape or ()) not in (2, 3):
        return {} if path is None else {"env.pictures": "render"}
    first = np.asarray(first)
    last = first.ndim == 2 or first.shape[-1] <= 4 or first.shape[-1] < first.shape[0]
    with suppress(UserError):
        now = observations.choose_reading(space, (), first, settings)
        if (now.channels_last, now.range) == (last, (0, white)):
            return {}
    layout = "channels_last" if last else "channels_first"
    return {"env.layout": layout, "env.pixel_range": [0.0, white]}
