from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch

import repscope
from repscope.agents import blocks
from repscope.agents.on_policy.experience import join
from repscope.agents.on_policy.losses import auxiliary_phase_terms, policy_phase_terms
from repscope.agents.on_policy.trainer import Trainer
from repscope.agents.sample import Draw
from repscope.envs.actions import Box
from tests.agents.literal import Literal
from tests.agents.making import PAIRS, flat, make_learner, play
from tests.counting import Counting, read


class Recorded(Counting):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.steps = []

    def step(self, actions):
        self.steps.append((self._draw(), actions.copy(), super().step(actions)))
        return self.steps[-1][2]


@pytest.fixture
def minibatches(monkeypatch):
    """Each optimiser step taken: its network, whether it is auxiliary, and its rows' counters."""
    taken, step = [], Trainer.step

    def spy(trainer, loss, experience, rows, **options):
        keys = list(map(tuple, read(experience.observations[rows]).T))
        taken.append((trainer.network.name, loss.func is auxiliary_phase_terms, keys))
        return step(trainer, loss, experience, rows, **options)

    monkeypatch.setattr(Trainer, "step", spy)
    return taken


@pytest.mark.parametrize(
    ("algorithm", "shared", "overrides", "continuous"),
    [(*pair, {}, False) for pair in PAIRS]
    + [
        ("ppo", False, {"actor.epochs": 1, "critic.epochs": 2, "critic.learning_rate": 0.01}, True),
        ("ppo", True, {"actor.learning_rate": 0.05}, False),
        ("ppg", False, {"agent.auxiliary_rollouts": 1}, True),
        ("ppg", True, {"agent.auxiliary_rollouts": 3}, False),
        ("dcpg", True, {"agent.delay_refresh": "rollout"}, True),
    ],
)
def test_five_rollouts_give_the_literal_algorithms_weights(
    minibatches, algorithm, shared, overrides, continuous
):
    env = Recorded([2, 3, 5, 9], Box((-1, -1), (1, 1)) if continuous else None)
    learner, config = make_learner(algorithm, shared, overrides, env=env)
    literal = Literal(learner.agent, config, continuous)
    for rollout in range(1, 6):
        env.steps.clear()
        minibatches.clear()
        learner.collect_and_update().means()
        literal.take_in(env.steps)

        uses = Counter((name, aux, key) for name, aux, keys in minibatches for key in keys)
        expected = {
            (name, False, key): settings.epochs
            for name, settings in literal.settings.items()
            for key in literal.rollouts[-1]
        }
        for name, _, keys in (each for each in minibatches if not each[1]):
            assert len(keys) == 12
            assert name != "critic" or len({env_id for env_id, _, _ in keys}) == 2
            literal.policy_step(name, keys)
        if algorithm != "ppo" and rollout % 2 == 0:
            literal.begin_auxiliary_phase()
            expected |= {
                (name, True, key): 2 for name in literal.networks for key in literal.buffer
            }
            for name, _, keys in (each for each in minibatches if each[1]):
                assert [len({m for m, _, _ in keys[i : i + 6]}) for i in (0, 6, 12, 18)] == [1] * 4
                literal.auxiliary_step(name, keys)
            literal.end_auxiliary_phase()
        assert uses == expected

        for name, network in learner.agent.networks.items():
            ours, theirs = (flat(n.parameters()) for n in (network, literal.networks[name]))
            torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-7)


def test_a_rows_successor_is_its_own_envs_next_step_in_its_own_episode():
    learner, _ = make_learner("ppo", True)
    rollouts = [play(learner) for _ in range(3)]
    env_ids = [env_id for rollout in rollouts for env_id in rollout.segments()]
    for experience in (*rollouts, join(env_ids[::-2])):
        env_id, episode, time = read(experience.observations)
        following = read(experience.packed(np.arange(len(experience)), 1))
        np.testing.assert_array_equal(following, [env_id, episode, time + 1])


