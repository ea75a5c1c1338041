"""What an agent can be given: many envs, a state vector, batch norm, or an algorithm of its own."""

import json

import numpy as np
import pytest
import torch

import repscope
from repscope.config.experiment import resolve
from repscope.config.keys import read_overrides
from tests.agents.making import collect, flat
from tests.folders import EXAMPLES, ROOT
from tests.training import train, untimed_log, weights

OWN = ROOT / "tests/runs/extensions.py"
DQN = f"agent.class={EXAMPLES}/dqn.py:Dqn agent.options.updates=2 agent.buffer_size=200"
NORMALISED = f"agent.encoder={ROOT}/tests/objectives/tiny.py:Normalised"
TOLD = f"env.task={OWN}:Told env.size=0"


def make_learner(preset, keys):
    config = resolve({"preset": preset}, "smoke", read_overrides(keys.split())).config
    return config.make_learner(config.env.make("train", 0))


@pytest.mark.parametrize(
    ("preset", "keys", "half"),
    [
        ("shortcut", "env.num_envs=3 agent.updates_per_step=0.4 agent.buffer_size=20", 54),
        ("shortcut", "agent.shared_encoder=false actor.objectives=ted,spr,drac,advantage", 46),
        ("shortcut", f"{NORMALISED} agent.state_vector=both", 46),
        (
            "shortcut",
            "agent.algorithm=ppg critic.objectives=cmid,curl agent.state_vector=critic",
            384,
        ),
        ("assembly", f"{NORMALISED} critic.objectives=ted,spr agent.anneal_steps=1000", 128),
        ("assembly", DQN, 128),
        ("sprites", "agent.overlap=true", 46),
    ],
)
def test_it_resumes_exactly(tmp_path, preset, keys, half):
    train(tmp_path / "alone", *keys.split(), f"steps={2 * half}", preset=preset)
    train(tmp_path / "resumed", *keys.split(), f"steps={half}", preset=preset)
    repscope.train(tmp_path / "resumed", f"steps={2 * half}")
    assert weights(tmp_path / "resumed") == weights(tmp_path / "alone")


@pytest.mark.parametrize(
    ("keys", "algorithm"),
    [
        ("assembly critic.objectives=cmid", "ppo"),
        ("procgen critic.objectives=curl", "ppo"),
        ("gymnasium critic.objectives=ted", "ppo"),
        (f"gymnasium {TOLD} critic.objectives=ted", "svea"),
        ("distractors critic.objectives=cmid", "svea"),
        ("distractors actor.objectives=cmid", "ppo"),
        ("shortcut critic.objectives=curl", "sac"),
        ("shortcut critic.objectives=curl,cmid", "svea"),
        ("shortcut critic.objectives=curl agent.algorithm=drq", "drq"),
    ],
)
def test_an_objective_picks_its_algorithm_only_where_that_can_act(keys, algorithm):
    preset, *overrides = keys.split()
    config = resolve({"preset": preset}, "paper", read_overrides(overrides)).config
    assert config.agent.algorithm == algorithm
    assert config.agent.per_frame == ("cmid" in keys and preset != "assembly")


@pytest.mark.parametrize("algorithm", ["ppo", "drq"])
def test_a_transition_has_its_own_states_also_at_a_time_limit(algorithm):
    learner = make_learner(
        "gymnasium", f"{TOLD} agent.algorithm={algorithm} agent.state_vector=both"
    )
    if algorithm == "ppo":
        store = collect(learner)
    else:
        store = learner.replay.buffer
        while store.count < 30:
            learner.collect_and_update().means()
    rows, space = np.arange(30), learner.collector.env.observation_space
    states, later = (space.unpack(store.packed(rows, ahead))["state"] for ahead in (0, 1))
    actions, rewards = store.column("actions", rows), store.column("rewards", rows)
    assert torch.equal(later[:, 1:].argmax(dim=1), states[:, 1:].argmax(dim=1) + 1)
    raw = 1 - (actions.clamp(-1, 1)[:, 0] - states[:, 0]).abs()
    assert torch.equal(raw.sign(), rewards.sign())


@pytest.mark.parametrize("algorithm", ["dcpg", "svea"])
@pytest.mark.parametrize("takers", ["critic", "both"])
def test_only_a_policy_that_takes_the_state_needs_it(tmp_path, algorithm, takers):
    keys = f"agent.algorithm={algorithm}", f"agent.state_vector={takers}", "env.state_keys=goal"
    run = train(tmp_path, *TOLD.split(), *keys, "saliency.after_training=true", preset="gymnasium")
    with run.make_env() as env:
        seen = {name: torch.tensor(each) for name, each in env.reset().items()}
        assert len(repscope.collect(env, run.policy, steps=16)) == 16
    agent, other = run.policy.agent, seen | {"state": -seen["state"]}
    actions = [agent.act(each, None, evaluating=True) for each in (seen, other)]
    first = {name: each[:1] for name, each in seen.items()}
    values = [agent.outputs()["value"](each, first) for each in (seen, other)]
    assert (torch.equal(*actions), torch.equal(*values)) == (takers == "critic", False)
    encoder = next(iter(run.encoders.values()))
    assert torch.equal(encoder(seen), encoder(seen["image"]))
    if takers == "both":
        with pytest.raises(repscope.UserError, match="a dictionary with the entry state"):
            run.policy(seen["image"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        "agent.encoder=small agent.rollout_length=16 actor.learning_rate=1e-3 steps=20k",
        "agent.algorithm=sac env.num_envs=4 agent.convolutions=1 agent.latent_size=4 "
        "agent.channels=2 agent.hidden_size=64 agent.random_steps=200 agent.batch_size=64 "
        "steps=1200",
    ],
)
def test_both_families_learn_from_the_state(tmp_path, keys):
    keys = *TOLD.split(), *keys.split(), "agent.state_vector=both", "agent.discount=0"
    run = repscope.train("gymnasium", *keys, "env.frame_stack=1", out=tmp_path)
    assert run.evaluate()["splits"]["test"]["mean_return"] > 2.4  # a blind policy has 0.75 of 3


