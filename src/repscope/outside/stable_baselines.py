"""Measuring a Stable-Baselines3 agent as it comes, with its own wrappers and action range."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from repscope.analysis.collecting import collect
from repscope.analysis.measuring.metrics import measure
from repscope.analysis.results import Measurement
from repscope.components.observations import for_each_entry
from repscope.components.seeding import seeded_torch
from repscope.envs.actions import Box
from repscope.envs.contract import Environment
from repscope.errors import UserError
from repscope.networks.recurrent import Recurrent

_NUM_ENVS = 16


def measure_agent(
    model: Any,
    env: Any = None,
    *,
    steps: int = 2**15,
    info: Sequence[str] = (),
    seed: int = 0,
    **options: Any,
) -> Measurement:
    """Play a Stable-Baselines3 agent, and give what `measure` gives for its latents.

    The latents are the last hidden layers of the `actor` and the `critic`, or one that is `shared`.
    For RecurrentPPO they are the LSTMs' outputs. A Q network that takes the action is read at the
    middle of the action range. `untrained` is the first of them with fresh weights.

    Args:
        model: A PPO, A2C, SAC, TD3, DDPG, DQN or RecurrentPPO model. It is left as it was.
        env: A Gymnasium environment or its id, a `VecEnv` with any `VecNormalize`, or one from
            `make_env`. By default the model's own, which is reset. If it has no `VecNormalize`,
            the model's is applied. No statistics change.
        steps: How many steps to play.
        info: Entries of the environment's `info` to probe for. Those of `info["targets"]` are.
        seed: The seed of the play and of the measurement.
        options: Any other arguments of `measure`. `discount` is the model's γ by default.

    Examples:
        >>> from stable_baselines3 import PPO
        >>> model = PPO("MlpPolicy", "CartPole-v1", seed=0)
        >>> result = repscope.measure_agent(model, steps=1024, rows=128, shuffles=0)
        >>> sorted(result["encoders"])
        ['actor', 'critic', 'observation', 'untrained']
    """
    if not all(hasattr(model, name) for name in ("policy", "policy_class", "predict")):
        raise UserError(
            f"measure_agent takes a Stable-Baselines3 model, not a {type(model).__name__}. "
            "For any other agent, use collect and measure."
        )
    from repscope.outside.sb3_latents import encoders_of, fresh_policy

    with _playing(model, env, seed) as (played, normaliser), seeded_torch(seed):
        np.random.seed(seed % 2**32)  # noqa: NPY002 (DQN explores with the global stream)
        inputs = _Inputs(model, normaliser)
        encoders = encoders_of(model.policy, inputs.tensors)
        untrained = encoders_of(fresh_policy(model), inputs.tensors)
        was_training = model.policy.training
        try:
            policy, rows = _policy(model, inputs, played), options.get("rows", 4096)
            transitions = collect(played, policy, steps=steps, min_rows=rows, info=info)
        finally:
            model.policy.set_training_mode(was_training)
    encoders["untrained"] = next(iter(untrained.values()))
    return measure(transitions, encoders, seed=seed, **{"discount": model.gamma} | options)


class _Inputs:
    """From observations as repscope has them to those that the model was trained on."""

    def __init__(self, model: Any, normaliser: Any) -> None:
        self._model, self._normaliser = model, normaliser

    def arrays(self, observations: Any) -> Any:
        space = self._model.observation_space
        own = dict(space.spaces) if hasattr(space, "spaces") else space
        if isinstance(own, dict) != isinstance(observations, dict):
            raise UserError(
                f"the model takes {space}, which is not what this environment gives. Pass the "
                "environment that it was trained in."
            )
        arrays = for_each_entry(_as_in_space, own, observations)
        return self._normaliser.normalize_obs(arrays) if self._normaliser else arrays

    def tensors(self, observations: Any) -> Any:
        return self._model.policy.obs_to_tensor(self.arrays(observations))[0]


def _as_in_space(space: Any, values: torch.Tensor) -> NDArray[Any]:
    array = values.cpu().numpy().astype(space.dtype)
    if array.ndim == 4 and array.shape[1:] != space.shape:  # repscope puts channels first
        array = array[:, 0] if len(space.shape) == 2 else np.moveaxis(array, 1, -1)
    if array.shape[1:] != space.shape:
        raise UserError(
            f"the model takes observations of shape {space.shape}, and the environment gives "
            f"{tuple(values.shape[1:])}. Give it the wrappers that the model was trained with."
        )
    return array


def _policy(model: Any, inputs: _Inputs, env: Environment) -> Any:
    """The model's own `predict`, with its actions moved to the range that `env` takes."""

    def for_env(actions: NDArray[Any]) -> NDArray[Any]:
        if not isinstance(env.actions, Box):
            return actions
        flat, space = actions.reshape(len(actions), -1), model.action_space
        low, high = np.array([env.actions.low, env.actions.high])
        if np.array_equal([low, high], [space.low.ravel(), space.high.ravel()]):
            return flat
        shares = (flat - space.low.ravel()) / (space.high - space.low).ravel()
        return np.asarray(low + shares * (high - low))

    def act(observations: Any) -> NDArray[Any]:
        return for_env(model.predict(inputs.arrays(observations))[0])

    def step(observations: Any, state: tuple[torch.Tensor, ...]) -> Any:
        by_layer = tuple(each.transpose(0, 1).numpy() for each in state)
        actions, after = model.predict(inputs.arrays(observations), by_layer)
        return for_env(actions), tuple(torch.from_numpy(each).transpose(0, 1) for each in after)

    lstm = getattr(model.policy, "lstm_actor", None)
    if lstm is None:
        return act
    return Recurrent(step, (torch.zeros(lstm.num_layers, lstm.hidden_size),) * 2)


@contextmanager
def _playing(model: Any, env: Any, seed: int) -> Iterator[tuple[Environment, Any]]:
    """The environment to play in; and the normaliser that it lacks, if the model needs one."""
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, unwrap_vec_normalize

    from repscope.outside.sb3_environments import VecEnvironment

    env = model.get_env() if env is None else env
    if env is None:
        raise UserError("this model has no environment. Pass one, as measure_agent(model, env).")
    with ExitStack() as restore:
        if isinstance(env, str):
            env = make_vec_env(env, _NUM_ENVS)
            restore.callback(env.close)
        elif not isinstance(env, VecEnv | Environment):
            single = env
            env = DummyVecEnv([lambda: single])
        own = unwrap_vec_normalize(env) if isinstance(env, VecEnv) else None
        lacking = None if own else model.get_vec_normalize_env()
        if not (own or lacking) and _was_normalised(model):
            raise UserError(
                "this model was trained under VecNormalize, whose statistics are not saved with "
                "it. Pass VecNormalize.load(path, venv) as the environment."
            )
        if own:
            restore.callback(vars(own).update, training=own.training, norm_reward=own.norm_reward)
            own.training = own.norm_reward = False
        if model.get_env() is not None:
            if model.get_vec_normalize_env():
                model.trained_under_vec_normalize = True  # as the next line hides that, once saved
            model._last_obs = None  # its env may be this one, so further training must reset it
        yield env if isinstance(env, Environment) else VecEnvironment(env, seed), lacking


def _was_normalised(model: Any) -> bool:
    """Whether the raw observation that a saved model keeps differs from the one that it saw."""
    if hasattr(model, "trained_under_vec_normalize"):
        return True
    raw, seen = model._last_original_obs, model._last_obs
    if raw is None:
        return False
    if not hasattr(model, "replay_buffer"):  # an on-policy model keeps one only under VecNormalize
        return True
    return seen is not None and repr(raw) != repr(seen)
