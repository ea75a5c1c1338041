"""What launchers do without a server. The rest is in tests/clusters."""

import json
import shlex
import signal
import sys

import pytest

from repscope.config.experiment import resolve
from repscope.config.runtime import RuntimeSettings
from repscope.studies.launchers import slots, slurm_job
from repscope.studies.launchers.on_slurm import array_limit
from repscope.studies.launchers.slurm_queue import write_ticket
from repscope.studies.plan import make_plan
from repscope.studies.running import make_launcher


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--on slurn", "Did you mean slurm?"),
        ("--gpus 1", "--gpus does not apply to --on local. It is for --on ray or slurm."),
        ("--on ray --hours 1", "It is for --on slurm."),
        ("--on slurm --address here:1", "It is for --on ray."),
        ("--workers 0", "--workers must be greater than 0"),
        ("--on ray --memory -1", "--memory must be greater than 0"),
        ("--on ray --gpus 1.5", "must be a whole number"),
        ("--on slurm --gpus 0.5", "must be a whole number"),
        ("--on slurm --gpus 0.5 --dry-run", "must be a whole number"),
        ("--on slurm --hours 0.01", "4 minutes or more"),
        ("--on slurm --sbatch job_name=x", "cannot set job-name"),
        ("--on slurm --sbatch 'A lab'", "takes a long option"),
        ("--on slurm --sbatch cpus-per-gpu=4", "Use --cpus."),
        ("--on slurm runtime.device=cuda:1", "sees only the 1 GPUs"),
        ("--on slurm --sbatch gres=gpu:a100 runtime.device=cuda:1", "sees only the 1 GPUs"),
        ("--on slurm --gpus 2 runtime.device=cuda:2", "Set runtime.device=cuda."),
        ("--on slurm --gpus 0 runtime.device=cuda", "Raise --gpus"),
        ("--on ray runtime.device=cuda:1", "sees only the 1 GPUs"),
        ("--on ray --gpus 0.5 runtime.device=cuda:1 --dry-run", "sees only the 1 GPUs"),
        ("--on ray --gpus 0 runtime.device=cuda", "Raise --gpus"),
        ("--on slurm --partition 'gpu\necho' --dry-run", "--partition has a line break"),
        ("--on slurm --sbatch 'qos=low\recho'", "--sbatch qos has a line break"),
        ("--on slurm --hours 1e308", "--hours must be less than or equal"),
        ("--on slurm", "needs sbatch on the path"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(
    cli, tmp_path, monkeypatch, options, message
):
    monkeypatch.setenv("PATH", str(tmp_path))
    command = "study", "specialisation", "--seeds", "0", "--out", tmp_path / "out"
    status, _, error = cli(*command, *shlex.split(options))
    assert (status, message in error) == (2, True), error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("a\nb", "line break"), ("5%", "reads %"), ("a\\b", "reads \\")]
)
def test_a_folder_that_slurm_would_misread_is_refused(cli, tmp_path, name, message):
    status, _, error = cli("study", "assembly", "--on", "slurm", "--out", tmp_path / name)
    assert (status, message in error) == (2, True), error
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize(("launcher", "module"), [("ray", "ray"), ("slurm", "submitit")])
def test_a_missing_extra_is_named_with_its_fix(cli, tmp_path, monkeypatch, launcher, module):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, error = cli("study", "specialisation", "--on", launcher, "--out", tmp_path / "out")
    assert (status, f'pip install ".[{launcher}]"' in error) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_dry_run_says_what_slurm_would_be_asked_for(cli, tmp_path):
    options = "--on", "slurm", "--gpus", 1, "--memory", 12, "--hours", 1.5, "runtime.threads=4"
    out = cli("study", "specialisation", "--out", tmp_path, "--dry-run", *options)[1]
    assert "on Slurm, each with 4 CPUs, 1 GPUs, up to 12.0 GB and 90 minutes" in out


@pytest.mark.parametrize(
    ("configuration", "limit"),
    [
        ("MailProg = x\nMaxArraySize            = 1001\nMaxJobCount = 9", 1001),
        ("MaxArraySize = 100001\nSchedulerParameters = bf_window=9,max_array_tasks=500", 500),
        ("MaxArraySize = 0", 1),
    ],
)
def test_an_array_is_no_larger_than_the_site_allows(configuration, limit):
    assert array_limit(configuration) == limit


def launcher_for(out, on="local", keys=None, **options):
    plan = make_plan("specialisation", out, keys or {}, scale="smoke", seeds=[0])
    return make_launcher(on, plan, keep_checkpoints=False, **options)


