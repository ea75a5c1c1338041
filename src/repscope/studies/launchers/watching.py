"""Starting workers as places come free, and showing their progress until all have ended."""

import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

from repscope.store.log import last_logged_step
from repscope.studies.jobs import Group, Job
from repscope.studies.launchers.process import POLL_SECONDS, Outcome
from repscope.system.messages import logger
from repscope.system.progress import progress


class Worker(Protocol):
    """As `WorkerProcess`, on this machine or another."""

    def outcome(self) -> Outcome | None: ...
    def ask_to_stop(self) -> None: ...
    def wait(self) -> None: ...


def run_all(groups: list[Group], places: int, start: Callable[[Group, int], Worker]) -> None:
    """Start each group in the next free place. One that fails, even by a crash, stops no other."""
    jobs = [job for group in groups for job in group]
    waiting, free, ended = deque(groups), list(range(places)), 0
    running: dict[Worker, tuple[Group, int]] = {}
    steps = {job.name: last_logged_step(job.folder.metrics_file) for job in jobs}
    total = sum(job.experiment.config.total_steps for job in jobs)
    try:
        with progress("study", total, "steps", done=sum(steps.values())) as task:
            while waiting or running:
                while waiting and free:
                    group = [job for job in waiting.popleft() if _is_free(job)]
                    if group:
                        place = free.pop(0)
                        running[start(group, place)] = group, place
                time.sleep(POLL_SECONDS * (1 + len(running) // 8))
                for worker, (group, place) in list(running.items()):
                    outcome = worker.outcome()
                    steps |= {job.name: last_logged_step(job.folder.metrics_file) for job in group}
                    if outcome:
                        del running[worker]
                        free.append(place)
                        for job in group:
                            ended += 1
                            found = job.status()
                            state = f"failed: {found.error}" if found.error else found.state
                            logger.info(f"[{ended}/{len(jobs)}] {job.name}: {state}")
                task.update(sum(steps.values()))
    finally:
        for worker in running:
            worker.ask_to_stop()
        for worker in running:
            worker.wait()


def _is_free(job: Job) -> bool:
    locked = job.folder.is_locked()
    if locked:
        logger.info(f"{job.name}: left to the process that is running it")
    return not locked
