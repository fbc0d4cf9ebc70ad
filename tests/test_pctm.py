import numpy as np
import pandas as pd
import pytest
from support import walks

from recbole_ext import Recommender, train


@pytest.mark.parametrize("retrained", [False, True])
def test_pctm_equals_its_definition_and_serves_the_same(toy, retrained):
    run = train("PCTM", **toy, transition_span=3, prior_strength=30, retrain_with_valid=retrained)
    trained, pairs = [history[: -1 if retrained else -2] for history in walks()], np.zeros((60, 60))
    for history in trained:
        for late, item in enumerate(history):
            for early in range(max(0, late - 3), late):
                pairs[history[early], item] += (late - early) ** -0.5
    prior, recommender = -0.04 * np.log(np.bincount(np.concatenate(trained))), Recommender.load(run.path)
    for (_, rows), history in zip(pd.read_csv(run.path / "lists.csv").groupby("case_id"), walks(), strict=True):
        weights = 0.6 ** np.arange(len(history) - 1)[::-1]
        expected = weights @ np.log1p(pairs[history[:-1]] * 60 / 30) / weights.sum() + prior
        np.testing.assert_allclose(rows.score, expected[rows.item_id.str[1:].astype(int)], atol=1e-5)
        assert recommender.recommend([f"i{item:03}" for item in history[:-1]], 20).items == rows.item_id.tolist()
    assert run.metrics["test"]["hit@10"] > 0.8
