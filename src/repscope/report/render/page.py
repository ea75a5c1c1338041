"""Putting the page together, and writing it with its files."""

import base64
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jinja2

from repscope.analysis.metrics import QUANTITIES
from repscope.analysis.statistics import RESAMPLES, SIGNIFICANCE, mean
from repscope.config.presets import find_preset
from repscope.envs.contact_sheet import contact_sheet
from repscope.errors import UserError
from repscope.files import atomic, check_is_folder, write_text
from repscope.report.data.comparison import PROBE, Comparison, compare
from repscope.report.render.exports import to_csv, to_latex
from repscope.report.sections import correlation_shift_tables, probe_tables, tables
from repscope.report.sections.cells import Table
from repscope.report.sections.correlation_shift_figures import CORRELATION_SHIFT_FIGURES
from repscope.report.sections.drawing import draw_all
from repscope.report.sections.figures import FIGURES
from repscope.report.sections.findings import caveats, findings
from repscope.report.sections.glossary import MEANINGS
from repscope.report.sections.probe_figures import PROBE_FIGURES
from repscope.report.sections.published import published_tables
from repscope.report.sections.sweep_figures import SWEEP_FIGURES
from repscope.store.manifest import REPORT
from repscope.version import VERSION

_TABLES: tuple[Callable[[Comparison], Table], ...] = (
    tables.returns_table,
    tables.changes_table,
    partial(tables.changes_table, kind=PROBE),
    probe_tables.probes_table,
    probe_tables.same_data_table,
    probe_tables.targets_table,
    probe_tables.geometry_table,
    probe_tables.erasures_table,
    tables.information_table,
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
_FIGURES = FIGURES | PROBE_FIGURES | CORRELATION_SHIFT_FIGURES | SWEEP_FIGURES


def write_report(
    *folders: str | Path,
    out: str | Path | None = None,
    baseline: str | None = None,
    normalise: str | None = None,
) -> Path:
    """Write one self-contained HTML page on the runs under some folders, and give its path.

    Its figures go as PDF, and its tables as CSV and LaTeX, into `NAME_files` beside it.

    Args:
        folders: Studies, runs, or folders of runs.
        out: The page. By default, `report.html` in the first folder.
        baseline: The method that the others are compared with. By default, the study's.
        normalise: `"range"`, for each task's own scale, or `"baseline"`, for its mean.
    """
    return write_page(compare(folders, baseline=baseline, normalise=normalise), out)


def write_page(comparison: Comparison, out: str | Path | None) -> Path:
    """`write_report`, for runs that are already read."""
    page = comparison.home / REPORT if out is None else Path(out)
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UserError(f"--out must name an .html file, not {page}.")
    files = page.with_name(f"{page.stem}_files")
    check_is_folder(files)

    published = published_tables(comparison)
    made = {table.name: table for table in (*(make(comparison) for make in _TABLES), *published)}
    images = draw_all(comparison, _FIGURES)
    html = _template().render(
        comparison=comparison,
        findings=findings(comparison),
        caveats=caveats(comparison),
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
        resamples=RESAMPLES,
        significance=SIGNIFICANCE,
        files=files.name,
        version=VERSION,
    )

    for name, table in made.items():
        for suffix, export in {"csv": to_csv, "tex": to_latex}.items():
            text = export(table, comparison.scale).encode() if table.rows else None
            _replace(files / f"{name}.{suffix}", text)
    for name in _FIGURES:
        _replace(files / f"{name}.pdf", images[name].pdf if name in images else None)
    write_text(page, html)
    return page


def _replace(path: Path, data: bytes | None) -> None:
    """Write a file, or remove what an earlier report left under its name."""
    if data is None:
        path.unlink(missing_ok=True)
        return
    with atomic(path) as stream:
        stream.write(data)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("repscope.report.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("page.html")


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


def _saliency(comparison: Comparison) -> dict[str, bytes]:
    """For each method's first run that has one, a PNG of where its critic's encoder looks."""
    images: dict[str, tuple[str, bytes]] = {}
    for name, run in comparison.scored.items():
        encoder = comparison.encoder(name.method, "critic")
        file = (
            run.folder.path
            / "saliency"
            / f"step-{run.saliency and run.saliency['step']}"
            / f"{encoder}.png"
        )
        if name.method not in images and file.is_file():
            images[name.method] = str(name), file.read_bytes()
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
