"""Putting the page together, and writing it with its files."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from repscope.analysis.measuring.measurer import QUANTITIES
from repscope.analysis.statistics.intervals import mean
from repscope.config.presets import find_preset
from repscope.envs.contact_sheet import contact_sheet
from repscope.errors import UserError
from repscope.report.data.comparison import NEIGHBOURS, Comparison
from repscope.report.data.labels import as_text, has_math, rendered
from repscope.report.data.reading import compare
from repscope.report.render.exports import rows_to_csv, to_csv
from repscope.report.render.images import draw_all, formula_svg
from repscope.report.render.latex import figure_latex, table_latex
from repscope.report.sections import correlation_shift_tables, diagnostics, probe_tables, tables
from repscope.report.sections.caveats import caveats
from repscope.report.sections.cells import Table
from repscope.report.sections.correlation_shift_figures import CORRELATION_SHIFT_FIGURES
from repscope.report.sections.findings import findings
from repscope.report.sections.glossary import MEANINGS, describe_test
from repscope.report.sections.metric_figures import METRIC_FIGURES
from repscope.report.sections.plasticity_figures import PLASTICITY_FIGURES
from repscope.report.sections.probe_figures import PROBE_FIGURES
from repscope.report.sections.published import published_tables
from repscope.report.sections.return_figures import RETURN_FIGURES
from repscope.report.sections.sweep_figures import SWEEP_FIGURES
from repscope.store.manifest import REPORT, RunName
from repscope.system.files import atomic, check_writable, write_text
from repscope.version import VERSION

_TABLES: tuple[Callable[[Comparison], Table], ...] = (
    tables.differences_table,
    tables.returns_table,
    diagnostics.worst_levels_table,
    tables.changes_table,
    partial(tables.changes_table, kind=NEIGHBOURS),
    probe_tables.probes_table,
    probe_tables.same_data_table,
    probe_tables.targets_table,
    probe_tables.geometry_table,
    probe_tables.erasures_table,
    tables.neighbours_table,
    tables.compression_table,
    tables.derived_table,
    tables.tasks_table,
    tables.task_information_table,
    tables.unfinished_table,
    tables.settings_table,
    correlation_shift_tables.zero_shot_table,
    correlation_shift_tables.scenarios_table,
    correlation_shift_tables.factors_table,
    correlation_shift_tables.disentanglement_table,
    correlation_shift_tables.saliency_table,
)
_FIGURES = (
    RETURN_FIGURES
    | METRIC_FIGURES
    | PROBE_FIGURES
    | CORRELATION_SHIFT_FIGURES
    | SWEEP_FIGURES
    | PLASTICITY_FIGURES
)
_LEAST_WIDTH, _MOST_WIDTH = 3, 20


def write_report(
    *folders: str | Path,
    out: str | Path | None = None,
    baseline: str | None = None,
    normalise: str | None = None,
    methods: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    math: bool = False,
    test: str | None = None,
    width: float = 5.5,
) -> Path:
    """Write one self-contained HTML page on the runs under some folders, and give its path.

    Its figures go as PDF, and they and its tables as CSV and LaTeX, into `NAME_files` beside it.

    Args:
        folders: Studies, runs, or folders of runs.
        out: The page. By default, `report.html` in the first folder.
        baseline: The method that the others are compared with. By default, the study's.
        normalise: `"range"`, for each task's own scale, or `"baseline"`, for its mean.
        methods: Only these, in this order.
        labels: What to call some of the methods.
        math: Set what lies between two $ signs in a label as maths.
        test: `"welch"` or `"paired"`, in place of the study's own.
        width: Of the figures and the LaTeX tables, in inches.
    """
    comparison = compare(
        folders,
        baseline=baseline,
        normalise=normalise,
        methods=methods,
        labels=labels or {},
        math=math,
        test=test,
    )
    return write_page(comparison, out, width, {})


def write_page(
    comparison: Comparison, out: str | Path | None, width: float, stale: Mapping[RunName, str]
) -> Path:
    """`write_report`, for runs that are already read. `stale` says why some are outdated."""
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

    published = published_tables(comparison)
    every = [*(make(comparison) for make in _TABLES), *published]
    made = {table.name: tables.with_collapses_marked(table, comparison) for table in every}
    drawings = (_FIGURES if comparison.scored else {}) | diagnostics.diagnostic_figures(comparison)
    images = draw_all(comparison, drawings, width)
    html = _template().render(
        comparison=comparison,
        findings=findings(comparison),
        caveats=caveats(comparison, stale),
        diagnostics=diagnostics.diagnostics(comparison),
        test=describe_test(comparison),
        width=width,
        tables=made,
        published=[table.name for table in published if table.rows],
        images=images,
        saliency=_saliency(comparison),
        meanings=MEANINGS,
        quantities=QUANTITIES,
        environments=_environments(comparison),
        sheets=_sheets(comparison),
        rows=_rows(comparison),
        software=_software(comparison),
        files=files.name,
        version=VERSION,
    )

    scale = comparison.scale
    for name, table in made.items():
        _replace(files / f"{name}.csv", to_csv(table, scale) if table.rows else None)
        _replace(files / f"{name}.tex", table_latex(table, scale, width) if table.rows else None)
    for name in (*_FIGURES, *(f"diagnostics-{n + 1}" for n in range(diagnostics.MOST_DRAWN))):
        image = images.get(name)
        _replace(files / f"{name}.pdf", image.pdf if image else None)
        _replace(files / f"{name}-figure.csv", rows_to_csv(image.rows, scale) if image else None)
        latex = figure_latex(name, f"{image.caption} At {scale}.") if image else None
        _replace(files / f"{name}-figure.tex", latex)
    write_text(page, html)
    return page


def _replace(path: Path, data: bytes | str | None) -> None:
    """Write a file, or remove what an earlier report left under its name."""
    if data is None:
        path.unlink(missing_ok=True)
        return
    with atomic(path) as stream:
        stream.write(data.encode() if isinstance(data, str) else data)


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
    return environment.get_template("page.html")


def _with_math(value: object) -> object:
    """The page has no script, so a formula is a picture."""
    if isinstance(value, Markup) or not (isinstance(value, str) and has_math(value)):
        return value
    return Markup(rendered(value, lambda words: str(escape(words)), _formula))


@cache
def _formula(formula: str) -> str:
    svg, height, depth = formula_svg(formula)
    image = '<img class="math" src="data:image/svg+xml;base64,{}" alt="{}" style="{}">'
    style = f"height: {height:.2f}em; vertical-align: {-depth:.2f}em"
    return str(Markup(image).format(base64.b64encode(svg).decode(), formula, style))


def _environments(comparison: Comparison) -> list[str]:
    presets = dict.fromkeys(run.config.preset for run in comparison.runs if run.config)
    return [find_preset(preset).description for preset in presets]


def _sheets(comparison: Comparison) -> dict[str, bytes | None]:
    """A PNG of each task's observations, or None where its simulator is not at hand."""
    sheets: dict[str, bytes | None] = {}
    for run in comparison.scored.values():
        if run.config and run.name.task not in sheets:
            stream = io.BytesIO()
            try:
                contact_sheet(run.config.env, seed=0, rows=1).save(stream, "PNG")
            except UserError:
                sheets[run.name.task] = None
            else:
                sheets[run.name.task] = stream.getvalue()
    return sheets


def _saliency(comparison: Comparison) -> dict[str, list[bytes]]:
    """For each method's first run that has them, PNGs of its critic's encoder's saliency."""
    images: dict[str, tuple[str, list[bytes]]] = {}
    for name, run in comparison.scored.items():
        if run.saliency and run.saliency_is_latest and name.method not in images:
            own = run.saliency["encoders"][comparison.encoder(name.method, "critic")]
            folder = run.folder.path / "saliency" / f"step-{run.saliency['step']}"
            files = [folder / Path(own["picture"]).name] + [folder / "moves.png"] * ("moves" in own)
            images[name.method] = str(name), [each.read_bytes() for each in files if each.is_file()]
    return dict(images.values())


def _rows(comparison: Comparison) -> dict[str, float]:
    samples = {
        name: comparison.sample(comparison.reference_method or "", f"rows/{name}")
        for name in ("drawn", "per_episode")
    }
    return {name: float(mean(sample)) for name, sample in samples.items() if sample is not None}


def _software(comparison: Comparison) -> list[str]:
    lines = set()
    for run in comparison.scored.values():
        if run.record:
            parts = (run.record.versions | run.provenance).items()
            listed = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in parts)
            lines.add(f"{listed}, on {run.record.device}")
    return sorted(lines)
