"""Making PNG files out of plots and images."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from repscope.system.files import atomic


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches, in which a user's labels stay plain text."""
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        yield Figure((width, height), layout="constrained")


def figure_image(figure: Figure) -> Image.Image:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=120)
    return Image.open(stream).convert("RGB")


def one_above_another(images: Sequence[Image.Image]) -> Image.Image:
    size = max(each.width for each in images), sum(each.height for each in images)
    sheet, top = Image.new("RGB", size, "white"), 0
    for image in images:
        sheet.paste(image, (0, top))
        top += image.height
    return sheet


def png_bytes(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "PNG")
    return stream.getvalue()


def save_png(path: Path, image: Image.Image) -> Path:
    with atomic(path) as stream:
        stream.write(png_bytes(image))
    return path
