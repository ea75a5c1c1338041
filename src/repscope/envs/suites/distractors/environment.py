"""Locomotion from pixels, with an unrelated video mixed in (Garcin et al., 2025)."""

from pathlib import Path
from typing import Any, final

import mujoco
import numpy as np
from numpy.typing import NDArray

from repscope.components.seeding import derive_seed
from repscope.components.state import State
from repscope.envs.contract import Images, Restart, Split, env_seeds
from repscope.envs.replayed import Outcome, ReplayedEnvironment, Simulator
from repscope.envs.suites.distractors.engines import BraxEngine, Engine, MujocoEngine
from repscope.envs.suites.distractors.settings import DistractorSettings
from repscope.envs.suites.distractors.stage import stage_model
from repscope.envs.suites.distractors.video.clips import describe_source, load_clips
from repscope.rendering.base import Frames
from repscope.rendering.choice import make_renderer


@final
class Runner(Simulator):
    """One body, and how far its video has played.

    The video moves on by a frame at each step and at each reset. It never goes back to a first
    frame, because the frame would then tell the agent how long the episode has lasted.
    """

    def __init__(
        self, engine: Engine, levels: range, stage: mujoco.MjModel, video_position: int
    ) -> None:
        self.engine, self.actions, self._levels = engine, engine.actions, levels
        self.data = mujoco.MjData(stage)
        self.video_position = self.position_before_reset = video_position

    def reset(self, seed: int) -> int:
        self.position_before_reset = self.video_position
        self.video_position += 1
        self.level = self._levels[seed % len(self._levels)]
        self.engine.reset(self.level)
        return self.level

    def step(self, action: NDArray[Any]) -> Outcome:
        self.video_position += 1
        return self.engine.step(action)

    def video_frame(self, clips: list[Images]) -> Images:
        """The current frame of the level's clip, which loops."""
        clip = clips[self.level % len(clips)]
        return np.asarray(clip[self.video_position % len(clip)])


@final
class Distractors(ReplayedEnvironment[Runner]):
    """The two splits share no level and no clip."""

    def __init__(
        self, settings: DistractorSettings, split: Split, levels: range, seed: int, num_envs: int
    ) -> None:
        self._own, self.num_levels = settings, len(levels)
        self._folder = Path(settings.videos) if settings.videos else None
        self._counts = {"train_clips": settings.train_clips, "test_clips": settings.test_clips}
        if settings.video_mode != "none":
            self._clips = load_clips(
                self._folder,
                split,
                size=settings.size,
                max_frames=settings.clip_frames,
                **self._counts,
            ).frames
        kind = BraxEngine if settings.physics == "brax" else MujocoEngine
        engines = [kind(settings.task) for _ in range(num_envs)]
        self._stage = stage_model(settings.task, settings.physics)
        self._renderer = make_renderer(settings.renderer, self._stage, settings.size)
        seeds = env_seeds(seed, split, num_envs)
        runners = [
            Runner(engine, levels, self._stage, derive_seed(env_seed, "first frame"))
            for engine, env_seed in zip(engines, seeds, strict=True)
        ]
        super().__init__(runners, seeds, settings)

    def observe(self, simulators: list[Runner]) -> Images:
        pixels, body = self._render(simulators)
        if self._own.video_mode == "none":
            return pixels
        video = np.stack([runner.video_frame(self._clips) for runner in simulators])
        if self._own.video_mode == "background":
            return np.where(body[:, None], pixels, video)
        return ((pixels.astype(np.uint16) + video) >> 1).astype(np.uint8)

    def state_dict(self) -> State:
        positions = [runner.position_before_reset for runner in self.simulators]
        return super().state_dict() | {"video_positions": positions}

    def load_state_dict(self, state: State) -> Restart | None:
        """Rewind each video to before its episode, so that replaying the episode moves it on."""
        for env_id, position in enumerate(state["video_positions"]):
            self.simulators[env_id].video_position = position
        return super().load_state_dict(state)

    def body(self) -> NDArray[np.bool_]:
        return self._render(self.simulators).body

    def provenance(self) -> dict[str, str]:
        shown = self._own.video_mode != "none"
        return {
            "renderer": self._renderer.name,
            "physics": self.simulators[0].engine.name,
            "video_source": describe_source(self._folder, **self._counts) if shown else "none",
        }

    def close(self) -> None:
        self._renderer.close()

    def _true_state(self) -> dict[str, NDArray[Any]]:
        """Without the root's place on the floor, as the camera follows it."""
        first = 2 if self._stage.jnt_type[0] == int(mujoco.mjtJoint.mjJNT_FREE) else 1
        return {"joint_positions": np.array([each.data.qpos[first:] for each in self.simulators])}

    def _render(self, runners: list[Runner]) -> Frames:
        for runner in runners:
            runner.engine.show(self._stage, runner.data)
        return self._renderer.render([runner.data for runner in runners])
