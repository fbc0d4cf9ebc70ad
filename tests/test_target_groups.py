"""Results by the kind of target, against a count of the test's own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_ext import train
from recbole_ext.comparison.dataset_results import DatasetResults
from recbole_ext.comparison.gains import score
from recbole_ext.runs.folder import Run

VALID_FROM, TEST_FROM = 1_600_000_000 + 30 * 86400, 1_600_000_000 + 33 * 86400


@pytest.fixture(scope="module", params=[False, True], ids=["singles", "baskets"])
def shop(request, tmp_path_factory):
    """Items and customers keep arriving. Gives the events and a run."""
    rng, rows = np.random.default_rng(0), []
    for user in range(120):
        for day in range(user // 3, min(user // 3 + 8, 44)):
            items = set((rng.random(3 if request.param else 1) ** 2 * (20 + 3 * day)).astype(int))
            rows += [(f"u{user}", f"i{item}", 1_600_000_000 + 86400 * day) for item in items]
    events, folder = pd.DataFrame(rows, columns=["user", "item", "time"]), tmp_path_factory.mktemp("shop") / "shop"
    folder.mkdir()
    header = ["user_id:token", "item_id:token", "timestamp:float"]
    events.to_csv(folder / "shop.inter", sep="\t", index=False, header=header)
    settings = {"eval_args": {"split": {"TS": [VALID_FROM, TEST_FROM]}}, "baskets": request.param, "report": False}
    return events, train("PersonalTop", "shop", data_path=str(folder.parent), output_dir=folder / "run", **settings)


def test_kinds_and_shares_equal_a_count_of_the_events(shop):
    events, run = shop
    trained = events[events.time < VALID_FROM]
    counts, targets = trained.item.value_counts(), pd.read_csv(run.path / "users.csv")
    head = [item for item, count in counts.items() if (counts < count).mean() >= 0.8]
    kinds = np.select([targets.target.isin(head), targets.target.isin(counts.index)], ["head", "tail"], "new")
    assert targets.item_group.tolist() == kinds.tolist()
    for kind, group in run.metrics["groups"]["item"].items():
        recalls = (targets["rank"] <= 10)[kinds == kind].groupby(targets.case_id).mean()
        assert (group["cases"], group["targets"]) == (len(recalls), (kinds == kind).sum()) and len(recalls)
        assert group["recall@10"] == pytest.approx(recalls.mean())
    users = 1 - targets.drop_duplicates("case_id").user_id.isin(trained.user).mean()
    protocol = run.metrics["protocol"]
    assert (protocol["unseen_user_share"], protocol["unseen_item_share"]) == pytest.approx(
        (users, (kinds == "new").mean())
    )
    assert f"never saw the user of {users:.1%} of the test cases" in repr(run) and "New items" in repr(run)


def test_a_run_without_the_kinds_prints_and_compares(shop):
    run, older = shop[1], Run(shutil.copytree(shop[1].path, Path("older")))
    metrics = run.metrics
    del metrics["groups"]["item"], metrics["protocol"]["unseen_user_share"], metrics["protocol"]["unseen_item_share"]
    (older.path / "metrics.json").write_text(json.dumps(metrics))
    pd.read_csv(run.path / "users.csv").drop(columns="item_group").to_csv(older.path / "users.csv", index=False)
    assert "Niche tastes" in repr(older) and "New items" not in repr(older)
    runs = {"older": [older], "mixed": [run, older], "newer": [run]}
    section = DatasetResults("shop", runs, score("shop", runs), [], ["ndcg@10"])
    (row,) = section.select(metrics["protocol"]["mask_seen"], "item/head", "ndcg@10").values()
    assert (row.model, row.mean, row.gain) == ("newer", run.metrics["groups"]["item"]["head"]["ndcg@10"], None)
    assert any(cells[0].startswith("Head items") for table in section.tables() for cells in table.rows)
