"""Running a study's jobs as processes on this machine."""

from functools import cached_property
from typing import final

from repscope.config.footprint import check_fits, show_size
from repscope.studies.jobs import Group, grouped
from repscope.studies.launchers.base import Launcher
from repscope.studies.launchers.process import WorkerProcess
from repscope.studies.launchers.slots import Slot, runs_a_gpu, share_out
from repscope.studies.launchers.watching import run_all
from repscope.system.machine import machine_memory


@final
class Local(Launcher):
    """Each worker has a share of the cores, and a GPU if there are any."""

    options = ("workers",)

    def check(self, groups: list[Group]) -> None:
        for job in {job.name.method: job for group in groups for job in group}.values():
            check_fits(job.experiment.config, measuring=True, ask_device=False)

    def at_a_time(self, groups: list[Group]) -> int:
        return len(self._slots)

    def launch(self, groups: list[Group]) -> None:
        def start(group: Group, place: int) -> WorkerProcess:
            slot = self._slots[place]
            return WorkerProcess(self.request(group, slot.threads), slot.gpu)

        run_all(groups, len(self._slots), start)

    def describe(self, groups: list[Group]) -> str:
        needs = [self.memory_of(group) for group in groups]
        largest = sorted(needs, reverse=True)[: len(self._slots)]
        memory = f"about {show_size(sum(largest))} of the {show_size(machine_memory())} of memory"
        return f"{len(largest)} at a time, using {memory}"

    @cached_property
    def _slots(self) -> list[Slot]:
        """By the whole plan, not what is left of it, so that all its runs have the same threads."""
        jobs, largest = self.plan.jobs, max(each.memory for each in self.footprints.values())
        runtime, fit = jobs[0].experiment.config.runtime, machine_memory() // largest
        configs = {job.name.method: job.experiment.config for job in jobs}
        a_gpu = 1 if self.resources.workers else runs_a_gpu(list(configs.values()))
        return share_out(len(grouped(jobs)), fit, runtime, self.resources.workers, a_gpu)
