"""A run's folder after an edit or an accident."""

import json
import shutil
from pathlib import Path

import pytest
from support import SMALL, interrupt, walks, write_dataset

from recbole_ext import UserError, evaluate, resume, train
from recbole_ext.storage import checkpoints

OLD = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Holds a finished run and a stopped one."""
    path = tmp_path_factory.mktemp("runs")
    settings = write_dataset(path, "small", walks(20, 20)) | SMALL | {"epochs": 2, "report": False}
    train("DSFrameSASRec", **settings, output_dir=path / "finished")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt, match=r"resume .*stopped$"):
        interrupt(patch, 2)
        train("FastSASRec", **settings, output_dir=path / "stopped")
    return path


def edited(run, old, new):
    config = Path(shutil.copytree(run, "run"), "config.yaml")
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new))
    return "run"


@pytest.mark.parametrize(("verb", "name"), [(evaluate, "finished"), (resume, "finished"), (resume, "stopped")])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\nseed: 2020", "\nseed: 7", "seed is 7, but was 2020"),
        ("\nhidden_size: 16", "", "hidden_size is absent, but was 16"),
        ("\nseed:", "\nnproc: 1\nseed:", "nproc is 1, but was absent"),
    ],
)
def test_an_edited_config_is_refused(runs, verb, name, old, new, cause):
    with pytest.raises(UserError, match=f"config.yaml was edited after the run began: {cause}"):
        verb(edited(runs / name, old, new))


def test_an_edited_config_of_an_earlier_release_is_refused():
    with pytest.raises(UserError, match="seed is 7, but was 2020"):
        evaluate(edited(OLD / "finished", "\nseed: 2020", "\nseed: 7"), data_path=OLD)


def test_comments_and_the_machines_settings_may_be_edited(runs):
    assert resume(edited(runs / "stopped", "\nthreads: null", "\n# one is enough\nthreads: 1")).finished


@pytest.mark.parametrize("content", [None, "", "{}", "[]", '{"model": ', "\0\xff"])
@pytest.mark.parametrize("name", ["metrics.json", "curves.json", "fingerprint.json", "routing.json", "config.yaml"])
def test_a_damaged_file_gets_a_short_message(runs, name, content):
    path = Path(shutil.copytree(runs / "finished", "run"), name)
    if content is None and name == "routing.json":
        content = "0"  # most runs have none
    path.unlink() if content is None else path.write_text(content, "latin-1")
    with pytest.raises(UserError) as error:
        repr(resume("run")) if name == "routing.json" else evaluate("run")
    assert name in str(error.value) or (content is None and "is not finished" in str(error.value))
    assert len(str(error.value)) < 300


def test_damage_within_the_metrics_is_named(runs):
    path = Path(shutil.copytree(runs / "finished", "run"), "metrics.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"test": {"ndcg@10": "high"}}))
    with pytest.raises(UserError, match=r"'test\.ndcg@10' holds the wrong kind of value\. Restore it"):
        repr(resume("run"))


def test_a_damaged_checkpoint_says_how_to_go_on(runs):
    path = Path(shutil.copytree(runs / "stopped", "run"), "checkpoint.pt")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(UserError, match=r"checkpoint\.pt is truncated.*remove it"):
        resume("run")
    path.unlink()
    assert resume("run").finished


def test_weights_that_do_not_fit_are_named(runs):
    path = Path(shutil.copytree(runs / "finished", "run"), "model.pt")
    content = checkpoints.load(path, "model")
    content["weights"]["item_embedding.weight"] = content["weights"]["item_embedding.weight"][:, :8]
    checkpoints.save(path, "model", content)
    with pytest.raises(UserError, match=r"'item_embedding\.weight' was \[21, 8\], and is now \[21, 16\]\. Use"):
        evaluate("run")
