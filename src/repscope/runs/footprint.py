"""Roughly how much memory and disk a run needs, known before it starts."""

import math
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from repscope.agents.on_policy.buffer import storage_device
from repscope.agents.on_policy.model import ActorCritic
from repscope.errors import UserError
from repscope.networks.chunks import default_chunk_size
from repscope.runs.config import Config
from repscope.runs.objective_keys import loadable

_PROCESS = 450 * 2**20  # Python, PyTorch and a simulator
_ACTIVATION_BYTES_A_PIXEL = 500  # IMPALA, forward and backward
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
    agent, (shape, actions) = config.agent, config.env.spaces()
    model = ActorCritic(agent, shape, actions, config.seed)
    weights, picture = sum(4 * each.numel() for each in model.parameters()), math.prod(shape)
    rollout = config.env.num_envs * agent.rollout_length
    buffer = _buffer_bytes(config, picture)

    minibatch = rollout // agent.minibatches
    chunk = config.runtime.chunk_size or default_chunk_size(shape, torch.device("cpu"))
    pixels = min(chunk, minibatch) * shape[1] * shape[2]
    if agent.has_auxiliary_phase:
        minibatch = agent.auxiliary_minibatch_rollouts * agent.rollout_length
    objectives = [kind for _, kind, _ in loadable(config.flat())]
    training = (
        6 * weights
        + rollout * (picture + 16 * model.acting.encoder.latent_size)
        + 4 * config.env.num_envs * picture
        + buffer * buffer_on_host
        + int(pixels * _ACTIVATION_BYTES_A_PIXEL * math.sqrt(agent.width))
        + sum(kind.working_memory(minibatch) + 3 * minibatch * picture for kind in objectives)
    )

    settings = config.measurement
    tables = 3 * 8 * min(settings.rows**2, 2**25)
    measuring = 2 * settings.steps * picture + 60 * settings.rows * picture + tables

    snapshots = config.total_steps // settings.interval + 1 if settings.interval else 0
    disk = (8 + snapshots) * weights + 2 * config.env.num_envs * picture + 2 * buffer
    disk += _LOG_BYTES_A_ROW * config.total_steps // config.steps_per_rollout
    beside = training if settings.interval else 0
    return Footprint(_PROCESS + training, _PROCESS + measuring + beside, disk)


def check_fits(config: Config, *, training: bool = True, measuring: bool) -> None:
    """Refuse work that needs more memory than this machine has."""
    buffer = _buffer_bytes(config, math.prod(config.env.spaces()[0]))
    on_host = storage_device(buffer, config.runtime.torch_device()).type == "cpu"
    need, have = footprint(config, buffer_on_host=on_host), machine_memory()
    shortfall = f"of memory, and this machine has {show_size(have)}. Lower"
    if training and need.training > have:
        keys = "env.num_envs or agent.rollout_length"
        if buffer:
            keys = f"agent.auxiliary_rollouts (its buffer is {show_size(buffer)}), {keys}"
        raise UserError(f"this run needs about {show_size(need.training)} {shortfall} {keys}.")
    if measuring and need.measuring > have:
        raise UserError(
            f"measuring needs about {show_size(need.measuring)} {shortfall} "
            "measurement.steps or measurement.rows."
        )


def _buffer_bytes(config: Config, picture: int) -> int:
    rows = config.agent.buffer_rows(config.env.num_envs)
    return picture * min(rows, config.total_steps // config.env.steps_per_action)


def machine_memory() -> int:
    """This machine's memory, or a container's limit if that is lower."""
    limits = [int(psutil.virtual_memory().total)]
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        if Path(file).is_file() and (text := Path(file).read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limits)


def show_size(size: int) -> str:
    """Bytes, in decimal units."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
