"""CMID on synthetic sequences, whose factors are known."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import repscope
from repscope.envs.actions import Box
from repscope.objectives import cmid
from repscope.objectives.cmid import Cmid, nearest_rows

CHANCE = math.log(2)


def factors(rows, generator):
    """Two factors that are strongly correlated, but that each move by themselves."""
    common, own, noise = torch.randn(3, rows, 2, generator=generator)
    before = 0.95 * common[:, :1] + 0.3 * own
    action = 2 * torch.rand(rows, 1, generator=generator) - 1
    return before, action, 0.8 * before + 0.2 * action + 0.3 * noise


def linear(matrix):
    encoder = nn.Linear(len(matrix[0]), len(matrix), bias=False)
    encoder.weight.data = torch.tensor(matrix)
    return encoder


def attach(encoder, size=2, **settings):
    host = repscope.Host(
        role="critic",
        encoder=encoder,
        latent_size=size,
        actions=Box((-1,), (1,)),
        discount=0.99,
        generator=torch.Generator().manual_seed(0),
    )
    torch.manual_seed(0)
    return Cmid(Cmid.Settings(**{"hidden_size": 32} | settings), host)


def batch(encoder, before, action, now):
    return SimpleNamespace(
        shifted_observations=now,
        convolved_observations=now,
        encode=encoder,
        previous_observations=before,
        previous_actions=action,
        shift=lambda images, generator: images,
        encode_target=lambda images: encoder(images).detach(),
    )


def losses(objective, updates, after_update=lambda: None):
    generator, found = torch.Generator().manual_seed(1), []
    for _ in range(updates):
        terms = objective.update(batch(objective.host.encoder, *factors(128, generator)))
        found.append(terms["discriminator_loss"].item())
        after_update()
    return np.array(found)


SEPARATE, MIXED = [[1.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [0.85, 0.15]]


def settled_loss(matrix, **settings):
    return losses(attach(linear(matrix), encoder_learning_rate=1e-12, **settings), 300)[
        -100:
    ].mean()


def test_the_discriminator_beats_chance_only_on_features_that_mix_the_factors():
    _, _, now = factors(4000, torch.Generator().manual_seed(0))
    assert np.corrcoef(now.T)[0, 1] > 0.7
    assert settled_loss(SEPARATE) == pytest.approx(CHANCE, abs=0.01)
    assert settled_loss(MIXED) < CHANCE - 0.1


def test_without_conditioning_it_objects_to_mere_correlation():
    assert settled_loss(SEPARATE, conditioned=False) < CHANCE - 0.05


@pytest.mark.slow
def test_an_encoder_trained_against_it_unmixes_the_factors_and_keeps_them():
    before, action, now = factors(2000, torch.Generator().manual_seed(2))

    def trained(with_cmid):
        """It also learns to give the factors back through a fixed, mixed read-out."""
        encoder, decoder = linear(MIXED), linear(np.linalg.inv(MIXED).tolist())
        adam = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-3)
        generator = torch.Generator().manual_seed(3)

        def learn_to_decode():
            x = factors(128, generator)[2]
            adam.zero_grad()
            (decoder(encoder(x)) - x).square().mean().backward()
            adam.step()

        rate = 3e-3 if with_cmid else 1e-12
        losses(attach(encoder, encoder_learning_rate=rate), 600, learn_to_decode)
        z, p = encoder(now).detach(), encoder(before).detach()
        shared = [
            repscope.mutual_information(
                z[:, n], z[:, 1 - n], given=torch.cat([p[:, n, None], action], dim=1), shuffles=0
            ).nats
            for n in range(2)
        ]
        noisy = (z + 0.01 * torch.randn(z.shape, generator=generator)).numpy()
        unexplained = np.linalg.lstsq(noisy, now.numpy())[1] / now.square().sum(dim=0).numpy()
        return np.mean(shared), unexplained.max()

    (without, _), (with_it, unexplained) = trained(False), trained(True)
    assert with_it < without / 4
    assert unexplained < 0.05


def gradients(objective, data):
    """Of both steps, with no optimiser moving anything."""
    objective.discriminator_adam.step = objective.encoder_adam.step = lambda: None
    terms = objective.update(batch(objective.host.encoder, *data))
    parameters = [*objective.parameters(), *objective.host.encoder.parameters()]
    return torch.cat([torch.stack(list(terms.values())), *(p.grad.flatten() for p in parameters)])


@pytest.mark.parametrize("conditioned", [True, False])
def test_the_sampled_form_agrees_with_the_exact_one_in_the_mean(conditioned):
    encoder, data = linear([[1.0, 0], [0, 1], [1, 1], [2, -1]]), factors(12, torch.Generator())
    exact, sampled = (
        torch.stack([gradients(objective, data) for _ in range(400)]).double()
        for objective in (
            attach(
                encoder, 4, hidden_size=4, conditioned=conditioned, sampled=each, sampled_features=2
            )
            for each in (False, True)
        )
    )
    error = ((exact.var(dim=0) + sampled.var(dim=0)) / 400).sqrt()
    assert ((exact.mean(dim=0) - sampled.mean(dim=0)).abs() <= 4 * error + 1e-7).all()
    assert sampled[:, 0].std() > exact[:, 0].std()


def test_chunks_change_nothing(monkeypatch):
    objective, data = attach(linear(MIXED)), factors(16, torch.Generator())
    state = objective.host.generator.get_state()
    whole = gradients(objective, data)
    monkeypatch.setitem(cmid._UNITS_A_CHUNK, "cpu", 7 * 32)
    objective.host.generator.set_state(state)
    torch.testing.assert_close(gradients(objective, data), whole)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("matrix", [[[1.0, 0], [0, 0]], [[0.0, 0], [0, 0]]])
def test_a_constant_feature_or_action_gives_no_nan(matrix, sampled):
    before, action, now = factors(16, torch.Generator())
    found = gradients(attach(linear(matrix), sampled=sampled), (before, 0 * action + 0.1, now))
    assert found.isfinite().all()


def test_among_ties_a_row_is_its_own_first_neighbour_and_none_is_favoured():
    found = nearest_rows(torch.ones(8, 1), torch.zeros(8, 2), 5)[0]
    assert found[:, 0].tolist() == list(range(8))
    assert found.flatten().bincount().tolist() == [5] * 8
