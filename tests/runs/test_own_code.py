"""A user's own objective, encoder and environment, from the examples."""

import hashlib
import json
import re
import shutil
import sys
from dataclasses import replace

import pytest

import repscope
from repscope.config.keys import read_overrides
from repscope.studies.plan import make_plan
from repscope.studies.running import carry_out, make_launcher
from repscope.user_code import pins
from tests.folders import EXAMPLES, ROOT, contents

MINE = "critic.objectives.mine.class=next_latent.py:NextLatent"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "my project"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(pins, "_sources", {})
    return tmp_path / "my project"


def as_a_new_process():
    pins._sources.clear()


def train(cli, *overrides, preset="assembly"):
    return cli("train", preset, *overrides, "--scale", "smoke", "--out", "run")


@pytest.mark.parametrize("name", ["next_latent.py", "flat.py", "aim.py", "cue.py", "dqn.py"])
def test_each_example_is_short_and_linked_from_the_docs(name):
    assert len((EXAMPLES / name).read_text().splitlines()) < (100 if name == "dqn.py" else 40)
    guides = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/how-to/*.md"))
    assert f"(../../examples/{name})" in guides


def test_the_example_objective_trains_and_its_file_is_kept(cli, here):
    assert train(cli, MINE, "critic.objectives.mine.hidden_size=16", "steps=2560")[0] == 0
    run, source = repscope.load_run("run"), (here / "next_latent.py").read_bytes()
    assert run.metrics[-1]["critic/mine/error"] < run.metrics[0]["critic/mine/error"]
    assert (
        run.config["critic.objectives.mine.hidden_size"],
        run.config["critic.objectives.mine.weight"],
    ) == (16, 0.1)
    (kept,) = json.loads((here / "run/run.json").read_text())["code"].values()
    assert (here / "run" / kept["copy"]).read_bytes() == source
    assert kept["sha256"] == hashlib.sha256(source).hexdigest()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("train assembly", "whenever the file is edited"),
        ("study specialisation --seeds 0 --methods ppo-shared", "--rerun-outdated"),
    ],
)
@pytest.mark.slow
def test_an_edited_file_is_noticed(cli, here, command, advice):
    arguments = *command.split(), MINE, "measurement.interval=0", "--scale", "smoke", "--out", "run"
    assert cli(*arguments)[0] == 0
    assert re.search("is complete|are finished", cli(*arguments)[2])
    file, before = here / "next_latent.py", contents(here / "run")
    file.write_text(file.read_text().replace("square()", "abs()"))
    status, _, error = cli(*arguments)
    assert (status, "next_latent.py" in error, advice in error) == (2, True, True), error
    assert contents(here / "run") == before


def test_runs_of_an_edited_file_are_not_pooled(here):
    repscope.train("assembly", MINE, out="runs/a", scale="smoke")
    (here / "next_latent.py").write_text((here / "next_latent.py").read_text() + "# edited\n")
    repscope.train("assembly", MINE, "seed=1", out="runs/b", scale="smoke")
    with pytest.raises(repscope.UserError, match=r"cannot be pooled(.|\n)*mine\.class"):
        repscope.write_report("runs")


def test_code_that_only_a_run_names_needs_trust(cli, here):
    train(cli, MINE, "agent.encoder=flat.py:Flat")
    expected = cli("evaluate", "run", "--json")[1]
    for file in here.glob("*.py"):
        file.unlink()
    as_a_new_process()
    before = contents(here)
    for command in ("evaluate run", "train run steps=512", "train run/config.toml --out new"):
        status, _, error = cli(*command.split())
        assert (status, "--trust-code" in error) == (2, True)
    assert contents(here) == before
    assert cli("status", "run")[0] == cli("report", "run")[0] == 0
    assert cli("evaluate", "run", "--json", "--again", "--trust-code")[1] == expected
    as_a_new_process()
    assert cli("train", "run", "steps=512", "--trust-code")[0] == 0


def test_a_run_with_only_an_objective_is_measured_without_trust(cli):
    train(cli, MINE)
    as_a_new_process()
    assert cli("measure", "run")[0] == 0
    before = contents(repscope.load_run("run").path)
    assert cli("train", "run", "steps=512")[0] == 2
    assert contents(repscope.load_run("run").path) == before


def test_a_run_cannot_name_code_without_its_pin_nor_swap_its_copy(cli, here):
    train(cli, "agent.encoder=flat.py:Flat")
    as_a_new_process()
    payload = "open('ran', 'w').close()"
    next(here.glob("run/code/*")).write_text(payload)
    assert "no longer the code" in cli("measure", "run", "--trust-code")[2]
    (here / "flat.py").write_text(payload)
    config = here / "run/config.toml"
    config.write_text(re.sub(r"@\w+", "", config.read_text()))
    assert cli("measure", "run")[0] == cli("train", "run/config.toml", "--out", "new")[0] == 2
    assert not (here / "ran").exists()


def test_a_module_or_a_path_from_a_toml_file_may_be_named(here):
    (here / "configs").mkdir()
    shutil.move(here / "flat.py", here / "configs")
    (here / "configs/mine.toml").write_text('preset = "assembly"\nagent.encoder = "flat.py:Flat"\n')
    run = repscope.train("configs/mine.toml", MINE.replace(".py", ""), out="run", scale="smoke")
    assert run.encoders["shared"].latent_size == 32
    assert run.config["critic.objectives.mine.class"].startswith("next_latent:NextLatent@")


def test_code_that_draws_from_the_global_stream_still_resumes_exactly(here):
    file = here / "flat.py"
    file.write_text(file.read_text().replace("nn.Flatten(),", "nn.Flatten(), nn.Dropout(0.1),"))
    settings = "agent.encoder=flat.py:Flat", "runtime.device=cpu"
    repscope.train("assembly", *settings, "steps=512", out="long", scale="smoke")
    repscope.train("assembly", *settings, out="short", scale="smoke")
    repscope.train("short", "steps=512")
    assert (
        contents(here / "short")["weights.safetensors"]
        == contents(here / "long")["weights.safetensors"]
    )


BAD = """
import repscope, torch

class Plain: ...
class Idle(repscope.Objective): ...
class Rows(repscope.Objective):
    def loss(self, batch):
        return {"rows": batch.rewards}
class Normed(torch.nn.Sequential):
    def __init__(self, shape):
        super().__init__(torch.nn.BatchNorm2d(3, track_running_stats=False), torch.nn.Flatten())
class Needy(Rows):
    requires = {"agent.shared_encoder": False}
"""


def test_required_settings_are_filled_in(cli, here):
    (here / "bad.py").write_text(BAD)
    lines = cli("list", "procgen", "actor.objectives.x.class=bad.py:Needy")[1].splitlines()
    values = dict(
        line.split()[:2] for line in lines if line.startswith(("agent.", "critic.epochs"))
    )
    assert (values["agent.shared_encoder"], values["critic.epochs"]) == ("false", "9")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("actor.objectives.x.class=gone.py:X", "cannot read gone.py"),
        ("actor.objectives.x.class=gone:X", "there is no module gone"),
        ("actor.objectives.x.class=bad.py", "must be FILE.py:NAME"),
        ("actor.objectives.x.class=bad.py:Row", "Did you mean Rows?"),
        ("actor.objectives.x.class=bad.py:Plain", "subclass of repscope.Objective"),
        ("actor.objectives.x.class=bad.py:Idle", "does nothing"),
        (
            "agent.algorithm=ppg actor.objectives.x.class=bad.py:Rows",
            "dictionary of scalar tensors",
        ),
        ("actor.objectives.x.class=broken.py:X", "broken.py, line 2: y = z"),
        (
            "actor.objectives.x.class=bad.py:Needy agent.shared_encoder=true",
            "requires agent.shared",
        ),
        (
            f"{MINE} critic.objectives.mine.hiden_size=1",
            "Did you mean critic.objectives.mine.hidden",
        ),
        ("agent.encoder=bad.py:Normed", "has batch normalisation"),
        ("agent.encoder=bad.py:Plain", "must be a module that is made from the shape"),
    ],
)
def test_a_mistake_in_a_users_code_is_named(cli, here, overrides, message):
    (here / "bad.py").write_text(BAD)
    (here / "broken.py").write_text("x = 1\ny = z\n")
    status, _, error = train(cli, *overrides.split())
    assert (status, message in error) == (2, True), error
    assert not (here / "run").exists()


OUTER = """
import repscope
from parts.sizes import first
class Mine(repscope.Objective):
    def loss(self, batch):
        import late
        return {"value": 0 * batch.latents.sum() + first + late.second}
"""


@pytest.fixture
def project(here):
    """An objective whose value comes from a package, a relative import and an import in a call."""
    (here / "parts").mkdir()
    files = {"outer": OUTER, "late": "second = 10", "parts/sizes": "from .deep import first"}
    for name, text in (files | {"parts/deep": "first = 1"}).items():
        (here / f"{name}.py").write_text(text)
    yield
    for name in ("outer", "late", "parts", "parts.sizes", "parts.deep"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("where", ["outer.py", "outer"])
def test_local_imports_are_hashed_copied_and_run_as_they_were(project, here, where):
    def value(*arguments, **options):
        return repscope.train(*arguments, **options).metrics[-1]["critic/mine/value"]

    key, path = f"critic.objectives.mine.class={where}:Mine", list(sys.path)
    assert value("assembly", key, out="old", scale="smoke") == 11
    (here / "parts/deep.py").write_text("first = 2")
    with pytest.raises(repscope.UserError, match="another experiment"):
        value("assembly", key, out="old", scale="smoke")
    assert value("assembly", key, out="new", scale="smoke") == 12
    shutil.rmtree(here / "parts")
    for name in ("late", "outer"):
        (here / f"{name}.py").unlink()
    as_a_new_process()
    assert value("old", "steps=512", trust_code=True) == 11
    assert sys.path == path


@pytest.mark.slow
def test_a_worker_runs_the_imports_as_they_were_when_its_study_began(project, here):
    keys = read_overrides(["critic.objectives.mine.class=outer.py:Mine"])
    plan = make_plan("specialisation", here / "out", keys, scale="smoke", seeds=[0])
    (here / "late.py").write_text("second = 20")
    carry_out(make_launcher("local", replace(plan, jobs=plan.jobs[:1]), keep_checkpoints=False))
    assert repscope.load_run(plan.jobs[0].folder.path).metrics[-1]["critic/mine/value"] == 11


def test_the_command_that_training_suggests_next_is_not_refused(cli, here):
    *_, advice = train(cli, f"agent.encoder={EXAMPLES}/flat.py:Flat")
    as_a_new_process()
    assert cli(*advice.rpartition("run: repscope ")[2].split())[0] == 0
