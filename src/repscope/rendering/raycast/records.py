"""The layout of what the compiled code reads: shapes, lights, the floor and the camera."""

from typing import Any

import numpy as np

PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX = 0, 2, 3, 4, 5, 6
"""MuJoCo's numbers for the kinds of geom that can be drawn."""

_VECTOR = (np.float64, 3)
_FRAME: list[tuple[str, Any]] = [
    ("source", np.int64),  # its row among the positions and rotations of a state
    ("position", _VECTOR),
    ("x_axis", _VECTOR),
    ("y_axis", _VECTOR),
    ("z_axis", _VECTOR),
]

SHAPE = np.dtype(
    [
        *_FRAME,
        ("kind", np.int64),
        ("size", _VECTOR),  # half the sides of the box around it
        ("radius", np.float64),  # of the sphere around it
        ("colour", _VECTOR),
        ("specular", np.float64),
        ("shininess", np.float64),  # the highlight's exponent
        ("emission", np.float64),
        ("painted", np.bool_),  # takes each image's own colour
        ("moving", np.bool_),
        ("site", np.bool_),
        # In its own frame: the camera's position, and a pixel's ray as a function of (x, y, 1).
        ("eye", _VECTOR),
        ("rays", (np.float64, (3, 3))),
    ],
    align=True,
)

LIGHT = np.dtype(
    [
        ("source", np.int64),  # −1 for the headlight
        ("position", _VECTOR),
        ("direction", _VECTOR),
        ("ambient", _VECTOR),
        ("diffuse", _VECTOR),
        ("specular", _VECTOR),
        ("attenuation", _VECTOR),
        ("cutoff", np.float64),  # the cosine of a spot's half angle
        ("exponent", np.float64),
        ("directional", np.bool_),
        ("shadows", np.bool_),
    ],
    align=True,
)

CAMERA = np.dtype(
    [
        *_FRAME,
        ("focal", np.float64),  # in pixels
        ("middle", np.float64),  # the image's, where pixels' centres are whole numbers
        ("near", np.float64),
        ("far", np.float64),
    ],
    align=True,
)

FLOOR = np.dtype(
    [
        ("present", np.bool_),
        ("reflectance", np.float64),
        ("repeats", (np.float64, 2)),  # of the texture, in a metre
        ("offsets", (np.float64, 2)),  # the texture's u and v at the floor's centre
        # Each of the rest is a linear function of a pixel: its dot product with (x, y, 1).
        ("nearness", _VECTOR),  # 1 / depth
        ("along_u", _VECTOR),  # the texture's u / depth
        ("along_v", _VECTOR),
        ("edges", (np.float64, (5, 3))),  # pixels inside each side, and the far limit
    ],
    align=True,
)
