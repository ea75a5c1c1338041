"""Studies whose results are set by the test, in the files of real runs."""

import json
import shutil

import pytest

import repscope
from repscope.store.manifest import Manifest, RunName, write_manifest


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    made = {}
    for shared in (True, False):
        settings = {
            "agent.shared_encoder": shared,
            "measurement.interval": 128,
            "evaluation.interval": 128,
        }
        run = repscope.train(
            "assembly", settings, out=tmp_path_factory.mktemp("run"), scale="smoke"
        )
        run.measure()
        shutil.rmtree(run.path / "checkpoints")
        made[shared] = run.path
    return made


def edit(file, change):
    data = json.loads(file.read_text())
    change(data)
    file.write_text(json.dumps(data))


@pytest.fixture
def study(tmp_path, templates):
    """Adds a method's runs: a test score for each seed, or None for one that never started."""
    folder, names = tmp_path / "étude one", []

    def add(method, scores, *, shared=True, task="assembly", nats=None, probes=None, train=None):
        for seed, score in enumerate(scores):
            names.append(name := RunName(method, task, seed))
            if score is None:
                continue
            path = shutil.copytree(templates[shared], name.path(folder))
            config = path / "config.toml"
            config.write_text(config.read_text().replace("seed = 0", f"seed = {seed}"))

            def set_scores(data, score=score, seed=seed):
                for name, split in data["splits"].items():
                    own = train[seed] if train and name == "train" else score
                    split.update(score=own, mean_return=10 * own)

            def set_nats(data, seed=seed):
                for (encoder, metric), values in (nats or {}).items():
                    entry = data["encoders"][encoder][metric]
                    probed = (probes or nats)[encoder, metric]
                    entry["nats"] = probed[seed]
                    for name, value in (("neighbours", values[seed]), ("probe", probed[seed])):
                        entry[name].update(nats=value, no_information=value <= 0)

            edit(path / "evaluation.json", set_scores)
            edit(path / "information.json", set_nats)
        write_manifest(folder, Manifest("test", "A question?", names[0].method, None, names))
        return folder

    return add
