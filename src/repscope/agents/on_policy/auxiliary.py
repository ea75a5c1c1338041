"""The auxiliary phase of PPG (Cobbe et al., 2021), which DCPG (Moon et al., 2022) shares."""

from collections.abc import Iterator

import torch
from torch import Tensor

from repscope.agents.interface import device_of
from repscope.agents.on_policy.experience import Experience, join
from repscope.agents.on_policy.model import Network
from repscope.agents.on_policy.passes import Passes
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.agents.on_policy.trainer import Loss, Trainer
from repscope.agents.terms import standardise
from repscope.system.progress import progress


def auxiliary_phase(
    rollouts: list[Experience],
    acting: Network,
    trainers: list[Trainer],
    loss: Loss,
    agent: OnPolicySettings,
    generator: torch.Generator,
    passes: Passes,
) -> Iterator[dict[str, Tensor]]:
    """Take every network through its epochs over the buffer, and give each step's terms."""
    prepared = _prepared(rollouts, acting, passes, agent.sequence)
    segments = [segment for rollout in prepared for segment in rollout.segments()]
    size = agent.auxiliary_minibatch_rollouts
    total = agent.auxiliary_epochs * len(segments) // size
    with progress("auxiliary phase", total, "minibatches") as task:
        for _ in range(agent.auxiliary_epochs):
            order = torch.randperm(len(segments), generator=generator)
            for chosen in order.view(-1, size).tolist():
                minibatch = join([segments[index] for index in chosen]).to(device_of(acting))
                rows = torch.arange(len(minibatch))
                for trainer in trainers:
                    terms = trainer.step(loss, minibatch, rows, with_objectives=True)
                    norm = f"{trainer.network.name}/gradient_norm"
                    yield {f"auxiliary/{k}" if k == norm else k: v for k, v in terms.items()}
                task.advance()


@torch.no_grad()
def _prepared(
    rollouts: list[Experience], network: Network, passes: Passes, sequence: int
) -> list[Experience]:
    """With π_old, the policy as it is now, and advantages standardised over the whole buffer."""
    advantages = standardise(torch.stack([rollout["advantages"] for rollout in rollouts]))
    prepared = []
    with progress("recording the policy", len(rollouts), "rollouts") as task:
        for rollout, own in zip(rollouts, advantages, strict=True):
            features = passes.head_inputs(network, rollout, sequence)
            states = passes.states(rollout.observations)
            old_policy = network.policy_outputs(features, states).to(own.device)
            prepared.append(
                rollout.with_columns(old_policy=old_policy, standardised_advantages=own)
            )
            task.advance()
    return prepared
