"""Very long histories and items with very many categories give the plain results, in bounded memory."""

import tracemalloc
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine
from scipy.stats import entropy
from support import build, write_dataset

from recbole_ext import UserError
from recbole_ext.data.events import TEST
from recbole_ext.evaluation import sampling
from recbole_ext.evaluation.evaluator import Query
from recbole_ext.evaluation.sampling import draw_negatives
from recbole_ext.metrics import loads
from recbole_ext.metrics.categories import CategoryCoverage, CategoryEntropy, IntraListDiversity
from recbole_ext.metrics.lists import Lists
from recbole_ext.ranking import diversity


def peak_megabytes(work):
    """Of NumPy's arrays and Python's objects."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def lists_of(items, weights, counting="split"):
    none, catalogue = np.zeros(len(items), dtype=int), SimpleNamespace(category_weights=sp.csr_array(weights))
    return Lists(
        items.shape[1], none, none + 1, items=items, catalogue=catalogue, config={"category_counting": counting}
    )


def test_cases_that_share_a_long_history_are_masked_without_a_copy_each(tmp_path):
    rng = np.random.default_rng(0)
    histories = [(rng.random(length) ** 4 * 1500).astype(int).tolist() for length in (12_000, 700, 30)]
    data = write_dataset(tmp_path, "long", histories, None)
    evaluator = build("Pop", data, eval_args={"split": {"RS": [0.8, 0.1, 0.1]}}, mask_seen=True)
    events, n_items = evaluator.dataset.events, evaluator.dataset.item_num
    cases, query = events.cases(TEST), Query(evaluator.policy, 20, frozenset({"n_ranked"}))
    (ranking,), ranking_peak = peak_megabytes(lambda: evaluator.run(cases, [query]))
    negatives, drawing_peak = peak_megabytes(lambda: draw_negatives(cases, np.ones(n_items), "uni20", True, 0))
    assert max(ranking_peak, drawing_peak) < 10 < 8e-6 * cases.histories.lengths.sum() / 10
    for row in range(0, len(cases), 7):
        seen = set(events.items[cases.histories.begins[row] : cases.histories.ends[row]].tolist())
        assert ranking.n_ranked[row] == n_items - 1 - len(seen) and not seen & {*ranking.items[row], *negatives[row]}
        assert (ranking.ranks[row] == 0) == (cases.targets[row] in seen)


def test_too_many_negatives_are_refused_before_training(toy, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_NEGATIVES", 10_000)
    with pytest.raises(UserError, match="Use mode=full, or at most uni50"):
        build("Pop", toy, eval_args={"mode": "uni51"})


def test_a_history_of_every_item_gets_no_negatives_and_costs_the_others_none(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "BLOCK", 70)
    data = write_dataset(tmp_path, "full", [[0, 1, 2, 3], [*range(9), 0, 1], [*range(7)]], None)
    negatives = draw_negatives(build("Pop", data).dataset.events.cases(TEST), np.ones(10), "uni50", True, 0)
    assert [set(row) for row in negatives.tolist()] == [{5, 6, 7, 8, 9}, {0}, {8, 9}]


@given(st.integers(0, 999))
def test_wide_items_and_blocks_change_no_metric_and_no_list(seed):
    rng = np.random.default_rng(seed)
    member = rng.random((25, 12)) < rng.choice([0, 0.1, 0.8], size=(25, 1)) * (np.arange(25) > 0)[:, None]
    member[1, 0] = True
    weights = member / np.maximum(member.sum(1, keepdims=True), 1)
    pools, scores = rng.permuted(np.tile(np.arange(25), (9, 1)), axis=1), -np.sort(rng.normal(size=(9, 25)))
    items, plain = pools[:, :3], diversity.select(scores, pools, sp.csr_array(weights), 0.5, 10)
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in ((loads, "WIDE", 3), (loads, "BLOCK_PAIRS", 30), (diversity, "BLOCK_PAIRS", 0)):
            patch.setattr(module, name, value)
        assert np.array_equal(diversity.select(scores, pools, sp.csr_array(weights), 0.5, 10), plain)
        expected = [entropy(load) if load.any() else 0 for load in weights[items].sum(1)]
        assert CategoryEntropy(lists_of(items, weights)) == pytest.approx(expected)
        assert CategoryCoverage(lists_of(items, weights)) == pytest.approx(member[items].any(1).mean(1))
        pairs = [[*combinations(member[row][member[row].any(1)] * 1.0, 2)] for row in items]
        distances = [np.mean([cosine(*pair) for pair in each]) if each else 0 for each in pairs]
        assert IntraListDiversity(lists_of(items, weights)) == pytest.approx(distances, abs=1e-9)
        shares = member[items].sum(1) / 3
        authors = -(shares * np.log(np.where(shares, shares, 1))).sum(1)
        assert CategoryEntropy(lists_of(items, weights, "authors")) == pytest.approx(authors)


def test_an_item_with_very_many_categories_is_not_copied_into_each_list():
    weights = sp.vstack([sp.csr_array((1, 50_000)), np.full((1, 50_000), 1 / 50_000), sp.eye_array(49, 50_000)]).tocsr()
    pools = np.tile(np.arange(1, 51), (256, 1))
    assert peak_megabytes(lambda: CategoryEntropy(lists_of(pools, weights)))[1] < 5
    assert peak_megabytes(lambda: diversity.select(-pools.astype(float), pools, weights, 0.5, 10))[1] < 5
