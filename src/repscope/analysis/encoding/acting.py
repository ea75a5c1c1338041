"""Running a model step by step: a policy in its environment, or an encoder through episodes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from repscope.analysis.arrays import as_floats
from repscope.analysis.data.records import as_records, numbers_in
from repscope.analysis.data.time_order import steps_after_ends
from repscope.analysis.data.transitions import Transitions
from repscope.analysis.encoding.models import (
    Model,
    as_tensors,
    checked_output,
    evaluating,
    inference,
)
from repscope.components.seeding import seeded_torch
from repscope.errors import UserError
from repscope.networks.recurrent import Recurrent
from repscope.system.progress import progress

_NUMBERS_A_BATCH = 2**20
_ALL = slice(None)

Act = Callable[..., NDArray[Any]]
"""act(observation, starts, which) gives the actions of the envs `which`, by default of all.
`starts` marks the envs whose episodes begin with this observation."""


@contextmanager
def acting(policy: Model, num_envs: int) -> Iterator[Act]:
    """A policy as a function of what its envs show. Any memory is reset as each episode begins."""
    if isinstance(policy, Recurrent):
        with _stepping(policy, "the policy", num_envs) as step:
            yield lambda observation, starts, which=_ALL: step(
                as_records(observation)[which], starts[which], which
            )
    else:
        with inference(policy, "the policy") as infer:
            yield lambda observation, starts, which=_ALL: infer(as_records(observation)[which])


def through_episodes(encoder: Recurrent, name: str, transitions: Transitions) -> NDArray[Any]:
    """The encoder's latent at every step, [steps, envs, ...]. Episodes are run side by side."""
    if not transitions._in_order:
        raise UserError(f"the encoder {name} has memory, so it needs the steps in time order.")
    starts = steps_after_ends(transitions.ended)
    starts[0] = True
    env_ids, times = np.nonzero(starts.T)
    lengths = np.diff(env_ids * len(starts) + times, append=starts.size)
    size = max(1, _NUMBERS_A_BATCH // numbers_in(transitions.records((times[:1], env_ids[:1]))))
    size, longest_first = min(size, len(lengths)), np.argsort(-lengths, kind="stable")
    latents = None
    with (
        _stepping(encoder, f"the encoder {name}", size) as step,
        seeded_torch(0),
        progress(f"encoding with {name}", starts.size, "steps") as task,
    ):
        for episodes in np.array_split(longest_first, -(-len(lengths) // size)):
            for age in range(lengths[episodes[0]]):
                running = episodes[lengths[episodes] > age]
                at = times[running] + age, env_ids[running]
                found = as_floats(step(transitions.records(at), starts[at], slice(len(running))))
                if latents is None:
                    latents = np.empty(starts.shape + found.shape[1:], found.dtype)
                latents[at] = found
                task.advance(len(running))
    assert latents is not None
    return latents


@contextmanager
def _stepping(model: Recurrent, name: str, slots: int) -> Iterator[Callable[..., NDArray[Any]]]:
    """step(records, starts, which), which keeps the states of so many episodes between calls."""
    is_tuple = isinstance(model.initial, tuple)
    with evaluating(model, name) as (forward, like):
        initial = [each.detach() for each in _parts(model.initial)]
        initial = [
            each.to(like) if each.is_floating_point() else each.to(like.device) for each in initial
        ]
        states = [each.expand(slots, *each.shape).clone() for each in initial]

        @torch.no_grad()
        def step(records: NDArray[Any], starts: NDArray[np.bool_], which: Any) -> NDArray[Any]:
            own = [each[which].clone() for each in states]
            for state, first in zip(own, initial, strict=True):
                state[torch.from_numpy(starts)] = first
            result = forward(as_tensors(records, like), tuple(own) if is_tuple else own[0])
            shapes = [tuple(each.shape) for each in own]
            is_pair = isinstance(result, tuple | list) and len(result) == 2
            if not is_pair or [getattr(each, "shape", 0) for each in _parts(result[1])] != shapes:
                raise UserError(
                    f"the step of {name} must give (output, state), with the state in the form "
                    f"that it was given: {shapes if is_tuple else shapes[0]}, with the batch first."
                )
            for kept, new in zip(states, _parts(result[1]), strict=True):
                kept[which] = new.to(kept)
            return checked_output(result[0], name, len(records))

        yield step


def _parts(state: Any) -> list[Tensor]:
    return list(state) if isinstance(state, tuple | list) else [state]
