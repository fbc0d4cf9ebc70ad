"""Rules, ids, tables and reasons, on a shop whose ids a spreadsheet would run or round."""

import csv
import io
import json
import sys
import tempfile
from itertools import count
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, walks

from recbole_ext import Recommender, UserError, convert, train
from recbole_ext.cli import main
from recbole_ext.serving.events import MAX_HISTORY

ITEMS = ["-GIFT", "'-GIFT", "@HOME", "007", "7", "22423", "85123", "日本", *(f"P{n}" for n in range(12))]
USERS = ["+447700900001", "@ann", "12346", *(f"u{n}" for n in range(37))]
HISTORIES = {user: [ITEMS[n] for n in walk] for user, walk in zip(USERS, walks(40, 20, (4, 8)), strict=True)}
CATEGORIES = {item: ("Home & Garden", "Toys", "Toys|Books")[n % 3] for n, item in enumerate(ITEMS)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    rows = [
        (user, item, f"2024-03-{day:02}", f"Thing {item}", CATEGORIES[item])
        for user, history in HISTORIES.items()
        for day, item in enumerate(history, 1)
    ]
    convert(pd.DataFrame(rows, columns=["customer", "sku", "date", "title", "category"]), name="shop", data_path=folder)
    quick = {"epochs": 2, "train_batch_size": 64, "report": False, "baselines": False, "mask_seen": True}
    return train("DSFrameSASRec", "shop", data_path=folder, output_dir=folder / "run", **SMALL, **quick).path


@pytest.fixture(scope="module")
def shop(run):
    return Recommender.load(run)


def lists(frame):
    return frame.groupby("user_id").item_id.agg(list).to_dict()


def everything(shop, **options):
    return {user: set(items) for user, items in lists(shop.frame(k=20, mask_seen=False, **options)).items()}


def test_parquet_and_json_lines_are_exact_and_csv_says_what_it_guards(shop, caplog):
    rows = list(shop.rows(k=20, mask_seen=False))
    assert {row[0] for row in rows} == set(USERS) and {row[2] for row in rows} == set(ITEMS)
    for name in ("it's [1].parquet", "out.jsonl"):
        shop.export(name, k=20, mask_seen=False)
    Path("it's [1].parquet").rename("out.parquet")
    assert duckdb.sql("FROM 'out.parquet'").fetchall() == rows and not caplog.text
    assert [tuple(json.loads(line).values()) for line in Path("out.jsonl").read_text().splitlines()] == rows
    shop.export("out.csv", k=20, mask_seen=False)
    assert "'+447700900001,1," in Path("out.csv").read_text(encoding="utf-8") and "apostrophe" in caplog.text
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "out.jsonl", "out.parquet"]


@pytest.mark.parametrize("name", ["yesterday.csv", "yesterday.parquet", "yesterday.jsonl", "frame"])
def test_yesterdays_lists_can_be_excluded(shop, name, caplog):
    options = {"mask_seen": False, "budget": 0}
    whole, yesterday = lists(shop.frame(k=20, **options)), Path(name)
    shop.export(name, k=8, **options)
    caplog.clear()
    yesterday = shop.frame(k=8, **options) if name == "frame" else yesterday
    assert lists(shop.frame(k=20, exclude=yesterday, **options)) == {user: whole[user][8:] for user in USERS}
    assert not caplog.text


def test_a_user_column_means_for_that_user(shop, caplog):
    Path("rules.csv").write_text("Customer ID;SKU;Why\nu0;P1;a\n'@ann;'@HOME;b\n;P2;c\n12346.0;22423.0;d\n")
    left, allowed = (everything(shop, **{name: Path("rules.csv")}) for name in ("exclude", "allow"))
    named = {"u0": {"P1", "P2"}, "@ann": {"@HOME", "P2"}, "12346": {"22423", "P2"}}
    assert allowed == dict.fromkeys(USERS, {"P2"}) | named and "columns 'Why'" in caplog.text  # noqa: RUF024
    assert left == {user: set(ITEMS) - allowed[user] for user in USERS}
    assert everything(shop, allow={"u0": ["P1"]}) == {user: set(ITEMS) for user in USERS} | {"u0": {"P1"}}
    assert "P1" in shop.recommend([], 20, exclude={"u0": ["P1"]}).items and "none of them is asked for" in caplog.text


@pytest.mark.parametrize("cells", [("0", "5", "-1"), ("FALSE", "TRUE", "no"), ("Out of stock", "", "0.0")])
def test_what_is_out_of_stock_is_not_allowed(shop, cells, caplog):
    Path("stock.csv").write_text("sku,In stock,price\nP1,{},1\nP2,{},1\nP3,{},1\n".format(*cells))
    assert shop.recommend([], allow=Path("stock.csv")).items == ["P2"]
    assert "'In stock', 2 rows are out of stock" in caplog.text and "columns 'price'" in caplog.text


@pytest.mark.parametrize("text", ["", "item_id\n", "user_id,rank,item_id,score,title,source\n"])
def test_an_empty_list_excludes_nothing(shop, text, caplog):
    Path("none.csv").write_text(text)
    assert shop.recommend(["P1"], exclude=Path("none.csv")) == shop.recommend(["P1"]) and not caplog.text


@pytest.mark.parametrize(
    "ids",
    [
        [22423.0, 85123],
        ["22423.0", np.int64(85123)],
        torch.tensor([22423, 85123]),
        list(torch.tensor([22423.0, 85123.0])),
        np.array([22423, 85123]),
        pd.Series([22423, None, 85123], index=[9, 3, 5]),
        pd.DataFrame({"StockCode": [22423.0, 85123.0]}),
    ],
)
def test_ids_are_read_as_they_are_meant(shop, ids):
    assert shop.recommend(ids) == shop.recommend(["22423", "85123"]) != shop.recommend([])
    assert set(shop.recommend([], 20, exclude=ids).items) == set(ITEMS) - {"22423", "85123"}


