"""Objectives on the agents that neither paper ran them on, against literal transcriptions.

The transitions come from the environment's own record, and the target encoder is kept here.
"""

from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import repscope
from repscope.components.seeding import derive_seed
from repscope.config.code import pinned
from repscope.config.experiment import resolve
from repscope.objectives import catalogue
from tests.agents.making import flat
from tests.agents.off_policy.literal import Literal, mlp, randconv, shift
from tests.agents.off_policy.making import SIZES, NoiseEnvironment
from tests.folders import ROOT

ON, OFF = ("ppo", "ppg", "dcpg"), ("sac", "drq", "svea")
ROLES = "actor", "critic"
PAIRINGS = [
    *product(ON + OFF, ROLES, ("curl", "ted", "cmid", "spr")),
    *product(OFF, ROLES, ("advantage", "drac")),
]
ROLLOUT, PADDING = 7, 2
ENCODER = "tests/objectives/tiny.py:Tiny"


class Transcription(Literal):
    """One call of an objective, on copies of it and of its encoder as they were before."""

    def __init__(self, objective, batch, learner, target, history):
        self.twin, self.model = deepcopy((objective, learner.agent))
        self.w, self.target, self.history, self.losses = self.twin.host.encoder, target, history, {}
        self.own, self.own_generator = dict(self.twin.named_parameters()), self.twin.host.generator
        self.keys, self.batch = {"agent.padding": PADDING}, batch
        places = {row["o"].tobytes(): place for place, row in enumerate(history)}
        self.rows = torch.tensor([places[o.numpy().tobytes()] for o in batch.observations])
        self.o, self.a = self.column("o"), self.column("a").clamp(-1, 1)
        self.shifted = checked_shift(batch.shifted_observations, self.o)
        self.seen = self.shifted if learner.trains_on_shifts else self.o

    def encode(self, encoder, images):
        z = encoder(images)
        if getattr(self.twin.settings, "normalise", False):
            return (z - z.mean(1, keepdim=True)) / (
                z.var(1, correction=0, keepdim=True) + 1e-5
            ).sqrt()
        return z

    def column(self, name, rows=None):
        found = super().column(name, rows)
        return found.clamp(-1, 1) if name == "previous_a" else found

    def run(self, name):
        if name == "curl":
            self.curl_adam = self.twin.adam
            return self.curl(self.shifted, self.o)
        views = [self.shifted, self.batch.convolved_observations]
        if name == "cmid":
            self.d_adam, self.f_adam = self.twin.discriminator_adam, self.twin.encoder_adam
            return self.cmid(views)
        if name == "ted":
            o_next = checked_shift(self.batch.shifted_next_observations, self.column("o_next"))
            return self.ted(views, o_next)
        return getattr(self, name)()

    def spr(self):
        twin, terms = self.twin, []
        for row, z in zip(self.rows.tolist(), self.w(self.seen), strict=True):
            for step in self.history[row : row + 5]:
                if step["episode"] == self.history[row]["episode"]:
                    z = mlp(
                        self.own, "transition", torch.cat([z, torch.tensor(step["a"]).clamp(-1, 1)])
                    )
                    x = twin.predict(twin.project(z))
                    y = twin.target_project(self.target(torch.tensor(step["o_next"])[None])[0])
                    terms.append(-(x @ y) / (x.norm() * y.norm()))
        return sum(terms) / len(terms)

    def policy(self, images):
        mu, raw = self.model.policy_head(self.model.actor_encoder(images)).chunk(2, dim=1)
        return mu, torch.exp(-10 + 6 * (torch.tanh(raw) + 1))

    def lesser_q(self, images, actions):
        inputs = torch.cat([self.model.critic.encoder(images), actions], dim=1)
        return torch.minimum(*(head(inputs)[:, 0] for head in self.model.critic.heads))

    def advantage(self):
        seed = derive_seed(0, "advantages", self.batch.number)
        mu, sigma = self.policy(self.seen)
        fresh = torch.tanh(mu + sigma * torch.randn(mu.shape, generator=torch.manual_seed(seed)))
        gap = (self.lesser_q(self.seen, self.a) - self.lesser_q(self.seen, fresh)).detach().numpy()
        target = torch.tensor((gap - gap.mean()) / (gap.std() + 1e-8))
        predicted = self.twin.head(torch.cat([self.w(self.seen), self.a], dim=1))[:, 0]
        return ((predicted - target) ** 2).mean()

    def drac(self):
        augmented = shift(self.o, 4, self.own_generator)
        if self.twin.host.role == "critic":
            gap = self.lesser_q(augmented, self.a) - self.lesser_q(self.seen, self.a).detach()
            return 0.5 * (gap**2).mean()
        mu, sigma = self.policy(self.seen)
        action = torch.tanh(mu + sigma * torch.randn(mu.shape, generator=self.own_generator))
        there = TransformedDistribution(Normal(*self.policy(augmented)), TanhTransform())
        return -there.log_prob(action.detach()).sum(dim=1).mean()


