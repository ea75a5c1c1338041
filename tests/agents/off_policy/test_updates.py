"""Whole updates, against the literal transcription."""

import numpy as np
import pytest
import torch

from repscope.agents.off_policy.agent import OffPolicyAgent
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.components.observations import Image, ObservationSpace
from repscope.config.experiment import resolve
from repscope.envs.actions import Box
from repscope.envs.contract import Spaces
from repscope.networks.policies import SquashedGaussian
from tests.agents.making import flat
from tests.agents.off_policy.literal import Literal
from tests.agents.off_policy.making import METHODS, make_learner

CASES = METHODS | {
    "decoupled drq": ["agent.algorithm=drq", "agent.shared_encoder=false"],
    "per-frame svea": ["agent.per_frame=true"],
    "decoupled cmid": ["critic.objectives=cmid", "agent.shared_encoder=false"],
}


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_losses_gradients_and_weights_are_those_of_the_equations(case, float64):
    learner, keys = make_learner(*CASES[case])
    with torch.no_grad():  # so that every tap, bias and gain matters
        for parameter in learner.agent.parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=learner.replay.generator)
    learner.agent.trainer.target.load_state_dict(learner.agent.critic.state_dict())
    literal, history = Literal(learner, keys), learner.collector.env.simulators[0].history
    attached = learner.agent.trainer.objectives["critic"].attached.get(literal.objective)
    for number in range(5):
        figures = learner.collect_and_update().means()
        literal.update(history, number)
        expected = {name: loss.item() for name, loss in literal.losses.items()}
        assert_close({name: v for name, v in figures.items() if name.endswith("loss")}, expected)
        weights = dict(learner.agent.named_parameters())
        assert_close(weights, literal.w)
        assert_close(dict(attached.named_parameters()) if attached else {}, literal.own)
        target = {f"critic.{k}": v for k, v in learner.agent.trainer.target.named_parameters()}
        assert_close(target, {name: literal.target[name] for name in target})
        if number % 2 or "cmid" in case:  # else the literal actor's loss has added to them
            encoder = [name for name in weights if name.startswith("critic.encoder")]
            assert_close([weights[n].grad for n in encoder], [literal.w[n].grad for n in encoder])
        if "cmid" in case:
            assert_close([p.grad for p in attached.parameters()], literal.discriminator_gradients)
    assert {(t["terminated"], t["episode"] % 2) for t in history} >= {(1, 1), (0, 0)}


def test_the_log_probability_far_out_in_the_tanh():
    policy = SquashedGaussian(torch.tensor([[10, np.arctanh(2 / 3)]]), -10, 2)
    assert policy.from_noise(torch.zeros(1, 1))[1].item() == pytest.approx(17.69477, abs=1e-5)


def test_the_papers_networks():
    model = OffPolicyAgent(
        OffPolicySettings(), Spaces(ObservationSpace.of(Image((9, 84, 84))), Box((-1,), (1,))), 0
    )
    encoder = model.critic.encoder
    assert encoder.projection[0].weight.shape == (56, 32 * 35 * 35)
    assert model.actor_encoder.trunk is encoder.trunk
    assert model.actor_encoder.projection is not encoder.projection
    assert [layer.weight.shape for layer in model.policy_head[::2]] == [
        (1024, 56),
        (1024, 1024),
        (2, 1024),
    ]
    assert model.log_temperature.exp().item() == pytest.approx(0.1)
    for layer in encoder.trunk.layers[::2]:
        centre = layer.weight[:, :, 1, 1]
        torch.testing.assert_close(centre.T @ centre, 2 * torch.eye(centre.shape[1]))
        assert layer.weight.count_nonzero() == centre.numel()
    weight = encoder.projection[0].weight
    torch.testing.assert_close(weight @ weight.T, torch.eye(56), atol=1e-4, rtol=0)
    assert not any(p.any() for name, p in model.named_parameters() if name.endswith("bias"))


def test_actions_span_the_environments_range_and_evaluation_takes_the_mean():
    spaces = Spaces(
        ObservationSpace.of(Image((3, 16, 16))), Box((-0.4, 0, -np.inf), (0.4, 10, np.inf))
    )
    model = OffPolicyAgent(OffPolicySettings(hidden_size=8), spaces, 0)
    assert model.in_range(torch.tensor([[-1], [1]])).tolist() == [
        pytest.approx(end) for end in ([-0.4, 0, -1], [0.4, 10, 1])
    ]
    images, generator = torch.full((2, 3, 16, 16), 200), torch.Generator()
    assert torch.equal(*model.act(images, generator, evaluating=True))
    assert not torch.equal(*model.act(images, generator, evaluating=False))


def trained(*overrides, updates=1, **options):
    learner, _ = make_learner(*overrides, **options)
    figures = [learner.collect_and_update().means() for _ in range(updates)]
    return learner.agent, figures[0]


@pytest.mark.parametrize("name", ["mico", "dynamics"])
@pytest.mark.parametrize("per_frame", [False, True])
def test_mico_and_dynamics_shape_their_own_network(name, per_frame):
    settings = "agent.shared_encoder=false", f"agent.per_frame={per_frame}"
    base, _ = trained(*settings)
    on_actor, figures = trained(*settings, f"actor.objectives.{name}.weight=100")
    assert any(key.startswith(f"actor/{name}/") for key in figures)
    assert torch.equal(flat(on_actor.critic.parameters()), flat(base.critic.parameters()))
    assert not torch.equal(*(flat(m.actor_encoder.parameters()) for m in (on_actor, base)))
    on_critic, _ = trained(*settings, f"critic.objectives.{name}.weight=100")
    assert torch.equal(*(flat(m.critic.heads.parameters()) for m in (on_critic, base)))
    assert not torch.equal(*(flat(m.critic.encoder.parameters()) for m in (on_critic, base)))


@pytest.mark.parametrize(
    "name", ["mico", "dynamics", "advantage", "drac", "curl", "ted", "cmid", "spr"]
)
def test_at_weight_zero_the_base_agent_is_left(name):
    learner, keys = make_learner(f"critic.objectives.{name}.weight=0")
    base, _ = make_learner({k: v for k, v in keys.items() if k.startswith("agent.")})
    for _ in range(4):
        assert (
            base.collect_and_update().means().items()
            <= learner.collect_and_update().means().items()
        )
    assert torch.equal(flat(learner.agent.parameters()), flat(base.agent.parameters()))


@pytest.mark.cuda
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_gives_the_cpus_losses(method):
    cpu, gpu = (trained(*METHODS[method], updates=3, device=d)[1] for d in ("cpu", "cuda"))
    assert gpu == pytest.approx(cpu, rel=1e-2, abs=1e-3)


@pytest.mark.parametrize(
    ("ratio", "expected"), [(1, [0, 0, 4, 4, 4]), (0.25, [0, 0, 1, 1, 1]), (0.1, [0, 0, 0, 0, 1])]
)
def test_many_envs_make_the_updates_that_are_due(monkeypatch, ratio, expected):
    keys = {"env.num_envs": 4, "agent.random_steps": 7, "agent.updates_per_step": ratio}
    config = resolve({"preset": "shortcut"}, "smoke", keys).config
    learner, numbers, counts = config.make_learner(config.env.make("train", 0)), [], []
    monkeypatch.setattr(
        learner.agent.trainer, "update", lambda each, _: numbers.append(each.draw.number) or {}
    )
    for _ in expected:
        learner.collect_and_update().means()
        counts.append(len(numbers))
    assert np.diff([0, *counts]).tolist() == expected
    assert (numbers, learner.step) == (list(range(sum(expected))), 20)
