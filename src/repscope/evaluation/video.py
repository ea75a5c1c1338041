"""Videos of a policy at play."""

import importlib.util
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from repscope.agents.interface import Agent, device_of
from repscope.agents.outside import policy_of
from repscope.analysis.encoding.acting import acting
from repscope.components.observations import Observations, for_each_entry, row_count
from repscope.components.seeding import derive_seed
from repscope.config.schema import Config
from repscope.envs.contact_sheet import enlarged
from repscope.envs.contract import SPLITS, Environment, Images
from repscope.system.files import atomic
from repscope.system.progress import progress

_NUM_ENVS, _GAP, _CAPTION, _ACTION_ENTRIES = 4, 8, 46, 4
_FEWEST_FRAMES, _MOST_FRAMES = 48, 1000


def record_videos(agent: Agent, config: Config, stem: Path) -> list[Path]:
    """A video of each split, with a few envs side by side: MP4 with PyAV, else GIF."""
    seed, paths = derive_seed(config.seed, "recording"), []
    suffix, write = ("mp4", _write_mp4) if importlib.util.find_spec("av") else ("gif", _write_gif)
    for split in SPLITS:
        with config.env.for_video().build(split, seed, _NUM_ENVS) as env:
            frames = _play(env, agent, seed)
        paths.append(stem.with_name(f"{stem.name}-{split}.{suffix}"))
        with atomic(paths[-1]) as stream:
            write(stream, [_side_by_side(*each) for each in frames], env.frame_rate)
    return paths


def _play(env: Environment, agent: Agent, seed: int) -> list[tuple[Images, list[str]]]:
    """The envs' frames and captions, until each has finished an episode."""
    observation, finished = env.reset(), np.zeros(env.num_envs, bool)
    starts = np.ones(env.num_envs, bool)
    frames: list[tuple[Images, list[str]]] = []
    with (
        acting(policy_of(agent, seed, evaluating=True), env.num_envs) as act,
        progress("recording", _MOST_FRAMES, "frames") as task,
    ):
        while len(frames) < (_FEWEST_FRAMES if finished.all() else _MOST_FRAMES):
            frame, values = env.frames(observation), _values(agent, observation)
            actions = env.actions.executed(act(observation, starts), env.num_envs)
            step = env.step(actions)
            frames.append((frame, list(map(caption, actions, step.reward, values))))
            observation, starts, finished = step.observation, step.ended, finished | step.ended
            task.advance()
    return frames


@torch.no_grad()
def _values(agent: Agent, observations: Observations) -> list[float | None]:
    """As the critic has them: in scaled rewards, if it trained on those."""
    value = agent.outputs().get("value")
    if not value:
        return [None] * row_count(observations)
    seen = agent.routes.space.for_agent(observations)
    seen = for_each_entry(lambda each: each.to(device_of(agent)), seen)
    return [*value(seen, seen).flatten().tolist()]


def caption(action: NDArray[Any], reward: float, value: float | None) -> str:
    """The action taken on a frame, the reward for it, and the frame's value."""
    entries, form = np.ravel(action), "z.1f" if action.dtype.kind == "f" else "d"
    shown = " ".join(format(each, form) for each in entries[:_ACTION_ENTRIES])
    if len(entries) > _ACTION_ENTRIES:
        shown += " ..."
    lines = [f"action {shown}", f"reward {reward:z.3g}"]
    if value is not None:
        lines.append(f"value {value:z.3g}")
    return "\n".join(lines)


def _side_by_side(frames: Images, captions: list[str]) -> Image.Image:
    tiles = [enlarged(frame) for frame in frames]
    width, height = (side + side % 2 + _GAP for side in tiles[0].size)  # H.264 needs even sides
    row = Image.new("RGB", (len(tiles) * width + _GAP, height + _GAP + _CAPTION), "#444444")
    for index, (tile, text) in enumerate(zip(tiles, captions, strict=True)):
        left = _GAP + index * width
        row.paste(tile, (left, _GAP))
        ImageDraw.Draw(row).text((left, height + 2), text, "white", _font(), spacing=3)
    return row


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(12)


def _write_mp4(stream: IO[bytes], frames: list[Image.Image], rate: int) -> None:
    import av

    with av.open(stream, "w", format="mp4") as container:
        video = container.add_stream("h264", rate, options={"preset": "veryfast"})
        context = video.codec_context
        (context.width, context.height), context.pix_fmt = frames[0].size, "yuv420p"
        for frame in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.asarray(frame), "rgb24")))
        container.mux(video.encode())


def _write_gif(stream: IO[bytes], frames: list[Image.Image], rate: int) -> None:
    frames[0].save(
        stream, "GIF", save_all=True, append_images=frames[1:], duration=1000 / rate, loop=0
    )