def test_batch_norm_is_as_if_unchunked_and_only_the_agents_own_view_moves_it(tmp_path):
    for chunk in (5, 1000):
        train(tmp_path / str(chunk), NORMALISED, f"runtime.chunk_size={chunk}")
    first, second = (repscope.load_run(tmp_path / each).policy for each in ("5", "1000"))
    torch.testing.assert_close(
        flat(first.parameters()), flat(second.parameters()), atol=1e-3, rtol=0
    )

    learner = make_learner("shortcut", f"{NORMALISED} critic.objectives=ted agent.padding=1")
    module, seen = learner.agent.critic.encoder.trunk.module, []
    module[0].register_forward_hook(lambda _, x, y: seen.append(y) if y.requires_grad else None)
    while not learner.collect_and_update().means():
        assert module[1].num_batches_tracked == 0
    assert (len(seen), module[1].num_batches_tracked) == (2, 1)
    torch.testing.assert_close(module[1].running_mean, 0.1 * seen[0].mean(dim=(0, 2, 3)))


def test_the_learning_rate_falls_linearly():
    learner, rates = make_learner("assembly", "agent.anneal_steps=512"), []
    for _ in range(4):
        learner.collect_and_update().means()
        rates.append(learner.agent.trainers["shared"].adam.param_groups[0]["lr"])
    assert rates == pytest.approx([2e-3, 1.5e-3, 1e-3, 0.5e-3])


def test_an_algorithm_of_ones_own_is_measured_and_reported_and_its_code_needs_trust(cli, tmp_path):
    run = train(tmp_path, *DQN.split(), "saliency.after_training=true", "intervention.erase=action")
    assert (run.config["agent.options.epsilon"], "loss" in untimed_log(tmp_path)[-1]) == (0.1, True)
    assert set(run.measure()["encoders"]) == {"shared", "untrained", "observation"}
    assert json.loads((tmp_path / "run.json").read_text())["modified"] == ["agent.buffer_size"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("repscope.user_code.pins._sources", {})
        assert "Dqn-shared" in repscope.write_report(tmp_path).read_text("utf-8")
        assert "--trust-code" in cli("evaluate", tmp_path, "--again")[2]
        assert cli("evaluate", tmp_path, "--again", "--trust-code")[0] == 0


def test_a_rollout_is_in_order_of_time(tmp_path):
    rows = train(tmp_path, f"agent.class={OWN}:Watcher").metrics
    assert [(row["wrong"], row["steps"]) for row in rows] == [(0, 16)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"assembly {DQN} agent.algorithm=ppo", "each name the algorithm"),
        (f"assembly {DQN} agent.options.epsilo=1", "Did you mean agent.options.epsilon?"),
        (f"assembly {DQN} agent.options.epsilon=high", "agent.options.epsilon must be a number"),
        (f"assembly {DQN} actor.learning_rate=1", "Dqn has its own settings"),
        (f"assembly {DQN} critic.objectives=mico", "objectives"),
        (f"shortcut {DQN}", "expected actions of shape"),
        (f"assembly agent.class={OWN}:Mute", "needs a method act"),
        (f"assembly agent.class={OWN}:Told", "must be a subclass of repscope.Agent"),
        ("assembly agent.class=dqn", "must be FILE.py:NAME"),
        ("assembly agent.options.epsilon=1", "only agents with an agent.class have it"),
        ("assembly agent.state_vector=critic", "has no state vector"),
        (f"gymnasium {TOLD} env.state_keys=gaol", "Did you mean goal?"),
        ("assembly agent.anneal_steps=100", "reaches 0 at agent.anneal_steps=100"),
        ("shortcut env.num_envs=4 agent.buffer_size=3", "at least env.num_envs"),
        ("shortcut agent.algorithm=ppo critic.objectives=cmid agent.per_frame=false", "requires"),
    ],
)
def test_a_bad_combination_is_refused_before_any_write(cli, tmp_path, keys, message):
    status, _, error = cli("train", *keys.split(), "--scale", "smoke", "--out", tmp_path / "run")
    assert (status, message in error, (tmp_path / "run").exists()) == (2, True, False), error


@pytest.mark.parametrize("overlap", [False, True])
def test_overlapped_updates_come_before_the_step_and_are_as_many(overlap):
    learner, seen = make_learner("shortcut", f"agent.overlap={overlap} agent.random_steps=10"), []
    update = learner.agent.update
    learner.agent.update = lambda draw: (seen.append(learner.replay.buffer.count), update(draw))[1]
    for _ in range(14):
        learner.collect_and_update().means()
    assert seen == [count - overlap for count in (11, 12, 13, 14)]
