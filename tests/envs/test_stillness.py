import itertools

import numpy as np
import pytest

import repscope
from tests.envs.scripted import NOISE, prepare


class Dying:
    """Frames that vary for a while, and are then all one."""

    def __init__(self, last):
        self.shown, self.last = itertools.count(), last

    def __len__(self):
        return 8

    def __getitem__(self, time):
        return NOISE[time] if next(self.shown) < 300 else self.last


def train(out, frames, *more):
    keys = {"env": prepare(frames=frames), "agent.encoder": "small", "steps": 1024}
    return repscope.train("gymnasium", keys, *more, out=out, scale="smoke")


@pytest.mark.parametrize("last", [0 * NOISE[0], NOISE[0]], ids=["black", "frozen"])
def test_a_run_stops_when_its_observations_do_unless_told_not_to(last, tmp_path):
    with pytest.raises(repscope.UserError, match="no observation of Scripted-v0 has changed"):
        train(tmp_path, Dying(last))
    assert train(tmp_path, Dying(last), "runtime.stop_if_constant=false").step == 1024


@pytest.mark.parametrize("frames", [NOISE[:1], np.r_[NOISE[:1], 0 * NOISE]], ids=["bandit", "cue"])
def test_an_environment_that_is_still_by_design_trains(frames, tmp_path):
    assert train(tmp_path, frames).step == 1024
