"""What launchers do without a server. The rest is in tests/clusters."""

import shlex
import sys

import pytest

from repscope.studies.on_slurm import array_limit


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
