import os
import subprocess
import sys
from ctypes.util import find_library

import pytest

from tests.folders import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="others come with OpenGL")

WITHOUT_OPENGL = """
import sys
sys.modules["OpenGL"] = None
from repscope.cli.main import main
main(["preview", "distractors", "env.renderer=opengl", "--out", "sheet.png"])
"""
DRAW = f"""
import sys
sys.path.append({str(ROOT)!r})
from repscope.rendering.choice import make_renderer
from benchmarks.renderer_errors import posed_model
model, datas = posed_model("ant", 1)
renderer = make_renderer("opengl", model, 32)
assert renderer.render(datas).body.any()
print(renderer.name)
"""


def run(code, folder, **variables):
    env = {k: v for k, v in os.environ.items() if k not in ("MUJOCO_GL", "PYOPENGL_PLATFORM")}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=env | variables, capture_output=True, text=True)


def test_without_opengl_the_message_names_the_package_and_the_ray_caster(tmp_path):
    done = run(WITHOUT_OPENGL, tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "apt-get install libosmesa6" in done.stderr
    assert "env.renderer=raycast" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not (find_library("OSMesa") or os.environ.get("CI")), reason="needs OSMesa")
def test_where_egl_has_no_driver_osmesa_draws(tmp_path):
    done = run(DRAW, tmp_path, __EGL_VENDOR_LIBRARY_FILENAMES=str(tmp_path / "none.json"))
    assert (done.returncode, done.stderr) == (0, "")
    assert "osmesa" in done.stdout
    assert not list(tmp_path.iterdir())
