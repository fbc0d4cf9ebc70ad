"""Files of histories, with the fields that a model asks for."""

import json

import pandas as pd
import pytest

from recbole_ext.conversion.item_lists import read_item_list
from recbole_ext.conversion.requests import read_histories
from recbole_ext.errors import UserError

DAY = 86_400
MARCH = 1_709_251_200  # 2024-03-01 00:00 UTC


def saved(folder, text, name="requests.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def json_lines(folder, *records):
    return saved(folder, "\n".join(map(json.dumps, records)), "requests.jsonl")


def test_events_carry_the_fields_that_are_asked_for(tmp_path):
    path = saved(tmp_path, "user,item,date,order_id,Sales Channel\na,y,2024-03-02,8,\na,x,2024-03-01,7,web\n")
    assert read_histories(path) == {"a": ["x", "y"]}
    assert read_histories(path, ["time", "basket", "sales_channel"]) == {
        "a": [
            {"item_id": "x", "time": MARCH, "basket": "7", "sales_channel": "web"},
            {"item_id": "y", "time": MARCH + DAY, "basket": "8", "sales_channel": None},
        ]
    }


@pytest.mark.parametrize("text", ["user,item\na,x\na,y\n", "user,items\na,x y\n"])
def test_row_numbers_never_stand_in_for_times(tmp_path, text):
    path = saved(tmp_path, text)
    assert read_histories(path, ["time", "basket"]) == {"a": [{"item_id": "x"}, {"item_id": "y"}]}
    with pytest.raises(UserError, match="no column 'channel'"):
        read_histories(path, ["channel"])


def test_a_history_may_hold_objects(tmp_path):
    later, earlier = {"item_id": 5, "time": "2024-03-02", "basket": 2}, {"item_id": "x", "time": MARCH, "price": 1.5}
    path = json_lines(
        tmp_path,
        {"user": "a", "items": [later, earlier]},
        {"user": "b", "items": ["z", {"item_id": "x", "time": MARCH}]},
        {"user": "c", "items": []},
    )
    assert read_histories(path) == {"a": ["x", "5"], "b": ["z", "x"], "c": []}
    assert read_histories(path, ["time", "basket", "price"]) == {
        "a": [
            {"item_id": "x", "time": MARCH, "price": "1.5"},
            {"item_id": "5", "time": MARCH + DAY, "basket": "2", "price": None},
        ],
        "b": [{"item_id": "z", "price": None}, {"item_id": "x", "time": MARCH, "price": None}],
        "c": [],
    }


def test_an_entry_must_name_its_item(tmp_path):
    with pytest.raises(UserError, match=r"line 1.*names no item"):
        read_histories(json_lines(tmp_path, {"user": "a", "items": [{"colour": "red"}]}))


def test_empty_histories_keep_their_users(tmp_path):
    assert read_histories(saved(tmp_path, "user,items\nb,\na,\n")) == {"b": [], "a": []}


def test_two_lists_of_ids_joined(tmp_path):
    assert read_item_list(saved(tmp_path, "\ufeffa,\nb\n\ufeffc\n"))[""] == ["a", "b", "c"]


def test_returns_are_left_out_and_reported(tmp_path, caplog):
    path = saved(tmp_path, "user,sku,quantity,date\na,x,1,2024-03-01\na,y,-1,2024-03-02\nb,y,-1,2024-03-02\n")
    with caplog.at_level("INFO", "recbole_ext"):
        assert read_histories(path) == {"a": ["x"], "b": []}
    assert "Dropped 2 rows: a return" in caplog.text
    assert read_histories(path, read_as={"keep_returns": True}) == {"a": ["x", "y"], "b": ["y"]}
    assert read_histories(path, where="user=b") == {"b": []}


def test_rows_with_a_date_and_a_list_are_baskets(tmp_path):
    path = saved(tmp_path, "user,order_date,items\na,2024-03-02,z\na,2024-03-01,x|y\nb,,\n")
    assert read_histories(path, ["time", "basket"]) == {
        "a": [
            {"item_id": "x", "time": MARCH, "basket": "row-3"},
            {"item_id": "y", "time": MARCH, "basket": "row-3"},
            {"item_id": "z", "time": MARCH + DAY, "basket": "row-2"},
        ],
        "b": [],
    }


def test_orders_with_no_times_go_by_number(tmp_path):
    path = saved(tmp_path, "user,order_no,bought\na,10,z\na,9,x y\n")
    assert read_histories(path, ["time", "basket"], "bought") == {
        "a": [{"item_id": "x", "basket": "9"}, {"item_id": "y", "basket": "9"}, {"item_id": "z", "basket": "10"}]
    }


def test_baskets_in_a_history_keep_its_order(tmp_path):
    entries = [{"item_id": "x", "basket": "9"}, {"item_id": "y"}, {"item_id": "z", "basket": "1"}]
    assert read_histories(json_lines(tmp_path, {"user": "a", "items": entries}), ["basket"]) == {"a": entries}


READ_AS = {
    "columns": "who,what,when,kind,stars",
    "user_column": "who",
    "item_column": "what",
    "time_column": "when",
    "time_format": "%d.%m.%Y",
    "separator": "::",
    "where": ["kind=buy"],
    "min_rating": 3,
}
ROWS = "a::y::02.03.2024::buy::5\na::v::01.03.2024::view::5\na::w::01.03.2024::buy::1\na::x::01.03.2024::buy::3\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("like-training.dat", ROWS),
        ("headed.csv", "who,what,when,kind,stars\n" + ROWS.replace("::", ",")),
        ("plain.csv", "user_id,item_id,date\na,y,2024-03-02\na,x,2024-03-01\n"),
        (
            "lists.jsonl",
            json.dumps({"user": "a", "items": [{"id": "x", "time": MARCH}, {"id": "y", "time": MARCH + DAY}]}),
        ),
    ],
)
def test_remembered_options_apply_where_they_fit(tmp_path, name, text):
    assert read_histories(saved(tmp_path, text, name), ["time"], read_as=READ_AS) == {
        "a": [{"item_id": "x", "time": MARCH}, {"item_id": "y", "time": MARCH + DAY}]
    }


def test_given_options_win_and_must_fit(tmp_path):
    path = saved(tmp_path, ROWS)
    assert read_histories(path, read_as=READ_AS, where="kind=view") == {"a": ["v"]}
    with pytest.raises(UserError, match="no column 'shop'"):
        read_histories(path, read_as=READ_AS, where="shop=b")
    with pytest.raises(UserError, match=r"read_as.*Did you mean 'where'"):
        read_histories(path, read_as={"were": "kind=buy"})


@pytest.mark.parametrize(("unit", "time"), [("ms", MARCH), ("ms", "2024-03-01"), ("serial", 45352)])
def test_a_remembered_unit_does_not_misread_times_that_say_their_own(tmp_path, unit, time):
    path = saved(tmp_path, f"user,item,time\na,x,{time}\n")
    assert read_histories(path, ["time"], read_as={"time_format": unit}) == {"a": [{"item_id": "x", "time": MARCH}]}


def test_a_remembered_encoding(tmp_path):
    path = saved(tmp_path, "user,item\na,café\n".encode("cp1252"))
    assert read_histories(path, read_as={"encoding": "cp1252"}) == {"a": ["café"]}


def test_a_dataframe_of_histories():
    assert read_histories(pd.DataFrame({"user": [1, 2], "items": [["x", "y"], []]})) == {"1": ["x", "y"], "2": []}
