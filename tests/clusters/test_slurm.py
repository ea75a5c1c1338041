"""Studies on a real Slurm of one node."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from repscope.cli.study_tables import _with_queue
from repscope.store.status import find_runs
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
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={home}/munge.socket
AccountingStorageEnforce=limits,qos
AccountingStorageTRES=gres/gpu
GresTypes=gpu,scratch
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000 Gres=gpu:2,scratch:9
PartitionName=low Nodes=localhost Default=YES PriorityTier=1
PartitionName=high Nodes=localhost PriorityTier=2
PartitionName=gpu Nodes=localhost QOS=gpu
"""
GPUS = """
Name=gpu File=/dev/null
Name=gpu File=/dev/zero
Name=scratch Count=9 Flags=CountOnly
"""
ACCOUNTING = """
AuthInfo=socket={home}/munge.socket
DbdHost=localhost
DbdAddr=127.0.0.1
CommunicationParameters=NoInAddrAny
PidFile={home}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def queue():
    jobs = ask("squeue", "--array", "-h", "--format=%i").split()
    return sorted(jobs, key=lambda job: [int(number) for number in job.split("_")])


def listening():
    return [each.laddr for each in psutil.net_connections() if each.status == "LISTEN"]


def details(job):
    return set(ask("scontrol", "show", "job", job).split())


@contextmanager
def submit_limit(jobs):
    def limit(value):
        ask("sacctmgr", "-i", "modify", "user", "root", "set", f"MaxSubmitJobs={value}")
        shown = f"MaxSubmitJobs={value if value > 0 else ''}("
        wait_for(lambda: (shown in ask("scontrol", "show", "assoc_mgr")) or value < 0)

    limit(jobs)
    try:
        yield
    finally:
        limit(-1)


def states(out):
    return {run.name.method: run.state for run in _with_queue(find_runs(out))}


@pytest.fixture(scope="module")
def cluster(only_loopback):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        (home := Path(folder)).chmod(0o755)
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
        (home / "gres.conf").write_text(GPUS)
        (home / "slurmdbd.conf").touch(0o600)
        (home / "slurmdbd.conf").write_text(ACCOUNTING.format(home=home))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        daemons = [subprocess.Popen(["munged", "-F", f"--socket={home}/munge.socket", *files])]
        try:
            wait_for((home / "munge.socket").exists, 60)
            database = ["--no-defaults", f"--datadir={home}/database", "--user=root"]
            ask("mariadb-install-db", *database, "--auth-root-authentication-method=normal")
            database += ["--bind-address=127.0.0.1", f"--socket={home}/database.socket"]
            for port, command in {3306: ["mariadbd", *database], 6819: ["slurmdbd", "-D"]}.items():
                daemons.append(subprocess.Popen(command))
                wait_for(lambda port=port: port in {each.port for each in listening()}, 120)
            ask("sacctmgr", "-i", "add", "cluster", "test")
            ask("sacctmgr", "-i", "add", "qos", "gpu", "Flags=DenyOnLimit")
            daemons += [subprocess.Popen([name, "-D"]) for name in ("slurmctld", "slurmd")]
            wait_for(lambda: b"idle" in subprocess.run("sinfo", capture_output=True).stdout, 120)
            ask("sacctmgr", "-i", "modify", "qos", "gpu", "set", "MinTRES=gres/gpu=1")
            assert {each.ip for each in listening()} == {"127.0.0.1"}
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
    ask("scontrol", "update", "PartitionName=low", "State=UP")


def test_a_study_is_submitted_once_and_outlives_preemption_and_its_time_limit(
    cli, study, local_results, tmp_path
):
    out = tmp_path / "my study"
    ask("scontrol", "update", "PartitionName=low", "State=DOWN")
    study.dawdle()
    page = study.run(out, on="slurm", hours=4 / 60, sbatch={"comment": "two words"})
    jobs = queue()
    assert [re.sub(r"^\d+", "N", job) for job in jobs] == ["N_0", "N_1", "N"]
    slow = jobs[0]
    assert {"NumCPUs=1", "TimeLimit=00:04:00", "Comment=two"} <= details(slow)
    assert "4 queued" in cli("status", out)[1]
    assert "4 of 4 runs are already queued" in cli(*study.command(out), "--on", "slurm")[2]
    assert cli(*study.command(out), "--on", "slurm", "--dry-run")[1].count("queued") == 4
    assert (queue(), page.exists()) == (jobs, False)

    def requeued(times):
        wait_for(lambda: f"Restarts={times}" in ask("scontrol", "show", "job", slow), 300, every=1)
        wait_for(lambda: states(out)["slow"] == "queued", every=1)
        record = study.slow_run(out).record()
        assert (record.status, record.step) == ("stopped", study.slow_step(out))
        return record.step

    ask("scontrol", "update", "PartitionName=low", "State=UP")
    wait_for(lambda: study.slow_step(out) > 8)
    timed_out_at = requeued(1)  # two minutes before its limit
    ask("scontrol", "update", f"JobId={slow}", "TimeLimit=60")
    wait_for(lambda: study.slow_step(out) > timed_out_at)
    ask("sbatch", "--partition=high", "--exclusive", "--output=/dev/null", "--wrap=sleep 5")
    preempted_at = requeued(2)
    assert not page.exists()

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
    [run] = queue()
    wait_for(lambda: study.slow_step(tmp_path) > 8)
    assert "already queued or running" in cli(*command)[2]
    assert queue() == [run]
    ask("scancel", run)
    wait_for(lambda: not queue())
    assert states(tmp_path) == {"slow": "stopped"}
    assert study.slow_run(tmp_path).record().step == study.slow_step(tmp_path)
    assert cli(*command)[0] == 0
    assert len(set(queue()) - {run}) == 1


def test_what_slurm_refuses_is_told_in_its_words(cli, study, tmp_path):
    status, _, error = cli(*study.command(tmp_path), "--on", "slurm", "--partition", "absent")
    assert (status, "invalid partition" in error, queue()) == (2, True, [])
    assert set(states(tmp_path).values()) == {"pending"}


def test_one_job_does_a_whole_study_if_slurm_takes_no_more(cli, study, local_results, tmp_path):
    study.dawdle()
    with submit_limit(1):
        page = study.run(tmp_path, on="slurm")
        [job] = queue()
        assert "4 of 4 runs are already queued" in cli(*study.command(tmp_path), "--on", "slurm")[2]
        status, _, error = cli(*study.command(tmp_path / "other"), "--on", "slurm")
        assert (status, "when one of your other jobs has ended" in error) == (2, True)

        wait_for(lambda: study.slow_step(tmp_path) > 8)
        ask("scancel", "--signal=USR2", job)  # as before its time limit
        wait_for(lambda: "Restarts=1" in details(job), every=1)
        study.hurry()
        wait_for(lambda: not queue(), 600, every=1)
    assert results(tmp_path) == local_results
    assert "not finished" not in page.read_text()


def test_a_study_takes_the_room_that_other_jobs_leave(cli, study, tmp_path):
    ask("scontrol", "update", "PartitionName=low", "State=DOWN")
    with submit_limit(4):
        ask("sbatch", "--output=/dev/null", "--wrap=true")
        assert cli(*study.command(tmp_path), "--on", "slurm", "--seeds", "0,1,2")[0] == 0
    assert len(queue()) == 4
    assert "12 queued" in cli("status", tmp_path)[1]


def test_a_partition_that_takes_only_jobs_with_a_gpu_gives_the_report_too(study, tmp_path):
    page = study.run(tmp_path, on="slurm", methods=["sac"], partition="gpu", gpus=1)
    wait_for(lambda: not queue())
    assert (states(tmp_path), page.is_file()) == ({"sac": "finished"}, True)


@pytest.mark.parametrize(
    ("option", "gpus"),
    [("mem-per-gpu=1G", 1), ("gres=scratch:1", 1), ("gpu-bind=closest", 1), ("gres=gpu:2", 2)],
)
def test_only_an_option_that_counts_gpus_replaces_the_request_for_one(
    cli, study, tmp_path, option, gpus
):
    ask("scontrol", "update", "PartitionName=low", "State=DOWN")
    options = "--on", "slurm", "--methods", "sac", "--sbatch", option, "runtime.device=cuda"
    assert cli(*study.command(tmp_path), *options)[0] == 0
    [job] = queue()
    assert f"gres/gpu={gpus}" in ask("scontrol", "show", "job", job)


def test_sbatchs_variables_yield_to_what_the_launcher_sets(cli, study, tmp_path, monkeypatch):
    ask("scontrol", "update", "PartitionName=low", "State=DOWN")
    variables = {"JOB_NAME": "mine", "PARTITION": "gpu", "TIMELIMIT": "9", "MEM_PER_NODE": "77M"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    study.run(tmp_path, on="slurm", methods=["sac"], partition="low", hours=1)
    [job] = queue()
    assert {"Partition=low", "TimeLimit=01:00:00", "MinMemoryNode=77M"} <= details(job)
    assert states(tmp_path) == {"sac": "queued"}
