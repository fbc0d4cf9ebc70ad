"""Items that the items file lists, and that have no event."""

from pathlib import Path

import pytest
import yaml

from recbole_ext import Recommender, convert, train

EVENTS = [f"u{user},{item},{time},1" for user in range(3) for time, item in enumerate("abcd")]
EVENTS += ["u0,returned,5,-1", "u0,rare,6,1", "guest,guests,7,1"]
LISTED = ["a", "b", "returned", "rare", "guests", "new", "POST"]


def converted(**options):
    Path("events.csv").write_text("\n".join(["userId,movieId,timestamp,qty", *EVENTS]))
    rows = [f"{item},The {item},c{len(item)}" for item in LISTED]
    Path("items.csv").write_text("\n".join(["movieId,title,genres", *rows, "movieId,title,genres", "Exported today"]))
    summary = convert("events.csv", items_file="items.csv", name="shop", data_path="dataset", **options)
    listed = [line.split("\t")[0] for line in Path("dataset/shop/shop.item").read_text().splitlines()[1:]]
    return summary, listed, yaml.safe_load(Path("dataset/shop/shop.yaml").read_text())


def test_listed_items_with_no_event_are_counted_and_become_candidates():
    summary, listed, config = converted()
    assert (summary.items, summary.new_items, config["new_items"]) == (6, 2, True)
    assert listed == ["POST", "a", "b", "c", "d", "guests", "new", "rare"]
    assert "Also kept 2 new items" in str(summary)
    assert [drop.count for drop in summary.items_file.dropped] == [1, 1, 1]  # the header, "returned" and the footer
    served = Recommender.load(train("Pop", "shop", report=False).path).recommend(["a"], k=20)
    assert {(entry.item_id, entry.title) for entry in served} > {("new", "The new")}


@pytest.mark.parametrize(
    ("options", "gone"),
    [
        ({"k_core": 2}, {"rare", "guests"}),
        ({"where": ["userId!=guest", "movieId!=POST|rare"]}, {"guests", "POST", "rare"}),
    ],
)
def test_an_item_that_a_filter_removed_is_not_new(options, gone):
    assert set(converted(**options)[1]) == {*LISTED, "c", "d"} - {"returned"} - gone


def test_a_publishers_format_keeps_its_candidates():
    summary, listed, config = converted(format="movielens")
    assert summary.new_items == 0 and "new" not in listed and "new_items" not in config
