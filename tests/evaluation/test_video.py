import numpy as np

import repscope
from repscope.evaluation import video


def test_a_frame_has_the_action_taken_on_it_and_that_actions_reward(smoke_run):
    run = repscope.load_run(smoke_run)
    with run.make_env() as played, run.make_env() as again:
        frames = video._play(played, run._loaded[0], 0)
        observation = again.reset()
        for frame, captions in frames[:10]:
            actions, rewards, values = np.array([each.split()[1::2] for each in captions], float).T
            step = again.step(actions.astype(int))
            assert np.array_equal(frame, observation)
            assert np.array_equal(rewards, step.reward)
            assert np.ptp(values) > 0
            observation = step.observation
