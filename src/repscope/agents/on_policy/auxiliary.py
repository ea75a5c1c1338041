"""The auxiliary phase of PPG (Cobbe et al., 2021), which DCPG (Moon et al., 2022) shares."""

import torch

from repscope.agents.on_policy.experience import Experience, join
from repscope.agents.on_policy.model import ActorCritic
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.agents.on_policy.trainer import Loss, Trainer
from repscope.agents.terms import TermRecord, standardise
from repscope.networks.chunks import in_chunks
from repscope.progress import progress


def auxiliary_phase(
    rollouts: list[Experience],
    model: ActorCritic,
    trainers: list[Trainer],
    loss: Loss,
    agent: OnPolicySettings,
    generator: torch.Generator,
    chunk_size: int,
) -> dict[str, float]:
    """Take every network through its epochs over the buffer, and give the metrics to log."""
    segments = [
        segment for each in _prepared(rollouts, model, chunk_size) for segment in each.segments()
    ]
    record = TermRecord()
    size = agent.auxiliary_minibatch_rollouts
    total = agent.auxiliary_epochs * len(segments) // size
    with progress("auxiliary phase", total, "minibatches") as task:
        for _ in range(agent.auxiliary_epochs):
            for chosen in (
                torch.randperm(len(segments), generator=generator).view(-1, size).tolist()
            ):
                minibatch = join([segments[index] for index in chosen]).to(model.device)
                rows = torch.arange(len(minibatch))
                for trainer in trainers:
                    record.add(trainer.step(loss, minibatch, rows, with_objectives=True))
                task.advance()
    return {
        f"auxiliary/{name}" if name.endswith("/gradient_norm") else name: value
        for name, value in record.means().items()
    }


@torch.no_grad()
def _prepared(rollouts: list[Experience], model: ActorCritic, chunk_size: int) -> list[Experience]:
    """With π_old, the policy as it is now, and advantages standardised over the whole buffer."""
    network = model.acting
    advantages = standardise(torch.stack([rollout["advantages"] for rollout in rollouts]))
    prepared = []
    with progress("recording the policy", len(rollouts), "rollouts") as task:
        for rollout, own in zip(rollouts, advantages, strict=True):
            features = in_chunks(network.features, rollout.observations, chunk_size)
            old_policy = network.policy_outputs(features, rollout.states).to(own.device)
            prepared.append(
                rollout.with_columns(old_policy=old_policy, standardised_advantages=own)
            )
            task.advance()
    return prepared