def test_a_time_limit_bootstraps_from_the_true_last_observation():
    settings = {"agent.scale_rewards": False, "agent.discount": 0.5, "agent.gae_lambda": 1}
    learner, _ = make_learner("ppo", False, settings, env=Counting([3] * 4))
    critic = learner.agent.valuing
    critic.encoder.forward = lambda images: images[:, :, 0, 0].double()
    critic.value = lambda counters, states: 10 * counters[:, 2]  # V = 10 × the episode's step
    # Rewards are 1, 2, 3. The first episode is cut off at an image worth 30; the second ends.
    assert play(learner)["returns"][:6].tolist() == [6.5, 11, 18, 2.75, 3.5, 3]


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("objectives", ["none", "mico,dynamics,advantage,drac"])
def test_chunked_gradients_equal_whole_ones(shared, objectives):
    settings = {f"{role}.objectives": objectives for role in ("actor", "critic")}
    found = []
    for chunk_size in (1000, 5, 1):
        learner, config = make_learner(
            "ppo",
            shared,
            settings | {"agent.encoder": "impala"},
            env=repscope.make_env("assembly", num_envs=4),
            chunk_size=chunk_size,
            dtype=torch.float32,
        )
        rollout, loss = play(learner), partial(policy_phase_terms, config.agent)
        rows = torch.randperm(24, generator=torch.Generator().manual_seed(0))[:18]
        values, gradients = [], []
        for trainer in learner.agent.trainers.values():
            values += trainer.gradients(
                loss, Draw(rollout, rows.numpy(), 0), with_objectives=True
            ).values()
            gradients += [parameter.grad for parameter in trainer.adam.trained]
        found.append((flat(values), flat(gradients)))
    for chunked in found[1:]:
        for ours, whole in zip(chunked, found[0], strict=True):
            assert (ours - whole).norm() <= 1e-5 * whole.norm()


@pytest.mark.parametrize("shared", [True, False])
def test_dcpgs_delayed_head_sees_no_returns_in_the_policy_phase(shared):
    learner, config = make_learner("dcpg", shared)
    learner.collect_and_update().means()
    trainer, rollout = learner.agent.trainers[learner.agent.acting.name], play(learner)
    nan = torch.full((24,), torch.nan)

    def gradient(experience):
        loss = partial(policy_phase_terms, config.agent)
        trainer.gradients(loss, Draw(experience, np.arange(24), 0), with_objectives=False)
        return flat(parameter.grad for parameter in trainer.network.parameters())

    assert torch.equal(
        gradient(rollout), gradient(rollout.with_columns(returns=nan, actor_returns=nan))
    )
    assert trainer.network.value_head.weight.grad.any()


def test_the_buffer_holds_uint8_and_only_what_a_phase_will_see():
    learner, _ = make_learner("ppg", True, "agent.auxiliary_period=4")
    held = []
    for _ in range(7):
        learner.collect_and_update().means()
        held.append(len(kept := learner.state_dict()["buffer"]["blocks"]))
    assert held == [0, 0, 1, 0, 0, 0, 1]
    assert kept[0].data["observations"].dtype == torch.uint8


def test_a_buffer_goes_on_the_gpu_only_if_it_fits(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (8 * 10**9, 8 * 10**9))
    gpu = torch.device("cuda")
    assert [blocks.storage_device(gb * 10**9, gpu).type for gb in (1, 7)] == ["cuda", "cpu"]


@pytest.mark.cuda
@pytest.mark.parametrize(("algorithm", "shared"), PAIRS)
@pytest.mark.parametrize("share_of_gpu", [0, 0.6])
@pytest.mark.parametrize("actions", [None, Box((-1,), (1,))])
def test_a_gpu_gives_the_cpus_weights(monkeypatch, algorithm, shared, share_of_gpu, actions):
    monkeypatch.setattr(blocks, "_SHARE_OF_GPU", share_of_gpu)
    objectives = "actor.objectives=drac,dynamics", "critic.objectives=mico,advantage"
    weights = []
    for device in ("cpu", "cuda"):
        env = Counting([2, 3, 5, 9], actions)
        learner, _ = make_learner(algorithm, shared, *objectives, env=env, device=device)
        for _ in range(3):
            learner.collect_and_update().means()
        weights.append(flat(learner.agent.parameters()).cpu())
    torch.testing.assert_close(*weights, rtol=0, atol=1e-5)
