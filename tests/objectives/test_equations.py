"""Each objective's loss and gradient, against its equation written out row by row."""

import pytest
import torch
from scipy import stats
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from repscope.agents.on_policy.batch import RolloutBatch
from repscope.agents.sample import Draw, Sample
from repscope.envs.actions import Box
from repscope.networks.augmentations import random_shift
from repscope.objectives.mico import distances
from tests.agents import literal
from tests.agents.making import flat, make_learner, play
from tests.counting import TIME, Counting

ACTIONS = {"discrete": None, "continuous": Box((-0.5, -0.5), (0.5, 0.5))}


class Textured(Counting):
    """Images that a shift changes, and whose first pixel still holds the counters."""

    def _draw(self):
        return super()._draw() * torch.tensor([[1, 7], [13, 29]], dtype=torch.uint8).numpy()


class Case:
    """One objective on a network that has trained a little, and a shuffled minibatch."""

    def __init__(self, name, role, kind):
        self.continuous = kind == "continuous"
        env = Textured([2, 3, 5, 9], ACTIONS[kind])
        learner, _ = make_learner(
            "ppo", False, f"{role}.objectives={name}", "agent.scale_rewards=false", env=env
        )
        learner.collect_and_update().means()
        trainer, rollout = learner.agent.trainers[role], play(learner)
        rows = torch.randperm(24, generator=torch.Generator().manual_seed(0))[:13]
        self.network, self.encoder = trainer.network, trainer.network.encoder
        self.objective = trainer.objectives.attached[f"{role}/{name}"]
        sample = Sample(Draw(rollout, rows.numpy(), 0), trainer._sampling)
        self.batch = RolloutBatch(trainer.network, sample, None, chunk_size=4)
        self.generator = torch.Generator().set_state(self.objective.host.generator.get_state())

        self.o, self.a, self.r = (
            each[rows] for each in (rollout.observations, rollout["actions"], rollout["rewards"])
        )
        self.next = self.o.clone()
        self.next[:, TIME] += torch.tensor([[1, 7], [13, 29]], dtype=torch.uint8)
        raw = rollout["advantages"]
        self.advantages = ((raw - raw.mean()) / raw.std(correction=0))[rows]

    def features(self, actions):
        return actions.clip(-0.5, 0.5) if self.continuous else one_hot(actions, 3)

    def check(self, expected, tolerance=1e-7):
        found = sum(self.objective.loss(self.batch).values())
        trained = [
            p for p in (*self.network.parameters(), *self.objective.parameters()) if p.requires_grad
        ]
        ours, theirs = (
            flat(torch.autograd.grad(loss, trained, materialize_grads=True))
            for loss in (found, expected)
        )
        assert found.item() == pytest.approx(expected.item(), rel=tolerance)
        assert 0 < (theirs.norm() * tolerance) >= (ours - theirs).norm()


def u(x, y):
    a, b = x / x.norm(), y / y.norm()
    return 0.5 * (x @ x + y @ y) + 0.1 * 2 * torch.atan2((a - b).norm(), (a + b).norm())


@pytest.mark.parametrize("role", ["actor", "critic"])
def test_mico(role):
    case = Case("mico", role, "discrete")
    z, target, target_next = case.encoder(case.o), *map(case.objective.target, (case.o, case.next))
    errors = torch.stack(
        [
            u(z[i], target[j])
            - (abs(case.r[i] - case.r[j]) + 0.99 * u(target_next[i], target_next[j]))
            for i in range(13)
            for j in range(13)
        ]
    )
    assert (errors.abs() > 1).any()
    assert (errors.abs() < 1).any()
    case.check(torch.where(errors.abs() < 1, 0.5 * errors**2, errors.abs() - 0.5).mean())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_micos_gradient_is_finite_and_small_for_equal_parallel_and_zero_vectors(dtype):
    v = torch.rand(256, generator=torch.Generator().manual_seed(0), dtype=dtype) / 10
    x = torch.stack([v, v, 2 * v, -v, 0 * v, v + 1e-7]).requires_grad_()
    found = distances(x, x.detach(), 0.1)
    assert torch.autograd.grad(found.mean(), x)[0].abs().max() < 1
    assert found[0, 2].item() == pytest.approx(2.5 * (v @ v).item(), abs=2e-4)


