"""An entry that takes a result of tune. test_tune.py gives it a real one."""

from pathlib import Path

import pytest
from support import walks, write_dataset

from recbole_ext import UserError
from recbole_ext.comparison.captions import entry_notes
from recbole_ext.comparison.experiment import read_experiment
from recbole_ext.comparison.plan import plan
from recbole_ext.runs.identity import identity
from recbole_ext.settings.resolve import resolve
from recbole_ext.settings.values import to_yaml

FOUND = {"model": "DSFrameSASRec", "dataset": "toy", "learning_rate": 0.002, "reasoning_steps": 3}
TUNED = {"label": "M", "model": "DSFrameSASRec", "tuned": "study"}


def planned(study, entries=(TUNED,), overrides=None, **parts):
    Path("paper/study").mkdir(parents=True, exist_ok=True)
    Path("paper/study/best.yaml").write_text(to_yaml(resolve(FOUND | study).saved_values))
    Path("paper/e.yaml").write_text(to_yaml({"datasets": ["toy"], "entries": list(entries)} | parts))
    return plan(read_experiment(Path("paper/e.yaml"), {}), [], overrides or {})


def test_it_takes_the_models_settings_and_leaves_the_rest_to_the_experiment(caplog):
    study = {"seed": 9, "data_path": "elsewhere", "threads": 3, "topk": [10], "refit": True}
    entries = [{"control_of": "M"}, TUNED, {"label": "Slow", "evaluate": "M", "settings": {"routing": "slow"}}]
    control, method, _ = rows = planned(study, entries, settings={"retrain_with_valid": True})
    assert method.settings.values == resolve(FOUND | {"retrain_with_valid": True}).values
    by_hand = {"model": "FastSASRec", "dataset": "toy", "learning_rate": 0.002, "retrain_with_valid": True}
    assert identity(control.settings) == identity(resolve(by_hand))
    assert entry_notes(rows)[2:] == ["M, Slow: tuned by a search on validation."] and not caplog.text


def test_the_notes_say_what_overrules_what():
    entry = TUNED | {"settings": {"reasoning_steps": 2}}
    (row,) = planned({"n_layers": 1}, [entry], {"epochs": "3"}, settings={"n_layers": 4, "n_heads": 2, "epochs": 5})
    assert [row.settings.values[key] for key in ("reasoning_steps", "epochs", "n_layers")] == [2, 3, 1]
    assert row.tuning == (
        "tuned by a search on validation; then given other values of epochs, reasoning_steps; "
        "it keeps the search's n_layers, not the experiment's."
    )


@pytest.mark.parametrize(
    ("study", "said"),
    [
        ({"dataset": "yelp", "title_column": "name"}, "on another dataset, yelp"),
        ({"eval_args": {"split": {"TS": [8, 1, 1]}}}, "under another protocol, which differs in eval_args"),
        ({"item_inter_num_interval": "[5,inf)"}, "under another protocol, which differs in item_inter_num_interval"),
        ({"valid_metric": "Hit@5"}, "under another protocol, which differs in valid_metric"),
        ({"data_path": "old"}, "on other files of this dataset"),
    ],
)
def test_a_result_from_other_data_is_said_to_be_so(data_path, caplog, study, said):
    write_dataset(Path("old"), "toy", walks(seed=1))
    (row,) = planned(study, overrides={"data_path": data_path})
    assert row.settings.values == resolve(FOUND | {"data_path": data_path}).values
    assert said in entry_notes([row])[-1] and said in caplog.text


def test_each_dataset_may_have_its_own_result():
    rows = planned({}, [TUNED | {"tuned": {"toy": "study/best.yaml", "b": None}}], datasets=["toy", "b"])
    assert [(row.settings.values["learning_rate"] == 0.002, bool(row.tuning)) for row in rows] == [(1, 1), (0, 0)]


def test_another_model_or_recipe_is_refused():
    with pytest.raises(UserError, match="was tuned for DSFrameSASRec"):
        planned({}, [TUNED | {"model": "FastSASRec"}])
    with pytest.raises(UserError, match=r"no model named 'dsframesasrec'.*DSFrameSASRec"):
        planned({}, [TUNED | {"model": "dsframesasrec"}])
    with pytest.raises(UserError, match="recipe=paper would change nothing"):
        planned({}, overrides={"recipe": "paper"})
