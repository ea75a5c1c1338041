"""Where and when an objective acts."""

import copy
from functools import partial

import numpy as np
import pytest
import torch

import repscope
from repscope.agents.on_policy.losses import policy_phase_terms
from repscope.agents.sample import Draw
from repscope.objectives import catalogue
from tests.agents.making import PAIRS, flat, make_learner, play
from tests.counting import read

ALL = "mico", "dynamics", "advantage", "drac"


def trained(*arguments, rollouts=4, **options):
    learner, _ = make_learner(*arguments, **options)
    for _ in range(rollouts):
        figures = learner.collect_and_update().means()
    return {name: flat(n.parameters()) for name, n in learner.agent.networks.items()}, figures


def weighted(weight):
    return {
        f"{role}.objectives.{name}.weight": weight for role in ("actor", "critic") for name in ALL
    }


@pytest.mark.parametrize(("algorithm", "shared"), PAIRS)
def test_at_weight_zero_or_nearly_the_base_agent_is_left(algorithm, shared):
    base, _ = trained(algorithm, shared)
    at_zero, figures = trained(algorithm, shared, weighted(0))
    torch.testing.assert_close(at_zero, base, rtol=0, atol=0)
    assert figures["critic/mico/loss"] > 0
    torch.testing.assert_close(
        trained(algorithm, shared, weighted(1e-20))[0], base, rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(("role", "other"), [("actor", "critic"), ("critic", "actor")])
@pytest.mark.parametrize(("algorithm", "rollouts"), [("ppo", 1), ("ppg", 2), ("dcpg", 2)])
def test_an_objective_moves_its_own_network_and_not_the_other(
    name, role, other, algorithm, rollouts
):
    base, found = (
        trained(
            algorithm,
            False,
            f"{role}.objectives={listed}",
            rollouts=rollouts,
            env=repscope.make_env("assembly", num_envs=4),
            chunk_size=100,
        )[0]
        for listed in ("none", name)
    )
    assert torch.equal(found[other], base[other])
    assert (found[role] - base[role]).abs().max() > 1e-5


@pytest.mark.parametrize("algorithm", ["ppg", "dcpg"])
def test_with_an_auxiliary_phase_objectives_wait_for_it(algorithm):
    base, found = (trained(algorithm, True, *o, rollouts=1)[0] for o in ([], [weighted(1)]))
    assert torch.equal(found["shared"], base["shared"])


def test_an_objectives_gradient_is_added_with_its_weight():
    def gradient(weight):
        learner, config = make_learner("ppo", True, weighted(weight))
        trainer, loss = learner.agent.trainers["shared"], partial(policy_phase_terms, config.agent)
        trainer.gradients(loss, Draw(play(learner), np.arange(24), 0), with_objectives=True)
        return flat(parameter.grad for parameter in trainer.network.parameters())

    base = gradient(0)
    torch.testing.assert_close(gradient(3) - base, 3 * (gradient(1) - base))


def test_heads_share_the_hosts_gradient_clip():
    learner, _ = make_learner("ppo", True, "actor.objectives.advantage.weight=1000")
    trainer = learner.agent.trainers["shared"]
    head = trainer.objectives.attached["actor/advantage"].head
    before = flat(head.parameters())
    learner.collect_and_update().means()
    gradients = [p.grad for p in (*trainer.network.parameters(), *head.parameters())]
    assert flat(gradients).norm().item() == pytest.approx(0.5)
    assert not torch.equal(flat(head.parameters()), before)


@pytest.mark.parametrize("algorithm", ["ppo", "ppg"])
def test_a_batch_holds_true_transitions_and_reuses_its_rows_latents(monkeypatch, algorithm):
    advantages = []

    class Probe(repscope.Objective):
        def loss(self, batch):
            env_id, episode, time = read(batch.observations)
            np.testing.assert_array_equal(
                read(batch.next_observations), [env_id, episode, time + 1]
            )
            ended = time + 1 == np.array([2, 3, 5, 9])[env_id]
            np.testing.assert_array_equal(batch.terminated, ended & (episode % 2 == 1))
            np.testing.assert_array_equal(batch.rewards, time + 1)
            seen, encoder = [], self.host.encoder
            with encoder.register_forward_hook(
                lambda _, x, z: seen.extend(map(tuple, read(x[0]).T))
            ):
                _, next_latents = batch.latents_of(encoder)
            repeats = len(seen) - len(set(seen))  # a rollout's last image may be the next's first
            assert repeats <= {"ppo": 0, "ppg": 2}[algorithm]
            torch.testing.assert_close(next_latents, encoder(batch.next_observations))
            torch.testing.assert_close(batch.next_latents, next_latents)
            advantages.append(batch.advantages)
            return {}

    monkeypatch.setitem(catalogue.BUILT_IN, "probe", Probe)
    trained(algorithm, True, "actor.objectives=probe", "agent.scale_rewards=false", rollouts=2)
    last_epoch = torch.cat(advantages[-2:])
    assert (last_epoch.mean(), last_epoch.std(correction=0)) == pytest.approx((0, 1), abs=1e-6)
    assert abs(advantages[-1].mean()) > 1e-6


def test_an_objective_with_an_optimiser_of_its_own_is_stepped_once_and_checkpointed(monkeypatch):
    class Own(repscope.Objective):
        def __init__(self, settings, host):
            super().__init__(settings, host)
            self.gain = torch.nn.Parameter(torch.ones(()))
            self.adam = torch.optim.Adam([self.gain, *host.encoder.parameters()], 0.01)

        def update(self, batch):
            loss = (
                self.gain * batch.latents.mean() - torch.randn((), generator=self.host.generator)
            ) ** 2
            self.adam.zero_grad()
            loss.backward()
            self.adam.step()
            return {"loss": loss}

    monkeypatch.setitem(catalogue.BUILT_IN, "own", Own)
    first, second = (make_learner("ppo", False, "critic.objectives=own")[0] for _ in range(2))
    assert "critic/own/loss" in first.collect_and_update().means()
    own = first.agent.trainers["critic"].objectives.attached["critic/own"]
    assert own.adam.state[own.gain]["step"] == 6
    assert all(
        parameter is not own.gain for parameter in first.agent.trainers["critic"].adam.trained
    )
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert first.collect_and_update().means() == second.collect_and_update().means()


@pytest.mark.parametrize("algorithm", ["ppo", "ppg"])
def test_a_batch_looks_back_and_ahead_within_each_episode_across_rollouts(monkeypatch, algorithm):
    seen, lengths, taken = [], np.array([2, 3, 5, 9]), {}

    class Probe(repscope.Objective):
        def loss(self, batch):
            generator, rows = self.host.generator, read(batch.observations)
            seen.append((rows, batch.previous_actions, sequence := batch.sequence(3)))
            env_id, episode, time = rows
            before = read(batch.previous_observations)
            np.testing.assert_array_equal(before, [env_id, episode, (time - 1).clip(0)])
            place = (episode * lengths[env_id] + time) % 6  # in its rollout
            left = np.minimum(lengths[env_id] - time, 6 - place)
            np.testing.assert_array_equal(sequence.valid, np.arange(3)[:, None] < left)
            for step, images in enumerate(sequence.next_observations, 1):
                expected = [env_id, episode, time + np.minimum(step, left)]
                np.testing.assert_array_equal(read(images), expected)
            far = read(batch.same_episode_observations(generator))
            has_one = (np.minimum(time, place) > 1) | (left > 2)
            assert (far[:2] == rows[:2])[:, has_one].all()
            assert (abs(far[2] - 1 - time) > 1)[has_one].all()
            taken.update(zip(map(tuple, rows.T), batch.actions.tolist(), strict=True))
            return {}

    monkeypatch.setitem(catalogue.BUILT_IN, "probe", Probe)
    trained(algorithm, False, "actor.objectives=probe")
    for rows, previous, sequence in seen:
        for place, (env_id, episode, time) in enumerate(rows.T):
            expected = np.eye(3)[taken[env_id, episode, time - 1]] if time else np.zeros(3)
            np.testing.assert_array_equal(previous[place], expected)
            ahead = sequence.actions[sequence.valid[:, place], place].tolist()
            assert ahead == [taken[env_id, episode, time + step] for step in range(len(ahead))]


def test_a_target_encoder_is_kept_only_for_an_objective_that_needs_it(monkeypatch):
    class Forgetful(repscope.Objective):
        def loss(self, batch):
            return {"loss": batch.target_next_latents.mean()}

    monkeypatch.setitem(catalogue.BUILT_IN, "forgetful", Forgetful)
    learner, _ = make_learner("ppo", False, "actor.objectives=spr", "critic.objectives=forgetful")
    assert [each.target is not None for each in learner.agent.trainers.values()] == [True, False]
    with pytest.raises(repscope.UserError, match=r'Add needs = \("target",\)'):
        learner.collect_and_update().means()
