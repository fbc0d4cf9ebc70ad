"""Equal scores: a rank is a place in the list, and a tie earns what chance earns."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import walks, write_dataset

from recbole_ext import Recommender, train
from recbole_ext.ranking.ties import TieOrder


@given(st.integers(0, 999), st.integers(1, 4), st.sampled_from([3, 40, 700]), st.sampled_from([2, 30, 10**6]))
def test_lists_and_ranks_equal_a_full_sort(seed, most_targets, n_items, n_values):
    rng, ties = np.random.default_rng(seed), TieOrder([f"i{item}" for item in range(n_items)], torch.device("cpu"))
    scores = rng.integers(-n_values, n_values, size=(6, n_items)).astype(np.float32)
    scores[rng.random(scores.shape) < 0.2] = -np.inf
    expected = np.array([np.lexsort((-ties.precedence.numpy(), -row)) for row in scores])
    owners = np.repeat(np.arange(6), rng.integers(1, most_targets + 1, size=6))
    targets = rng.integers(n_items, size=len(owners))
    ranks = ties.ranks(*map(torch.from_numpy, (scores, owners, targets)))
    assert ranks.tolist() == ((expected.argsort(1) + 1) * (scores > -np.inf))[owners, targets].tolist()
    shallow = ties.ranks(*map(torch.from_numpy, (scores, owners, targets)), depth=5)
    assert shallow.clamp(max=6).equal(ranks.clamp(max=6))
    values, items = ties.best(torch.from_numpy(scores), 5)
    assert items[values > -np.inf].tolist() == expected[:, :5][values > -np.inf].tolist()


def test_low_ids_gain_nothing_and_new_items_do_not_reorder_the_old():
    tokens = np.arange(20_000).astype(str)
    ties, targets = TieOrder(tokens, torch.device("cpu")), torch.arange(400)
    ranks = ties.ranks(torch.zeros(400, len(tokens)), targets, targets)
    assert ranks.float().mean() == pytest.approx(10_000, rel=0.1)  # the standard error is 3%
    assert ties.precedence[::2].argsort().equal(TieOrder(tokens[::2], None).precedence.argsort())


@pytest.mark.parametrize(
    ("model", "settings"), [("Pop", {"diversity": 0.3}), ("ItemKNN", {"k": 2}), ("PersonalTop", {"baskets": True})]
)
def test_metrics_are_those_of_the_lists_and_recommend_gives_them(tmp_path, model, settings):
    histories, split = walks(40, 150), {"split": {"RS": [0.6, 0.1, 0.3]}}
    run = train(model, **write_dataset(tmp_path, "few", histories), **settings, eval_args=split, report=False)
    cases, lists = (pd.read_csv(run.path / name) for name in ("users.csv", "lists.csv"))
    assert lists.duplicated(["case_id", "score"]).mean() > 0.5
    found = cases[["case_id", "target"]].merge(lists, left_on=["case_id", "target"], right_on=["case_id", "item_id"])
    assert run.metrics["test"]["mrr@20"] == pytest.approx((1 / found["rank"]).sum() / len(cases)) and len(found)
    assert f"average over the {len(cases)} test cases" in repr(run)
    if model == "Pop":
        served = Recommender.load(run.path).recommend([f"i{item:03}" for item in histories[-1][:-1]], k=20)
        assert served.items == lists.item_id.tolist()[-20:]
