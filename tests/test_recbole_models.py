import csv
import sys

import numpy as np
import pytest
import torch
from support import build, walks, write_dataset

from recbole_ext import Recommender, UserError, evaluate, train
from recbole_ext.data.batches import RecBoleLoader
from recbole_ext.data.events import TEST, TRAIN
from recbole_ext.models import rows as row_models
from recbole_ext.settings.model_entries import known_models

FEATURES = {"selected_features": ["categories"]}
NO_DROPOUT = dict.fromkeys(("dropout_prob", "hidden_dropout_prob", "attn_dropout_prob", "sess_dropout"), 0.0)
NO_DROPOUT |= {"item_dropout": 0.0, "dropout_probs": [0.0, 0.0]}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    data = write_dataset(tmp_path_factory.mktemp("small"), "small", walks(30, 25, (4, 10)))
    return data | {"epochs": 1, "report": False, "MAX_ITEM_LIST_LENGTH": 8}


@pytest.mark.parametrize(
    "model",
    [
        *("Pop", "Random", "BPR", "ItemKNN", "EASE", "ADMMSLIM", "LightGCN", "NGCF", "DGCF", "MultiVAE", "NeuMF"),
        *("SASRec", "GRU4Rec", "BERT4Rec", "SHAN", "DIEN", "SASRecF"),
    ],
)
def test_a_model_trains_and_gives_the_same_results_once_saved(small, model, capsys):
    run = train(model, **small, **FEATURES, mlp_hidden_size=[8])
    assert evaluate(run.path).metrics["test"] == run.metrics["test"]
    recommender = Recommender.load(run.path)
    together = [row[2] for row in recommender.rows(k=3)]
    assert together[:9] == [
        item for user in recommender.users[:3] for item in recommender.recommend_for_user(user, 3).items
    ]
    assert len(together) == 90
    assert capsys.readouterr().out == ""
    assert "recbole.quick_start" not in sys.modules


def test_pop_holds_the_true_training_counts(small):
    evaluator = build("Pop", small)
    histories = walks(30, 25, (4, 10))
    counts = np.bincount([item for history in histories for item in history[:-2]], minlength=25)
    scores = evaluator.ranker.score(evaluator.valid.histories[:1]).scores[0, 1:]
    assert scores.tolist() == pytest.approx(counts / counts.max())


def test_shan_ranks_from_the_rows_that_it_trains_on(small):
    evaluator = build("SHAN", small)
    model, cases = evaluator.model.eval(), evaluator.dataset.events.cases(TEST)
    view = evaluator.dataset.view(TEST)
    rows = RecBoleLoader(evaluator.config, view, model).batches.collate_fn(np.arange(len(view)))
    scores = evaluator.ranker.score(cases.histories).scores
    assert torch.allclose(scores[np.arange(len(cases)), cases.targets], model.predict(rows), atol=1e-6)


@pytest.mark.parametrize("model", [name for name, entry in known_models().items() if entry.needs.padding_free])
def test_parts_by_length_give_the_whole_batchs_loss_and_gradient(small, model, monkeypatch):
    monkeypatch.setattr(row_models, "PART_COST", 20)
    evaluator = build(model, small, FEATURES, NO_DROPOUT, MAX_ITEM_LIST_LENGTH=12)
    model, batch = evaluator.model, evaluator.dataset.view(TRAIN)[:]
    with torch.no_grad():  # away from the first weights, which are too small to show a dependence on padding
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    parts = [part for part, _ in evaluator.adapter.parts(batch)]
    assert len(parts) > 2
    weights = list(model.parameters())
    whole, summed = model.calculate_loss(batch), sum(model.calculate_loss(p) * len(p) / len(batch) for p in parts)
    torch.testing.assert_close(summed, whole)
    gradients = (torch.autograd.grad(loss, weights, materialize_grads=True) for loss in (summed, whole))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("model", "eval_batch_size"), [("BPR", 4096), ("BPR", 40960000), ("SASRec", 40960000)])
def test_evaluation_batches_are_bounded_by_memory(tmp_path, model, eval_batch_size):
    data = write_dataset(tmp_path, "wide", np.arange(10_000).reshape(-1, 5).tolist(), None)
    size = build(model, data, eval_batch_size=eval_batch_size).ranker.batch_size
    assert size > 100 and size * 10_000 < 2**22


