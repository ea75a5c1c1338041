"""Agents with memory, and measuring what any recurrent model remembers."""

import math

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import repscope
from repscope.agents.sample import Draw
from repscope.config.experiment import resolve
from repscope.config.keys import read_overrides
from tests.training import weights

LN2 = math.log(2)
OUTCOMES = "agent.scale_rewards=false agent.gae_lambda=0 env.num_envs=4 agent.minibatches=1"


def second_rollout(keys):
    """A learner, and a rollout that begins inside episodes, some of which are truncated."""
    config = resolve(
        {"preset": "memory"}, "paper", read_overrides(f"env.time_limit=7 {OUTCOMES} {keys}".split())
    ).config
    learner = config.make_learner(config.env.make("train", 0))
    learner.collect_and_update()
    starts = dict(learner.collector.memories)
    learner.replay.collect(lambda step: None)
    return learner, learner.agent.with_targets(learner.replay.store), starts


@torch.no_grad()
def step_by_step(network, rollout, start):
    """h[t] and h[t + 1] of each row, from a literal loop over PyTorch's own cell."""
    encoder, rows, found = network.encoder, np.arange(len(rollout)), []
    following = rollout.packed(rows, 1)
    is_lstm = isinstance(encoder.cell, nn.LSTMCell)
    for row in rows:
        if row % rollout.length == 0:
            state = start[row // rollout.length, None]
            state = tuple(state.chunk(2, dim=1)) if is_lstm else state
        if rollout["first"][row]:
            state = None
        state = encoder.cell(encoder.inner(rollout.observations[row, None]), state)
        later = encoder.cell(encoder.inner(following[row, None]), state)
        found.append(torch.cat([each[0] if is_lstm else each for each in (state, later)]))
    return torch.stack(found).unbind(1)


@pytest.mark.parametrize("kind", ["gru", "lstm"])
@pytest.mark.parametrize("shared", ["true", "false"])
def test_sequences_replay_what_was_played_and_a_truncation_keeps_its_state(kind, shared):
    keys = f"agent.memory={kind} agent.shared_encoder={shared} agent.sequence_length=4"
    learner, rollout, starts = second_rollout(keys)
    agent, rows = learner.agent, np.arange(len(rollout)).reshape(-1, 4)[::-1].ravel()
    assert (rollout["ended"] & ~rollout["terminated"]).any()

    batch = agent.trainers[agent.acting.name].batch(Draw(rollout, rows, 0))
    again = batch.policy(batch.latents).log_probability(batch.actions)
    torch.testing.assert_close(again, batch["log_probabilities"])
    latents, next_latents = step_by_step(agent.acting, rollout, starts[agent.acting.name])
    torch.testing.assert_close(
        (batch.latents, batch.next_latents), (latents[rows], next_latents[rows])
    )

    _, next_latents = step_by_step(agent.valuing, rollout, starts[agent.valuing.name])
    bootstrap = agent.valuing.value(next_latents) * ~rollout["terminated"]
    torch.testing.assert_close(rollout["returns"], rollout["rewards"] + 0.9 * bootstrap)


def test_a_future_latent_is_that_of_the_later_row():
    learner, rollout, _ = second_rollout("agent.memory=lstm critic.objectives=spr")
    batch = learner.agent.trainers["shared"].batch(Draw(rollout, np.arange(len(rollout)), 0))
    now, (_, two_on) = batch.encode_target(batch.observations), batch.target_future_latents(2)
    (inside,) = torch.where(~rollout.stops[:-2] & ~rollout.stops[1:-1])
    torch.testing.assert_close(two_on[inside], now[inside + 2])


@pytest.mark.parametrize("algorithm", ["ppg", "dcpg"])
def test_an_auxiliary_phase_starts_from_the_policy_itself_and_resumes_exactly(tmp_path, algorithm):
    keys = f"agent.algorithm={algorithm} agent.memory=gru agent.shared_encoder=false"
    keys += " agent.sequence_length=8"
    keys += " agent.auxiliary_minibatch_rollouts=16 runtime.chunk_size=20"
    for name, ends in {"whole": [512], "parts": [128, 384, 512]}.items():
        for end in ends:
            run = repscope.train(
                "memory", *keys.split(), f"steps={end}", out=tmp_path / name, scale="smoke"
            )
    assert weights(tmp_path / "whole") == weights(tmp_path / "parts")
    assert abs(run.metrics[-1]["auxiliary/clone_loss"]) < 1e-6  # the phase has one minibatch


@pytest.fixture(scope="module")
def bits():
    """Episodes of eight fair bits, with the first bit of this episode and of the one before."""
    bit = np.random.default_rng(0).integers(2, size=(256, 16))
    first, ended = bit[::8].repeat(8, axis=0), np.zeros(bit.shape, bool)
    ended[7::8] = True
    return repscope.Transitions(
        observations=2.0 * bit[..., None] - 1,
        ended=ended,
        targets={"bit": bit, "cue": first, "previous cue": np.roll(first, 8, axis=0)},
        in_order=True,
        autoreset="same_step",
    )


def delay_line(observations, state):
    state = torch.cat([observations, state[:, :2]], dim=1)
    return state, state


def keeps_the_first(observations, state):
    cue, begun = state
    cue = torch.where(begun > 0, cue, observations)
    return cue, (cue, torch.ones_like(begun))


def test_the_known_values_of_memory(bits, tmp_path):
    encoders = {
        "line": repscope.Recurrent(delay_line, torch.zeros(3)),
        "keeper": repscope.Recurrent(keeps_the_first, (torch.zeros(1), torch.zeros(1))),
    }
    result = repscope.measure(bits, encoders, lags=[0, 1, 2, 3], rows=1024, shuffles=0)
    by_lag = {lag: probe["nats"] for lag, probe in result["lags"]["bit"]["line"].items()}
    assert by_lag == pytest.approx({"0": LN2, "1": LN2, "2": LN2, "3": 0}, abs=0.03)
    assert result["targets"]["cue"]["keeper"]["nats"] == pytest.approx(LN2, abs=0.03)
    assert all(each["no_information"] for each in result["targets"]["previous cue"].values())
    assert repscope.plot_lags(result, tmp_path / "lags.png").stat().st_size > 10_000


def test_a_recurrent_policy_is_reset_with_each_episode():
    def remember(observations, state):
        cue = state + observations[:, :1] * observations[:, 1:2]
        return cue[:, 0] > 0, cue

    with repscope.make_env("memory", num_envs=8) as env:
        steps = repscope.collect(env, repscope.Recurrent(remember, torch.zeros(1)), steps=800)
    assert steps.rewards[steps.ended].min() == 1


class Forgetful(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, observations):
        return self.layer(observations)


@pytest.mark.parametrize("layer", [nn.GRUCell(1, 2), nn.LSTM(1, 2)])
def test_a_recurrent_layer_is_never_called_frame_by_frame_in_silence(bits, layer):
    model = Forgetful(layer)
    for encoder in (model, lambda observations: model(observations)):
        with pytest.raises(repscope.UserError, match=r"repscope\.Recurrent"):
            repscope.measure(bits, {"z": encoder})


def test_a_recurrent_layer_that_runs_within_one_observation_is_fine(bits):
    layer = nn.GRU(1, 2, batch_first=True)

    def over_a_stack(observations):
        return layer(observations[:, None].repeat(1, 3, 1))[0][:, -1]

    assert "z" in repscope.measure(bits, {"z": over_a_stack}, rows=64, probes=False)["encoders"]


@pytest.mark.parametrize(
    ("step", "lags", "message"),
    [
        (lambda o, s: o, [], r"must give \(output, state\)"),
        (lambda o, s: (o, s.T), [], "with the batch first"),
        (delay_line, [-1], "lags must be whole numbers"),
    ],
)
def test_a_mistake_with_memory_is_named(bits, step, lags, message):
    with pytest.raises(repscope.UserError, match=message):
        repscope.measure(bits, {"z": repscope.Recurrent(step, torch.zeros(3))}, lags=lags)


@pytest.mark.slow
def test_only_an_agent_with_memory_solves_the_task_and_its_actor_holds_the_cue(tmp_path):
    forgetful = repscope.train("memory", "steps=50k", out=tmp_path / "none")
    assert forgetful.evaluate()["splits"]["test"]["score"] == pytest.approx(0.5, abs=0.06)
    run = repscope.train(
        "memory", "agent.memory=gru", "agent.shared_encoder=false", out=tmp_path / "gru"
    )
    assert run.evaluate()["splits"]["test"]["score"] > 0.95
    targets = run.measure("measurement.rows=1024", "measurement.shuffles=0")["targets"]
    assert targets["cue"]["actor"]["nats"] == pytest.approx(LN2, abs=0.05)
    assert targets["time_left"]["critic"]["low"] > targets["time_left"]["actor"]["high"]


def test_without_an_encoder_the_network_is_an_lstm_and_a_head_as_pytorch_starts_them(tmp_path):
    keys = "agent.encoder=none", "agent.initialisation=pytorch", "actor.learning_rate=1e-12"
    run = repscope.train("memory", *keys, "agent.memory=lstm", out=tmp_path, scale="smoke")
    weights = safetensors.torch.load_file(tmp_path / "weights.safetensors")
    peer = torch.nn.LSTMCell(4, 64)
    for name, theirs in peer.named_parameters():
        ours = weights.pop(f"shared.encoder.cell.{name}")
        assert ours.shape == theirs.shape
        assert float(ours.std()) == pytest.approx(64**-0.5 / 3**0.5, rel=0.15)  # uniform in ±1/8
    assert {name.split(".")[1] for name in weights} == {"policy_head", "value_head"}
    assert run.measure("measurement.layers=true")["layers"]["shared"]
    with pytest.raises(repscope.UserError, match=r"Set agent\.memory"):
        repscope.train("memory", *keys, out=tmp_path / "other", scale="smoke")
    with pytest.raises(repscope.UserError, match="reads no images"):
        repscope.train("assembly", *keys, "agent.memory=gru", out=tmp_path / "other")