@pytest.mark.parametrize("algorithm", ["ppo", "ppg"])
def test_micos_target_moves_after_every_step_of_either_phase(algorithm):
    learner, _ = make_learner(algorithm, False, "critic.objectives.mico.target_rate=0.25")
    trainer = learner.agent.trainers["critic"]
    expected = [flat(trainer.network.encoder.parameters())]
    trainer.adam.register_step_post_hook(
        lambda *_: expected.append(
            0.75 * expected[-1] + 0.25 * flat(trainer.network.encoder.parameters())
        )
    )
    learner.collect_and_update().means()
    learner.collect_and_update().means()
    assert len(expected) - 1 == {"ppo": 12, "ppg": 4 + 4}[algorithm]
    target = trainer.objectives.attached["critic/mico"].target
    torch.testing.assert_close(flat(target.parameters()), expected[-1])


@pytest.mark.parametrize("kind", ACTIONS)
def test_dynamics(kind):
    case = Case("dynamics", "actor", kind)
    z, z_next = case.encoder(case.o), case.encoder(case.next)
    order = torch.randperm(13, generator=case.generator)
    if case.continuous:
        other = case.a + 0.3 * torch.randn(13, 2, generator=case.generator).double()
    else:
        own, state = case.objective.host.generator, case.objective.host.generator.get_state()
        own.set_state(case.generator.get_state())
        other = case.objective.other_actions(case.a)
        own.set_state(state)

    def bce(actions, following, label):
        logits = case.objective.discriminator(torch.hstack([z, case.features(actions), following]))
        return binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))

    shapes = [layer.weight.shape[0] for layer in case.objective.discriminator[::2]]
    assert shapes == [case.objective.settings.hidden_size] * 2 + [1]
    case.check(bce(case.a, z_next, 1) + bce(case.a, z_next[order], 0) + 0.5 * bce(other, z_next, 0))


def test_another_action_is_drawn_by_the_minibatchs_counts_or_else_uniformly():
    other_actions = Case("dynamics", "actor", "discrete").objective.other_actions
    actions = torch.tensor([0] * 6000 + [1] * 3000 + [2] * 1000)
    others = other_actions(actions)
    assert not (others == actions).any()
    assert stats.binomtest(int((others[:6000] == 1).sum()), 6000, 0.75).pvalue > 0.001
    assert other_actions(torch.tensor([0, 2, 2] * 50)).tolist() == [2, 0, 0] * 50
    counts = other_actions(torch.ones(4000, dtype=torch.long)).bincount()
    assert counts[1] == 0
    assert stats.binomtest(int(counts[0]), 4000).pvalue > 0.001


@pytest.mark.parametrize("kind", ACTIONS)
def test_advantage(kind):
    case = Case("advantage", "actor", kind)
    head, inputs = case.objective.head, torch.hstack([case.encoder(case.o), case.features(case.a)])
    case.check(((inputs @ head.weight[0] + head.bias - case.advantages) ** 2).mean())


@pytest.mark.parametrize("kind", ACTIONS)
def test_drac_on_the_actor(kind):
    case = Case("drac", "actor", kind)
    shifted = random_shift(case.o, 1, case.generator)
    actions = case.network.policy(case.encoder(case.o)).sample(case.generator)
    policy = literal.policy(case.network, case.encoder(shifted), case.continuous)
    case.check(-policy.log_prob(actions).mean())


def test_drac_on_the_critic():
    case = Case("drac", "critic", "discrete")
    shifted, clean = (
        literal.value(case.network, case.encoder(images))
        for images in (random_shift(case.o, 1, case.generator), case.o)
    )
    case.check(literal.h(shifted, clean.detach()))
