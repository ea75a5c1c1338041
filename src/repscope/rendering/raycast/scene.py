"""What a model looks like, read once into the arrays that the compiled code draws from."""

from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image

from repscope.errors import UserError
from repscope.rendering.base import COLOURED_MATERIAL, moving_geoms
from repscope.rendering.raycast import records
from repscope.rendering.raycast.floor import TEXELS
from repscope.rendering.raycast.records import CAPSULE, CYLINDER, PLANE, SPHERE
from repscope.rendering.raycast.vectors import Array

_VISIBLE_GROUPS = 3  # MuJoCo shows groups 0 to 2
_UNSET_COLOUR = (0.5, 0.5, 0.5, 1)  # any other overrides the material's
_ENDLESS = 1e6


class Scene(NamedTuple):
    """A model's look. Drawing writes each state's poses into the first four."""

    camera: Array
    floor: Array
    shapes: Array
    """The first is the floor, or a stand-in for it."""
    lights: Array
    floor_sums: Array
    """The summed-area table of the floor's texture, laid twice each way."""
    skybox: Array
    """[6, side, side, 3]"""


def read_scene(model: mujoco.MjModel, size: int, camera: int) -> Scene:
    """Read the model, or refuse it if the ray caster would leave something out."""
    if model.nflex or model.nskin:
        raise _refusal("the model's flex or skin")
    shapes, floor = [np.zeros((), records.SHAPE)], np.zeros(1, records.FLOOR)
    floor_texture = None
    moving = moving_geoms(model)
    for source in range(model.ngeom + model.nsite):
        is_site = source >= model.ngeom
        element = model.site(source - model.ngeom) if is_site else model.geom(source)
        material = int(element.matid[0])
        inherits = material >= 0 and tuple(element.rgba) == _UNSET_COLOUR
        rgba = model.mat_rgba[material] if inherits else element.rgba
        if element.group[0] >= _VISIBLE_GROUPS or rgba[3] == 0:
            continue
        kind = int(element.type[0])
        if kind != PLANE and not SPHERE <= kind <= records.BOX:
            kind_name = mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower()
            noun = "site" if is_site else "geom"
            raise _refusal(f"{noun} {element.name or element.id} (of type {kind_name})")
        shape = _shape(model, kind, element.size, material)
        shape["source"], shape["colour"], shape["site"] = source, rgba[:3], is_site
        shape["moving"] = not is_site and moving[source]
        shape["painted"] = inherits and model.mat(material).name == COLOURED_MATERIAL
        texture = _material_texture(model, material)
        if kind == PLANE and not floor["present"][0]:
            shapes[0], floor_texture, floor = shape, texture, _floor(model, element.size, material)
            continue
        if texture is not None:
            shape["colour"] *= texture.mean(axis=(0, 1)) / 255
        shapes.append(shape)
    lens = _camera(model, size, camera)
    return Scene(
        camera=lens,
        floor=floor,
        shapes=np.array(shapes, records.SHAPE),
        lights=_lights(model),
        floor_sums=_summed_areas(floor_texture),
        skybox=_skybox(model, side=round(2 * lens["focal"][0])),
    )


def _refusal(what: str) -> UserError:
    return UserError(f"the ray caster cannot draw {what}. Use env.renderer=opengl.")


def _shape(model: mujoco.MjModel, kind: int, size: Array, material: int) -> Array:
    shape = np.zeros((), records.SHAPE)
    first, second, _ = size
    shape["kind"] = kind
    shape["size"] = {
        PLANE: (first or _ENDLESS, second or _ENDLESS, 0),
        SPHERE: (first, first, first),
        CAPSULE: (first, first, first + second),
        CYLINDER: (first, first, second),
    }.get(kind, size)
    shape["radius"] = (
        shape["size"][2] if kind in (SPHERE, CAPSULE) else np.linalg.norm(shape["size"])
    )
    shape["specular"], shape["shininess"] = 0.5, 64
    if material >= 0:
        shape["specular"] = model.mat_specular[material]
        shape["shininess"] = 128 * model.mat_shininess[material]
        shape["emission"] = model.mat_emission[material]
    return shape


