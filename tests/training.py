"""Tiny runs, and comparing what they leave."""

import itertools
import json
import multiprocessing
import os
import signal
import time

import repscope
from repscope.studies.worker import work

RUNTIME = "runtime.device=cpu", "runtime.threads=1"


def in_process(function, *arguments, **options):
    """Start a call in a process that can be killed, without waiting for PyTorch's import again."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["repscope.studies.worker", "torch._dynamo"])
    process = context.Process(target=function, args=arguments, kwargs=options, daemon=True)
    process.start()
    return process


def work_until_killed(request, renames):
    """Be a study's worker, and die just before so many files have been put in place."""
    count, replace = itertools.count(1), os.rename

    def fatal(path, target):
        if next(count) == renames:
            signal.raise_signal(signal.SIGKILL)
        return replace(path, target)

    os.rename = fatal
    for folder in request.folders:
        folder.path.mkdir(parents=True, exist_ok=True)
    assert work(request)


def train(out, *overrides, preset="assembly"):
    return repscope.train(preset, *RUNTIME, *overrides, out=out, scale="smoke")


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def untimed_log(folder):
    return [
        {name: value for name, value in row.items() if "second" not in name}
        for row in repscope.load_run(folder).metrics
    ]


def results(study):
    """All that each run of a study found, by its folder."""
    return {
        str(run.relative_to(study)): (
            weights(run),
            untimed_log(run),
            json.loads((run / "evaluation.json").read_text()),
            json.loads((run / "information.json").read_text()),
        )
        for run in study.glob("*/*/seed-*")
    }


def damage(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


def wait_for(condition, seconds=600, every=0.2):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test waits for has not happened"
        time.sleep(every)
    return value
