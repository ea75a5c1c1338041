"""Roughly how much memory and disk a run needs, known before it starts."""

import math
from dataclasses import dataclass

import torch

from repscope.agents.blocks import storage_device
from repscope.agents.settings import Memory
from repscope.analysis.estimators.variables import TABLE_ENTRIES
from repscope.config.objective_keys import loadable
from repscope.config.schema import Config
from repscope.envs.contract import Spaces
from repscope.errors import UserError
from repscope.networks.chunks import default_chunk_size
from repscope.system.machine import machine_memory

_PROCESS = 450 * 2**20  # Python, PyTorch and a simulator
_LOG_BYTES_A_ROW = 1200


@dataclass(frozen=True)
class Footprint:
    """Bytes."""

    training: int
    measuring: int
    disk: int
    """While it trains. A finished run without its checkpoints takes less."""
    checkpoint: int
    """What one of its two checkpoints adds to that."""
    held: int
    """The buffer and the tables of distances, which a rehearsal on a GPU does not show."""

    @property
    def memory(self) -> int:
        return max(self.training, self.measuring)


def footprint(config: Config, *, buffer_on_host: bool = True) -> Footprint:
    """An estimate for a run on the CPU, from the sizes of its largest arrays."""
    spaces = config.env.spaces()
    weights, image = _weight_bytes(config, spaces), spaces.observations.row_bytes
    minibatch, working, buffer, _ = _agent_memory(config, spaces)
    objectives = [kind for _, kind, _ in loadable(config.flat())]
    training = (
        6 * weights
        + working
        + buffer * buffer_on_host
        + sum(kind.working_memory(minibatch) + 3 * minibatch * image for kind in objectives)
    )

    settings = config.measurement
    tables = 8 * 8 * min(settings.rows**2, TABLE_ENTRIES)
    bytes_a_pixel = 12 if settings.rows**2 <= TABLE_ENTRIES else 60  # or images are widened whole
    evaluated = min(config.evaluation.num_envs, config.evaluation.episodes)
    training = max(training, 12 * evaluated * image)
    measuring = (
        2 * max(settings.steps, 8 * settings.num_envs) + bytes_a_pixel * settings.rows
    ) * image + tables

    snapshots = config.total_steps // settings.interval + 1 if settings.interval else 0
    checkpoint = 4 * weights + config.env.num_envs * image + buffer
    disk = (1 + snapshots + config.runtime.snapshots) * weights + 2 * checkpoint
    disk += _LOG_BYTES_A_ROW * config.total_steps // config.log_interval
    beside = training if settings.interval else 0
    return Footprint(
        _PROCESS + training, _PROCESS + measuring + beside, disk, checkpoint, buffer + tables
    )


def check_fits(
    config: Config, *, training: bool = True, measuring: bool, ask_device: bool = True
) -> None:
    """Refuse work that needs more memory than this machine has.

    Asking a GPU for its free memory opens a context there, which holds some of it. Without
    `ask_device`, the buffer is taken to fit on any GPU.
    """
    agent, device = _agent_memory(config, config.env.spaces()), config.runtime.torch_device()
    on_host = (storage_device(agent.buffer, device) if ask_device else device).type == "cpu"
    need, have = footprint(config, buffer_on_host=on_host), machine_memory()
    shortfall = f"of memory, and this machine has {show_size(have)}. Lower"
    if training and need.training > have:
        buffer = f" Its buffer is {show_size(agent.buffer)}." if agent.buffer else ""
        size, keys = show_size(need.training), agent.keys
        if any(loadable(config.flat())):
            keys += ", or an objective's sizes"
        raise UserError(f"this run needs about {size} {shortfall} {keys}.{buffer}")
    if measuring and need.measuring > have:
        raise UserError(
            f"measuring needs about {show_size(need.measuring)} {shortfall} "
            "measurement.steps or measurement.rows."
        )


def _agent_memory(config: Config, spaces: Spaces) -> Memory:
    chunk = config.runtime.chunk_size or default_chunk_size(
        spaces.observations, torch.device("cpu")
    )
    steps = config.total_steps // config.env.steps_per_action
    return config.agent.memory_needed(config.env.num_envs, spaces, steps, chunk)


def _weight_bytes(config: Config, spaces: Spaces) -> int:
    """Built-in networks are counted without being allocated, as they may not fit."""
    built_in = config.agent.encoder in config.agent.built_in_encoders
    built_in = built_in and "agent.class" not in config.flat()
    with torch.device("meta" if built_in else "cpu"):
        model = config.make_agent(spaces)
    heads = (getattr(settings, "hidden_size", 0) for *_, settings in loadable(config.flat()))
    squares = sum(size**2 for size in heads if isinstance(size, int))
    return 4 * (sum(each.numel() for each in model.parameters()) + squares)


def show_size(size: int) -> str:
    """Bytes, in decimal units."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