def _floor(model: mujoco.MjModel, size: Array, material: int) -> Array:
    floor = np.zeros(1, records.FLOOR)
    floor["present"] = True
    if material >= 0:
        floor["reflectance"] = model.mat_reflectance[material]
        span = 1 if model.mat_texuniform[material] else np.where(size[:2] > 0, size[:2], 1)
        floor["repeats"] = model.mat_texrepeat[material] / (2 * span)
        floor["offsets"] = np.where(size[:2] > 0, floor["repeats"] * size[:2], 0.5)
    return floor


def _camera(model: mujoco.MjModel, size: int, index: int) -> Array:
    projection = (
        model.cam_projection if hasattr(model, "cam_projection") else model.cam_orthographic
    )
    if projection[index] or model.cam_sensorsize[index].any():
        raise _refusal(f"through camera {index}, which is orthographic or has a sensor size")
    camera = np.zeros(1, records.CAMERA)
    camera["source"] = model.ngeom + model.nsite + index
    camera["focal"] = size / 2 / np.tan(np.radians(model.cam_fovy[index]) / 2)
    camera["middle"] = (size - 1) / 2
    camera["near"] = model.vis.map.znear * model.stat.extent
    camera["far"] = model.vis.map.zfar * model.stat.extent
    return camera


def _lights(model: mujoco.MjModel) -> Array:
    lights = np.zeros(1 + model.nlight, records.LIGHT)
    lights["source"] = np.arange(-1, model.nlight)
    for part in ("ambient", "diffuse", "specular"):
        lights[part] = [getattr(model.vis.headlight, part), *getattr(model, f"light_{part}")]
    directional = model.light_type == int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
    lights["directional"] = [True, *directional]
    lights["shadows"][1:] = model.light_castshadow
    lights["attenuation"][1:] = model.light_attenuation
    lights["cutoff"][1:] = np.cos(np.radians(model.light_cutoff))
    lights["exponent"][1:] = model.light_exponent
    return lights[np.flatnonzero([model.vis.headlight.active, *model.light_active])]


def _texture(model: mujoco.MjModel, index: int) -> Array:
    """[height, width, 3]"""
    shape = model.tex_height[index], model.tex_width[index], model.tex_nchannel[index]
    texels = model.tex_data[model.tex_adr[index] :][: np.prod(shape)].reshape(shape)
    return np.array(np.broadcast_to(texels[..., :3], (*shape[:2], 3)), order="C")


def _material_texture(model: mujoco.MjModel, material: int) -> Array | None:
    role = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
    index = model.mat_texid[material, role] if material >= 0 else -1
    return _texture(model, index) if index >= 0 else None


def _summed_areas(texture: Array | None) -> Array:
    image = Image.new("RGB", (1, 1), "white") if texture is None else Image.fromarray(texture)
    texels = np.tile(np.asarray(image.resize((TEXELS, TEXELS), Image.Resampling.BOX)), (2, 2, 1))
    sums = texels.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)
    return np.pad(sums, ((1, 0), (1, 0), (0, 0)))


def _skybox(model: mujoco.MjModel, side: int) -> Array:
    """Its faces, shrunk to at most `side` texels, so that a star does not fill a pixel."""
    skyboxes = np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
    if not skyboxes.size:
        return np.zeros((6, 1, 1, 3), np.uint8)
    texels = _texture(model, int(skyboxes[0]))
    faces = texels.reshape(-1, texels.shape[1], texels.shape[1], 3)
    shape = (min(max(side, 1), texels.shape[1]),) * 2
    faces = np.array([Image.fromarray(face).resize(shape, Image.Resampling.BOX) for face in faces])
    return faces if len(faces) == 6 else faces.repeat(6, axis=0)
