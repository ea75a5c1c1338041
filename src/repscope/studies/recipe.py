"""What a study's folder keeps of how it was asked for: its file, options and the user's code."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from repscope.config import code
from repscope.dotted import Keys
from repscope.errors import UserError
from repscope.files import atomic, read_json, write_json
from repscope.settings import explain

FOLDER = ".source"
"""It begins with a dot, as no method's folder does."""
STUDY_FILE = f"{FOLDER}/study.toml"
_OPTIONS = f"{FOLDER}/options.json"


class Best(BaseModel):
    """What `--best-of` chose, and how, in words."""

    points: list[str]
    how: str


class Recipe(BaseModel):
    """With the study file and the manifest, all that decides a study's runs."""

    source: str
    """The whole path of the study file, or the name of a built-in study or a preset."""
    scale: str
    overrides: Keys
    sweep: Keys
    best: Best | None
    pins: dict[str, str]
    """Of the code that the file and the sweep name."""
    origins: dict[str, str]
    """Where the code that the overrides name came from, by key."""

    @property
    def references(self) -> list[str]:
        return [*self.pins.values(), *code.references(self.overrides).values()]


def keep_recipe(study: Path, recipe: Recipe, file: bytes | None) -> None:
    """The options go last, as they say that the rest is there."""
    for reference in recipe.references:
        code.keep_copy(reference, study / FOLDER)
    if file is None:
        (study / STUDY_FILE).unlink(missing_ok=True)
    else:
        with atomic(study / STUDY_FILE) as stream:
            stream.write(file)
    write_json(study / _OPTIONS, recipe.model_dump())


def read_recipe(study: Path) -> Recipe | None:
    """None for a folder that repscope 0.1.0 wrote, or that is no study's."""
    if not (path := study / _OPTIONS).is_file():
        return None
    try:
        return Recipe(**read_json(path))
    except ValidationError as invalid:
        raise UserError(f"{path} is damaged: {explain(invalid)}") from None
