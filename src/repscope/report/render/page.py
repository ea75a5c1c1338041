"""Putting the page together, and writing it with its files."""

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from repscope.errors import UserError
from repscope.report.data.comparison import Comparison
from repscope.report.data.digest import digest
from repscope.report.data.labels import as_text, has_math, rendered
from repscope.report.data.question import headline
from repscope.report.data.reading import compare
from repscope.report.render.exports import write_exports, write_tidy_table
from repscope.report.render.interactive import to_script_data
from repscope.report.render.pdf import formula_svg
from repscope.report.sections import about
from repscope.report.sections.cells import Table
from repscope.report.sections.chart import Chart
from repscope.report.sections.diagnostics import MOST_DRAWN
from repscope.report.sections.outline import sections
from repscope.report.sections.sentences import sentences
from repscope.store.manifest import REPORT
from repscope.system.files import check_writable, write_text
from repscope.system.machine import without_garbage_collection
from repscope.version import VERSION

_LEAST_WIDTH, _MOST_WIDTH = 3, 20


def write_report(
    *folders: str | Path,
    out: str | Path | None = None,
    headline: str | Sequence[str] | None = None,
    baseline: str | None = None,
    normalise: str | None = None,
    methods: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    math: bool = False,
    test: str | None = None,
    band: str | None = None,
    width: float = 5.5,
) -> Path:
    """Write one self-contained HTML page on the runs under some folders, and give its path.

    Its figures go as PDF, and they and its tables as CSV and LaTeX, into `NAME_files` beside it.

    Args:
        folders: Studies, runs, folders of runs, folders that `save_result` wrote in, or CSV files
            of the tidy table.
        out: The page. By default, `report.html` in the first folder.
        headline: The measures to lead with, such as `["critic/effective_rank", "test_score"]`. By
            default, the study's.
        baseline: The method that the others are compared with. By default, the study's.
        normalise: `"range"`, for each task's own scale, or `"baseline"`, for its mean.
        methods: Only these, in this order.
        labels: What to call some of the methods.
        math: Set what lies between two $ signs in a label as maths.
        test: `"welch"` or `"paired"`, in place of the study's own test between methods.
        band: What to draw about a mean: `"interval"`, `"standard-error"`, `"range"` or `"none"`.
            By default it is the interval, from five seeds on. Fewer seeds are drawn themselves.
        width: Of the figures and the LaTeX tables, in inches.

    Examples:
        >>> for seed, value in enumerate([480, 455, 500]):
        ...     repscope.save_result("runs", method="dqn", seed=seed, values={"test_return": value})
        >>> repscope.write_report("runs", labels={"dqn": "DQN"}).as_posix()
        'runs/report.html'
    """
    comparison = compare(
        folders,
        headline=headline,
        baseline=baseline,
        normalise=normalise,
        methods=methods,
        labels=labels or {},
        math=math,
        test=test,
        band=band,
    )
    return write_page(comparison, out, width)


@without_garbage_collection()
def write_page(comparison: Comparison, out: str | Path | None, width: float) -> Path:
    """`write_report`, for runs that are already read."""
    if not _LEAST_WIDTH <= width <= _MOST_WIDTH:
        raise UserError(
            f"--width is in inches, from {_LEAST_WIDTH} to {_MOST_WIDTH}, not {width:g}."
        )
    page = comparison.home / REPORT if out is None else Path(out)
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UserError(f"--out must name an .html file, not {page}.")
    files = page.with_name(f"{page.stem}_files")
    check_writable(page.parent)
    check_writable(files)

    measures = headline(comparison)
    every = sections(comparison, measures)
    parts = [part for section in every for part in section.parts]
    charts = {name: part for name, part in parts if isinstance(part, Chart) and part}
    html = _template().render(
        comparison=comparison,
        sentences=sentences(comparison, measures),
        provenance=about.provenance(comparison),
        sections=[s for s in every if s.anchor == "runs" or any(part for _, part in s.parts)],
        charts={name: to_script_data(chart) for name, chart in charts.items()},
        about=list(about.notes(comparison)),
        images={"use": about.saliency_images(comparison), "runs": about.sheets(comparison)},
        most_drawn=MOST_DRAWN,
        files=files.name,
        plotly=get_plotlyjs(),
        version=VERSION,
    )
    write_exports(files, parts, comparison.scale, width)
    write_tidy_table(files, digest(comparison.table, measures), comparison.scale)
    write_text(page, html)
    return page


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("repscope.report.render"),
        autoescape=True,
        finalize=_with_math,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["as_text"] = as_text
    environment.tests["table"] = lambda part: isinstance(part, Table)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _with_math(value: object) -> object:
    """A formula in a label becomes a picture."""
    if isinstance(value, Markup) or not (isinstance(value, str) and has_math(value)):
        return value
    return Markup(rendered(value, lambda words: str(escape(words)), _formula))


@cache
def _formula(formula: str) -> str:
    svg, height, depth = formula_svg(formula)
    image = '<img class="math" src="data:image/svg+xml;base64,{}" alt="{}" style="{}">'
    style = f"height: {height:.2f}em; vertical-align: {-depth:.2f}em"
    return str(Markup(image).format(base64.b64encode(svg).decode(), formula, style))
