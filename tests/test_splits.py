import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from support import build, walks, write_dataset

from recbole_ext import Recommender, UserError, train
from recbole_ext.data.events import TEST, TRAIN, VALID
from recbole_ext.data.splitting import split_events
from recbole_ext.runs.testing import measure

HEADER = "user_id:token\titem_id:token\ttimestamp:float\n"
METRICS = ["Recall", "MRR", "NDCG", "Hit", "Precision", "MAP"]


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Histories from one event to more than the window."""
    return write_dataset(tmp_path_factory.mktemp("uneven"), "uneven", walks(23, 40, (1, 20), noise=0.5), None)


def rows(dataset):
    table, users, items = dataset.inter_feat, dataset.field2id_token["user_id"], dataset.field2id_token["item_id"]
    columns = users[table["user_id"]], items[table["item_id"]], items[table["item_id_list"]]
    return sorted((user, target, *history) for user, target, history in zip(*columns, strict=True))


@pytest.mark.parametrize(
    "eval_args",
    [
        {"split": {"LS": "valid_and_test"}},
        {"split": {"LS": "test_only"}},
        {"split": {"RS": [0.7, 0.1, 0.2]}},
        {"split": {"RS": [0.7, 0.1, 0.2]}, "group_by": "none"},
    ],
)
def test_the_split_and_the_metrics_equal_stock_recboles(uneven, monkeypatch, eval_args):
    monkeypatch.setattr(sys, "argv", ["stock"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # RecBole's Config overwrites it
    monkeypatch.setattr("recbole.trainer.trainer.get_tensorboard", lambda _: None)
    shared = uneven | {"eval_args": {"order": "TO", "group_by": "user"} | eval_args, "metrics": METRICS}
    shared |= {"topk": [1, 10], "MAX_ITEM_LIST_LENGTH": 8, "train_neg_sample_args": None, "metric_decimal_place": 12}
    shared |= {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}, "use_gpu": False, "gpu_id": ""}
    ours = build("SASRec", shared, mask_seen=False)
    config = Config("SASRec", "uneven", config_dict=shared)
    loaders = data_preparation(config, create_dataset(config))
    for view, loader in zip(ours.dataset.build(), loaders, strict=True):
        assert rows(view) == rows(loader._dataset)

    stock = type(ours.model)(config, loaders[0]._dataset)
    weights = ours.model.state_dict()
    in_stock_order = ours.dataset.token2id("item_id", loaders[0]._dataset.field2id_token["item_id"].tolist())
    stock.load_state_dict(weights | {"item_embedding.weight": weights["item_embedding.weight"][in_stock_order]})
    trainer = Trainer(config, stock)
    trainer.wandblogger.log_eval_metrics = lambda *_, **__: None
    measured = measure(ours).metrics
    for phase, loader in zip(("valid", "test"), loaders[1:], strict=True):
        expected = trainer.evaluate(loader, load_best_model=False) if len(loader._dataset) else {}
        assert measured[phase] == pytest.approx(dict(expected), abs=1e-7)
    assert measured["test"]["hit@10"] > 0


def test_every_model_gets_the_same_split(toy):
    assert len({build(model, toy).dataset.fingerprint for model in ("FastSASRec", "SASRec", "BPR", "Pop")}) == 1


@pytest.mark.parametrize("group_by", ["user", "none"])
def test_a_random_order_follows_split_seed(toy, group_by):
    eval_args = {"split": {"RS": [0.8, 0.1, 0.1]}, "order": "RO", "group_by": group_by}
    first, same, other = (
        build("Pop", toy, seeds, eval_args=eval_args).dataset for seeds in ({}, {"seed": 1}, {"split_seed": 1})
    )
    assert first.fingerprint == same.fingerprint != other.fingerprint
    assert np.bincount(first.events.phases) / len(first.events) == pytest.approx([0.8, 0.1, 0.1], abs=0.04)
    with pytest.raises(UserError, match="order=TO"):
        build("SASRec", toy, eval_args=eval_args)


def test_tie_order(tmp_path):
    (tmp_path / "ties").mkdir()
    lines = [f"u{user}\ti{item}\t{item // 4}\n" for user in range(30) for item in range(8)]
    (tmp_path / "ties" / "ties.inter").write_text(HEADER + "".join(lines))

    def items(**settings):
        dataset = build("Pop", dataset="ties", data_path=tmp_path, baskets=False, **settings).dataset
        assert dataset.events.tied_share(TEST) == 1
        return dataset.events.items.reshape(30, 8)

    shuffled = items(tie_order="shuffle")
    assert (items() == np.arange(1, 9)).all()
    assert (np.sort(shuffled[:, :4]) == np.arange(1, 5)).all()  # only ties move
    assert set(shuffled[:, -1]) == {5, 6, 7, 8}
    assert (items(tie_order="shuffle", seed=1) == shuffled).all()
    assert (items(tie_order="shuffle", split_seed=1) != shuffled).any()


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 12)), min_size=1, max_size=60),
    st.tuples(st.integers(1, 8), st.integers(0, 3), st.integers(0, 3)),
)
def test_under_the_time_split_phases_never_overlap_in_time(events, ratios):
    users, times = np.array(sorted(events)).T
    phases = split_events(users, times.astype(float), {"split": {"TS": list(ratios)}}, None, 0)
    for phase in (VALID, TEST):
        assert times[phases < phase].max(initial=-1) < times[phases >= phase].min(initial=99)


def test_the_time_split_takes_dates(toy):
    events = build("Pop", toy, eval_args="{split: {TS: [2020-09-22, 2020-09-25]}}").dataset.events
    assert (events.phases == (events.times >= 1600732800).astype(int) + (events.times >= 1600992000)).all()
    assert len(events.cases(TEST)) > len(set(events.cases(TEST).histories.users))
    with pytest.raises(UserError, match="within the data's times"):
        build("Pop", toy, eval_args="{split: {TS: [2014-01-01, 2014-02-01]}}")


def pre_split(tmp_path, header, **parts):
    (tmp_path / "pre").mkdir()
    for part, lines in parts.items():
        (tmp_path / "pre" / f"pre.{part}.inter").write_text(header + "".join(f"{line}\n" for line in lines))
    return {"dataset": "pre", "data_path": tmp_path, "benchmark_filename": list(parts), "report": False, "epochs": 1}


def test_pre_split_events(tmp_path):
    parts = {
        "train": ["u\tb\t2", "u\ta\t1", "v\ta\t1", "v\tc\t2"],
        "valid": ["u\tc\t3"],
        "test": ["u\td\t4", "v\td\t3"],
    }
    settings = pre_split(tmp_path, HEADER, **parts) | {"MAX_ITEM_LIST_LENGTH": 3}
    views = build("SASRec", settings).dataset.build()
    assert rows(views[TRAIN]) == [("u", "b", "a", "[PAD]", "[PAD]"), ("v", "c", "a", "[PAD]", "[PAD]")]
    assert rows(views[TEST]) == [("u", "d", "a", "b", "c"), ("v", "d", "a", "c", "[PAD]")]
    assert train("Pop", **settings).metrics["test"]["hit@5"] == 1


@pytest.mark.parametrize("model", ["GRU4Rec", "FastSASRec"])
def test_pre_split_lists(tmp_path, model):
    header = "session_id:token\titem_id_list:token_seq\titem_id:token\n"
    parts = {"train": ["1\ta\tb", "2\ta b\tc"], "valid": ["3\tb\tc"], "test": ["4\te a b c\td", "5\tb\tc"]}
    settings = pre_split(tmp_path, header, **parts)
    settings |= {"USER_ID_FIELD": "session_id", "alias_of_item_id": ["item_id_list"], "MAX_ITEM_LIST_LENGTH": 3}
    dataset = build("GRU4Rec", settings).dataset
    train_rows, _, test_rows = (view.inter_feat for view in dataset.build())
    assert (train_rows["item_length"].tolist(), test_rows["item_length"].tolist()) == ([1, 2], [3, 1])
    assert torch.equal(test_rows["item_id_list"], torch.tensor([[1, 2, 3], [2, 0, 0]]))
    run = train(model, **settings)
    assert run.metrics["protocol"]["test_cases"] == 2
    assert sorted(Recommender.load(run.path).recommend_for_user("5").items) == ["a", "d", "e"]
