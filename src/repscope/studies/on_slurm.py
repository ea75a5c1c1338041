"""Submitting a study's jobs to Slurm, through submitit."""

import math
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, final
from uuid import uuid4

from filelock import FileLock

from repscope.errors import UserError, require_extra
from repscope.progress import say
from repscope.report.page import write_report
from repscope.runs.folder import LOCK
from repscope.runs.queue import ask_slurm, live_jobs, write_ticket
from repscope.studies.launcher import Launcher
from repscope.studies.plan import Group
from repscope.studies.slurm_job import supervise

_WARNING_SECONDS = 120
_FEWEST_MINUTES = 4  # Slurm may send that warning a minute early
_RESERVED = ("array", "dependency", "error", "job-name", "no-requeue", "output", "signal")
_REPORT = {"cpus_per_task": 1, "mem": "4000M"}


@final
class OnSlurm(Launcher):
    """Each group is a task of a job array. One more job waits for them, and writes the report."""

    options = ("workers", "cpus", "gpus", "memory", "hours", "partition", "sbatch")
    waits = False

    def check_resources(self) -> None:
        resources = self.resources
        if (resources.gpus or 0) % 1:
            raise UserError(f"on Slurm, --gpus must be a whole number, not {resources.gpus}.")
        if self._minutes is not None and self._minutes < _FEWEST_MINUTES:
            raise UserError(
                f"--hours must come to {_FEWEST_MINUTES} minutes or more, as a run stops "
                f"{_WARNING_SECONDS} seconds before its limit."
            )
        for option, value in self._sbatch.items():
            if option in _RESERVED:
                raise UserError(f"--sbatch cannot set {option}, which the launcher relies on.")
            if not re.fullmatch(r"[a-z][a-z-]+", option) or "\n" in str(value):
                raise UserError(f"--sbatch takes a long option, such as qos=low, not {option}.")

    @contextmanager
    def ready(self, groups: list[Group]) -> Iterator[None]:
        require_extra("--on slurm", "slurm", "submitit")
        if "%" in str(self._records):
            raise UserError("Slurm reads % in a path as a pattern. Choose an --out without one.")
        if not all(map(shutil.which, ("sbatch", "squeue", "scontrol", "srun"))):
            raise UserError(
                "--on slurm needs sbatch on the path. Run it on a cluster's login node."
            )
        self._array_limit = array_limit(ask_slurm("scontrol", "show", "config"))
        yield

    def launch(self, groups: list[Group]) -> None:
        self._records.mkdir(exist_ok=True)
        report_ticket = self._records / "report-job"
        with FileLock(self._records / LOCK):  # against the same command, run twice at once
            live = live_jobs(job.folder.ticket_file for job in self.plan.jobs)
            groups = [g for g in groups if not any(job.folder.ticket_file in live for job in g)]
            numbers = sorted(set(live.values()))
            for first in range(0, len(groups), self._array_limit):
                after = numbers if self.resources.workers else []  # Slurm limits only one array
                numbers.append(self._submit_runs(groups[first : first + self._array_limit], after))
            if groups or not live_jobs([report_ticket]):
                write_ticket(report_ticket, name := _job_name())
                task = partial(write_report, self.plan.out.absolute())
                options = {k: v for k, v in self._sbatch.items() if not _is_for_runs(k)}
                number = self._submit(name, [task], numbers, options, **_REPORT)
                say(f"Slurm job {number} will write the report.")

    def describe(self, groups: list[Group]) -> str:
        time = f"{self._minutes} minutes" if self._minutes else "the partition's default time"
        memory = f"up to {self._megabytes(groups) / 1000:.1f} GB"
        return f"on Slurm, each with {self.cpus} CPUs, {self._gpus} GPUs, {memory} and {time}"

    @property
    def _records(self) -> Path:
        return self.plan.out.absolute() / ".slurm"

    @property
    def _sbatch(self) -> dict[str, Any]:
        given = self.resources.sbatch or {}
        return {k.lstrip("-").replace("_", "-"): v for k, v in given.items() if v is not False}

    @property
    def _minutes(self) -> int | None:
        return math.ceil(round(60 * self.resources.hours, 3)) if self.resources.hours else None

    @property
    def _gpus(self) -> int:
        if self.resources.gpus is not None:
            return int(self.resources.gpus)
        devices = {job.experiment.config.runtime.device for job in self.plan.jobs}
        by_hand = any("gpu" in option or option == "gres" for option in self._sbatch)
        return int(bool(devices - {"auto", "cpu"}) and not by_hand)

    def _megabytes(self, groups: list[Group]) -> int:
        """Slurm kills a job that passes its memory, so the estimate gets a wide margin."""
        if self.resources.memory:
            return math.ceil(1000 * self.resources.memory)
        most = max((self.footprints[group[0].name.method].memory for group in groups), default=0)
        return math.ceil(1.5 * most / 1e6) + 3000

    def _submit_runs(self, groups: list[Group], after: list[str]) -> str:
        name = _job_name()
        for index, group in enumerate(groups):
            for job in group:
                write_ticket(job.folder.ticket_file, name, index)
        own_memory = any(option.startswith("mem-per-") for option in self._sbatch)
        number = self._submit(
            name,
            [partial(supervise, self.request(group, self.cpus), self._records) for group in groups],
            after,
            self._sbatch | {"signal": f"USR2@{_WARNING_SECONDS}"},
            cpus_per_task=self.cpus,
            srun_args=[f"--cpus-per-task={self.cpus}"],  # which some releases do not pass on
            gpus_per_node=self._gpus or None,
            mem=None if own_memory else f"{self._megabytes(groups)}M",
            array_parallelism=self.resources.workers or len(groups),
        )
        say(f"Slurm job {number} holds {sum(map(len, groups))} runs.")
        return number

    def _submit(
        self,
        name: str,
        tasks: list[Callable[[], object]],
        after: list[str],
        options: dict[str, Any],
        **parameters: Any,
    ) -> str:
        """Submit one job, or one array, and give its number."""
        import submitit
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        executor = submitit.SlurmExecutor(self._records)
        executor.update_parameters(
            job_name=name,
            partition=self.resources.partition,
            time=self._minutes,
            dependency=":".join(["afterany", *after]) if after else None,
            stderr_to_stdout=True,
            wckey=None,
            additional_parameters=options | {"requeue": True},
            **parameters,
        )
        settings = {k: v for k, v in os.environ.items() if k.startswith(("SBATCH_", "SLURM_CONF"))}
        try:
            with submitit.helpers.clean_env():  # of the job that this may be running in
                os.environ.update(settings)
                jobs = executor.submit_array(tasks)
        except (FailedJobError, FailedSubmissionError) as error:
            raise UserError(
                f"Slurm refused a job: {str(error).strip()}\n"
                "Jobs that it took before stay queued, and running again submits the rest."
            ) from None
        return str(jobs[0].job_id).partition("_")[0]


def array_limit(configuration: str) -> int:
    """The most tasks in one array, from `scontrol show config`. A site without arrays has 1."""
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|\bmax_array_tasks=)(\d+)", configuration, re.M)
    return max(1, min(map(int, limits), default=1))


def _is_for_runs(option: str) -> bool:
    """Whether an option of sbatch asks for hardware that the report has no use for."""
    return bool(re.search(r"gpu|gres|^mem|^cpus|^exclusive", option))


def _job_name() -> str:
    return f"repscope-{uuid4().hex[:10]}"