def test_dataframes_in_and_out(shop):
    events = pd.DataFrame([(user, item) for user in USERS for item in HISTORIES[user]], columns=["user", "item"])
    expected = shop.frame()
    assert list(expected) == ["user_id", "rank", "item_id", "score", "title", "source"]
    assert lists(shop.frame(events)) == lists(shop.frame(events.groupby("user").item.agg(list))) == lists(expected)
    assert lists(shop.frame(pd.Series([12346.0]))) == {"12346": lists(expected)["12346"]}
    assert shop.recommend(events[events.user == "u1"]).frame().item_id.tolist() == lists(expected)["u1"]
    for wrong, message in ((events, "holds 40 users"), (pd.Series([["P1"]]), "is no id"), ([2.0**60], "last digits")):
        with pytest.raises(UserError, match=message):
            shop.recommend(wrong)


def test_requests_of_several_kinds_keep_their_order(shop):
    users = ["u1", "new", "u2", "newer", "u3"]
    expected = [(user, each.item_id, each.source) for user in users for each in shop.recommend_for_user(user, 2)]
    assert [(row[0], row[2], row[5]) for row in shop.rows(users, 2)] == expected


def test_an_endless_history_is_refused_at_the_limit(shop):
    with pytest.raises(UserError, match=f"at most {MAX_HISTORY:,} events"):
        shop.recommend(count())
    with pytest.raises(UserError, match=f"'guest' has {MAX_HISTORY + 1:,} events"):
        shop.frame(pd.DataFrame({"user": "guest", "item": ["P1"] * (MAX_HISTORY + 1)}))


@given(st.sets(st.sampled_from(["home & garden", "Toys", "BOOKS"]), min_size=1), st.sampled_from(USERS))
def test_categories_keep_the_models_order(shop, names, user):
    whole = shop.recommend_for_user(user, 20, budget=0).items
    wanted = [item for item in whole if set(CATEGORIES[item].lower().split("|")) & {name.lower() for name in names}]
    assert shop.recommend_for_user(user, 20, budget=0, categories=names).items == wanted


def test_similar_items_have_the_nearest_vectors(shop):
    from sklearn.metrics.pairwise import cosine_similarity

    vectors = shop.lister.adapter.model.head.served_vectors().detach()[1:]
    tokens = shop.lister.dataset.item_tokens[1:].tolist()
    nearest = [tokens[at] for at in np.argsort(-cosine_similarity(vectors)[tokens.index("P3")])]
    assert shop.similar_to("P3", 5, exclude=[nearest[2]], mask_seen=False).items == nearest[1:2] + nearest[3:7]
    assert shop.similar_to("P3")[0].source == "similar"
    assert shop.similar_to("new") == shop.recommend([]) and shop.similar_to("new").unknown == ["new"]


@pytest.mark.parametrize("budget", [0, 1])
def test_a_reason_is_the_item_without_which_an_entry_is_least_likely(shop, budget):
    def log_p(history, hidden):
        entries = shop.recommend(history, 20, exclude=hidden, budget=budget).frame().set_index("item_id").score
        return entries - np.logaddexp.reduce(entries)

    served = shop.frame(USERS[:6], 4, budget=budget, reasons=True)
    for user, entries in served.groupby("user_id"):
        history = HISTORIES[user]
        falls = {"": log_p(history, history) - 1e-4}
        falls |= {gone: log_p([item for item in history if item != gone], history) for gone in history}
        assert entries.reason.tolist() == pd.DataFrame(falls).idxmin(axis=1)[entries.item_id].tolist()
    assert served.reason.nunique() > 3
    assert served.drop(columns="reason").equals(shop.frame(USERS[:6], 4, budget=budget))
    assert [shop.recommend(each, reasons=True)[0].reason for each in (["P1", "P1"], [])] == ["P1", ""]


def test_the_command_through_a_cp1252_pipe(run, shop, monkeypatch, tmp_path):
    def served(*options):
        monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        main(["recommend", str(run), *options])
        pipe.flush()
        return list(csv.DictReader(io.StringIO(pipe.buffer.getvalue().decode())))

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rows = served("--user=NEW", "--categories=Toys,books", "--k=20")
    assert {row["source"] for row in rows} == {"popular"} and "日本" in [row["item_id"] for row in rows]
    rows = served("--similar_to=007", "--k=1", "--reasons")
    assert (rows[0]["source"], rows[0]["reason"]) == ("similar", "007")
    Path("h.csv").write_text("user,sku,kind,n\nann,P1,a,1\nann,P2,b,1\nann,P3,a,2\n")
    served("--histories=h.csv", "--where=kind=a", "--where=n=1", "--skip_bad_rows", "--output=h.parquet")
    assert duckdb.sql("SELECT list(item_id) FROM 'h.parquet'").fetchall()[0][0] == shop.recommend(["P1"]).items
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"h.csv", "h.parquet"}
    with pytest.raises(UserError, match=r"no category 'Tosy'\. Did you mean 'Toys'"):
        shop.recommend([], categories="Tosy")


def test_the_help_names_every_option(capsys):
    with pytest.raises(SystemExit):
        main(["recommend", "--help"])
    shown = capsys.readouterr().out
    assert all(f"--{name}" in shown for name in ("history_column", "where", "encoding", "use_gpu", "category_shrink"))