def test_the_metrics_over_whole_lists_work(small):
    metrics = ["ItemCoverage", "GiniIndex", "AveragePopularity", "TailPercentage", "ShannonEntropy", "GAUC"]
    run = train("Pop", **small, metrics=metrics, topk=[2], mask_seen=False, tail_ratio=0.2)
    counts = np.sort(np.bincount([item for history in walks(30, 25, (4, 10)) for item in history[:-2]]))
    test = run.metrics["test"]
    assert test["itemcoverage@2"] == pytest.approx(2 / 26)  # RecBole counts the padding item
    assert test["averagepopularity@2"] == pytest.approx(counts[-2:].mean())
    assert test["giniindex@2"] == pytest.approx(24 / 26)
    assert test["tailpercentage@2"] == 0


SEQUENTIAL_FILE = """
gpu_id: 0
use_gpu: True
field_separator: "\\t"
seq_separator: " "
USER_ID_FIELD: user_id
ITEM_ID_FIELD: item_id
RATING_FIELD: rating
NEG_PREFIX: neg_
ITEM_LIST_LENGTH_FIELD: item_length
LIST_SUFFIX: _list
POSITION_FIELD: position_id
load_col:
    inter: [user_id, item_id, timestamp]
user_inter_num_interval: "[4,inf)"
checkpoint_dir: saved
save_dataset: True
learning_rate: 1e-3
neg_sampling: ~
train_neg_sample_args: ~
loss_type: 'CE'
eval_args:
    split: {'LS': 'valid_and_test'}
    group_by: user
    order: TO
    mode: pop100
metrics: ["Recall", "MRR", "NDCG", "Hit", "Precision"]
topk: 10
valid_metric: MRR@10
eval_batch_size: 40960000
"""
GENERAL_FILE = """
load_col:
    inter: [user_id, item_id]
embedding_size: 16
train_neg_sample_args: {distribution: popularity, sample_num: 2}
eval_args:
    split: {'RS': [0.8, 0.1, 0.1]}
    order: RO
    group_by: user
    mode: {valid: uni100, test: full}
metrics: Recall
valid_metric: recall@10
"""


@pytest.mark.parametrize(
    ("model", "text", "protocol"),
    [
        *((model, SEQUENTIAL_FILE, ("TO", "pop100", "mrr@10")) for model in ("SASRec", "DSFrameSASRec", "BPR")),
        ("BPR", GENERAL_FILE, ("RO", "full", "recall@10")),
    ],
    ids=["SASRec", "DSFrameSASRec", "BPR", "general"],
)
def test_recbole_users_files_run_unchanged(small, tmp_path, model, text, protocol):
    (tmp_path / "test.yaml").write_text(text)
    run = train(model, config_files="test.yaml", **small)
    assert tuple(run.metrics["protocol"][key] for key in ("order", "mode", "valid_metric")) == protocol
    with (run.path / "users.csv").open() as file:
        hits = [0 < int(row["rank"] or 0) <= 10 for row in csv.DictReader(file)]
    assert run.metrics["test"]["recall@10"] == pytest.approx(np.mean(hits))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["runs", "test.yaml"]


def test_only_the_model_that_clusters_needs_kmeans_pytorch(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kmeans_pytorch", None)
    data = write_dataset(tmp_path, "small", walks(30, 25))
    np.save(tmp_path / "small" / "item_emb.npy", np.ones((25, 4)))
    assert build("LDiffRec", data).model.n_cate == 1
    with pytest.raises(UserError, match=r"LDiffRec cannot be built.*kmeans_pytorch"):
        build("LDiffRec", data, n_cate=2)


@pytest.mark.skipif("SASRecCPR" not in known_models(), reason="RecBole 1.2.0 has no CPR models")
def test_a_cpr_model_needs_as_many_items_as_it_reranks(small):
    assert train("SASRecCPR", **small, reranker_CAN_NUM=10).metrics["test"]["hit@20"] > 0.5
    with pytest.raises(UserError, match="reranker_CAN_NUM=100 should be at most the 25 items"):
        train("SASRecCPR", **small)


def test_a_model_that_cannot_run_says_why(small):
    with pytest.raises(UserError, match=r"SASRec cannot be built.*multiple of the number of attention heads"):
        train("SASRec", **small, n_heads=7)
    with pytest.raises(UserError, match="SHAN fails on this data with these settings"):
        train("SHAN", **small, transform=None)
