import subprocess
import sys
from contextlib import closing

import mujoco
import numpy as np
import pytest
import torch

from benchmarks.renderer_errors import posed_model
from repscope import UserError
from repscope.rendering.choice import make_renderer
from tests.rendering.scenes import FLOOR, SUN, body, scene

LEVEL = 'pos="0 -4 0" xyaxes="1 0 0 0 0 1"'
GLOWING = '<material name="glow" emission="1"/>'


@pytest.mark.parametrize("name", ["finger B", "humanoid"])
def test_an_image_does_not_depend_on_its_batch_the_threads_or_earlier_ones(draw, name, monkeypatch):
    model, datas = posed_model(name, 7)
    colours = np.random.default_rng(0).random((7, 3))
    alone = [draw("raycast", model, [datas[m]], colours=colours[[m]]) for m in range(7)]
    expected = tuple(map(np.concatenate, zip(*alone, strict=True)))
    with closing(make_renderer("raycast", model, 84)) as renderer:
        for threads in (1, 3, 16):
            monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
            renderer.render(datas[::-1])
            np.testing.assert_equal(tuple(renderer.render(datas, colours)), expected)


def test_a_colour_paints_only_the_material_self(draw):
    parts = '<geom size=".3" pos="-.6 0 0" material="self"/><geom size=".3" pos=".6 0 0"/>'
    model = scene(f"<body><joint/>{parts}</body>", '<material name="self"/>', LEVEL)
    stock, green = draw("raycast", model), draw("raycast", model, colours=np.array([[0, 1, 0]]))
    np.testing.assert_array_equal(green.pixels[..., 42:], stock.pixels[..., 42:])
    np.testing.assert_array_equal(green.body, stock.body)
    red, lit, blue = green.pixels[0, :, :, :42][:, green.body[0, :, :42]].mean(axis=1)
    assert lit > 3 * max(red, blue, 15)


@pytest.mark.parametrize("ends", ["0 0 -1 0 0 1", "-1 0 0 1 0 0", "-.7 0 -.7 .7 0 .7"])
def test_a_pole_thinner_than_a_pixel_does_not_flicker_as_it_slides(draw, ends):
    pole = f'<geom type="capsule" fromto="{ends}" size=".015" material="glow"/>'
    model = scene(f'<body><joint type="slide" axis="2 0 -1"/>{pole}</body>', GLOWING, LEVEL)
    datas = [mujoco.MjData(model) for _ in range(50)]
    for data, position in zip(datas, np.linspace(0, 0.2, 50), strict=True):
        data.qpos[0] = position
        mujoco.mj_forward(model, data)
    lit_area = draw("raycast", model, datas).pixels[:, 0].sum(axis=(1, 2)) / 255
    pixels_a_metre = 42 / np.tan(np.radians(22.5)) / 4
    np.testing.assert_allclose(lit_area, 2 * 0.03 * pixels_a_metre**2, rtol=0.2)


def test_the_mask_is_where_mujocos_own_rays_meet_the_body_with_over_64_geoms(draw):
    generator = np.random.default_rng(0)
    geoms = "".join(
        '<geom type="{}" size="{} {} {}" pos="{} {} {}" euler="{} {} {}"/>'.format(
            kind,
            *generator.uniform(0.03, 0.12, 3),
            *generator.uniform(-0.8, 0.8, 3),
            *generator.uniform(0, 180, 3),
        )
        for kind in ["sphere", "capsule", "cylinder", "ellipsoid", "box"] * 20
    )
    model = scene(FLOOR + SUN + '<geom size=".2" pos="0 -1 1"/>' + body(geoms))
    data, met, expected = mujoco.MjData(model), np.zeros(1, np.int32), np.zeros((48, 48), bool)
    mujoco.mj_forward(model, data)
    for row, column in np.ndindex(48, 48):
        local = [column - 23.5, 23.5 - row, -24 / np.tan(np.radians(22.5))]
        direction = data.cam_xmat[0].reshape(3, 3) @ local
        mujoco.mj_ray(model, data, data.cam_xpos[0], direction, None, True, -1, met)
        expected[row, column] = met[0] >= 2
    assert 0.1 < expected.mean() < 0.9
    np.testing.assert_array_equal(draw("raycast", model, size=48).body[0], expected)


def test_a_distant_floor_fades_to_its_mean_colour(draw):
    model = scene(
        '<geom type="plane" size="0 0 1" material="grid"/>',
        """<texture name="grid" type="2d" builtin="checker" rgb1="0 0 0" rgb2="1 1 1"
                    width="64" height="64"/>
           <material name="grid" texture="grid" texrepeat="4 4" texuniform="true" emission="1"/>""",
        'pos=".1 0 1" xyaxes="1 .2 0 0 0 1"',
    )
    image = draw("raycast", model).pixels[0, 0]
    np.testing.assert_allclose(image[45:50], 127.5, atol=8)
    assert np.ptp(image[-1]) > 200


def test_a_mesh_is_refused_with_a_pointer_to_opengl_which_draws_it(draw):
    model = scene(
        body('<geom name="rock" type="mesh" mesh="tetrahedron"/>'),
        '<mesh name="tetrahedron" vertex="0 0 0 .5 0 0 0 .5 0 0 0 .5"/>',
    )
    with pytest.raises(UserError, match=r"geom rock \(of type mesh\)\. Use env\.renderer=opengl"):
        draw("raycast", model)
    assert draw("opengl", model).body.sum() > 50


SECOND_START = """
import repscope
from repscope.rendering.raycast.image import draw_batch
repscope.make_env("correlated", num_envs=1).close()
print(len(draw_batch.stats.cache_hits), len(draw_batch.stats.cache_misses))
"""


def test_a_second_process_loads_the_compiled_code(draw):
    draw("raycast", scene(FLOOR))
    done = subprocess.run([sys.executable, "-c", SECOND_START], capture_output=True, text=True)
    assert done.stdout.split() == ["1", "0"], done.stderr
