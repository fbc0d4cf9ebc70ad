"""Ids and times that barely differ, and files at and past the limits."""

import json
import random
import zipfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from test_convert_tables import workbook

from recbole_ext import UserError, convert
from recbole_ext.conversion import api, columns, workbooks

pytestmark = pytest.mark.filterwarnings("error")


def run(source, name="log.csv", **options):
    if isinstance(source, str):
        Path(name).write_bytes(source.encode())
    return convert(name if isinstance(source, str) else source, name="shop", data_path="data", **options)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx", "frame"])
@pytest.mark.parametrize("odd", ["a\rb", "a\nb", "a\tb", "a  b", "a\xa0b"])
def test_ids_that_become_one_are_reported(kind, odd):
    frame = pd.DataFrame({"user": ["c d", " c d ", "a b", odd], "item": list("wxyz")})
    if kind == "xlsx":
        summary = run(workbook(Path("log.xlsx"), Log=[list(frame), *frame.to_numpy().tolist()]))
    else:
        text = frame.to_csv(index=False, quoting=1) if kind == "csv" else frame.to_json(orient="records", lines=True)
        summary = run(frame if kind == "frame" else text, f"log.{kind}")
    (note,) = (note for note in summary.events.notes if "was read as" in note)
    assert note.startswith("The user id 'a") and "as 'a b'" in note and "(1 in all)" in note


@pytest.mark.parametrize(
    "spelt",
    [
        lambda ns: 1_700_000_000 * 10**9 + ns,
        lambda ns: f"1700000000.{ns:09}",
        lambda ns: f"2023-11-14T22:13:20.{ns:09}Z",
        lambda ns: f"2023-11-14 22:13:20.{ns:09}",
    ],
)
def test_times_40_ns_apart_keep_their_order_and_equal_ones_stay_equal(spelt):
    rows = [(f"i{n:02}", 40 * n) for n in range(60)] + [("same", 400), ("later", 500_000_000)]
    random.Random(0).shuffle(rows)
    summary = run("user,item,time\n" + "".join(f"u,{item},{spelt(ns)}\n" for item, ns in rows))
    written = pd.read_csv("data/shop/shop.inter", sep="\t", index_col=1)["timestamp:float"]
    times = written.drop("same").sort_index()
    assert summary.baskets == 61 and (times.diff().iloc[1:] > 0).all() and written["same"] == times["i10"]
    assert times["later"] == 1_700_000_000.5 and times["i59"] - 1_700_000_000 < 1e-4


def test_a_wide_table_is_read_whole():
    names = [f"a-rather-long-name-of-a-column-{n}" for n in range(4000)]
    assert run(",".join(["user", "item", *names, "time"]) + "\nu,i" + ",0" * 4000 + ",7\n").events.columns["time"]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "frame"])
def test_too_many_columns(kind):
    record = dict.fromkeys(["user", "item", *map(str, range(columns.MAX_COLUMNS))], 1)
    source = {"csv": ",".join(record) + "\n1,2\n", "jsonl": json.dumps(record)}.get(kind)
    with pytest.raises(UserError, match="more than 20,000 columns"):
        run(source or pd.DataFrame([[1] * len(record)], columns=list(record)), f"log.{kind}")


def test_a_workbook_past_its_limits(monkeypatch):
    near = workbook(Path("near.xlsx"), Log=[["user", "item"], ["u", "i"]])
    with zipfile.ZipFile(near) as book, zipfile.ZipFile("far.xlsx", "w") as far:
        stray = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
        for name in book.namelist():
            far.writestr(name, book.read(name).replace(b"</sheetData>", stray))
    with pytest.raises(UserError, match="more than 100,000,000 cells, perhaps through a stray value"):
        run(Path("far.xlsx"))
    monkeypatch.setattr(workbooks, "MAX_BYTES", 100)
    with pytest.raises(UserError, match="unpacks to more than"):
        run(near)


LONG = "x" * 200_000


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f'"{LONG}",{LONG} date\n1,2', "a.csv"),
        (f"user,item,{LONG} date,time\nu,i,1,{LONG}", "a.csv"),
        (f"user,item,time\nu,i,01/02/2024{'.' * 200_000}", "a.csv"),
        (f'user,item\nu,"[[""{LONG}""]]"', "a.csv"),
        ("[" * 200_000, "a.jsonl"),
        (LONG, "a.parquet"),
        (LONG, "a.xlsx"),
    ],
    ids=range(7),
)
def test_a_message_quotes_little(text, name):
    with pytest.raises(UserError) as error:
        run(text, name)
    assert len(str(error.value)) < 450


def test_long_and_deep_cells_are_ids():
    cells = ["[" * 50_000 + "]", "[" + "-" * 50_000 + "1]", LONG]
    summary = run("user,item\n" + "".join(f"{LONG},{cell}\n" for cell in cells) + "u,a\n" * 9)
    assert summary.items == 4 and len(str(summary)) < 1500


def test_a_full_disk(monkeypatch):
    def full(*_):
        raise duckdb.IOException('IO Error: Could not write file "spill/0.tmp": No space left on device')

    monkeypatch.setattr(api, "write_dataset", full)
    with pytest.raises(OSError, match=r"The disk of .*data is full\. Free"):
        run("user,item\nu,i")


def test_a_category_typed_in_several_ways_is_one():
    names = ["office", "Office", "Office|OFFICE.", "Ｏｆｆｉｃｅ", "Offices"]
    summary = run("user,item,category\n" + "".join(f"u,i{n},{name}\n" for n, name in enumerate(names)))
    written = pd.read_csv("data/shop/shop.item", sep="\t")["categories:token_seq"].tolist()
    assert written == ["Office"] * 4 + ["Offices"] and "Read 3 category names as another" in str(summary)
