"""The study file."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal
from unicodedata import normalize

from pydantic import Field, ValidationError

from repscope.components.dotted import Keys
from repscope.components.settings import Listed, Settings, Whole, explain
from repscope.config.keys import read_toml
from repscope.config.presets import PRESETS
from repscope.errors import UserError, unknown
from repscope.report.data.labels import check_labels
from repscope.report.sections.published import PUBLISHED
from repscope.store.manifest import folder_name

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("builtin/*.toml"))}


class Study(Settings):
    """The contents of a study file."""

    preset: str
    """The kind of environment, as for a single run."""
    description: str = ""
    """The question that the study asks. It is the report's title."""
    tasks: Annotated[list[str], Field(min_length=1)] | None = None
    """The tasks to run each method on. By default, the preset's own task."""
    seeds: Annotated[list[Whole], Field(min_length=1)] = [0, 1, 2, 3, 4]  # noqa: RUF012
    """The seeds to run each method with."""
    baseline: str | None = None
    """The method that the others are compared with. By default, the first."""
    normalise: Literal["range", "baseline"] | None = None
    """How returns are put on one scale across tasks."""
    published: str | None = None
    """A built-in study, whose published numbers are to stand beside the measured ones."""
    test: Literal["welch", "paired"] = "welch"
    """The report's t-test between methods. Choose it before seeing the results."""
    headline: Listed = "returns"
    """The measures that the report leads with, such as `["critic/effective_rank", "test_score"]`.
    `returns` stands for the test score and its gap, and `encoders` for the four metrics."""
    band: Literal["interval", "standard-error", "range", "none"] | None = None
    """What figures draw around a mean. By default it is the 95% interval, given five seeds or
    more."""
    labels: dict[str, str] = {}  # noqa: RUF012
    """Other names for some of the methods, for the report."""
    math: bool = False
    """Typeset the text between two $ signs in a label as maths."""
    settings: Keys = {}  # noqa: RUF012 (pydantic copies defaults)
    """Keys for all the methods. A method that has no use for one of them ignores it."""
    sweep: Keys = {}  # noqa: RUF012
    """Lists of values by key. Each method is run with every combination of them."""
    tune_on: Literal["train", "test"] = "train"
    """The split whose score `--best-of` chooses by. Only train is accepted."""
    methods: Annotated[dict[str, Keys], Field(min_length=1)]
    """Each method's own keys, in a table called `[methods.NAME]`."""


def read_study(source: str | Path) -> tuple[Path, Study]:
    """A built-in study or a TOML file, with its path. A preset is a study of one method."""
    if isinstance(source, str) and source in PRESETS and not Path(source).is_file():
        return Path(source), Study(preset=source, methods={"agent": {}})
    path = BUILT_IN.get(source) if isinstance(source, str) else None
    path = path or Path(source)
    if not (path.exists() or path.suffix or len(path.parts) > 1):
        raise unknown("study", str(source), BUILT_IN)
    table = read_toml(path)
    try:
        for key in table:
            if key not in Study.model_fields:
                error = unknown("key", key, Study.model_fields)
                raise UserError(f"{error} A run's keys go under [settings].")
        study = Study(**table)
        if study.baseline is not None and study.baseline not in study.methods:
            raise unknown("baseline method", study.baseline, study.methods)
        for method in study.labels.keys() - study.methods.keys():
            raise unknown("labelled method", method, study.methods)
        check_labels(study.labels, math=study.math)
        if study.published not in (None, *PUBLISHED):
            raise unknown("published study", str(study.published), PUBLISHED)
        check_distinct("methods", [folder_name(method) for method in study.methods])
    except ValidationError as invalid:
        raise UserError(f"{path}: {explain(invalid)}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return path, study


def check_distinct(kind: str, names: Iterable[object]) -> None:
    """Refuse names that would share a folder, on a system that ignores case."""
    for name, count in Counter(normalize("NFC", str(each)).casefold() for each in names).items():
        if count > 1:
            raise UserError(f"the {kind} name {name} twice. Upper and lower case count as one.")