@pytest.mark.parametrize(
    ("sbatch", "device", "gpus"),
    [
        ({"mem-per-gpu": "8G"}, "cuda", 1),
        ({"gres": "scratch:10G", "gres-flags": "enforce-binding"}, "cuda:0", 1),
        ({"gres": "scratch:5,gpu:a100:2"}, "cuda:1", 2),
        ({"gpus": "a100:3"}, "auto", 3),
        ({"tres-per-task": "cpu=4,gres/gpu:a100=2"}, "cuda", 2),
        ({"gres": "mps:50"}, "auto", 1),
        ({"gres": "scratch:5"}, "auto", 0),
    ],
)
def test_the_gpus_in_an_option_of_sbatch_are_counted(tmp_path, sbatch, device, gpus):
    launcher = launcher_for(tmp_path, "slurm", {"runtime.device": device}, sbatch=sbatch)
    assert f" {gpus} GPUs" in launcher.describe([])


@pytest.mark.parametrize(
    ("variables", "key", "threads"),
    [
        ({}, 0, 8),
        ({"OMP_NUM_THREADS": "1"}, 0, 1),
        ({"OMP_NUM_THREADS": "4,2"}, 0, 4),
        ({"OMP_NUM_THREADS": "4", "MKL_NUM_THREADS": "3"}, 0, 3),
        ({"OMP_THREAD_LIMIT": "2"}, 0, 2),
        ({"OMP_NUM_THREADS": "64"}, 0, 8),
        ({"OMP_NUM_THREADS": "", "MKL_NUM_THREADS": "0", "OMP_THREAD_LIMIT": "many"}, 0, 8),
        ({"OMP_NUM_THREADS": "1"}, 6, 6),
    ],
)
def test_a_run_with_eight_cores_keeps_to_the_users_limit_on_threads(
    tmp_path, monkeypatch, capsys, variables, key, threads
):
    for name in ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    launcher = launcher_for(tmp_path, "slurm", {"runtime.threads": key}, cpus=8)
    request = launcher.request(launcher.plan.jobs[:1], 8)
    [keys] = request.runs.values()
    assert (request.threads, keys["runtime.threads"]) == (threads, threads)
    assert (f"to {threads} of its 8 cores" in capsys.readouterr().err) == (not key and threads < 8)


def test_a_slurm_job_goes_on_past_a_run_that_it_gives_up(tmp_path, monkeypatch):
    launcher, work = launcher_for(tmp_path, "slurm"), tmp_path / ".slurm/job_0.json"
    stuck, other = launcher.plan.jobs[:2]
    for folder in (work.parent, stuck.folder.path, other.folder.path):
        folder.mkdir(parents=True)
    slurm_job.write_work(work, [launcher.request([job], 1) for job in (stuck, other)])
    write_ticket(stuck.folder.ticket_file, "job")
    events = []

    def attend(request, received):
        if request.folders[0].path != stuck.folder.path:
            events.append("other")
            return "finished"
        received.add(signal.SIGUSR2)
        return "stopped"

    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    monkeypatch.setattr(slurm_job, "_attend", attend)
    monkeypatch.setattr(slurm_job, "_requeue", lambda: events.append("requeue"))
    monkeypatch.setattr(slurm_job, "_report_if_last", lambda out: events.append(out))
    for _ in range(4):
        slurm_job.supervise(work)
    assert events == ["requeue"] * 3 + ["other", tmp_path]
    assert "time limit 3 times" in stuck.status().error
    assert (stuck.folder.ticket_file.read_text(), json.loads(work.read_text())) == ("", [])


@pytest.mark.parametrize(
    ("a_gpu", "cores", "each"), [(1, 16, 1), (3, 16, 3), (20, 16, 8), (3, 1, 1)]
)
def test_runs_share_gpus_as_far_as_memory_and_cores_go(monkeypatch, a_gpu, cores, each):
    monkeypatch.setattr(slots, "machine_cores", lambda: cores)
    monkeypatch.setattr(slots, "_gpus", lambda runtime: ["0", "1"])
    shared = slots.share_out(100, 100, RuntimeSettings(), None, a_gpu)
    assert [slot.gpu for slot in shared] == ["0", "1"] * each


@pytest.mark.cuda
def test_several_small_runs_fit_on_a_gpu():
    keys = {"runtime.device": "cuda", "runtime.share_gpu": True}
    assert slots.runs_a_gpu([resolve({"preset": "assembly"}, "smoke", keys).config]) > 1
