"""The buffer, against a plain list of every transition."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from repscope.agents.off_policy import replay
from repscope.envs.actions import Box
from repscope.envs.contract import Spaces
from repscope.store.checkpoints import load_checkpoint, save_checkpoint

EPISODES = st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=14)


def make_buffer(capacity, stack):
    spaces = Spaces((2 * stack, 1, 1), Box((-1,), (1,)), frame_channels=2)
    return replay.ReplayBuffer(capacity, spaces, torch.device("cpu"))


def transitions(episodes, stack):
    """A frame holds its episode and its time."""
    for episode, (length, terminates) in enumerate(episodes):

        def at(time, episode=episode):
            frames = [(episode, max(time - lag, 0)) for lag in reversed(range(stack))]
            return torch.tensor(frames, dtype=torch.uint8).view(-1, 1, 1)

        for time in range(length):
            yield (
                {
                    "o": at(time),
                    "action": torch.tensor([100.0 * episode + time + 1]),
                    "reward": episode - time / 16,
                    "terminated": terminates and time == length - 1,
                    "o_next": at(time + 1),
                    "first": time == 0,
                },
                at(time - 1),
                (100.0 * episode + time) * (time > 0),
            )


def assert_holds(buffer, past, capacity):
    assert (buffer.oldest, buffer.count) == (max(0, len(past) - capacity), len(past))
    numbers = np.arange(buffer.oldest, buffer.count)
    rows, before, previous_actions = zip(*past[-capacity:], strict=True)
    for steps_on, expected in [
        (0, [r["o"] for r in rows]),
        (1, [r["o_next"] for r in rows]),
        (-1, before),
    ]:
        assert torch.equal(buffer.observations(numbers, steps_on), torch.stack(expected))
    assert buffer.previous_actions(numbers)[:, 0].tolist() == list(previous_actions)
    for column, name in [
        ("actions", "action"),
        ("rewards", "reward"),
        ("terminated", "terminated"),
    ]:
        assert buffer.column(column, numbers).flatten().tolist() == [float(r[name]) for r in rows]

    episode = {n: int(past[n][0]["o"][0]) for n in numbers}
    for n, found in zip(numbers, buffer.same_episode(numbers, torch.Generator()), strict=True):
        distant = [m for m in numbers if episode[m] == episode[n] and abs(m - n) > 1]
        assert found in (distant or numbers)


@given(EPISODES, st.integers(1, 20), st.integers(1, 4))
def test_every_stack_is_the_right_one_before_and_after_the_ring_wraps(episodes, capacity, stack):
    buffer, past = make_buffer(capacity, stack), []
    for entry in transitions(episodes, stack):
        buffer.add(**entry[0])
        past.append(entry)
        assert_holds(buffer, past, capacity)
        assert len(buffer._episodes) <= capacity


@given(EPISODES, st.integers(1, 20), st.integers(1, 3), st.integers(1, 7), st.integers(3, 11))
def test_it_survives_being_saved_and_loaded_at_any_time(episodes, capacity, stack, block, every):
    buffer, past = make_buffer(capacity, stack), []
    with tempfile.TemporaryDirectory() as folder, patch.object(replay, "_BLOCK_ROWS", block):
        for number, entry in enumerate(transitions(episodes, stack)):
            buffer.add(**entry[0])
            past.append(entry)
            if number % every == 0:
                save_checkpoint(Path(folder), number, buffer.state_dict())
                (buffer := make_buffer(capacity, stack)).load_state_dict(
                    load_checkpoint(Path(folder))
                )
            assert_holds(buffer, past, capacity)


def test_a_checkpoint_writes_only_what_is_new(tmp_path):
    buffer, written = make_buffer(100_000, 3), []
    for number, (row, _, _) in enumerate(transitions([(100, False)] * 22, 3), 1):
        buffer.add(**row)
        if number in (2100, 2200):
            save_checkpoint(tmp_path, number, buffer.state_dict())
            written.append(set(tmp_path.glob("block-*")))
    assert (len(written[0]), len(written[1] - written[0])) == (5, 1)
    assert max(file.stat().st_size for file in written[1]) < 30_000  # no view brings the ring along


def test_sampling_is_uniform():
    buffer, generator = make_buffer(10, 3), torch.Generator().manual_seed(0)
    for row, _, _ in transitions([(9, False), (8, True)], 3):
        buffer.add(**row)
    distant = buffer.same_episode(np.full(2000, 12), generator)
    for drawn, allowed in [
        (buffer.sample(2000, generator), range(7, 17)),
        (distant, [9, 10, 14, 15, 16]),
    ]:
        values, counts = np.unique(drawn, return_counts=True)
        assert values.tolist() == list(allowed)
        assert stats.chisquare(counts).pvalue > 0.001
