"""Each treatment against a literal transcription; and tasks that change."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import repscope
from repscope.agents.sample import Draw
from repscope.config.experiment import resolve
from repscope.config.keys import read_overrides
from repscope.networks.watching import activations_of
from tests.folders import EXAMPLES
from tests.training import weights

SAC = "mujoco agent.algorithm=sac agent.random_steps=8"
SVEA = "shortcut agent.random_steps=8 agent.batch_size=8"


def trained(keys, rounds=12):
    preset, *overrides = keys.split()
    config = resolve({"preset": preset}, "smoke", read_overrides(overrides)).config
    learner = config.make_learner(config.env.make("train", 0))
    for _ in range(rounds):
        learner.collect_and_update()
    return learner


def only_treatment(learner):
    (patient,) = learner._treating._patients
    (treatment,) = patient.objectives.treatments.values()
    return patient, treatment


def with_fresh(learner, monkeypatch):
    """The network that the treatment will take for a fresh one."""
    fresh = learner.agent.fresh_networks(7)
    monkeypatch.setattr(learner.agent, "fresh_networks", lambda seed: fresh)
    return fresh[only_treatment(learner)[0].name]


def test_redo_is_its_literal_transcription(monkeypatch):
    keys = "actor.activation=relu actor.objectives=redo actor.objectives.redo.threshold=0.8"
    learner = trained(f"sorting {keys}", 2)
    (patient, redo), fresh = only_treatment(learner), with_fresh(learner, monkeypatch)
    actor, batch = learner.agent.acting, patient.batch()
    layers, new = (
        [each.encoder.layers[0], each.encoder.layers[2], each.policy_head]
        for each in (actor, fresh)
    )
    expected, hidden, dormant = copy.deepcopy(layers), batch.observations, []
    with torch.no_grad():
        for layer in layers[:2]:
            hidden = layer(hidden).relu()
            dormant.append(hidden.mean(0) / hidden.mean() <= 0.8)
        for number, units in enumerate(dormant):
            expected[number].weight[units], expected[number].bias[units] = (
                new[number].weight[units],
                0,
            )
        for number, units in enumerate(dormant):
            expected[number + 1].weight[:, units] = 0
    redo.settings = redo.settings.model_copy(update={"interval": 1})
    logged = learner._treating.after_update(learner.step)

    assert 0 < logged["actor/redo/recycled"] == torch.cat(dormant).float().mean() < 1
    torch.testing.assert_close(*(nn.ModuleList(each).state_dict() for each in (layers, expected)))
    cleared = patient.optimiser.state[layers[1].weight]["exp_avg_sq"] == 0
    assert torch.equal(cleared, dormant[1][:, None] | dormant[0])


@pytest.mark.parametrize("keys", ["assembly", "assembly agent.encoder=impala", SVEA, SAC])
def test_redo_at_threshold_0_leaves_every_output_as_it_was(keys):
    learner = trained(
        f"{keys} critic.objectives=redo critic.objectives.redo.threshold=0",
        12 if "steps" in keys else 1,
    )
    patient, redo = only_treatment(learner)
    batch, networks = patient.batch(), learner.agent.whole_networks().values()
    with torch.no_grad():
        direct = [
            each for each in activations_of(redo.host.network, batch.outputs) if each.is_direct
        ]
        silenced = [each.layer for each in direct if isinstance(each.module, nn.ReLU)]
        for layer in silenced:
            layer.bias[1] = -1e3
        before = [batch.outputs(each) for each in networks]
        redo.settings = redo.settings.model_copy(update={"interval": 1})
        learner._treating.after_update(learner.step)
        torch.testing.assert_close([batch.outputs(each) for each in networks], before)
    assert [float(layer.bias[1].detach()) for layer in silenced] == [0] * len(silenced)


@pytest.mark.parametrize(("name", "keep"), [("reset", 0), ("shrink_perturb", 0.8)])
def test_a_reset_moves_the_chosen_layers_their_targets_and_their_moments(monkeypatch, name, keep):
    own = f"critic.objectives.{name}"
    learner = trained(f"{SVEA} critic.objectives={name} {own}.layers=heads {own}.interval=12")
    fresh, trainer = with_fresh(learner, monkeypatch).state_dict(), learner.agent.trainer
    networks = learner.agent.critic, trainer.target
    before = [copy.deepcopy(each.state_dict()) for each in networks]
    learner._treating.before_rollout(learner.step)
    for network, old in zip(networks, before, strict=True):
        expected = {
            k: keep * v + (1 - keep) * fresh[k] if "heads" in k else v for k, v in old.items()
        }
        torch.testing.assert_close(network.state_dict(), expected)
    for key, parameter in learner.agent.critic.named_parameters():
        assert (trainer.adams["critic"].state[parameter]["step"] == 0) == ("heads" in key)


def test_l2_init_adds_the_squared_distance_from_the_start():
    keys = "sorting critic.objectives=l2_init critic.objectives.l2_init.weight=0.3"
    learner, start = trained(keys, 2), trained(keys, 0).agent.valuing
    patient, _ = only_treatment(learner)
    pairs = zip(learner.agent.valuing.parameters(), start.parameters(), strict=True)
    (term,) = patient.objectives.penalties(patient.batch()).values()
    torch.testing.assert_close(
        term, (sum((now - first).square().sum() for now, first in pairs), 0.3)
    )


@pytest.mark.parametrize(("activation", "weight"), [("auto", 1), ("relu", 10)])
def test_pfo_starts_at_0_and_is_the_change_in_the_last_preactivations(activation, weight):
    learner = trained(f"sorting actor.objectives=pfo actor.activation={activation}", 1)
    actor, trainer = learner.agent.acting, learner.agent.trainers["actor"]
    old, record = copy.deepcopy(actor), learner.collect_and_update()
    assert record._values[record._names.index("actor/pfo/loss")] == 0
    batch = trainer.batch(Draw(learner.replay.store, np.arange(20), 0))
    change = actor.encoder.layers[:3](batch.observations) - old.encoder.layers[:3](
        batch.observations
    )
    (term,) = trainer.objectives.penalties(batch).values()
    torch.testing.assert_close(term, (change.square().mean(), float(weight)))


@pytest.mark.parametrize("keys", ["assembly runtime.chunk_size=7", "shortcut"])
def test_a_treatment_that_never_fires_gives_the_untreated_bytes(tmp_path, keys):
    repscope.train(*keys.split(), out=tmp_path / "plain", scale="smoke")
    treated = [f"{role}.objectives=redo,reset,shrink_perturb" for role in ("actor", "critic")]
    treated.append("actor.objectives.shrink_perturb.layers=heads")
    repscope.train(*keys.split(), *treated, out=tmp_path / "treated", scale="smoke")
    assert weights(tmp_path / "plain") == weights(tmp_path / "treated")


@pytest.mark.parametrize(
    ("keys", "interval", "ends"),
    [
        (
            "sorting agent.algorithm=dcpg actor.objectives=pfo shift.sequence=[{rule=1},{rule=2}]",
            256,
            [256, 384, 768],
        ),
        (
            "gymnasium env.task=Pendulum-v1 agent.algorithm=sac shift.sequence=[{kwargs={g=2}},{}]",
            22,
            [44, 47, 70],
        ),
    ],
)
def test_a_treated_run_through_a_sequence_resumes_exactly(tmp_path, keys, interval, ends):
    keys += f" shift.interval={interval} critic.objectives=redo,reset,shrink_perturb,l2_init"
    keys += f" critic.objectives.reset.interval={interval} critic.objectives.redo.interval=3"
    keys += f" critic.objectives.shrink_perturb.interval={interval}"
    for name, own in {"whole": ends[-1:], "parts": ends}.items():
        for end in own:
            repscope.train(*keys.split(), f"steps={end}", out=tmp_path / name, scale="smoke")
    assert weights(tmp_path / "whole") == weights(tmp_path / "parts")


def test_each_stage_is_trained_and_evaluated_under_its_own_keys(tmp_path):
    keys = "shift.sequence=[{longest_delay=1},{longest_delay=2}]", "shift.interval=256", "steps=768"
    run = repscope.train("memory", *keys, "runtime.snapshots=2", out=tmp_path, scale="smoke")
    assert [row["mean_length"] > 2 for row in run.metrics] == [
        False,
        False,
        True,
        True,
        False,
        False,
    ]
    assert run.evaluate()["splits"]["test"]["mean_length"] == 2
    assert (
        repscope.load_run(tmp_path, at=384).evaluate("evaluation.episodes=40")["splits"]["test"][
            "mean_length"
        ]
        > 2
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "sorting actor.objectives=reset actor.objectives.reset.layers=hed",
            "Choose from: all, heads, encoder.layers.0",
        ),
        (f"{SAC} actor.objectives=pfo", "pfo is for on-policy agents"),
        ("sorting shift.sequence=[{rul=1}] shift.interval=9", "Did you mean rule"),
        ("sorting shift.sequence=[{rule=1}]", "go together"),
        ("memory shift.sequence=[{frame_stack=2}] shift.interval=9", "would get 8 numbers"),
    ],
)
def test_a_mistake_fails_before_training(tmp_path, keys, message):
    with pytest.raises(repscope.UserError, match=message):
        repscope.train(*keys.split(), out=tmp_path, scale="smoke")
    assert not (tmp_path / "run.json").exists()


def test_a_users_treatment_logs_and_keeps_its_state(tmp_path):
    keys = (
        f"critic.objectives.mine.class={EXAMPLES}/clip_weights.py:ClipWeights",
        "critic.objectives.mine.bound=0.05",
    )
    for steps in (128, 384):
        run = repscope.train("sorting", *keys, f"steps={steps}", out=tmp_path, scale="smoke")
    assert max(each.abs().max() for each in run.policy.agent.valuing.parameters()) <= 0.05
    totals = [row["critic/mine/clipped_so_far"] for row in run.metrics]
    assert 0 < totals[0] < totals[1] < totals[2]


def test_when_a_users_code_fails_in_a_study_the_traceback_is_kept(tmp_path, cli, no_figures):
    (tmp_path / "late.py").write_text(
        "import repscope\n"
        "class Late(repscope.Treatment):\n"
        "    def after_update(self, progress, batch):\n"
        "        return {} if progress.step < 256 else 1 / 0\n"
    )
    key = f"actor.objectives.late.class={tmp_path}/late.py:Late"
    _, _, error = cli(
        "study", "sorting", key, "--seeds", "0", "--scale", "smoke", "--out", tmp_path / "study"
    )
    (failure,) = tmp_path.rglob("failure.txt")
    assert ("else 1 / 0" in failure.read_text(), "Traceback" in error) == (True, False)


def test_one_treatment_never_acts_twice_on_a_shared_encoder():
    keys = "assembly actor.objectives=shrink_perturb critic.objectives=shrink_perturb"
    with pytest.raises(repscope.UserError, match=r"both act on encoder\..*layers=heads"):
        trained(keys, 0)
    learner = trained(f"{keys} critic.objectives.shrink_perturb.layers=heads", 0)
    (patient,) = learner._treating._patients
    names = [name for each in patient.objectives.treatments.values() for name in each.names]
    assert sorted(names) == sorted(dict(learner.agent.acting.named_parameters()))
