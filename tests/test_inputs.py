"""A model gets the columns that it declares, and the same ones wherever it is asked."""

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.sequential_recommender import GRU4Rec
from support import SMALL, build

from recbole_ext import Inputs, Recommender, UserError, evaluate, train
from recbole_ext.models.fastsasrec import FastSASRec

EVERYTHING = Inputs(times=True, baskets=True, columns=["rating", "channel"], titles=True, vectors=True)
SEEN = []


def note(items, columns):
    """Record each history as rows of its item and its declared columns."""
    for row, *others in zip(items, *columns, strict=True):
        SEEN.append(tuple(map(tuple, torch.stack([each.double() for each in (row, *others)], 1)[row > 0].tolist())))


class OnPacked(FastSASRec):
    inputs = EVERYTHING

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.described = self.catalogue_of(dataset)

    def encode(self, batch):
        own = batch.from_grid(batch.visible(batch.columns)).bool()
        row = batch.slots // batch.width
        columns = (batch.times, batch.baskets, batch.column("rating"), batch.column("channel"))
        note(batch.items[row] * own, [each[row] for each in columns])
        return super().encode(batch)


class OnRows(GRU4Rec):
    inputs = EVERYTHING

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.described = dataset.catalogue

    def look(self, rows):
        note(rows["item_id_list"], [rows[f"{name}_list"] for name in ("timestamp", "basket_id", "rating", "channel")])
        assert not (rows["rating"].any() or rows["channel"].any() or rows["basket_id"].any())
        assert torch.equal(rows["timestamp"], rows["timestamp_list"].amax(1))

    def calculate_loss(self, interaction):
        self.look(interaction)
        return super().calculate_loss(interaction)

    def full_sort_predict(self, interaction):
        self.look(interaction)
        return super().full_sort_predict(interaction)


@pytest.fixture
def events(tmp_path):
    rng, n = np.random.default_rng(0), 60
    step = np.arange(n) % 6
    table = pd.DataFrame({"user_id": [f"u{each // 6}" for each in range(n)], "item_id": [*"abcdefghi" * 7][:n]})
    table["time"] = 1_700_000_000_000 + 1001 * np.arange(n)  # in milliseconds
    table["basket"] = [f"o{each // 6}-{(each % 6) // 2}" for each in range(n)]
    table["rating"], table["channel"] = rng.integers(1, 6, n), rng.choice(["app", "web"], n)
    (tmp_path / "dataset" / "rich").mkdir(parents=True)
    header = ["user_id:token", "item_id:token", "timestamp:float", "order_id:token", "rating:float", "channel:token"]
    table.to_csv("dataset/rich/rich.inter", sep="\t", index=False, header=header)
    items = "".join(f"{item}\tItem {item}\t{at} 0.5\n" for at, item in enumerate("abcdefgh"))
    (tmp_path / "dataset/rich/rich.item").write_text("item_id:token\ttitle:token\tvector:float_seq\n" + items)
    numbers = [
        table.item_id.map(ord) - 96,
        table.time / 1000,
        step // 2 + 1,
        table.rating,
        (table.channel == "web") + 1,
    ]
    return table, np.stack(numbers, 1).reshape(10, 6, 5).tolist()


@pytest.mark.parametrize("model", [OnPacked, OnRows])
def test_a_model_sees_the_files_own_values_in_training_evaluation_and_serving(events, model):
    table, expected = events

    def saw(*lengths):
        seen, SEEN[:] = set(SEEN), []
        return seen >= {tuple(map(tuple, user[:length])) for user in expected for length in lengths}

    run = train(model, "rich", **SMALL, epochs=1, report=False, normalize_all=True)
    assert saw(1, 2, 3, 4, 5)
    evaluate(run.path, model=model)
    assert saw(4, 5)
    recommender = Recommender.load(run.path, model=model)
    known = list(recommender.rows())
    assert saw(6)
    (run.path / "histories.pt").unlink()
    alone = Recommender.load(run.path, model=model)
    requests = {user: rows.iloc[::-1].to_dict("records") for user, rows in table.groupby("user_id")}
    assert list(alone.rows(requests)) == known
    assert saw(6)
    described = alone.lister.adapter.model.described
    assert (described.titles[2], described.vectors[[2, 9]].tolist()) == ("Item b", [[1, 0.5], [0, 0]])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (Inputs(columns="rating"), "no column 'rating' .Needy reads it"),
        (Inputs(vectors=True), "Needy needs item vectors.*vector_column"),
        (Inputs(), r"needs `inputs = Inputs\(times=True\)`"),
    ],
)
def test_an_input_that_is_not_there_is_refused_before_training(toy, inputs, message):
    def encode(self, batch):
        return FastSASRec.encode(self, batch), batch.times

    with pytest.raises(UserError, match=message):
        build(type("Needy", (FastSASRec,), {"inputs": inputs, "encode": encode}), toy)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"time": "01/02/2024"}, "2024-01-31"), ({"time": np.nan}, "a number"), ({"rating": "good"}, "rating should be")],
)
def test_a_mistaken_event(events, change, message):
    recommender = Recommender.load(train(OnRows, "rich", epochs=0, report=False).path, model=OnRows)
    with pytest.raises(UserError, match=message):
        recommender.recommend([events[0].iloc[0].to_dict() | change])
