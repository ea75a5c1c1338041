import os
import subprocess
import sys

import pytest

WITHOUT_OPENGL = """
import sys
sys.modules["OpenGL"] = None
from repscope.cli.main import main
main(["preview", "distractors", "env.renderer=opengl", "--out", "sheet.png"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems come with OpenGL")
def test_without_opengl_the_message_names_the_package_and_the_ray_caster(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_OPENGL],
        cwd=tmp_path,
        env={name: value for name, value in os.environ.items() if name != "MUJOCO_GL"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "apt-get install libosmesa6" in done.stderr
    assert "env.renderer=raycast" in done.stderr
    assert not list(tmp_path.iterdir())
