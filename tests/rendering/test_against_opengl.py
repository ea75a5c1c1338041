"""MuJoCo's own renderer is the ray caster's oracle."""

import numpy as np
import pytest

from benchmarks.renderer_errors import MODELS, errors, posed_model
from tests.rendering.scenes import FLOOR, SUN, body, scene

CHECKER = """
<texture name="grid" type="2d" builtin="checker" rgb1="0 0 0" rgb2="1 1 1"
         width="256" height="256"/>
<material name="grid" texture="grid" texrepeat="{repeat}" texuniform="{uniform}"/>"""


@pytest.mark.parametrize("name", MODELS)
def test_each_model_looks_the_same_in_random_poses(draw, name):
    model, datas = posed_model(name, 4)
    found = errors(draw("raycast", model, datas), draw("opengl", model, datas))
    assert found.overlap >= 0.9
    assert max(found.image, found.body) <= 12


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("sphere", ".4"),
        ("capsule", ".2 .3"),
        ("cylinder", ".3 .3"),
        ("ellipsoid", ".5 .2 .3"),
        ("box", ".4 .2 .3"),
    ],
)
def test_each_primitive_has_the_same_outline_shading_and_shadow(draw, kind, size):
    model = scene(FLOOR + SUN + body(f'<geom type="{kind}" size="{size}" rgba=".9 .4 .1 1"/>'))
    ours, theirs = draw("raycast", model), draw("opengl", model)
    found = errors(ours, theirs)
    assert found.overlap >= 0.97
    assert found.body <= 6
    model.light_castshadow[:] = False
    shadow, expected = (
        (draw(renderer, model).pixels.astype(int) - shaded.pixels).min(axis=1) > 50
        for renderer, shaded in [("raycast", ours), ("opengl", theirs)]
    )
    assert expected.sum() > 100
    assert (shadow & expected).sum() / (shadow | expected).sum() >= 0.8


def test_a_second_plane_and_visible_sites_are_drawn_but_are_not_body(draw):
    wall = '<geom type="plane" size=".5 .3 1" pos="0 .8 .5" zaxis="0 -1 0" rgba="0 0 1 1"/>'
    parts = """<geom size=".1"/><site size=".15" pos=".5 0 0" rgba="1 0 0 1"/>
               <site size=".15" pos="-.5 0 0" rgba="0 1 0 1" group="4"/>"""
    model = scene(FLOOR + SUN + wall + body(parts))
    ours, theirs = draw("raycast", model), draw("opengl", model)
    for channel, shown in enumerate([True, False, True]):
        found, expected = (
            each.pixels[:, channel] > 2.0 * np.delete(each.pixels, channel, 1).max(axis=1) + 20
            for each in (ours, theirs)
        )
        assert found.any() == shown
        assert (found != expected).sum() <= 0.2 * expected.sum()
    bare = draw("raycast", scene(FLOOR + body('<geom size=".1"/>')))
    np.testing.assert_array_equal(ours.body, bare.body)


@pytest.mark.parametrize(
    ("size", "repeat", "uniform"),
    [("0 0", "2 2", "true"), ("1.3 .9", "1 1", "true"), ("1.3 .9", "2 3", "false")],
)
def test_the_floors_squares_are_in_the_same_places(draw, size, repeat, uniform):
    model = scene(
        f'<geom type="plane" size="{size} 1" material="grid"/>' + SUN + body('<geom size=".1"/>'),
        CHECKER.format(repeat=repeat, uniform=uniform),
    )
    assert errors(draw("raycast", model), draw("opengl", model)).image <= 12


def test_each_image_takes_its_own_colour_in_both(draw):
    model, datas = posed_model("walker A", 2)
    colours = np.array([[0, 0, 1], [1, 0.5, 0]])
    ours, theirs = (draw(kind, model, datas, colours=colours) for kind in ("raycast", "opengl"))
    assert errors(ours, theirs).body <= 12
    assert errors(ours, draw("raycast", model, datas)).body > 30
