"""The scene in which a locomotion task is drawn, whichever engine moves it."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation


class View(NamedTuple):
    """A camera, placed from the point on the floor under the body's root."""

    eye: tuple[float, float, float]
    looks_at: tuple[float, float, float]
    field_of_view: float


VIEWS = {
    "halfcheetah": View((0, -2.1, 0.8), (0, 0, 0.6), 55),
    "walker2d": View((0, -2.3, 1.1), (0, 0, 0.95), 55),
    "ant": View((1.6, -1.6, 3.5), (0, 0, 0.5), 45),
    "humanoid": View((1.7, -1.7, 1.5), (0, 0, 1.1), 50),
}
_FILES = {
    "halfcheetah": "half_cheetah",
    "walker2d": "walker2d",
    "ant": "ant",
    "humanoid": "humanoid",
}
_ROOT = 1  # the first body after the world
_SET = """
<mujoco>
  <statistic extent="4" center="0 0 1"/>
  <visual>
    <headlight ambient=".4 .4 .4" diffuse=".4 .4 .4" specular="0 0 0"/>
    <map haze="0" znear=".05" shadowclip="1"/>
    <rgba haze=".25 .38 .5 1"/>
    <quality shadowsize="2048"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".4 .6 .8" rgb2=".1 .15 .2"
             width="64" height="64"/>
    <texture name="grid" type="2d" builtin="checker" rgb1=".15 .2 .3" rgb2=".4 .5 .6"
             width="64" height="64"/>
    <material name="grid" texture="grid" texrepeat="2 2" texuniform="true" specular="0"/>
  </asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" material="grid" rgba=".5 .5 .5 1" density="0"/>
    <body name="follower" mocap="true">
      <camera name="follower" pos="{eye}" xyaxes="{axes}" fovy="{field_of_view}"/>
      <light directional="true" pos="0 0 4" dir=".2 .3 -1" diffuse=".6 .6 .6" specular=".1 .1 .1"/>
    </body>
  </worldbody>
</mujoco>
"""


def model_file(task: str, physics: str) -> Path:
    """The XML that Gymnasium, or Brax, simulates."""
    spec = find_spec("brax" if physics == "brax" else "gymnasium")
    assert spec
    assert spec.origin
    if physics == "brax":
        return Path(spec.origin).parent / f"envs/assets/{_FILES[task]}.xml"
    name = "walker2d_v5" if task == "walker2d" else _FILES[task]
    return Path(spec.origin).parent / f"envs/mujoco/assets/{name}.xml"


def stage_model(task: str, physics: str = "mujoco") -> mujoco.MjModel:
    """The task's body on an endless grid, with a light and camera 0 that follow it.

    The model only draws. It has the joints of the one that is simulated, and nothing else of it.
    """
    root = ElementTree.parse(model_file(task, physics)).getroot()
    for section in list(root):
        if section.tag not in ("compiler", "default", "size", "worldbody"):
            root.remove(section)
    for parent in root.iter():
        parent.attrib.pop("material", None)
        parent.attrib.pop("settotalmass", None)
        for child in list(parent):
            if child.tag in ("camera", "light") or child.get("type") == "plane":
                parent.remove(child)
            elif child.tag == "geom":
                child.set("rgba", "0.8 0.6 0.4 1")

    view = VIEWS[task]
    forward = np.subtract(view.looks_at, view.eye)
    right = np.cross(forward, (0, 0, 1))
    eye, axes = (
        " ".join(map(str, each)) for each in (view.eye, (*right, *np.cross(right, forward)))
    )
    root.extend(
        ElementTree.fromstring(_SET.format(eye=eye, axes=axes, field_of_view=view.field_of_view))
    )
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))


def pose(model: mujoco.MjModel, data: mujoco.MjData, positions: NDArray[np.float64]) -> None:
    """Put a stage's body at these joint positions, and its camera over it, ready to draw."""
    data.qpos[:] = positions
    mujoco.mj_kinematics(model, data)
    data.mocap_pos[0, :2] = data.xpos[_ROOT, :2]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_camlight(model, data)


def place_links(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    positions: NDArray[np.float64],
    quaternions: NDArray[np.float64],
) -> None:
    """Move a posed stage's geoms with their links, which are the bodies that have joints."""
    links = np.flatnonzero(model.body_jntnum)
    owners = model.body_weldid[model.geom_bodyid]
    geoms = np.flatnonzero(np.isin(owners, links))
    owners, link = owners[geoms], np.searchsorted(links, owners[geoms])
    wanted = Rotation.from_quat(np.roll(quaternions, -1, axis=1)).as_matrix()[link]
    turn = wanted @ data.xmat[owners].reshape(-1, 3, 3).mT
    offsets = data.geom_xpos[geoms] - data.xpos[owners]
    data.geom_xpos[geoms] = positions[link] + np.einsum("gij,gj->gi", turn, offsets)
    data.geom_xmat[geoms] = (turn @ data.geom_xmat[geoms].reshape(-1, 3, 3)).reshape(-1, 9)
