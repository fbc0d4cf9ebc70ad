import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn import metrics as sklearn_metrics
from support import SMALL, build, walks, write_dataset

from recbole_ext import UserError, train
from recbole_ext.data.events import TEST
from recbole_ext.evaluation.evaluator import Query
from recbole_ext.evaluation.groups import elbow, group_cases
from recbole_ext.evaluation.sampling import draw_negatives
from recbole_ext.metrics.categories import CategoryCoverage, CategoryEntropy
from recbole_ext.metrics.lists import Lists
from recbole_ext.ranking.diversity import select

# Item 1 is in category a, item 2 in a and b, item 3 in c, item 4 in none; category d is never listed.
WEIGHTS = sp.csr_array([[0, 0, 0, 0], [1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]])


def test_category_metrics_on_lists_worked_by_hand():
    def lists(counting="split"):
        items, catalogue = np.array([[1, 2, 3], [1, 4, 0], [4, 0, 0]]), SimpleNamespace(category_weights=WEIGHTS)
        return Lists(
            3, np.zeros(3), np.ones(3), items=items, catalogue=catalogue, config={"category_counting": counting}
        )

    assert CategoryEntropy(lists()) == pytest.approx([entropy([1.5, 0.5, 1]), 0, 0])
    assert CategoryCoverage(lists()).tolist() == [3 / 4, 1 / 4, 0]
    authors = -(2 / 3 * np.log(2 / 3) + 2 * np.log(1 / 3) / 3)
    assert CategoryEntropy(lists("authors"))[0] == pytest.approx(authors)


@pytest.mark.parametrize("masked", [False, True])
def test_ranking_metrics_equal_scikit_learns(toy, masked):
    evaluator = build(
        "FastSASRec", toy, SMALL, mask_seen=masked, topk=[5, 10, 60], metrics=["NDCG", "Hit", "MRR", "GAUC"]
    )
    cases = evaluator.dataset.events.cases(TEST)
    with torch.no_grad():
        evaluator.model.eval()
        scores = evaluator.ranker.score(cases.histories).scores.numpy()[:, 1:]
    relevant = np.eye(60)[cases.targets - 1]
    for row, history in enumerate(walks() if masked else ()):
        scores[row, history[:-1]] = -1e9
    reachable = scores[relevant > 0] > -1e9
    assert reachable.all() != masked  # a masked target is a miss
    (ranking,) = evaluator.run(cases, [Query(evaluator.policy, 60, evaluator.metrics.details)])
    ours = evaluator.metrics.measure(ranking)["all"]
    assert ours["ndcg@10"] == pytest.approx(sklearn_metrics.ndcg_score(relevant, scores, k=10))
    assert ours["hit@5"] == pytest.approx(
        sklearn_metrics.top_k_accuracy_score(cases.targets - 1, scores, k=5, labels=range(60))
    )
    precision = sklearn_metrics.label_ranking_average_precision_score(relevant[reachable], scores[reachable])
    assert ours["mrr@60"] == pytest.approx(precision * reachable.mean())
    if not masked:
        assert ours["gauc"] == pytest.approx(sklearn_metrics.roc_auc_score(relevant, scores, average="samples"))


def test_nan_is_an_error(toy):
    evaluator = build("Pop", toy)
    evaluator.model.item_cnt = evaluator.model.item_cnt.float().index_fill(0, torch.tensor(7), torch.nan)
    with pytest.raises(UserError, match="NaN"):
        evaluator.validate()


def test_masks_and_groups_use_whole_histories_beyond_the_window(tmp_path):
    lists = walks(50, noise=0, lengths=(6, 30))
    run = train(
        "FastSASRec",
        **write_dataset(tmp_path, "long", lists),
        **SMALL,
        epochs=1,
        MAX_ITEM_LIST_LENGTH=3,
        length_threshold=12,
        report=False,
    )
    users, listed = pd.read_csv(run.path / "users.csv"), pd.read_csv(run.path / "lists.csv")
    assert users.history_length.tolist() == [len(history) - 1 for history in lists]
    assert (users.length_group == "challenging").tolist() == [len(history) - 2 > 12 for history in lists]
    assert not any(int(row.item_id[1:]) in lists[row.case_id][:-1] for row in listed.itertuples())
    gains = np.where(users["rank"] <= 10, 1 / np.log2(users["rank"] + 1), 0)
    assert run.metrics["groups"]["length"]["common"]["ndcg@10"] == pytest.approx(
        gains[users.length_group == "common"].mean()
    )


def test_the_elbow_is_where_the_log_ccdf_bends():
    lengths = np.arange(1, 120)
    ccdf = np.exp(-0.25 * (np.minimum(lengths, 10) - 1) - 0.03 * np.maximum(lengths - 10, 0))
    assert elbow(np.repeat(lengths, np.round(-np.diff(ccdf, append=0) * 50_000).astype(int))) == 10
    assert elbow(np.full(9, 5)) == 5


def test_popularity_groups_are_the_top_and_bottom_fifths(toy):
    events, lists = build("Pop", toy).dataset.events, walks()
    counts = np.bincount([item for history in lists for item in history[:-2]])
    means = np.array([counts[history[:-1]].mean() for history in lists])
    labels = group_cases(events, events.cases(TEST), None, 0.2).labels["popularity"]
    assert sorted(means[labels == "challenging"]) == pytest.approx(sorted(means)[:40])
    assert sorted(means[labels == "common"]) == pytest.approx(sorted(means)[-40:])


