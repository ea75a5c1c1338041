"""The manual is true: its commands, its Python and its tutorials run."""

import importlib
import re
import runpy
import shlex
from pathlib import Path

import jupytext
import nbclient
import pytest
import typer
from PIL import Image

import repscope
from repscope.agents.off_policy.settings import OffPolicySettings
from repscope.agents.on_policy.settings import OnPolicySettings
from repscope.cli.main import app
from repscope.config.experiment import read_source, resolve
from repscope.config.keys import read_overrides
from repscope.config.presets import PRESETS
from repscope.objectives.catalogue import BUILT_IN as OBJECTIVES
from repscope.studies.study import read_study
from tests.folders import EXAMPLES, ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TABLES = sorted(ROOT.glob("results/*.csv"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("repscope ")]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(EXAMPLES)


def test_every_command_has_real_options_and_every_run_real_keys(here):
    known, checked = typer.main.get_command(app).commands, 0
    for name, *arguments in (command for page in PAGES for command in commands(page)):
        given = known[name].make_context(name, arguments).params
        if name == "train" and given["source"] in PRESETS:
            keys = read_overrides(given["overrides"] or ())
            resolve(read_source(given["source"]), given["scale"] or "paper", keys)
            checked += 1
    assert checked > 50


def test_every_link_leads_to_a_file():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md", *EXAMPLES.glob("tutorials/*.py")]:
        for target in re.findall(r"\]\(([^()#:]+)(?:#[^)]*)?\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_each_method_has_a_page_of_the_same_shape():
    families = OnPolicySettings, OffPolicySettings
    algorithms = [
        n for each in families for n in each.model_fields["algorithm"].annotation.__args__
    ]
    pages = [DOCS / f"algorithms/{name}.md" for name in algorithms]
    pages += [DOCS / f"objectives/{name}.md" for name in OBJECTIVES]
    pages += [page for page in DOCS.glob("measures/*.md") if page.stem != "index"]
    for page in pages:
        text = page.read_text("utf-8").replace("What it gives", "What it logs")
        assert re.findall(r"^## (.*)", text, re.M) == [
            "Example",
            "Equation",
            "What it logs",
            "Our result",
            "Differences from the paper",
        ], page


def test_the_readmes_table_of_algorithms_is_the_one_that_the_code_gives():
    table = runpy.run_path(str(DOCS / "site/support.py"))["table"]()
    assert table in (ROOT / "README.md").read_text("utf-8")


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.stem)
def test_each_committed_result_is_small_and_has_all_its_studys_seeds(table):
    seeds = [0, 1, 2] if table.stem == "decoupling" else read_study(table.stem)[1].seeds
    runs = repscope.load_runs(table)
    assert runs["test_return"].notna().all()
    assert all(own.tolist() == seeds for _, own in runs.groupby(["method", "task"])["seed"])
    assert table.stat().st_size < 500_000


@pytest.mark.slow
def test_the_benchmark_of_cmid_without_rl_gives_a_tidy_table(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("cmid_mechanism")
    monkeypatch.setattr(benchmark, "UPDATES", 2)
    benchmark.measured(("cmid-0.001", 0)).to_csv(tmp_path / "mechanism.csv", index=False)
    runs = repscope.load_runs(tmp_path / "mechanism.csv")
    assert runs["method"].tolist() == ["cmid-0.001"]
    assert 0 < runs["mig"].item() < 1


def test_the_gentle_rates_hold_at_paper_scale():
    config = resolve(read_source(EXAMPLES / "gentle-cmid.toml"), "paper", {}).config.flat()
    rates = config["critic.learning_rate"], config["critic.objectives.cmid.encoder_learning_rate"]
    assert rates == (1e-4, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("guide", ["reuse-an-encoder", "tune-hyperparameters", "compare-agents"])
def test_a_guides_commands_run_one_after_another(guide, cli, here, no_figures):
    for command in commands(DOCS / f"how-to/{guide}.md"):
        trains = command[0] in ("train", "study")
        status, _, error = cli(*command, *(["--scale", "smoke"] if trains else []))
        assert status == 0, (command, error)
        if trains:
            runs = repscope.load_runs(command[command.index("--out") + 1])
            assert runs["test_return"].notna().all(), command


def quickly(tutorial):
    text = (EXAMPLES / "tutorials" / tutorial).read_text("utf-8")
    text, count = re.subn(r'SCALE = "paper"', 'SCALE = "smoke"', text)
    assert count or "QUICK = False" in text
    return text.replace("QUICK = False", "QUICK = True").replace("[0, 1, 2, 3]", "[0, 1]")


def run_as_a_script(tutorial):
    Path("script.py").write_text(quickly(tutorial))
    return runpy.run_path("script.py", run_name="__main__")


@pytest.mark.slow
def test_the_stable_baselines_tutorial_draws_its_picture(here):
    nats = run_as_a_script("stable_baselines.py")["nats"]
    assert set(nats) == {"actor", "critic", "untrained", "observation"}
    assert len(Image.open("cartpole.png").getcolors(2**24)) > 4


@pytest.mark.slow
def test_the_tutorials_objective_is_trained_and_tabulated(here, no_figures):
    run_as_a_script("own_objective.py")
    curves = repscope.load_curves("runs/reward")
    (method,) = set(curves[curves["metric"].str.startswith("actor/reward/")]["method"])
    assert "PPO + " in Path("runs/reward/report_files/differences.tex").read_text("utf-8")
    assert method == "reward"


@pytest.mark.slow
def test_the_memory_tutorial_probes_each_lag(here):
    assert set(run_as_a_script("memory.py")["result"]["lags"]) == {"cue", "time_left"}
    with Image.open("lags.png") as picture:
        assert picture.width > 100


@pytest.mark.slow
def test_the_plasticity_tutorial_finds_both_methods_layers(here, no_figures):
    assert set(run_as_a_script("plasticity.py")["by_layer"]["method"]) == {"untreated", "l2-init"}


@pytest.mark.slow
def test_a_tutorial_runs_as_a_notebook_and_shows_tables_pictures_and_progress(tmp_path):
    text = quickly("shared_or_decoupled.py").replace("scale=SCALE)", "scale=SCALE, seeds=[0])")
    notebook = jupytext.reads(f"{text}\n# %%\nrun\n\n# %%\nrun.measure()\n", "py:percent")
    client, seen = nbclient.NotebookClient(notebook, kernel_name="python3"), []
    process = client.process_message

    def note(message, *rest):
        seen.append(message)
        return process(message, *rest)

    client.process_message = note
    client.execute(cwd=tmp_path)
    shown = [message["content"].get("data", {}).get("text/html", "") for message in seen]
    run, measurement = (each for each in shown if "<table" in each)
    assert ("test score" in run, "untrained" in measurement) == (True, True)
    assert any(each.startswith("<img") for each in shown)
    assert any(each.startswith("<progress") for each in shown)
