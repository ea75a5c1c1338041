"""A label stays the text that the user typed, in LaTeX and in a figure's PDF."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import repscope
from repscope.report.data.labels import check_labels, marked
from repscope.report.data.reading import compare
from repscope.report.render import fonts, latex_text
from repscope.report.render.latex import figure_latex
from repscope.report.render.page import write_page
from repscope.report.render.pdf import to_pdf
from repscope.report.sections.return_figures import learning


def require(*programs):
    if not (all(map(shutil.which, programs)) or os.environ.get("CI")):
        pytest.skip(f"needs {' and '.join(programs)}")


def text_of(pdf):
    return subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True).stdout.decode()


def typeset(folder, label):
    """The text that pdfLaTeX prints for a label."""
    require("pdflatex", "pdftotext")
    check_labels({"method": label}, math=True)
    caption = figure_latex("name", marked(label, math=True)).splitlines()[3]
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}\begin{{figure}}{caption}"
        "\n\\end{figure}\\end{document}",
        "utf-8",
    )
    command = "pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"
    status = subprocess.run(command, cwd=folder, capture_output=True).returncode
    assert status == 0, (folder / "paper.log").read_text("latin-1")[-1000:]
    return "".join(text_of((folder / "paper.pdf").read_bytes()).split())


def test_words_inside_a_formula_are_printed_and_not_run(tmp_path):
    (tmp_path / "other.tex").write_text("INCLUDED")
    printed = typeset(tmp_path, r"$\text{\input other }x_\text{50% off} & \hspace{1}y$ end")
    assert r"\inputother" in printed
    assert all(part in printed for part in ("50%off", "&", "end"))
    assert "INCLUDED" not in printed


def test_symbols_compile_inside_and_outside_a_formula(tmp_path):
    symbols = " ".join(latex_text._SYMBOLS)
    printed = typeset(tmp_path, f"θ ≥ π, $θx≥π$, z₁ 10⁻⁴ été {symbols} ${symbols}$")
    assert all(part in printed for part in ("θ≥π", "θx≥π", "z1", "10−4"))


def curves_pdf(folder, label):
    return to_pdf(learning(compare([folder], labels={"base": label}, math=True)), 5.5)


@pytest.mark.parametrize("label", ["基线 PPO", r"基线 PPO $\alpha$"])
def test_a_chinese_label_is_drawn_in_an_installed_font(study, label, caplog):
    require("pdftotext")
    if not (fonts.fallback_fonts(frozenset("基线")) or os.environ.get("CI")):
        pytest.skip("needs a Chinese font")
    pdf = curves_pdf(study("base", [0.5, 0.6]), label)
    assert "基线PPO" in "".join(text_of(pdf).split())
    assert b"LastResort" not in pdf
    assert "does not have a glyph" not in caplog.text


def test_characters_that_no_font_has_are_named(study, monkeypatch, recwarn):
    monkeypatch.setattr(fonts.font_manager, "findSystemFonts", list)
    curves_pdf(study("base", [0.5, 0.6]), "对照")
    assert any("no installed font has 对 照" in str(each.message) for each in recwarn)


def test_a_read_only_report_folder_is_named(study):
    comparison = compare([study("base", [0.5])], labels={})
    user, nobody = os.geteuid(), 65534
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o555)
        os.seteuid(user or nobody)  # root may write anywhere
        try:
            with pytest.raises(repscope.UserError, match=f"cannot write in the folder {folder}:"):
                write_page(comparison, Path(folder, "report.html"), 5.5)
        finally:
            os.seteuid(user)
