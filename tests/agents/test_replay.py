"""The buffer, against a plain list of every transition."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from repscope.agents import replay_buffer
from repscope.agents.routes import Routes
from repscope.agents.sample import Draw, Sample, Sampling, distant
from repscope.components.observations import Image, ObservationSpace
from repscope.envs.actions import Box
from repscope.store.checkpoints import load_checkpoint, save_checkpoint

EPISODES = st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=12)
ENVS = st.lists(EPISODES, min_size=1, max_size=3)
ACTIONS = Box((-1e4,), (1e4,))


def make_buffer(capacity, stack, num_envs=1):
    space = ObservationSpace.of(Image((2 * stack, 1, 1), frame_channels=2))
    return replay_buffer.ReplayBuffer(capacity, space, torch.device("cpu"), num_envs)


def sample_of(buffer, numbers):
    return Sample(
        Draw(buffer, np.asarray(numbers), 0), Sampling(ACTIONS, Routes(buffer._space), 1, 0)
    )


def transitions(episodes, stack, first_episode=0):
    """A frame holds its episode and its time."""
    for episode, (length, terminates) in enumerate(episodes, first_episode):

        def at(time, episode=episode):
            frames = [(episode, max(time - lag, 0)) for lag in reversed(range(stack))]
            return torch.tensor(frames, dtype=torch.uint8).view(-1, 1, 1)

        for time in range(length):
            yield {
                "o": at(time),
                "o_next": at(time + 1),
                "before": at(time - 1),
                "actions": torch.tensor([100.0 * episode + time + 1]),
                "previous_actions": torch.tensor([(100.0 * episode + time) * (time > 0)]),
                "rewards": torch.tensor(episode - time / 16),
                "terminated": torch.tensor(terminates and time == length - 1),
                "episode": episode,
                "time": time,
            }


def steps(envs, stack):
    return zip(*(transitions(each, stack, 20 * i) for i, each in enumerate(envs)), strict=False)


def column(rows, name):
    return torch.stack([row[name] for row in rows])


def add(buffer, rows):
    stored = {name: column(rows, name) for name in ("actions", "rewards", "terminated")}
    first = np.array([row["time"] == 0 for row in rows])
    buffer.add(column(rows, "o"), column(rows, "o_next"), first, **stored)


def assert_holds(buffer, past, capacity):
    assert (buffer.oldest, buffer.count) == (max(0, len(past) - capacity), len(past))
    numbers, rows = np.arange(buffer.oldest, buffer.count), past[-capacity:]
    sample = sample_of(buffer, numbers)
    found = {name: sample[name] for name in ("actions", "rewards", "terminated")}
    found |= {"o": sample.observations, "o_next": sample.next_observations}
    found |= {"before": sample.previous_observations, "previous_actions": sample.previous_actions}
    for name, values in found.items():
        assert torch.equal(values, column(rows, name))

    sequence = sample.sequence(3)
    for place, (row, far) in enumerate(
        zip(rows, distant(buffer, numbers, torch.Generator()), strict=True)
    ):
        same = [n for n in numbers if past[n]["episode"] == row["episode"]]
        assert far in ([n for n in same if abs(past[n]["time"] - row["time"]) > 1] or numbers)
        ahead = [past[n] for n in same if 0 <= past[n]["time"] - row["time"] < 3]
        valid = sequence.valid[:, place]
        assert torch.equal(sequence.next_observations[valid, place], column(ahead, "o_next"))
        assert torch.equal(sequence.actions[valid, place], column(ahead, "actions"))


@given(ENVS, st.integers(3, 20), st.integers(1, 4))
def test_every_stack_is_the_right_one_before_and_after_the_ring_wraps(envs, capacity, stack):
    buffer, past = make_buffer(capacity, stack, len(envs)), []
    for rows in steps(envs, stack):
        add(buffer, rows)
        past += rows
        assert_holds(buffer, past, capacity)
        assert len(buffer._episodes) == len({row["episode"] for row in past[-capacity:]})


@given(ENVS, st.integers(3, 20), st.integers(1, 3), st.integers(1, 7), st.integers(3, 11))
def test_it_survives_being_saved_and_loaded_at_any_time(envs, capacity, stack, block, every):
    buffer, past = make_buffer(capacity, stack, len(envs)), []
    with tempfile.TemporaryDirectory() as folder, patch.object(replay_buffer, "_BLOCK_ROWS", block):
        for number, rows in enumerate(steps(envs, stack)):
            add(buffer, rows)
            past += rows
            if number % every == 0:
                save_checkpoint(Path(folder), number, buffer.state_dict())
                buffer = make_buffer(capacity, stack, len(envs))
                buffer.load_state_dict(load_checkpoint(Path(folder)))
            assert_holds(buffer, past, capacity)


def test_a_checkpoint_writes_only_what_is_new(tmp_path):
    buffer, written = make_buffer(100_000, 3), []
    for number, row in enumerate(transitions([(100, False)] * 22, 3), 1):
        add(buffer, [row])
        if number in (2100, 2200):
            save_checkpoint(tmp_path, number, buffer.state_dict())
            written.append(set(tmp_path.glob("block-*")))
    assert (len(written[0]), len(written[1] - written[0])) == (5, 1)
    assert max(file.stat().st_size for file in written[1]) < 30_000  # no view brings the ring along


def test_sampling_is_uniform():
    buffer, generator = make_buffer(10, 3), torch.Generator().manual_seed(0)
    for row in transitions([(9, False), (8, True)], 3):
        add(buffer, [row])
    far = distant(buffer, np.full(2000, 12), generator)
    for drawn, allowed in [
        (buffer.draw(2000, generator), range(7, 17)),
        (far, [9, 10, 14, 15, 16]),
    ]:
        values, counts = np.unique(drawn, return_counts=True)
        assert values.tolist() == list(allowed)
        assert stats.chisquare(counts).pvalue > 0.001
