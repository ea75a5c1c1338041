"""Evaluating a policy on the training and the test levels."""

from typing import Any

import numpy as np

from repscope.agents.on_policy.model import ActorCritic, Policy
from repscope.analysis.models import Model, inference
from repscope.envs.contract import SPLITS, Environment
from repscope.envs.episodes import Episode, EpisodeTally, summarise
from repscope.progress import progress
from repscope.runs.config import Config
from repscope.seeding import derive_seed


def evaluate_model(model: ActorCritic, config: Config) -> dict[str, Any]:
    """The returns on each split, from environments and random streams of their own."""
    settings, seed = config.evaluation, derive_seed(config.seed, "evaluation")
    splits = {}
    for split in SPLITS:
        policy = Policy(model, derive_seed(seed, "actions", split), evaluating=True)
        with config.env.build(split, seed, min(settings.num_envs, settings.episodes)) as env:
            episodes = play_episodes(env, policy, settings.episodes, f"{split} levels")
            world = env.provenance()
            returns = np.array([episode.total_reward for episode in episodes])
            splits[split] = {
                **summarise(episodes, env),
                "episodes": len(episodes),
                "std_return": float(returns.std()),
                "min_return": float(returns.min()),
                "max_return": float(returns.max()),
            }
    return {"splits": splits, "world": world}


def play_episodes(env: Environment, policy: Model, count: int, label: str) -> list[Episode]:
    """`count` episodes, with each member's quota fixed beforehand.

    Keeping the first to finish would favour short episodes.
    """
    owed = np.bincount(np.arange(count) % env.num_envs, minlength=env.num_envs)
    tally, episodes = EpisodeTally(env.num_envs), []
    observation = env.reset()
    actions = env.actions.random(
        env.num_envs, np.random.default_rng(0)
    )  # idle members repeat theirs
    with (
        inference(policy, "the policy") as act,
        progress(f"evaluating on {label}", count, "episodes") as task,
    ):
        while (playing := owed > 0).any():
            actions[playing] = act(observation[playing])
            step = env.step(actions)
            observation = step.observation
            for episode in tally.add(step):
                if playing[episode.member]:
                    owed[episode.member] -= 1
                    episodes.append(episode)
            task.update(len(episodes))
    return episodes
