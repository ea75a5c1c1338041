from math import inf

import numpy as np

from repscope.envs.actions import Box


def test_an_end_with_no_bound_lies_past_the_other():
    box = Box((-inf, 0, 2, -inf, -3), (inf, inf, inf, -1, 5))
    assert box.finite_ends.tolist() == [[-1, 0, 2, -2, -3], [1, 1, 3, -1, 5]]
    actions = box.random(100, np.random.default_rng(0))
    assert np.array_equal(box.executed(actions, 100), actions)
    assert actions.std(axis=0).min() > 0.2
