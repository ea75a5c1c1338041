"""Roughly how much memory and disk a run needs, known before it starts."""

import math
from dataclasses import dataclass

import torch

from repscope.agents.blocks import storage_device
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.analysis.variables import TABLE_ENTRIES
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.chunks import default_chunk_size
from repscope.runs.agents import make_model
from repscope.runs.config import Config
from repscope.runs.memory import machine_memory
from repscope.runs.objective_keys import loadable

_PROCESS = 450 * 2**20  # Python, PyTorch and a simulator
_ACTIVATION_BYTES_A_PIXEL = 500  # IMPALA, forward and backward
_BYTES_A_ROW = 4096  # of a rollout, beside its picture: mostly copies of its latent
_LOG_BYTES_A_ROW = 1200


@dataclass(frozen=True)
class Footprint:
    """Bytes."""

    training: int
    measuring: int
    disk: int
    """While it trains. A finished run without its checkpoints takes less."""

    @property
    def memory(self) -> int:
        return max(self.training, self.measuring)


def footprint(config: Config, *, buffer_on_host: bool = True) -> Footprint:
    """An estimate for a run on the CPU, from the sizes of its largest arrays."""
    spaces = config.env.spaces()
    weights, picture = _weight_bytes(config, spaces), math.prod(spaces.shape)
    buffer = _buffer_bytes(config, spaces)
    if isinstance(config.agent, OffPolicySettings):
        minibatch, working = config.agent.batch_size, _update_bytes(config.agent, spaces)
    else:
        minibatch, working = _rollout_sizes(config, config.agent, spaces)
    objectives = [kind for _, kind, _ in loadable(config.flat())]
    training = (
        6 * weights
        + working
        + buffer * buffer_on_host
        + sum(kind.working_memory(minibatch) + 3 * minibatch * picture for kind in objectives)
    )

    settings = config.measurement
    tables = 8 * 8 * min(settings.rows**2, TABLE_ENTRIES)
    bytes_a_pixel = 12 if settings.rows**2 <= TABLE_ENTRIES else 60  # or pictures are widened whole
    evaluated = min(config.evaluation.num_envs, config.evaluation.episodes)
    training = max(training, 12 * evaluated * picture)
    measuring = (
        2 * max(settings.steps, 8 * settings.num_envs) + bytes_a_pixel * settings.rows
    ) * picture + tables

    snapshots = config.total_steps // settings.interval + 1 if settings.interval else 0
    disk = (9 + snapshots) * weights + 2 * config.env.num_envs * picture + 2 * buffer
    disk += _LOG_BYTES_A_ROW * config.total_steps // config.log_interval
    beside = training if settings.interval else 0
    return Footprint(_PROCESS + training, _PROCESS + measuring + beside, disk)


def check_fits(
    config: Config, *, training: bool = True, measuring: bool, ask_device: bool = True
) -> None:
    """Refuse work that needs more memory than this machine has.

    Asking a GPU for its free memory opens a context there, which holds some of it. Without
    `ask_device`, the buffer is taken to fit on any GPU.
    """
    buffer, device = _buffer_bytes(config, config.env.spaces()), config.runtime.torch_device()
    on_host = (storage_device(buffer, device) if ask_device else device).type == "cpu"
    need, have = footprint(config, buffer_on_host=on_host), machine_memory()
    shortfall = f"of memory, and this machine has {show_size(have)}. Lower"
    if training and need.training > have:
        sized_by, keys = "agent.auxiliary_rollouts", "env.num_envs or agent.rollout_length"
        if isinstance(config.agent, OffPolicySettings):
            sized_by, keys = "agent.buffer_size", "agent.batch_size, agent.hidden_size or env.size"
        if buffer:
            keys = f"{sized_by} (its buffer is {show_size(buffer)}), {keys}"
        raise UserError(f"this run needs about {show_size(need.training)} {shortfall} {keys}.")
    if measuring and need.measuring > have:
        raise UserError(
            f"measuring needs about {show_size(need.measuring)} {shortfall} "
            "measurement.steps or measurement.rows."
        )


def _weight_bytes(config: Config, spaces: Spaces) -> int:
    """Built-in networks are counted without being allocated, as they may not fit."""
    built_in = config.agent.encoder in config.agent.built_in_encoders
    with torch.device("meta" if built_in else "cpu"):
        model = make_model(config, spaces)
    heads = (getattr(settings, "hidden_size", 0) for *_, settings in loadable(config.flat()))
    squares = sum(size**2 for size in heads if isinstance(size, int))
    return 4 * (sum(each.numel() for each in model.parameters()) + squares)


def _rollout_sizes(config: Config, agent: OnPolicySettings, spaces: Spaces) -> tuple[int, int]:
    """The rows that an objective sees at once; and the bytes of a rollout and a chunk."""
    shape, rollout = spaces.shape, config.env.num_envs * agent.rollout_length
    minibatch = rollout // agent.minibatches
    chunk = config.runtime.chunk_size or default_chunk_size(shape, torch.device("cpu"))
    pixels = min(chunk, minibatch) * shape[1] * shape[2]
    if agent.has_auxiliary_phase:
        minibatch = agent.auxiliary_minibatch_rollouts * agent.rollout_length
    stored = rollout * _BYTES_A_ROW + (rollout + 4 * config.env.num_envs) * math.prod(shape)
    return minibatch, stored + int(pixels * _ACTIVATION_BYTES_A_PIXEL * math.sqrt(agent.width))


def _update_bytes(agent: OffPolicySettings, spaces: Spaces) -> int:
    """Two views' pictures and activations, and the gradients of one layer's."""
    channels, height, width = spaces.shape
    passes = 2 * agent.batch_size * (channels // spaces.frame_channels if agent.per_frame else 1)
    activations = passes * (agent.convolutions + 2) * agent.channels * height * width
    return activations + 24 * agent.batch_size * math.prod(spaces.shape)


def _buffer_bytes(config: Config, spaces: Spaces) -> int:
    agent, played = config.agent, config.total_steps // config.env.steps_per_action
    if isinstance(agent, OffPolicySettings):
        return spaces.frame_channels * math.prod(spaces.shape[1:]) * min(agent.buffer_size, played)
    return math.prod(spaces.shape) * min(agent.buffer_rows(config.env.num_envs), played)


def show_size(size: int) -> str:
    """Bytes, in decimal units."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
