"""From format 1, which repscope 0.1.0 and 0.2.0 wrote, to format 2."""

from pathlib import Path

from repscope.store.migrations.to_format_2 import checkpoints, keys, results, studies
from repscope.store.migrations.to_format_2.keys import corrections, earlier_keys
from repscope.system.files import Json

__all__ = ["corrections", "earlier_keys", "upgrade"]


def upgrade(kind: str, contents: Json, file: Path) -> Json:
    """The contents of one kind of file, as format 2 has them."""
    if kind == "study":
        return studies.manifest(contents, file.parent)
    upgrades = {
        "record": _record,
        "log row": _log_row,
        "config": keys.config,
        "checkpoint": checkpoints.checkpoint,
        "evaluation": results.evaluation,
        "information": results.information,
        "saliency": results.stamp,
        "intervention": results.intervention,
        "comparison": results.measurement,
    }
    return upgrades[kind](contents)


def _record(record: Json) -> Json:
    return {"modified": []} | record


def _log_row(row: Json) -> Json:
    """Measurement in training was by neighbours alone. A row that names them is of format 2."""
    if any(name.endswith("_neighbours") for name in row):
        return row
    return {
        f"{name}_neighbours" if name.startswith("information/") else name: value
        for name, value in row.items()
    }
