"""Starting from the weights of another run."""

import hashlib
import json
import shutil

import pytest
import torch

import repscope
from repscope.store.checkpoints import load_checkpoint
from tests.agents.making import flat
from tests.folders import EXAMPLES
from tests.training import train, weights

DECOUPLED = "agent.shared_encoder=false"
OWN = f"agent.class={EXAMPLES}/dqn.py:Dqn"


def encoder(run, name):
    return flat(repscope.load_run(run).encoders[name].parameters())


def test_an_encoder_is_taken_frozen_or_not_and_its_source_recorded(smoke_run, tmp_path):
    source = shutil.copytree(smoke_run, tmp_path / "my: source")
    keys = [f"actor.encoder_from={source}:critic", f"critic.encoder_from={source}:actor"]
    keys += [DECOUPLED, "actor.freeze_encoder=true", "seed=5"]
    train(run := tmp_path / "run", *keys)
    assert torch.equal(encoder(run, "actor"), encoder(source, "critic"))
    assert 0 < (encoder(run, "critic") - encoder(source, "actor")).abs().max() < 0.02
    recorded = json.loads((run / "run.json").read_text())["sources"]["actor.encoder_from"]
    assert (recorded["sha256"], recorded["step"]) == (
        hashlib.sha256(weights(source)).hexdigest(),
        256,
    )

    train(tmp_path / "longer", *keys, "steps=512")
    shutil.rmtree(source)
    repscope.train(run, "steps=512")
    assert weights(run) == weights(tmp_path / "longer")


def test_all_weights_come_from_before_the_shift_and_the_targets_start_there_too(tmp_path, capsys):
    source = train(tmp_path / "source", "agent.random_steps=20", preset="shortcut")
    keys = f"agent.weights_from={source.path}", "seed=1", "steps=8"
    run = train(tmp_path / "run", *keys, preset="shortcut")
    assert torch.equal(flat(run.policy.parameters()), flat(source.policy.parameters()))
    learner = load_checkpoint(run.path / "checkpoints")["learner"]
    assert all(
        torch.equal(v, learner["model"][f"critic.{k}"]) for k, v in learner["target"].items()
    )

    shutil.rmtree(source.path)
    train(source.path, "agent.random_steps=21", preset="shortcut")
    repscope.train(run.path)
    assert "began from other weights" in capsys.readouterr().err


def test_an_algorithm_of_ones_own_copies_the_encoder_that_it_was_given(smoke_run, tmp_path):
    keys = f"agent.class={EXAMPLES}/dqn.py:Dqn", "agent.options.updates=1", "seed=3"
    run = train(
        tmp_path, *keys, f"actor.encoder_from={smoke_run}:critic", "actor.freeze_encoder=true"
    )
    target = run.policy.agent.agent.target[0]
    assert torch.equal(flat(target.parameters()), encoder(smoke_run, "critic"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("assembly actor.encoder_from=RUN", "must be RUN:actor, RUN:critic or RUN:shared"),
        ("assembly actor.encoder_from=RUN:shared", "has no shared encoder, but actor and critic"),
        ("assembly actor.encoder_from=RUN-2:actor", "is not a run folder"),
        ("assembly critic.encoder_from=RUN:actor", "Set actor.encoder_from"),
        ("assembly agent.weights_from=RUN", "has agent.shared_encoder=false, and this run true"),
        ("assembly actor.encoder_from=RUN:actor agent.encoder=impala", "has agent.encoder=small"),
        ("shortcut agent.algorithm=ppo actor.encoder_from=RUN:actor", "do not fit"),
        (f"assembly {OWN} agent.weights_from=RUN actor.encoder_from=RUN:actor", "not both"),
        ("shortcut actor.freeze_encoder=true", "Set critic.freeze_encoder"),
        ("assembly actor.freeze_encoder=true critic.objectives=mico", "cannot shape"),
    ],
)
def test_a_bad_transfer_is_refused_before_any_write(cli, smoke_run, tmp_path, keys, message):
    arguments = [each.replace("RUN", str(smoke_run)) for each in keys.split()]
    status, _, error = cli("train", *arguments, "--scale", "smoke", "--out", tmp_path / "run")
    assert (status, message in error, (tmp_path / "run").exists()) == (2, True, False), error


def test_a_path_takes_the_runs_own_task_and_seed(smoke_run, tmp_path):
    shutil.copytree(smoke_run, tmp_path / "assembly-3")
    keys = f"actor.encoder_from={tmp_path}/{{task}}-{{seed}}:actor", "actor.freeze_encoder=true"
    run = train(tmp_path / "tuned/seed-3", *keys, "seed=3")
    assert torch.equal(encoder(run.path, "shared"), encoder(smoke_run, "actor"))
