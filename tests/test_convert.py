"""Converting a user's own files."""

import argparse
import csv
import gzip
import io
import json
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime

import duckdb
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from recbole_ext.cli import convert as command
from recbole_ext.conversion.api import convert
from recbole_ext.errors import UserError

HEADER = ("user_id", "item_id", "timestamp")
DAY = 86_400
START = 1_704_445_200  # 2024-01-05 09:00 UTC
EVENTS = [
    ("007", "1.10", START),
    ("7", "1.1", START + DAY),
    ("NA", "null", START + 2 * DAY),
    ("#1", "café", START + 9 * DAY + 5 * 3600),
    ("#1", 'a "b", c', START + 9 * DAY + 5 * 3600),
    ("007", "1.1", START + 20 * DAY),
]


def as_text(rows=EVENTS, header=HEADER, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows([header, *rows] if header else rows)
    return out.getvalue()


def dated(pattern):
    return as_text([(user, item, datetime.fromtimestamp(t, UTC).strftime(pattern)) for user, item, t in EVENTS])


def run(folder, content, file="events.csv", items=None, **options):
    (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    if items is not None:
        options["items_file"] = folder / "items.csv"
        options["items_file"].write_text(items, encoding="utf-8")
    return convert(folder / file, name="shop", data_path=folder / "data", **options)


def read(summary, extension="inter"):
    table = pd.read_csv(summary.folder / f"shop.{extension}", sep="\t", dtype=str, na_filter=False, engine="python")
    rows = list(table.itertuples(index=False, name=None))
    return [(user, item, float(time)) for user, item, time in rows] if extension == "inter" else rows


def dropped(summary):
    return {drop.reason: (drop.count, drop.where) for drop in summary.events.dropped}


CLEAN = as_text()
SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons, BOM, CRLF": "\ufeff" + as_text(delimiter=";", lineterminator="\r\n"),
    "tabs, all quoted": as_text(delimiter="\t", quoting=csv.QUOTE_ALL),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title rows": 'Sales, by user, item, day, shop\n"Unfinished\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces after separators": CLEAN.replace(",", ", ").replace(",  c", ", c"),
    "header in words": as_text(header=("Customer ID ", "PRODUCT", "Order Date")),
    "column order": as_text([row[::-1] for row in EVENTS], HEADER[::-1]),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "newest first": as_text(EVENTS[::-1]),
    "two exports joined": as_text(EVENTS[:3]) + "\ufeff" + as_text(EVENTS[3:]),
    "two quoted exports joined": "".join(
        "\ufeff" + as_text(part, quoting=csv.QUOTE_ALL) for part in (EVENTS[:3], EVENTS[3:])
    ),
    "milliseconds": as_text([(user, item, time * 1000) for user, item, time in EVENTS]),
    "seconds and milliseconds": CLEAN.replace(str(START), f"{START}000"),
    "grouped digits": as_text([(user, item, f"{time:,}") for user, item, time in EVENTS]),
    "mail style": dated("%a, %d %b %Y %H:%M:%S GMT"),
    "ISO": dated("%Y-%m-%dT%H:%M:%SZ"),
    "ISO with an offset": dated("%Y-%m-%d %H:30:00.000 +0030"),
    "day first": dated("%d.%m.%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M:%S %p").replace(" 0", " "),
    "month names": dated("%A, %B %d, %Y %H:%M"),
    "packed digits": dated("%Y%m%d%H%M%S"),
    "date and time apart": dated("%Y/%m/%d@%H:%M").replace("@", ",").replace("timestamp", "Date,Time"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_gives_the_clean_dataset(tmp_path, form):
    assert read(run(tmp_path, SAVED_FORMS[form])) == EVENTS


def test_json_lines_and_parquet_gzipped_or_not(tmp_path):
    lines = "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in EVENTS)
    assert read(run(tmp_path, gzip.compress(lines.encode()), "events.JSONL.gz")) == EVENTS
    joined = "\ufeff" + lines.replace("\n", "\n\ufeff", 1)
    assert read(run(tmp_path, joined, "events.jsonl", encoding="UTF8", overwrite=True)) == EVENTS

    duckdb.from_df(pd.DataFrame(EVENTS, columns=HEADER).astype({"user_id": object, "item_id": object})).select(
        "user_id, item_id, to_timestamp(timestamp) AS created_at, ['a b', 'c,d'] AS genres"
    ).write_parquet(str(tmp_path / "made"))
    summary = run(tmp_path, (tmp_path / "made").read_bytes(), "events.parquet", overwrite=True)
    assert read(summary) == EVENTS
    assert {categories for _, categories, _ in read(summary, "item")} == {"a_b c,d"}


AMBIGUOUS = "user,item,date\na,x,01/02/2024\na,y,02/01/2024\n"
WIDE = 'user,item,time,note\n\na,x,1,"two\nlines"\nb,y,2,one,too many\n'
MISTAKES = [
    (AMBIGUOUS, {}, r"line 2.*'01/02/2024'.*--time_format=day_first or --time_format=month_first"),
    ("user,item,date\na,x,13/02/2024\na,y,02/13/2024\n", {}, r"line 2.*--time_format=day_first"),
    ("user,item,date\na,x,2024-01-02\n\na,y,soon\n", {}, r"line 4.*'soon'.*--time_format.*--skip_bad_rows"),
    ("user,item,date\na,x,45293\n", {}, r"line 2.*'45293'.*--time_format=serial"),
    (WIDE, {}, r"line 5: more fields.*'b,y,2,one,too many'.*--skip_bad_rows"),
    ('user,item\na,x\nb,"y\nc,z\n', {"skip_bad_rows": True}, r"line 3.*quotation mark.*--literal_quotes"),
    (CLEAN.encode("cp1252"), {}, r"line 5 is not utf-8.*--encoding=cp1252"),
    (b"user,item\n" + b"a,x\n" * 5000 + b"a,\xe9\n", {}, r"events.csv, line 5002 is not utf-8"),
    (CLEAN.encode("utf-16"), {}, r"line 1 is not utf-8.*--encoding=utf-16"),
    ("who,what\na,x\n", {}, r"columns are: who, what.*--user_column"),
    ("user,item,Shipped Date\na,x,2024-01-02\n", {}, r"--time_column='Shipped Date'.*--time_column=none"),
    ("user,item,Item\na,x,y\n", {"item_column": "ITEM"}, r"columns 2 and 3"),
    (CLEAN, {"user_column": "usr_id"}, r"no column 'usr_id'.*Did you mean 'user_id'"),
    (CLEAN, {"min_rating": 4}, r"--rating_column"),
    (CLEAN, {"where": "user_id=a and item_id=b"}, r"Repeat --where"),
    (CLEAN, {"k_core": 3}, r"(?s)No rows are left.*6 rows: outside the 3-core"),
    (CLEAN, {"kcore": 3}, r"Did you mean 'k_core'"),
    (CLEAN, {"time_format": "%Q"}, r"--time_format=%Q"),
    (CLEAN, {"encoding": "klingon"}, r"--encoding=klingon"),
    (CLEAN, {"items": "id,title\nq,Q\n"}, r"shares no item.*--items_id_column"),
    ("user,item\n", {}, r"no rows"),
    ("", {}, r"is empty"),
    ("user,item\n" + "x" * 4_000_001, {}, r"line 2 is longer"),
    (gzip.compress(CLEAN.encode())[:-20], {"file": "events.csv.gz"}, r"cut short"),
    ('{"user": 1, "item": 2}\n{"user": 1,\n', {"file": "events.jsonl"}, r"line 2: not a JSON object"),
    ('[{"user": 1, "item": 2}]', {"file": "events.json"}, r"one object a line"),
    (CLEAN, {"file": "events.parquet"}, r"cannot be read as Parquet"),
    (CLEAN, {"file": "events.xlsx"}, r"cannot be read as a workbook.*as CSV"),
    (CLEAN, {"file": "events.zip"}, r"Unpack it"),
]


@pytest.mark.parametrize(("content", "options", "message"), MISTAKES, ids=[case[2][:30] for case in MISTAKES])
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, content, options, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, content, **options)
    assert not list(tmp_path.glob("data/*"))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (AMBIGUOUS, {"time_format": "day_first"}, [("a", "y", 1704153600), ("a", "x", 1706745600)]),
        (AMBIGUOUS, {"time_format": "%m/%d/%Y"}, [("a", "x", 1704153600), ("a", "y", 1706745600)]),
        ("user;item;date\na;x;45293,5\n", {"time_format": "serial"}, [("a", "x", 1704196800)]),
        (WIDE, {"skip_bad_rows": True}, [("a", "x", 1)]),
        ('user,item\nb,"y\nc,z\n', {"literal_quotes": True}, [("b", '"y', 1), ("c", "z", 2)]),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, EVENTS),
        (as_text(header=None, delimiter=" "), {"columns": "user,item,time", "separator": "space"}, EVENTS),
        ("user,item\na,x\na,y\n", {"row_order": "newest_first"}, [("a", "y", 1), ("a", "x", 2)]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_the_named_option_settles_it(tmp_path, content, options, expected):
    assert read(run(tmp_path, content, **options)) == expected


def test_every_row_is_kept_or_counted_with_its_line(tmp_path):
    text = 'user,item,time,note\na,x,1,"two\nlines"\n\nb\n,y,3\nc,z\nd,z,4,,5\ne,z,5\nTotal,7,13,\n'
    summary = run(tmp_path, text, skip_bad_rows=True)
    assert read(summary) == [("a", "x", 1), ("e", "z", 5)]
    assert summary.events.rows == 7
    assert dropped(summary) == {
        "no item": (1, "line 5"),
        "no user": (1, "line 6"),
        "no time": (1, "line 7"),
        "more fields than the 4 columns": (1, "line 8"),
        "a line of totals": (1, "line 10"),
    }
    assert "Dropped 1 row: no time (line 7)" in str(summary)
    assert "run on over 1 more line" in str(summary)


def test_without_a_time_column_row_order_is_used_and_said(tmp_path):
    summary = run(tmp_path, "user,item\n2.0,b\n1.0,a\n")
    assert read(summary) == [("2", "b", 1), ("1", "a", 2)]
    assert "row order" in str(summary)


def test_ties_are_reversed_when_each_user_runs_newest_first(tmp_path):
    summary = run(tmp_path, "user,item,time\na,z,9\na,y,9\na,x,1\nb,q,8\nb,p,2\n")
    assert [item for _, item, _ in read(summary)] == list("xpqyz")


def test_filters(tmp_path):
    text = (
        "user;item;date;Event Type;stars\n"
        "a;1;2024-01-31 18:00;Buy;4,5\na;1;2024-01-31 18:00;buy;5\na;2;2024-01-02;cart;4\na;3;2024-01-02;view;5\n"
        "a;4;2024-01-02;buy;3,5\na;5;2024-02-01;buy;5\nguest;6;2024-01-02;buy;5\na;7;2024-01-02;buy;\n"
    )
    where = ["event_type = buy|cart", "date<=2024-01-31", "user!=guest"]
    summary = run(tmp_path, text, where=where, min_rating=4, drop_duplicates=True)
    assert [item for _, item, _ in read(summary)] == ["2", "1"]
    assert [count for count, _ in dropped(summary).values()] == [1] * 6


def test_names_paths_and_conditions_stay_text(tmp_path):
    folder = tmp_path / "it's [1] a=b"
    folder.mkdir()
    user, value = 'who"; DROP TABLE events; --', "x'); DROP TABLE events; --"
    text = as_text([("a", "1", value), ("b", "2", "other")], (user, "item", "o'clock"))
    assert read(run(folder, text, "ev*nts.csv", user_column=user, where=f"o'clock={value}")) == [("a", "1", 1)]
    with pytest.raises(UserError, match="plain folder name"):
        convert(folder / "ev*nts.csv", name="../up", data_path=folder)


def test_a_guest_id_is_pointed_out(tmp_path):
    rows = [(f"u{n % 20}", f"i{n}", n) for n in range(60)]
    assert "holds" not in str(run(tmp_path, as_text(rows)))
    summary = run(tmp_path, as_text(rows + [("guest", f"i{n}", 60 + n) for n in range(20)]), overwrite=True)
    assert "The user 'guest' holds 25% of the rows" in str(summary)
    assert "--where='user_id!=guest'" in str(summary)


def test_the_item_file_lists_the_items_of_both_files(tmp_path):
    items = 'Catalogue\nID;Name;Genres\nx;"=Say ""hi""\nagain";Skin Care|Creams, Gels\nx;Late;Other\nq;Unused;Other\n'
    summary = run(tmp_path, "user,item\na,x\na,y\n", items=items)
    assert read(summary, "item") == [
        ("q", "Other", "Unused"),
        ("x", "Skin_Care Creams,_Gels", '=Say "hi" again'),
        ("y", "", ""),
    ]
    assert (summary.interactions, summary.categories) == (2, 3)
    assert "No category for 1 item" in str(summary)
    config = yaml.safe_load((summary.folder / "shop.yaml").read_text())
    assert config.pop("new_items") is True
    assert config == {"category_column": "categories", "title_column": "title", "has_baskets": False, "baselines": True}


def test_commas_part_categories_only_when_told(tmp_path):
    text = 'user,item,category\na,x,"Bars, Night Life"\n'
    summary = run(tmp_path, text)
    assert read(summary, "item") == [("x", "Bars,_Night_Life", "")]
    assert "--category_separator" in str(summary)
    assert read(run(tmp_path, text, category_separator=",", overwrite=True), "item") == [("x", "Bars Night_Life", "")]


def test_a_dataset_is_replaced_only_when_told_and_only_by_a_good_one(tmp_path):
    first = run(tmp_path, "user,item,genre\na,x,g\n")
    with pytest.raises(UserError, match="--overwrite"):
        run(tmp_path, CLEAN)
    with pytest.raises(UserError, match="day_first"):
        run(tmp_path, AMBIGUOUS, overwrite=True)
    assert read(first) == [("a", "x", 1)]
    assert read(run(tmp_path, CLEAN, overwrite=True)) == EVENTS
    assert sorted(path.name for path in (tmp_path / "data").rglob("*")) == ["shop", "shop.inter", "shop.yaml"]


def test_the_command(tmp_path, capsys):
    (tmp_path / "events.csv").write_text(CLEAN, encoding="utf-8")
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    flags = ["--name=shop", f"--data_path={tmp_path}", "--where", "user_id!=007", "--where=user_id!=NA", "--overwrite"]
    command.run(parser.parse_args([str(tmp_path / "events.csv"), *flags]))
    printed = capsys.readouterr().out
    assert "Kept 3 interactions of 2 users and 3 items" in printed
    assert "--model=DSFramePlus" in printed
    assert "%d/%m/%Y" in parser.format_help()


def test_help_needs_no_heavy_import():
    code = "import sys, recbole_ext.cli.convert; print({'duckdb', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


IDS = st.text("ab07#.,;|\"'=é\\", min_size=1, max_size=4).filter(lambda text: not text.endswith(".0"))


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(IDS, IDS, st.integers(0, 5)), min_size=1, max_size=12), st.sampled_from(",;\t|"))
def test_any_ids_come_back_in_stable_time_order(tmp_path_factory, rows, separator):
    summary = run(tmp_path_factory.mktemp("ids"), as_text(rows, delimiter=separator), row_order="oldest_first")
    assert read(summary) == sorted(rows, key=lambda row: row[2])


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.sampled_from("stuvwxyz")), min_size=6, max_size=16))
def test_k_core_is_the_fixed_point(tmp_path_factory, pairs):
    core = pairs = [*pairs, ("a", "z"), ("a", "z")]
    for _ in pairs:
        counts = Counter(name for pair in core for name in pair)
        core = [pair for pair in core if min(counts[name] for name in pair) >= 2]
    summary = run(tmp_path_factory.mktemp("core"), as_text(pairs, HEADER[:2]), k_core=2)
    assert [row[:2] for row in read(summary)] == core
    assert summary.events.rows == len(core) + sum(drop.count for drop in summary.events.dropped)
