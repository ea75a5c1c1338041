import csv
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from matplotlib.text import Text
from playwright.sync_api import sync_playwright

import repscope
from repscope.report.sections.drawing import Chart

FIGURES = "returns", "learning", "information", "information-in-training", "observation", "markov"
FIGURES += "neighbours", "similarity", "latent-map", "evaluation"
FIGURES += tuple(f"diagnostics-{number}" for number in range(1, 6))
HOSTILE = ['<script>alert("x")</script>', "=1+1, été", r"$\input{x}_50%&#~^", "../../out"]


@pytest.fixture
def page(study):
    study("base", [0.5, 0.6, 0.7])
    for name in HOSTILE:
        folder = study(name, [0.1, 0.2, 0.4], shared=False)
    return repscope.write_report(folder)


def test_the_files_beside_the_page_keep_names_as_text_and_state_the_scale(page):
    files = page.with_name("report_files")
    with (files / "returns.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["method"] for row in rows] == ["base", HOSTILE[0], "'" + HOSTILE[1], *HOSTILE[2:]]
    assert float(rows[0]["test score standard error"]) == pytest.approx(0.1 / 3**0.5)
    assert rows[0]["p"] == ""

    latex = (files / "returns.tex").read_text("utf-8")
    escaped = r"\$\textbackslash{}input\{x\}\_50\%\&\#\textasciitilde{}\textasciicircum{}"
    assert escaped in latex.replace(r"\allowbreak{}", "")
    assert r"0.600 $\pm$ 0.058" in latex
    for table in [*files.glob("*.csv"), *files.glob("*.tex")]:
        assert "smoke scale, modified (evaluation.interval, m" in table.read_text("utf-8")
    assert {each.name.removesuffix("-figure.csv") for each in files.glob("*-figure.csv")} == {
        *FIGURES
    }
    drawn = pd.read_csv(files / "returns-figure.csv").set_index(["row", "quantity"])
    assert drawn["mean"]["base", "test"] == pytest.approx(0.6)
    starts = {pdf.stem: pdf.read_bytes()[:5] for pdf in files.glob("*.pdf")}
    assert starts == dict.fromkeys(FIGURES, b"%PDF-")


def test_the_same_runs_give_the_same_page(study):
    page = repscope.write_report(study("base", [0.5, 0.6]))
    first = page.read_bytes()
    assert repscope.write_report(page.parent).read_bytes() == first


def test_a_wrong_request_is_refused(cli, study):
    folder = study("base", [0.5])
    assert "must name an .html file" in cli("report", folder, "--out", folder / "study.json")[2]
    assert "Did you mean base?" in cli("report", folder, "--baseline", "bass")[2]
    assert "is in inches" in cli("report", folder, "--width", "140")[2]
    assert "holds no runs" in cli("report", folder / "base/assembly/seed-0/snapshots")[2]


def test_in_a_browser(page, tmp_path):
    chromium = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    alone = shutil.copy(page, tmp_path / "alone.html")  # away from the files beside it
    events = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(offline=True)
        for event in ("request", "dialog", "pageerror"):
            tab.on(event, lambda what: events.append(getattr(what, "url", what)))
        tab.goto(alone.as_uri())

        assert [event for event in events if not str(event).startswith("data:")] == [alone.as_uri()]
        assert tab.locator("script").count() == 0
        assert tab.locator("#returns td:first-child").all_inner_texts() == ["base", *HOSTILE]
        assert tab.locator("h1").inner_text().startswith("On unseen levels")
        assert tab.locator("h2").all_inner_texts()[:2] == ["Learning", "Each seed"]
        shown = tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert shown == [True] * (len(FIGURES) + 1)  # and the sample images
        assert not tab.locator("#settings").is_visible()
        tab.get_by_text("Configuration", exact=True).click()
        assert tab.locator("#settings").is_visible()
        for width in (1200, 390):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()


@pytest.mark.slow
@pytest.mark.parametrize("width", [5.5, 3.25])
def test_no_text_is_cut_off_and_all_maths_is_set(study, width, monkeypatch):
    faults, save = [], Chart.savefig

    def save_and_look(chart, *arguments, **options):
        save(chart, *arguments, **options)
        drawn, texts = chart.get_tightbbox(), chart.findobj(Text)
        if drawn.x0 < -0.02 or drawn.x1 > width + 0.02:
            faults.append((chart.caption[:40], drawn.intervalx))
        faults.extend(
            t
            for t in texts
            if t.get_visible() and "alpha" in t.get_text() and not t.get_parse_math()
        )

    monkeypatch.setattr(Chart, "savefig", save_and_look)
    study("base", [0.5, 0.6, 0.7])
    folder = study("other", [0.1, 0.2, 0.4], shared=False)
    repscope.write_report(folder, width=width, labels={"other": r"PPO + $\alpha_1$"}, math=True)
    assert not faults


@pytest.mark.slow
@pytest.mark.parametrize("width", [5.5, 3.25])
def test_every_export_compiles_and_fits_its_width(study, width):
    if not (shutil.which("pdflatex") or os.environ.get("CI")):
        pytest.skip("needs LaTeX")
    study("base", [0.5, 0.6, 0.7])
    for name in [*HOSTILE, "svea-cmid critic.objectives.cmid.encoder_learning_rate=0.0001 WWWW"]:
        folder = study(name, [0.1, 0.2, 0.4], shared=False)
    page = repscope.write_report(folder, width=width, labels={"base": r"$\alpha_1$, 5%"}, math=True)
    files = page.with_name("report_files")
    inputs = "".join(rf"\input{{{each.name}}}\clearpage" for each in sorted(files.glob("*.tex")))
    (files / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\setlength\textwidth{{{width}in}}"
        rf"\setlength\textheight{{9in}}\begin{{document}}{inputs}\end{{document}}"
    )
    command = "pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"
    status = subprocess.run(command, cwd=files, capture_output=True).returncode
    log = (files / "paper.log").read_text("latin-1")
    assert status == 0, log[-2000:]
    assert not re.findall(r"Overfull.*\n.*", log)
    table = (files / "differences.tex").read_text("utf-8")
    assert all(
        part in table for part in (r"\label{tab:differences}", "$-$0.367", r"$\alpha_1$, 5\%")
    )
    assert f"/MediaBox [ 0 0 {72 * width:g} ".encode() in (files / "probes.pdf").read_bytes()
    assert 'class="math"' in page.read_text("utf-8")
