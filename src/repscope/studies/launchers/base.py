"""What every launcher is given, and what it must do."""

import math
import os
import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from repscope.components.settings import Count, NonNegative, Positive, Settings
from repscope.config import code
from repscope.config.footprint import Footprint, footprint
from repscope.errors import UserError
from repscope.studies.jobs import Group, Job
from repscope.studies.plan import Plan
from repscope.studies.request import Request
from repscope.system.machine import machine_cores
from repscope.system.messages import logger
from repscope.user_code import pins

_FORWARDED = ("WANDB_MODE", "WANDB_ENTITY", "WANDB_BASE_URL")
"""A Ray node has an environment of its own, but these must hold wherever a run goes."""
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "MKL_NUM_THREADS")


class Resources(Settings):
    """The options of a launcher. `run_study` says what each means."""

    workers: Count | None = None
    cpus: Annotated[Count, Field(le=4096)] | None = None
    gpus: Annotated[NonNegative, Field(le=1024)] | None = None
    memory: Annotated[Positive, Field(le=1_000_000)] | None = None
    hours: Annotated[Positive, Field(le=100_000)] | None = None
    partition: str | None = None
    sbatch: dict[str, str | int | bool] | None = None
    address: str | None = None


class Launcher(ABC):
    """Takes groups of jobs to workers. Making one starts nothing, and writes nothing."""

    options: ClassVar[tuple[str, ...]]
    """The resources that mean something to it."""
    waits: ClassVar[bool] = True
    """Whether `launch` returns only once the runs have ended. If not, it sees to the report."""

    def __init__(self, plan: Plan, resources: Resources, *, keep_checkpoints: bool) -> None:
        self.plan, self.resources, self.keep_checkpoints = plan, resources, keep_checkpoints
        self.check_resources()
        if not all(job.experiment.config.runtime.threads for job in plan.jobs):
            for name, limit in _thread_limits().items():
                if limit < (resources.cpus or 0):
                    logger.warning(
                        f"{name} holds each run to {limit} of its {resources.cpus} cores. "
                        "To use them all, unset it or set runtime.threads."
                    )

    def check_resources(self) -> None:  # noqa: B027 (a launcher need have no such rule)
        """Refuse options that no cluster of this kind takes."""

    @abstractmethod
    def check(self, groups: list[Group]) -> None:
        """Refuse what cannot run, as far as that shows without starting anything."""

    def ready(self, groups: list[Group]) -> AbstractContextManager[None]:
        """Hold what `launch` needs."""
        return nullcontext()

    def at_a_time(self, groups: list[Group]) -> int:
        """The most workers that may run together."""
        return self.resources.workers or len(groups)

    @abstractmethod
    def launch(self, groups: list[Group]) -> None:
        """Give each group to a worker."""

    @abstractmethod
    def describe(self, groups: list[Group]) -> str:
        """How they would run, as the end of a sentence."""

    @cached_property
    def footprints(self) -> dict[str, Footprint]:
        """What one run of each method needs."""
        one_each = {job.name.method: job for job in self.plan.jobs}
        return {method: footprint(job.experiment.config) for method, job in one_each.items()}

    def memory_of(self, group: Group) -> int:
        """Bytes. Its runs go one after another."""
        return max(self.footprints[job.name.method].memory for job in group)

    @property
    def cpus(self) -> int:
        """For each run on a cluster."""
        threads = (job.experiment.config.runtime.threads for job in self.plan.jobs)
        return self.resources.cpus or max(1, *threads)

    def check_devices(self, gpus: float) -> None:
        """Refuse a device that a run on a cluster will not see, if it is given this many GPUs."""
        for device in {job.experiment.config.runtime.device for job in self.plan.jobs}:
            if device.startswith("cuda") and not gpus:
                raise UserError(
                    f"runtime.device is {device}, but --gpus is 0. "
                    "Raise --gpus, or set runtime.device=auto."
                )
            if device.startswith("cuda:") and int(device.removeprefix("cuda:")) >= gpus:
                raise UserError(
                    f"runtime.device is {device}, but a run sees only the {math.ceil(gpus)} GPUs "
                    "that the cluster gives it, numbered from 0. Set runtime.device=cuda."
                )

    def request(self, group: Group, cores: int) -> Request:
        """A group, for a worker that has this many cores."""
        config = group[0].experiment.config
        threads = config.runtime.threads or min([cores, *_thread_limits().values()])
        return Request(
            runs={
                str(job.folder.path.absolute()): job.experiment.config.flat()
                | {"runtime.threads": _threads_so_far(job) or threads}
                for job in group
            },
            scale=group[0].experiment.scale,
            threads=threads,
            keep_checkpoints=self.keep_checkpoints,
            code={
                reference: pins.source_of(reference).pack()
                for job in group
                for reference in code.references(job.experiment.config.flat()).values()
            },
            path=list(sys.path),
            command=sys.argv,
            directory=str(Path.cwd()),
            environment={name: os.environ[name] for name in _FORWARDED if name in os.environ},
        )


def _threads_so_far(job: Job) -> int:
    """Those that a begun run has trained with, which it keeps so that resuming is exact."""
    record = None if job.experiment.config.runtime.threads else job.status().record
    return record.threads if record and record.threads <= machine_cores() else 0


def _thread_limits() -> dict[str, int]:
    """The user's variables that limit PyTorch's threads. Of a list, the first entry counts."""
    given = {name: os.environ.get(name, "").partition(",")[0].strip() for name in _THREAD_LIMITS}
    return {name: int(value) for name, value in given.items() if value.isdecimal() and int(value)}
