import csv
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from playwright.sync_api import expect, sync_playwright

import repscope

FIGURES = "returns", "learning", "information", "information-in-training", "observation", "markov"
FIGURES += "neighbours", "similarity", "latent-map", "evaluation", "probes"
FIGURES += "headline", "headline-curves", "headline-against-score"
FIGURES += tuple(f"diagnostics-{number}" for number in range(1, 6))
HOSTILE = ['<script>alert("x")</script>', "=1+1, été", r"$\input{x}_50%&#~^", "../<b>o</b>%{x}"]


@pytest.fixture
def page(study):
    study("base", [0.5, 0.6, 0.7])
    for name in HOSTILE:
        folder = study(name, [0.1, 0.2, 0.4], shared=False)
    return lambda: repscope.write_report(folder)


def test_the_files_beside_the_page_keep_names_as_text_and_state_the_scale(page):
    files = page().with_name("report_files")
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
    assert drawn["mean"]["base", "test_score"] == pytest.approx(0.6)
    starts = {pdf.stem: pdf.read_bytes()[:5] for pdf in files.glob("*.pdf")}
    assert starts == dict.fromkeys(FIGURES, b"%PDF-")


def test_the_same_runs_give_the_same_page(study, no_figures):
    page = repscope.write_report(study("base", [0.5, 0.6]), band="range")
    first = page.read_bytes()
    assert repscope.write_report(page.parent, band="range").read_bytes() == first
    assert b"Whiskers are the range of the seeds." in first


def test_a_wrong_request_is_refused(cli, study):
    folder = study("base", [0.5])
    assert "must name an .html file" in cli("report", folder, "--out", folder / "study.json")[2]
    assert "Did you mean base?" in cli("report", folder, "--baseline", "bass")[2]
    assert "is in inches" in cli("report", folder, "--width", "140")[2]
    assert "holds no runs" in cli("report", folder / "base/assembly/seed-0/snapshots")[2]


def test_in_a_browser(page, tmp_path, no_figures):
    chromium = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    alone = shutil.copy(page(), tmp_path / "alone.html")  # away from the files beside it
    events = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(offline=True)
        for event in ("request", "dialog", "pageerror"):
            tab.on(event, lambda what: events.append(getattr(what, "url", what)))
        tab.goto(alone.as_uri())

        assert tab.locator("#headline tbody tr").count() == 1 + len(HOSTILE)
        assert tab.locator("#headline td:first-child").all_inner_texts() == ["base", *HOSTILE]
        assert tab.locator("h1").inner_text().startswith("Compared with base, the test score")
        assert tab.locator("#headline").bounding_box()["y"] < 720
        first = tab.locator("#figure-headline")
        points = first.locator(".subplot.xy .scatterlayer .point")
        expect(points).to_have_count(4 * (1 + len(HOSTILE)))  # three seeds and their mean
        assert first.locator(".ytick").all_text_contents() == ["base", *HOSTILE]

        points.nth(3).hover(force=True)
        expect(first.locator(".hovertext")).to_contain_text(re.compile(r"base.*: 0\.6"))
        points.last.hover(force=True)
        expect(first.locator(".hovertext")).to_contain_text(HOSTILE[-1])
        first.get_by_role("button", name=HOSTILE[0]).click()
        expect(points).to_have_count(4 * len(HOSTILE))

        assert not tab.locator("#settings").is_visible()
        for link in tab.locator("nav a").all():
            link.click()
        assert tab.locator("#settings").is_visible()
        for width in (1280, 400):
            tab.set_viewport_size({"width": width, "height": 720})
            for chart in tab.locator(".chart").all()[:: 1 if width == 400 else 4]:
                chart.scroll_into_view_if_needed()
                expect(chart).to_have_attribute(
                    "data-width", str(round(chart.bounding_box()["width"]))
                )
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert [event for event in events if not str(event).startswith("data:")] == [alone.as_uri()]
        browser.close()


@pytest.mark.slow
@pytest.mark.parametrize("width", [5.5, 3.25])
def test_no_text_is_cut_off_and_all_maths_is_set(study, width, monkeypatch):
    faults, save = [], Figure.savefig

    def save_and_look(chart, *arguments, **options):
        save(chart, *arguments, **options)
        drawn, texts = chart.get_tightbbox(), chart.findobj(Text)
        is_whole = drawn.x1 < width + 0.02 and drawn.y1 < chart.get_figheight() + 0.02
        if options["format"] == "pdf" and not (is_whole and drawn.min.min() > -0.02):
            faults.append((chart.axes[0].get_title(), drawn.extents))
        faults.extend(t for t in texts if "alpha" in t.get_text() and "$\\a" not in t.get_text())

    monkeypatch.setattr(Figure, "savefig", save_and_look)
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
