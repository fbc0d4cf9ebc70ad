"""The registry: our metrics against RecBole's, a user's function, and a class that is registered with RecBole."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recbole.evaluator import metrics as recbole_metrics
from recbole.evaluator.register import metrics_dict
from scipy import stats
from support import SMALL, walks, write_examples

from recbole_ext import Recommender, UserError, compare, evaluate, metric, train
from recbole_ext.metrics.bridge import from_recbole
from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import find_metric


@pytest.mark.parametrize("name", ["Hit", "Recall", "Precision", "MRR", "MAP", "NDCG"])
@given(ranks=st.lists(st.integers(0, 30), min_size=1), k=st.integers(1, 25))
def test_our_accuracy_equals_recboles_for_each_case(name, ranks, k):
    lists = Lists(k, np.array(ranks), np.ones(len(ranks), int), config=SimpleNamespace(final_config_dict={}))
    ours, theirs = (
        lists.measure([each], [k]) for each in (find_metric(name), from_recbole(getattr(recbole_metrics, name)))
    )
    (own,), (other,) = ours.values(), theirs.values()
    assert own.shape == other.shape
    np.testing.assert_allclose(own, other)


def test_the_documented_metric_gets_a_column_and_a_p_value(toy):
    write_examples("extending.md")
    made = compare(models="Pop,Random", metrics="NDCG,novelty.py:Novelty", jobs=2, **toy)
    runs = [seeds[0] for seeds in made.sections[0].runs.values()]
    columns = [pd.read_csv(run.path / "users.csv")["novelty@10"] for run in runs]
    counts = np.bincount([item for history in walks() for item in history[:-2]]) + 1
    listed = pd.read_csv(runs[0].path / "lists.csv").query("rank <= 10")
    bits = -np.log2(counts / (counts.sum() + 1))[listed.item_id.str[1:].astype(int)]
    assert columns[0].tolist() == pytest.approx(bits.reshape(-1, 10).mean(1))
    row = made.sections[0].select(True, "all", "novelty@10")["Random"]
    assert row.p_value == pytest.approx(stats.ttest_rel(*columns).pvalue, abs=0) and "novelty@10" in str(made).lower()

    with pytest.raises(UserError, match=r"imported only when you name it: add --metrics=NDCG,.*novelty\.py:Novelty"):
        evaluate(runs[0].path)
    assert evaluate(runs[0].path, metrics="NDCG,novelty.py:Novelty").metrics["test"] == runs[0].metrics["test"]
    assert len(Recommender.load(runs[0].path).recommend(["i001"])) == 10


def test_a_metric_that_is_registered_with_recbole(toy, monkeypatch):
    class Missed(recbole_metrics.TopkMetric):
        def calculate_metric(self, dataobject):
            return self.topk_result("missed", self.metric_info(self.used_info(dataobject)[0]))

        def metric_info(self, pos_index):
            return pos_index.cumsum(1) == 0

    monkeypatch.setitem(metrics_dict, "missed", Missed)
    run = train("Pop", **toy, metrics=["Hit", "Missed"])
    assert run.metrics["test"]["missed@10"] == pytest.approx(1 - run.metrics["test"]["hit@10"])
    cases = pd.read_csv(run.path / "users.csv")
    assert cases["missed@10"].eq(~cases["rank"].le(10)).all()


def test_one_number_is_computed_for_each_group_and_less_can_be_better(toy):
    @metric(smaller=True)
    def Distinct(lists):
        return len(np.unique(lists.items[:, 0]))

    run = train("FastSASRec", **toy | SMALL | {"epochs": 3}, metrics=["Distinct"], valid_metric="Distinct@5")
    first = pd.read_csv(run.path / "lists.csv").query("rank == 1").set_index("case_id").item_id
    niche = pd.read_csv(run.path / "users.csv").popularity_group == "challenging"
    assert run.metrics["groups"]["popularity"]["challenging"]["distinct@5"] == first[niche].nunique() < first.nunique()
    curve = [epoch["valid"] for epoch in run.read("curves.json")["learning"]]
    assert run.metrics["valid"]["distinct@5"] == min(curve) < max(curve)


def test_a_mistaken_metric(toy):
    def Wide(lists):
        return lists.items

    def NDCG(lists):
        return 0

    def Worded(lists):
        return "good"

    mistakes = {Wide: "one for each of the 200 cases", NDCG: "named NDCG already", Worded: "gave a str"}
    for function, message in mistakes.items():
        with pytest.raises(UserError, match=message):
            train("Pop", **toy, metrics=[function])
