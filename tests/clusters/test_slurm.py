"""Studies on a real Slurm of one node."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

import repscope
from tests.training import results, wait_for

pytestmark = pytest.mark.slurm
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MaxArraySize=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=low Nodes=localhost Default=YES PriorityTier=1
PartitionName=high Nodes=localhost PriorityTier=2
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def queue(*options):
    return sorted(ask("squeue", "--array", "-h", "--format=%i", *options).split())


def states(out):
    return {run.method: run.state for run in repscope.load_runs(out).itertuples()}


@pytest.fixture(scope="module")
def cluster(only_loopback):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        (home := Path(folder)).chmod(0o755)
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        daemons = [subprocess.Popen(["munged", "-F", f"--socket={home}/munge.socket", *files])]
        try:
            wait_for((home / "munge.socket").exists, 60)
            daemons += [subprocess.Popen([name, "-D"]) for name in ("slurmctld", "slurmd")]
            wait_for(lambda: b"idle" in subprocess.run("sinfo", capture_output=True).stdout, 120)
            listening = [each for each in psutil.net_connections() if each.status == "LISTEN"]
            assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
            yield
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


@pytest.fixture(autouse=True)
def empty_queue(cluster):
    yield
    for job in queue():
        ask("scancel", job)
    wait_for(lambda: not queue())


def test_a_study_is_submitted_once_and_outlives_preemption_and_its_time_limit(
    cli, study, local_results, tmp_path
):
    out = tmp_path / "my study"
    ask("scontrol", "update", "PartitionName=low", "State=DOWN")
    study.dawdle()
    page = study.run(out, on="slurm", hours=4 / 60, sbatch={"comment": "two words"})
    jobs = queue()
    assert [re.sub(r"^\d+", "N", job) for job in jobs] == ["N_0", "N_1", "N", "N"]
    slow, *_, report = jobs
    assert {"NumCPUs=1", "TimeLimit=00:04:00", "Comment=two"} <= set(
        ask("scontrol", "show", "job", slow).split()
    )
    assert "4 queued" in cli("status", out)[1]
    assert "4 of 4 runs are already queued" in cli(*study.command(out), "--on", "slurm")[2]
    assert cli(*study.command(out), "--on", "slurm", "--dry-run")[1].count("queued") == 4
    assert (queue(), page.exists()) == (jobs, False)

    def requeued(times):
        wait_for(lambda: f"Restarts={times}" in ask("scontrol", "show", "job", slow), 300, every=1)
        wait_for(lambda: states(out)["slow"] == "queued", every=1)
        record = study.slow_run(out).record()
        assert (record["status"], record["step"]) == ("stopped", study.slow_step(out))
        return record["step"]

    ask("scontrol", "update", "PartitionName=low", "State=UP")
    wait_for(lambda: study.slow_step(out) > 8)
    timed_out_at = requeued(1)  # two minutes before its limit
    ask("scontrol", "update", f"JobId={slow}", "TimeLimit=60")
    wait_for(lambda: study.slow_step(out) > timed_out_at)
    ask("sbatch", "--partition=high", "--exclusive", "--output=/dev/null", "--wrap=sleep 5")
    preempted_at = requeued(2)
    assert (report in queue("--states=PENDING"), page.exists()) == (True, False)

    study.hurry()
    wait_for(lambda: not queue())
    resumed = re.findall(r"resuming .* step (\d+)", study.slow_run(out).log_file.read_text())
    assert resumed == [str(timed_out_at), str(preempted_at)]
    assert results(out) == local_results
    assert "not finished" not in page.read_text()


def test_a_cancelled_run_keeps_its_checkpoint_and_stays_out_until_asked(cli, study, tmp_path):
    command = *study.command(tmp_path), "--on", "slurm", "--methods", "slow"
    study.dawdle()
    assert cli(*command)[0] == 0
    run, report = queue()
    wait_for(lambda: study.slow_step(tmp_path) > 8)
    assert "already queued or running" in cli(*command)[2]
    assert queue() == [run, report]
    ask("scancel", report, run)
    wait_for(lambda: not queue())
    assert states(tmp_path) == {"slow": "stopped"}
    assert study.slow_run(tmp_path).record()["step"] == study.slow_step(tmp_path)
    assert cli(*command)[0] == 0
    assert len(set(queue()) - {run, report}) == 2


def test_what_slurm_refuses_is_told_in_its_words(cli, study, tmp_path):
    status, _, error = cli(*study.command(tmp_path), "--on", "slurm", "--partition", "absent")
    assert (status, "invalid partition" in error, queue()) == (2, True, [])
    assert set(states(tmp_path).values()) == {"pending"}
