"""Evaluating a policy on the training and the test split."""

from typing import cast

import numpy as np

from repscope.agents.interface import Agent
from repscope.agents.outside import policy_of
from repscope.analysis.encoding.acting import acting
from repscope.analysis.encoding.models import Model
from repscope.components.seeding import derive_seed
from repscope.config.schema import Config
from repscope.envs.contract import SPLITS, Environment, EnvSettings, Split
from repscope.envs.episodes import Episode, EpisodeTally, summarise
from repscope.envs.scenarios import ScenarioSettings
from repscope.store.results import (
    Episodes,
    Evaluation,
    Returns,
    means,
)
from repscope.system.progress import progress


def evaluate_model(agent: Agent, config: Config, episodes: int | None = None) -> Evaluation:
    """The returns on each split, from environments and random streams of their own.

    Where there are scenarios, each is played by itself, and a split is their weighted mean. So one
    evaluation gives the return at any correlation, and no rare scenario is missed.
    """
    seed, count = derive_seed(config.seed, "evaluation"), episodes or config.evaluation.episodes
    provenance: dict[str, str] = {}
    by_episode: dict[str, Episodes] = {}

    def play(settings: EnvSettings, split: Split, scenario: str = "") -> Returns:
        policy = policy_of(agent, derive_seed(seed, "actions", split), evaluating=True)
        with settings.build(split, seed, min(config.evaluation.num_envs, count)) as env:
            played = play_episodes(env, policy, count, scenario or f"the {split} split")
            provenance.update(env.provenance())
            returns = np.array([episode.total_reward for episode in played])
            levels = [episode.level for episode in played]
            by_episode[scenario or split] = {"levels": levels, "returns": returns.tolist()}
            return {
                **cast(Returns, summarise(played, env)),
                "episodes": len(played),
                "std_return": float(returns.std()),
                "min_return": float(returns.min()),
                "max_return": float(returns.max()),
            }

    env = config.env
    if not isinstance(env, ScenarioSettings):
        splits: dict[str, Returns] = {split: play(env, split) for split in SPLITS}
        return {
            "splits": splits,
            "test_split": env.test_split,
            "world": provenance,
            "by_episode": by_episode,
        }
    scenarios = {name: play(env.only(name), "train", name) for name in env.chances(0.5)}

    def at(**correlations: float) -> dict[str, Returns]:
        return {
            name: {**_mixture(scenarios, env.chances(rho)), "correlation": rho}
            for name, rho in correlations.items()
        }

    return {
        "splits": at(train=env.correlation, test=env.test_correlation),
        "correlations": at(
            training=env.correlation, reversed=1 - env.correlation, uncorrelated=0.5
        ),
        "scenarios": scenarios,
        "world": provenance,
        "by_episode": by_episode,
    }


def evaluate_in_training(agent: Agent, config: Config, episodes: int) -> dict[str, float]:
    """Each mean of an evaluation, as metrics to log."""
    return {
        f"evaluation/{name}": mean
        for name, mean in means(evaluate_model(agent, config, episodes)).items()
    }


def _mixture(scenarios: dict[str, Returns], chances: dict[str, float]) -> Returns:
    """What episodes drawn with these chances would show."""
    parts = [(scenarios[name], chance) for name, chance in chances.items() if chance]
    mean = sum(part["mean_return"] * chance for part, chance in parts)
    squares = (
        p * (part["std_return"] ** 2 + (part["mean_return"] - mean) ** 2) for part, p in parts
    )
    mixed: Returns = {
        "mean_return": mean,
        "mean_length": sum(part["mean_length"] * chance for part, chance in parts),
        "episodes": sum(part["episodes"] for part, _ in parts),
        "std_return": sum(squares) ** 0.5,
        "min_return": min(part["min_return"] for part, _ in parts),
        "max_return": max(part["max_return"] for part, _ in parts),
    }
    if "score" in parts[0][0]:
        mixed["score"] = sum(part["score"] * chance for part, chance in parts)
    return mixed


def play_episodes(env: Environment, policy: Model, count: int, label: str) -> list[Episode]:
    """`count` episodes, with each env's quota fixed beforehand.

    Keeping the first to finish would favour short episodes.
    """
    owed = count // env.num_envs + (np.arange(env.num_envs) < count % env.num_envs)
    tally, episodes = EpisodeTally(env.num_envs), []
    observation = env.reset()
    actions = env.actions.random(env.num_envs, np.random.default_rng(0))  # idle envs repeat theirs
    with (
        acting(policy, env.num_envs) as act,
        progress(f"evaluating on {label}", count, "episodes") as task,
    ):
        while owed.any():
            playing = owed > 0
            actions[playing] = act(observation, tally.at_start, playing)
            step = env.step(actions)
            observation = step.observation
            for episode in tally.add(step):
                if playing[episode.env_id]:
                    owed[episode.env_id] -= 1
                    episodes.append(episode)
            task.update(len(episodes))
    return episodes
