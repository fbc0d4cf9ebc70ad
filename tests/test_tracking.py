import sys
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

import pytest
from support import interrupt, walks, write_dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from recbole_ext import resume, train


@pytest.fixture
def data(tmp_path):
    return write_dataset(tmp_path, "d", walks(20, 25), None) | {"report": False, "epochs": 3, "output_dir": "run"}


@pytest.fixture
def wandb(monkeypatch):
    module = MagicMock(run=None, __spec__=ModuleSpec("wandb", None))
    monkeypatch.setitem(sys.modules, "wandb", module)
    return module


def test_tensorboard_reads_every_epoch_of_a_resumed_run_and_its_results(data, monkeypatch):
    interrupt(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train("BPR", **data, refit=True)
    run = resume("run")
    board, curve = EventAccumulator(str(run.path / "tensorboard")).Reload(), run.read("curves.json")["learning"]
    for tag, name in (("train/loss", "loss"), ("valid/ndcg@10", "valid")):
        assert {each.step: each.value for each in board.Scalars(tag)} == pytest.approx(
            {each["epoch"]: each[name] for each in curve}
        )
    assert len(board.Scalars("refit/loss")) == run.metrics["timing"]["best_epoch"]
    assert board.Scalars("test/hit@10")[0].value == pytest.approx(run.metrics["test"]["hit@10"])


def test_wandb_gets_the_epochs_and_the_results_in_the_runs_folder_and_is_finished(data, wandb):
    run = train("BPR", **data, log_wandb=True, wandb_project="mine")
    started, active = wandb.init.call_args.kwargs, wandb.init.return_value
    assert (started["dir"], started["project"], started["config"]["epochs"]) == (run.path, "mine", 3)
    assert [call.args[0]["epoch"] for call in active.log.call_args_list] == [1, 2, 3]
    assert active.summary.update.call_args.args[0]["test/hit@10"] == run.metrics["test"]["hit@10"]
    active.finish.assert_called_once_with(exit_code=0)


def test_wandb_learns_of_a_failure_and_the_callers_own_run_stays_open(data, wandb, monkeypatch):
    interrupt(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train("BPR", **data, log_wandb=True)
    wandb.init.return_value.finish.assert_called_once_with(exit_code=1)
    wandb.run = MagicMock()
    resume("run")
    assert (wandb.init.call_count, wandb.run.log.call_count, wandb.run.finish.call_count) == (1, 2, 0)