def test_sampled_negatives_avoid_the_target_and_follow_their_distribution(toy):
    cases, counts = build("Pop", toy).dataset.events.cases(TEST), np.arange(61) ** 2
    uniform, popular = (draw_negatives(cases, counts, mode, True, 0) for mode in ("uni50", "pop50"))
    for negatives in (uniform, popular):
        assert not any(
            {0, *(item + 1 for item in history)} & set(row) for row, history in zip(negatives, walks(), strict=True)
        )
    assert (uniform.mean(), popular.mean()) == pytest.approx((30.5, 45.4), abs=1)


def test_sampled_evaluation_ranks_among_the_negatives_alone(toy):
    evaluator = build("FastSASRec", toy, SMALL, eval_args={"mode": "uni4"})
    measured = evaluator.validate()
    assert 0.85 < measured["hit@5"] == measured["hit@20"]


def test_large_validations_use_a_fixed_sample(toy):
    first, second = (build("Pop", toy, valid_users=50, seed=seed) for seed in (1, 2))
    assert first.valid_is_sample and len(first.valid) == 50
    assert np.array_equal(first.valid.histories.ends, second.valid.histories.ends)


@given(st.integers(0, 99), st.floats(0.01, 1), st.sampled_from([1e-4, 1e3]))
def test_selection_is_a_reordering_that_ignores_the_scale_of_scores(seed, strength, scale):
    rng = np.random.default_rng(seed)
    weights = sp.csr_array(np.eye(6)[rng.integers(6, size=40)][:, 1:])
    items, scores = rng.permuted(np.tile(np.arange(40), (3, 1)), axis=1), -np.sort(rng.normal(size=(3, 40)))
    scores[0, 25:] = -np.inf
    order = select(scores, items, weights, strength, 10)
    assert np.array_equal(np.sort(order), np.tile(np.arange(40), (3, 1)))
    assert (np.diff(order[:, 10:]) > 0).all() and (order[0, :25] < 25).all()
    assert np.array_equal(order, select(scale * scores + 5, items, weights, strength, 10))
    assert np.array_equal(order[:, :4], select(scores, items, weights, strength, 4)[:, :4])


@given(st.integers(0, 999), st.floats(0.01, 0.99))
def test_selection_equals_the_documented_rule(seed, strength):
    rng = np.random.default_rng(seed)
    member = rng.random((30, 6)) < 0.3
    member[np.arange(30), rng.integers(6, size=30)] = True
    weights, scores = member / member.sum(1, keepdims=True), -np.sort(rng.normal(size=30))
    relevance = np.exp(1.2 * (scores - scores.mean()) / scores.std())
    chosen = []
    for place in range(1, 11):
        crowding = weights @ np.log1p(10 * weights[chosen].sum(0))
        cost = 0.38 * strength / (1 - strength) * (crowding - np.log(member.sum(1)))
        merit = relevance / relevance.mean() / np.log2(place + 1) - cost
        chosen.append(max(set(range(30)) - set(chosen), key=merit.__getitem__))
    order = select(scores[None], np.arange(30)[None], sp.csr_array(weights), strength, 10)
    assert order[0, :10].tolist() == sorted(chosen[:5]) + sorted(chosen[5:])


def test_entropy_rises_with_the_dial_and_ranks_follow_the_lists(toy):
    evaluator = build("FastSASRec", toy, SMALL)
    cases = evaluator.dataset.events.cases(TEST)
    rankings = evaluator.run(cases, [Query(replace(evaluator.policy, diversity=dial), 10) for dial in (0, 0.1, 0.3, 1)])
    entropies = [evaluator.metrics.measure(ranking)["all"]["categoryentropy@10"] for ranking in rankings]
    assert (np.diff(entropies) > 0).all()
    assert (np.diff(rankings[0].scores) <= 0).all()
    for ranking in rankings:
        assert np.array_equal(ranking.items == cases.targets[:, None], ranking.ranks[:, None] == np.arange(1, 11))


def test_a_category_metric_can_choose_the_epoch_of_a_recbole_model(toy):
    run = train("GRU4Rec", **toy, valid_metric="CategoryEntropy@10", category_level=1)
    curve = [epoch["valid"] for epoch in run.read("curves.json")["learning"]]
    assert run.metrics["valid"]["categoryentropy@10"] == pytest.approx(max(curve))
    assert (run.metrics["data"]["categories"], run.metrics["data"]["category_column"]) == (6, "categories")


def test_no_array_of_a_batch_outlives_the_next(toy, monkeypatch):
    """Each would keep the allocator from using a freed block of scores again."""
    evaluator, made, alive = build("Pop", toy), [], []
    rank = evaluator.ranker.rank
    evaluator.ranker.batch_size = 10

    def watched(*args, **named):
        alive.append(sum(each() is not None for each in made))
        made.append(weakref.ref((ranking := rank(*args, **named)).items))
        return ranking

    monkeypatch.setattr(evaluator.ranker, "rank", watched)
    (ranking,) = evaluator.run(evaluator.valid, [Query(evaluator.policy, 5)])
    assert len(alive) == 20 and max(alive) <= 1 and ranking.items.shape == (200, 5)
