"""`retrain_with_valid`, against plain runs: one on the same split, and one whose split has no validation part."""

import pandas as pd
import pytest
from support import SMALL, interrupt, walks, write_dataset

from recbole_ext import Recommender, evaluate, resume, train

HISTORIES = walks(30, 20)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("small"), "small", HISTORIES) | {"report": False, "topk": [10]}


def lists(run):
    return pd.read_csv(run.path / "lists.csv")


def served(run):
    recommender = Recommender.load(run.path)
    return [recommender.recommend([f"i{item:03}" for item in history[:-1]]).items for history in HISTORIES]


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("ItemKNN", {}),
        ("RecentPop", {}),
        ("LightGCN", {"epochs": 1}),
        (
            "FastSASRec",
            SMALL | {"epochs": 1, "train_batch_size": 64, "MAX_ITEM_LIST_LENGTH": 8, "schedule": "constant"},
        ),
    ],
)
def test_validation_is_the_chosen_models_and_all_else_the_retrained_ones(small, model, settings):
    plain, run = (train(model, **small, **settings, retrain_with_valid=again) for again in (False, True))
    merged = train(model, **small, **settings, eval_args={"split": {"LS": "test_only"}})
    assert run.metrics["valid"] == plain.metrics["valid"] and run.metrics["data"] == plain.metrics["data"]
    assert run.metrics["test"] == merged.metrics["test"] != plain.metrics["test"]
    again = evaluate(evaluate(run.path).path)
    assert [again.metrics[part] for part in ("valid", "test")] == [run.metrics[part] for part in ("valid", "test")]
    rows = [list(Recommender.load(each.path).rows()) for each in (merged, run, again)]
    assert rows[0] == rows[1] == rows[2]


def test_it_resumes_refits_and_finds_its_budget(small, monkeypatch):
    settings = small | SMALL | {"epochs": 2, "retrain_with_valid": True, "budget": 0.5}
    every = interrupt(monkeypatch, 0)
    alone = train("DSFrameSASRec", **settings)
    assert served(alone) == lists(alone).groupby("case_id").item_id.agg(list).tolist()
    interrupt(monkeypatch, len(every))  # in the last epoch of the retraining
    with pytest.raises(KeyboardInterrupt):
        train("DSFrameSASRec", **settings, refit=True, output_dir="run")
    run = resume("run")
    tested = evaluate(run.path)
    assert lists(alone).equals(lists(run)) and lists(alone).equals(lists(tested))
    assert alone.metrics["valid"] == run.metrics["valid"] == tested.metrics["valid"]
    assert served(alone) == served(tested) != served(run)
    chosen = train("DSFrameSASRec", **settings | {"retrain_with_valid": False, "budget": "auto"})
    assert evaluate(run.path, budget="auto").metrics["protocol"]["budget"] == chosen.metrics["protocol"]["budget"]
