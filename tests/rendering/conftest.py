import os
from contextlib import closing

import mujoco
import pytest

from repscope import UserError
from repscope.rendering.choice import make_renderer


@pytest.fixture
def draw():
    """Draw with a new renderer. Without OpenGL, a test that needs it is skipped, except in CI."""

    def run(kind, model, datas=None, size=84, colours=None):
        if datas is None:
            datas = [mujoco.MjData(model)]
            mujoco.mj_forward(model, datas[0])
        try:
            renderer = make_renderer(kind, model, size)
        except UserError as error:
            if "found no OpenGL" in str(error) and not os.environ.get("CI"):
                pytest.skip("needs OpenGL")
            raise
        with closing(renderer):
            return renderer.render(datas, colours)

    return run
