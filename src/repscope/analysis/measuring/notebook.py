"""Results that a notebook shows as a table or as images. They are still dictionaries."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from repscope.analysis.measuring.lags import lag_image
from repscope.system.pictures import png_bytes

T = TypeVar("T", bound=Mapping[str, Any])


def html_table(rows: Mapping[str, Mapping[str, object]], note: str = "") -> str:
    """Names and cells stay text. `note` is the project's own."""
    import pandas as pd  # slow to import

    table = pd.DataFrame.from_dict(dict(rows), orient="index").fillna("")
    return table.to_html() + (f"<p><small>{note}</small></p>" if note else "")


class _Measurement(dict[str, Any]):
    def _repr_html_(self) -> str:
        rows = {
            name: {metric: _cell(entry) for metric, entry in entries.items()}
            for name, entries in self["encoders"].items()
        }
        note = (
            "Information is in nats. Each cell has the probe's figure, its 95% interval in "
            "brackets, and the nearest-neighbour estimate in parentheses."
        )
        if not self.get("lags"):
            return html_table(rows, note)
        return html_table(rows, note) + _image_tag(png_bytes(lag_image(self["lags"])), "Lags")


class _Images(dict[str, Any]):
    files: list[Path]

    def _repr_html_(self) -> str:
        return "".join(_image_tag(file.read_bytes(), "Saliency") for file in self.files)


def _image_tag(png: bytes, description: str) -> str:
    return f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}" alt="{description}">'


def as_table(measurement: T) -> T:
    return cast(T, _Measurement(measurement))


def as_images(result: T, files: Iterable[Path]) -> T:
    shown = _Images(result)
    shown.files = list(files)
    return cast(T, shown)


def _cell(entry: Mapping[str, Any]) -> str:
    neighbours = f"({entry['neighbours']['nats']:z.2f})"
    probe = entry.get("probe")
    if not probe:
        return neighbours
    return f"{probe['nats']:z.2f} [{probe['low']:z.2f}, {probe['high']:z.2f}] {neighbours}"
