"""Files of histories, with the fields that a model asks for."""

import json

import pytest

from recbole_ext.conversion.requests import read_histories, read_item_ids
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
    assert read_item_ids(saved(tmp_path, "\ufeffa,\nb\n\ufeffc\n")) == ["a", "b", "c"]
