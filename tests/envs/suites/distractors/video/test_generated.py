from itertools import combinations

import numpy as np
import pytest

from repscope.envs.suites.distractors.video.clips import describe_source, load_clips
from repscope.envs.suites.distractors.video.generated import generate_clip


def load(split, train_clips=2, size=16):
    return load_clips(None, split, size=size, train_clips=train_clips, test_clips=6, max_frames=10)


def test_the_test_clips_follow_the_training_clips():
    assert load("train").names == ["generated-0", "generated-1"]
    assert load("test").names == [f"generated-{index}" for index in range(2, 8)]
    assert describe_source(None, train_clips=2, test_clips=6) == "generated"


def test_a_clip_depends_only_on_its_number_and_size():
    first = load("test").frames[0]
    generate_clip.cache_clear()
    again = load("train", train_clips=3).frames[2]
    assert again is not first
    np.testing.assert_array_equal(again, first)


@pytest.mark.parametrize("size", [1, 17, 84])
def test_a_clip_is_whole_contiguous_and_read_only_at_any_size(size):
    clip = load("train", size=size).frames[0]
    assert (clip.shape, clip.dtype) == ((100, 3, size, size), np.uint8)
    assert clip.flags.c_contiguous
    assert not clip.flags.writeable


@pytest.mark.parametrize("index", range(8))
def test_a_clip_is_textured_moves_smoothly_and_loops_without_a_jump(index):
    clip = generate_clip(index, 64).astype(np.int16)
    change = np.abs(np.roll(clip, -1, axis=0) - clip).mean(axis=(1, 2, 3))
    assert clip.std(axis=(2, 3)).mean(axis=1).min() > 25
    assert change.min() > 3
    assert change.mean() < 0.75 * np.abs(np.roll(clip, 37, axis=0) - clip).mean()
    assert change[-1] < 1.1 * change[:-1].max()


def test_clips_differ_in_their_images_and_their_palettes():
    for first, second in combinations([generate_clip(index, 64) for index in range(8)], 2):
        assert np.abs(first.astype(np.int16) - second).mean() > 40
        assert np.abs(first.mean(axis=(0, 2, 3)) - second.mean(axis=(0, 2, 3))).max() > 5
