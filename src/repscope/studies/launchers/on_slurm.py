"""Submitting a study's jobs to Slurm, through submitit."""

import io
import math
import os
import re
import shutil
from contextlib import redirect_stderr
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, final
from uuid import uuid4

from filelock import FileLock

from repscope.errors import UserError, require_extra
from repscope.store.folder import LOCK
from repscope.studies.jobs import Group
from repscope.studies.launchers.base import Launcher
from repscope.studies.launchers.slurm_job import supervise, write_work
from repscope.studies.launchers.slurm_queue import ask_slurm, live_jobs, write_ticket
from repscope.system.messages import logger

_WARNING_SECONDS = 120
_FEWEST_MINUTES = 4  # Slurm may send that warning a minute early
_RESERVED = ("array", "dependency", "error", "job-name", "no-requeue", "output", "signal", "wait")
_VARIABLES = {"array": "array-inx", "mem": "mem-per-node", "time": "timelimit"}
"""The options whose SBATCH_ variable has another name."""
_GPU_COUNTS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
_OVER_LIMIT = "job submit limit"  # in sbatch's answer, whichever account or QOS has the limit


@final
class OnSlurm(Launcher):
    """Each group is a task of a job array, if Slurm takes so many. The last writes the report."""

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
            if not re.fullmatch(r"[a-z][a-z-]+", option):
                raise UserError(f"--sbatch takes a long option, such as qos=low, not {option}.")
            _check_one_line(f"--sbatch {option}", str(value))
            if option == "cpus-per-gpu":
                raise UserError("--sbatch cannot set cpus-per-gpu. Use --cpus.")
        _check_one_line("--partition", resources.partition or "")
        _check_one_line("--out", str(self._records.parent))
        for character in "%\\":
            if character in str(self._records):
                raise UserError(
                    f"Slurm reads {character} in a path as part of a pattern. "
                    "Choose an --out without one."
                )
        self.check_devices(self._gpus or self._gpus_by_hand)

    def check(self, groups: list[Group]) -> None:
        require_extra("--on slurm", "slurm", "submitit")
        if not all(map(shutil.which, ("sbatch", "squeue", "scontrol", "srun"))):
            raise UserError(
                "--on slurm needs sbatch on the path. Run it on a cluster's login node."
            )
        self._array_limit = array_limit(ask_slurm("scontrol", "show", "config"))

    def launch(self, groups: list[Group]) -> None:
        self._records.mkdir(exist_ok=True)
        with FileLock(self._records / LOCK):  # against the jobs, and the same command run twice
            live = live_jobs(job.folder.ticket_file for job in self.plan.jobs)
            groups = [g for g in groups if not any(job.folder.ticket_file in live for job in g)]
            places = self._submit_all(groups, sorted(set(live.values())))
            for first, (name, index) in enumerate(places):
                share = groups[first :: len(places)]
                write_work(self._work(name, index), [self.request(g, self.cpus) for g in share])
                for job in chain(*share):
                    write_ticket(job.folder.ticket_file, name, index)
        if len(places) < len(groups):
            logger.info(
                f"Slurm takes no more jobs, so these {len(places)} do all the runs in turn."
            )

    def describe(self, groups: list[Group]) -> str:
        time = f"{self._minutes} minutes" if self._minutes else "the partition's default time"
        memory = f"up to {self._megabytes(groups) / 1000:.1f} GB"
        gpus = self._gpus or self._gpus_by_hand
        return f"on Slurm, each with {self.cpus} CPUs, {gpus} GPUs, {memory} and {time}"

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
        return int(bool(devices - {"auto", "cpu"}) and not self._gpus_by_hand)

    @property
    def _gpus_by_hand(self) -> int:
        """How many --sbatch or sbatch's own variables ask for. A share of one counts as one."""
        for option in (*_GPU_COUNTS, "gres", "tres-per-task"):
            value = str(self._sbatch.get(option, os.environ.get(_variable(option), "")))
            for entry in filter(None, value.split(",")):
                kind, *rest = re.split("[:=]", re.sub("^gres[:/]", "", entry))
                if option in _GPU_COUNTS or kind == "gpu":
                    count = [kind, *rest][-1]
                    return int(count) if count.isdecimal() else 1
                if kind in ("mps", "shard"):
                    return 1
        return 0

    def _megabytes(self, groups: list[Group]) -> int:
        """Slurm kills a job that passes its memory, so the estimate gets a wide margin."""
        if self.resources.memory:
            return math.ceil(1000 * self.resources.memory)
        most = max((self.memory_of(group) for group in groups), default=0)
        return math.ceil(1.5 * most / 1e6) + 3000

    def _work(self, name: str, index: int) -> Path:
        return self._records / f"{name}_{index}.json"

    def _submit_all(self, groups: list[Group], numbers: list[str]) -> list[tuple[str, int]]:
        """Submit a task for each group, or as many as Slurm takes. Give their names and indices."""
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        places: list[tuple[str, int]] = []
        most = self._array_limit
        while most and len(places) < len(groups):
            size = min(most, len(groups) - len(places))
            name = f"repscope-{uuid4().hex[:10]}"
            after = numbers if self.resources.workers else []  # Slurm limits only one array
            try:
                numbers.append(self._submit(name, size, after, self._megabytes(groups)))
            except (FailedJobError, FailedSubmissionError) as error:
                most = size // 2 if _OVER_LIMIT in str(error) else 0
                if not most and not places:
                    raise UserError(_refusal(str(error).strip())) from None
                continue
            logger.info(f"submitted Slurm job {numbers[-1]}, of {size} tasks.")
            places += [(name, index) for index in range(size)]
            if (
                self.resources.workers and most < self._array_limit
            ):  # ever smaller arrays would run one by one
                break
        return places

    def _submit(self, name: str, size: int, after: list[str], megabytes: int) -> str:
        """Submit one job, or one array, and give its number."""
        import submitit

        own_memory = any(option.startswith("mem-per-") for option in self._sbatch)
        asked = {
            "partition": self.resources.partition,
            "time": self._minutes,
            "gpus_per_node": self._gpus or None,
            "mem": None if own_memory else f"{megabytes}M",
        }
        executor = submitit.SlurmExecutor(self._records)
        executor.update_parameters(
            job_name=name,
            cpus_per_task=self.cpus,
            srun_args=[f"--cpus-per-task={self.cpus}"],  # which some releases do not pass on
            array_parallelism=self.resources.workers or size,
            dependency=":".join(["afterany", *after]) if after else None,
            stderr_to_stdout=True,
            wckey=None,
            additional_parameters=self._sbatch
            | {"requeue": True, "signal": f"USR2@{_WARNING_SECONDS}"},
            **asked,
        )
        # sbatch ranks its variables above a script's lines, so those for what is set here must go.
        chosen = [option for option in asked if asked[option] and option != "mem"]
        chosen += [*_RESERVED, *self._sbatch]
        if self.resources.memory:
            chosen.append("mem")
        settings = {
            variable: value
            for variable, value in os.environ.items()
            if variable.startswith(("SBATCH_", "SLURM_CONF"))
            and variable not in map(_variable, chosen)
        }
        tasks = [partial(supervise, self._work(name, index)) for index in range(size)]
        # This may be running in a job. And submitit prints a refusal, besides raising it.
        with submitit.helpers.clean_env(), redirect_stderr(io.StringIO()):
            os.environ.update(settings)
            jobs = executor.submit_array(tasks)
        return str(jobs[0].job_id).partition("_")[0]


def array_limit(configuration: str) -> int:
    """The most tasks in one array, from `scontrol show config`. A site without arrays has 1."""
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|\bmax_array_tasks=)(\d+)", configuration, re.M)
    return max(1, min(map(int, limits), default=1))


def _check_one_line(option: str, value: str) -> None:
    """Refuse what would end its line of the job's script, and so run the rest as a command."""
    if re.search(r"[\x00-\x1f\x7f]", value):
        raise UserError(
            f"{option} has a line break or another control character, which would split "
            f"Slurm's script: {value!r}."
        )


def _variable(option: str) -> str:
    """The environment variable that stands for an option of sbatch."""
    return "SBATCH_" + _VARIABLES.get(option, option).upper().replace("-", "_")


def _refusal(answer: str) -> str:
    fix = "Repeat the command when one of your other jobs has ended."
    return f"Slurm refused a job: {answer}" + (f"\n{fix}" if "SubmitJob" in answer else "")
