"""Turn a video file or a folder of frames into small square images."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from repscope.envs.suites.distractors.video.folders import Footage
from repscope.envs.suites.distractors.video.truncation import is_cut_off
from repscope.errors import MissingExtraError, UserError

# FFmpeg goes by a file's contents, not its suffix, and would follow a playlist to other files.
_THIS_FILE_ONLY = {
    "format_whitelist": "asf,avi,flv,gif,matroska,mov,mpeg,mpegts,mpegvideo,ogg,yuv4mpegpipe",
    "protocol_whitelist": "none",
}

_decoded: dict[tuple[Footage, int, int], tuple[object, NDArray[np.uint8]]] = {}


def read_clip(footage: Footage, size: int, max_frames: int) -> NDArray[np.uint8]:
    """The clip's first frames, [time, 3, size, size]. It is decoded again only if it changes."""
    key, stamp = (footage, size, max_frames), footage.stamp()
    if key not in _decoded or _decoded[key][0] != stamp:
        if footage.is_video:
            images = _read_video(footage.path, size, max_frames)
        else:
            images = [_read_frame(file, size) for file in footage.files[:max_frames]]
        frames = np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2))
        frames.flags.writeable = False
        _decoded[key] = stamp, frames
    return _decoded[key][1]


def _read_video(path: Path, size: int, max_frames: int) -> list[NDArray[np.uint8]]:
    try:
        import av
    except ImportError as error:
        raise MissingExtraError("Reading videos", "control") from error

    def decode(container: av.container.InputContainer) -> Iterator[NDArray[np.uint8]]:
        for packet in container.demux(container.streams.video[0]):
            if packet.is_corrupt:
                raise _unreadable("video", path, "it is cut off or damaged")
            for frame in packet.decode():
                if frame.is_corrupt:
                    raise _unreadable("video", path, "a frame is damaged")
                image = Image.fromarray(frame.to_ndarray(format="rgb24"))
                yield np.rot90(_squash(image, size), round(frame.rotation / 90))

    # Before 19, which needs Python 3.12, PyAV refuses a title that is not UTF-8 unless told this.
    major = int(av.__version__.partition(".")[0])
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if major < 19 else {}
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=dict(_THIS_FILE_ONLY), **lenient) as container,
        ):
            if is_cut_off(file, container.format.name):
                raise _unreadable("video", path, "it is cut off")
            images = list(islice(decode(container), max_frames)) if container.streams.video else []
    except PermissionError as error:
        raise _unreadable("video", path, "permission is denied") from error
    except (av.FFmpegError, OSError) as error:
        raise _unreadable("video", path, "it is damaged or in an unknown format") from error
    if not images:
        raise _unreadable("video", path, "it holds no images")
    return images


def _read_frame(path: Path, size: int) -> NDArray[np.uint8]:
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
    except PermissionError as error:
        raise _unreadable("frame", path, "permission is denied") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise _unreadable("frame", path, "it is damaged or in an unknown format") from error
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scaling
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return _squash(image.convert("RGB"), size)


def _squash(image: Image.Image, size: int) -> NDArray[np.uint8]:
    """The whole image as a square, [size, size, 3], as in the code of Garcin et al. (2025)."""
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, reducing_gap=3))


def _unreadable(kind: str, path: Path, reason: str) -> UserError:
    return UserError(f"cannot read the {kind} {path}: {reason}. Replace it or remove it.")