def checked_shift(views, images):
    """The views, if each is its image moved by at most the padding, and not all by nothing."""
    padded = np.pad(images.numpy(), [(0, 0), (0, 0), *[(PADDING, PADDING)] * 2], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[2:], (2, 3))
    assert (windows == views.numpy()[:, :, None, None]).all(axis=(1, 4, 5)).any(axis=(1, 2)).all()
    assert not torch.equal(views, images)
    return views


def make_learner(algorithm, keys):
    if algorithm in ON:
        sizes = {"preset": "shortcut", "env.num_envs": 1, "agent.rollout_length": ROLLOUT}
        sizes |= {"agent.minibatches": 1, "agent.view_padding": PADDING}
        once = ("period", "rollouts", "epochs", "minibatch_rollouts") * (algorithm != "ppo")
        sizes |= {f"agent.auxiliary_{name}": 1 for name in once}
        sizes |= {"actor.epochs": 1, "critic.epochs": 1, "agent.encoder": ENCODER}
    else:
        sizes = SIZES
    keys |= {"agent.algorithm": algorithm, "agent.shared_encoder": False, "runtime.device": "cpu"}
    config = resolve(pinned(sizes | keys, ROOT), "paper", {}).config
    learner = config.make_learner(NoiseEnvironment())
    learner.trains_on_shifts = config.agent.augments
    return learner


def gradient(loss, encoder):
    return flat(torch.autograd.grad(loss, list(encoder.parameters()), retain_graph=True))


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(("algorithm", "role", "name"), PAIRINGS)
def test_a_pairing_has_the_loss_and_the_gradient_of_its_equations(algorithm, role, name, float64):
    small = {"hidden_size": 8, "sampled": False, "weight": 0.1} if name == "cmid" else {}
    keys = {f"{role}.objectives.{name}.{key}": value for key, value in small.items()}
    learner = make_learner(algorithm, keys | {f"{role}.objectives": name})
    trainer = learner.agent.trainers[role] if algorithm in ON else learner.agent.trainer
    attached = trainer.objectives if algorithm in ON else trainer.objectives[role]
    objective, calls = attached.attached[f"{role}/{name}"], []
    encoder, history = objective.host.encoder, learner.collector.env.simulators[0].history
    target = deepcopy(encoder).requires_grad_(False)
    method = "update" if name in ("curl", "cmid") else "loss"
    real = getattr(type(objective), method)

    def move_target():
        for old, new in zip(target.parameters(), encoder.parameters(), strict=True):
            old.copy_(0.95 * old + 0.05 * new.detach())

    def checked(self, batch):
        held = history[-ROLLOUT:] if algorithm in ON else history
        literal = Transcription(self, batch, learner, target, held)
        if not (terms := real(self, batch)):
            return terms
        expected = literal.run(name)
        if method == "loss":
            assert_close(terms["loss"], expected)
            assert_close(gradient(terms["loss"], encoder), gradient(expected, literal.w))
        else:
            assert_close(list(terms.values()), list(literal.losses.values()))
            assert_close(flat(encoder.parameters()), flat(literal.w.parameters()))
        calls.append(batch.number)
        return terms

    with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng():
        patch.setattr(type(objective), method, checked)
        if algorithm in ON:
            after_step = attached.after_step
            patch.setattr(attached, "after_step", lambda: (move_target(), after_step()))
        else:
            critics, update = trainer.objectives["critic"], trainer.objectives["critic"].update

            def after_the_targets_move(new_batch):
                if new_batch().number % 2 == 0:
                    move_target()
                return update(new_batch)

            patch.setattr(critics, "update", after_the_targets_move)
        while len(calls) < 2:
            learner.collect_and_update().means()
    assert calls[0] == 0 < calls[1]


@pytest.mark.parametrize("algorithm", ["ppo", "sac", "drq"])
def test_an_agent_without_sveas_view_draws_one_and_keeps_its_own_stream(algorithm, float64):
    views = []

    class Looks(repscope.Objective):
        def loss(self, batch):
            stream = batch.sample.generator("convolved")
            views.append((batch.convolved_observations, randconv(batch.observations, stream)))
            return {"seen": batch.shifted_observations.double().mean()}

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(catalogue.BUILT_IN, "looks", Looks)
        learners = [
            make_learner(algorithm, {"critic.objectives": each}) for each in ("none", "looks")
        ]
        while len(views) < 2:
            for learner in learners:
                learner.collect_and_update().means()
    for found, expected in views:
        assert_close(found, expected)
    assert_close(*(flat(each.agent.parameters()) for each in learners))
