"""Videos of a policy at play."""

import importlib.util
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from repscope.agents.model import AgentModel, Policy
from repscope.analysis.models import Model, acting
from repscope.config.schema import Config
from repscope.envs.contact_sheet import enlarged
from repscope.envs.contract import SPLITS, Environment, Images
from repscope.files import atomic
from repscope.progress import progress
from repscope.seeding import derive_seed

_NUM_ENVS, _GAP = 4, 8
_FEWEST_FRAMES, _MOST_FRAMES = 48, 1000


def record_videos(model: AgentModel, config: Config, stem: Path) -> list[Path]:
    """A video of each split, with a few envs side by side: MP4 with PyAV, else GIF."""
    seed, paths = derive_seed(config.seed, "recording"), []
    suffix, write = ("mp4", _write_mp4) if importlib.util.find_spec("av") else ("gif", _write_gif)
    for split in SPLITS:
        with config.env.build(split, seed, _NUM_ENVS) as env:
            frames = _play(env, Policy(model, seed, evaluating=True))
        paths.append(stem.with_name(f"{stem.name}-{split}.{suffix}"))
        with atomic(paths[-1]) as stream:
            write(stream, [_side_by_side(each) for each in frames], env.frame_rate)
    return paths


def _play(env: Environment, policy: Model) -> list[Images]:
    """The envs' frames, until each has finished an episode. Those that have go on playing."""
    observation, finished = env.reset(), np.zeros(env.num_envs, bool)
    frames: list[Images] = []
    with (
        acting(policy, env) as act,
        progress("recording", _MOST_FRAMES, "frames") as task,
    ):
        while len(frames) < (_FEWEST_FRAMES if finished.all() else _MOST_FRAMES):
            frames.append(observation[:, -env.frame_channels :].copy())
            step = env.step(act(observation))
            observation, finished = step.observation, finished | step.ended
            task.advance()
    return frames


def _side_by_side(frames: Images) -> Image.Image:
    tiles = [enlarged(frame) for frame in frames]
    width, height = (side + side % 2 + _GAP for side in tiles[0].size)  # H.264 needs even sides
    row = Image.new("RGB", (len(tiles) * width + _GAP, height + _GAP), "gray")
    for index, tile in enumerate(tiles):
        row.paste(tile, (_GAP + index * width, _GAP))
    return row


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
