"""Converting order logs: orders, returns, and lists of items in a cell."""

import json
import random

import pytest
import yaml

from recbole_ext.conversion.api import convert
from recbole_ext.errors import UserError

DAY = 86_400
MARCH = 1_709_251_200  # 2024-03-01 00:00 UTC


def run(folder, text, file="orders.csv", **options):
    (folder / file).write_text(text, encoding="utf-8")
    return convert(folder / file, name="shop", data_path=folder, overwrite=True, **options)


def inter(summary):
    rows = [line.split("\t") for line in (summary.folder / "shop.inter").read_text("utf-8").splitlines()[1:]]
    return [(user, item, float(time), *(name.strip('"') for name in basket)) for user, item, time, *basket in rows]


def items(summary):
    return [row[1] for row in inter(summary)]


def config(summary):
    return yaml.safe_load((summary.folder / "shop.yaml").read_text("utf-8"))


def test_the_lines_of_an_order_share_its_earliest_time(tmp_path):
    text = (
        "order_line,order_status,order_date,order_id,customer,sku\n"
        "1,paid,2024-03-01 00:01,7,a,x\n2,paid,2024-03-01 00:00,7,a,y\n1,paid,2024-03-02,7,b,x\n"
        "1,paid,2024-03-03,,a,z\n1,paid,2024-03-03,8,a,x\n1,paid,2024-03-03,,a,y\n"
    )
    summary = run(tmp_path, text)
    late = MARCH + 2 * DAY
    assert inter(summary) == [
        *[("a", "x", MARCH, "7"), ("a", "y", MARCH, "7"), ("b", "x", MARCH + DAY, "7")],
        *[("a", "z", late, f"at-{late}"), ("a", "y", late, f"at-{late}"), ("a", "x", late, "8")],
    ]
    assert (summary.folder / "shop.inter").read_text().splitlines()[0].endswith("timestamp:float\tbasket_id:token")
    assert "Found 4 baskets, one for each user and order_id" in str(summary)
    assert config(summary) == {"category_column": None, "title_column": None, "has_baskets": True, "baselines": True}
    assert inter(run(tmp_path, text, order_column="none"))[:2] == [("a", "y", MARCH), ("a", "x", MARCH + 60)]


@pytest.mark.parametrize(
    ("orders", "expected"),
    [
        (("10", "9", "10", "2"), [("z", 1), ("x", 2), ("w", 3), ("y", 3)]),
        (("10.0", "9.0", "10.0", ""), [("x", 1), ("w", 2), ("y", 2), ("z", 3)]),
        (("q", "p", "q", "b"), [("w", 1), ("y", 1), ("x", 2), ("z", 3)]),
    ],
)
def test_without_times_orders_go_by_number_or_first_appearance(tmp_path, orders, expected):
    lines = "".join(f"a,{order},{item}\n" for order, item in zip(orders, "wxyz", strict=True))
    assert [row[1:3] for row in inter(run(tmp_path, "user,basket_no,item\n" + lines))] == expected


@pytest.mark.parametrize("time", ["time", "unused"])
def test_the_order_of_an_orders_lines_changes_only_row_order(tmp_path, time):
    orders = [[f"u{n % 2},o{n},i{n + k},{n // 4 * 10 + k}\n" for k in range(4)] for n in range(8)]

    def converted(lines):
        rows = inter(run(tmp_path, f"user,invoice,item,{time}\n" + "".join(map("".join, lines))))
        return sorted(rows), [row[3] for row in rows]

    expected = converted(orders)
    assert converted([order[::-1] for order in orders]) == expected
    assert converted([random.Random(n).sample(order, 4) for n, order in enumerate(orders)]) == expected


# In each, ann buys x and y, and then z; her order of w does not stand.
SHOPS = {
    "Shopify": (
        "Name,Email,Financial Status,Paid at,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at,"
        "Receipt Number,Id\n"
        "#4,ann,partially_refunded,,2024-03-04 09:00:00 -0500,1,Zip,z,,,94\n"
        "#3,ann,paid,,2024-03-03 09:00:00 -0500,1,Zip,z,2024-03-03 10:00:00 -0500,,93\n#3,ann,,,,1,Wax,w,,,\n"
        "#2,ann,refunded,,2024-03-02 09:00:00 -0500,1,Zip,z,,,92\n#2,ann,,,,1,Wax,w,,,\n"
        "#1,ann,paid,,2024-03-01 09:00:00 -0500,1,Box,x,,,91\n#1,,,,,2,Yarn,y,,,\n"
    ),
    "WooCommerce": (
        "Order Number,Order Status,Order Date,Email (Billing),SKU,Item #,Item Name,Quantity (- Refund)\n"
        "1,Completed,2024-03-01 09:00,ann,x,1,Box,1\n1,Completed,2024-03-01 09:00,ann,y,2,Yarn,1\n"
        "1,Completed,2024-03-01 09:00,ann,w,3,Wax,0\n2,wc-cancelled,2024-03-02 09:00,ann,w,1,Wax,1\n"
        "3,Failed,2024-03-02 10:00,ann,w,1,Wax,1\n4,Processing,2024-03-03 09:00,ann,z,1,Zip,1\n"
    ),
    "Instacart": (
        "order_id,user_id,order_number,order_dow,days_since_prior_order,product_id,add_to_cart_order,reordered\n"
        "15,ann,2,3,7,z,1,0\n900,ann,1,3,,x,1,0\n900,ann,1,3,,y,2,0\n"
    ),
    "Olist": (
        "order_id,order_item_id,product_id,customer_id,customer_unique_id,order_status,order_purchase_timestamp,"
        "order_approved_at\n"
        "f,1,z,c3,ann,delivered,2024-03-03 09:00:00,\ne,1,x,c1,ann,delivered,2024-03-01 09:00:00,\n"
        "e,2,y,c1,ann,delivered,2024-03-01 09:00:00,\na,1,w,c2,ann,canceled,2024-03-02 09:00:00,\n"
    ),
    "Dunnhumby": "household_key,BASKET_ID,PRODUCT_ID,QUANTITY\nann,1,x,1\nann,1,y,1\nann,2,w,0\nann,2,z,1\n",
    "a status for each line": (
        "customer,receipt,sku,status\nann,1,x,\nann,1,w,Returned\nann,1,y,\nann,2,z,\nann,3,w,Cancelled by customer\n"
    ),
    "a flag": "customer,transaction_id,sku,is_returned\nann,1,x,0\nann,1,y,no\nann,1,w,TRUE\nann,2,z,\n",
    "lists": "customer,order_date,products\nann,2024-03-02,z\nann,2024-03-01,x|y\n",
    "lists and orders": 'customer,order_no,status,skus\nann,3,paid,z\nann,1,paid,"x, y"\nann,2,refunded,w\n',
    "tuples": """customer,date,items\nann,2024-03-01,"('x', 'y')"\nann,2024-03-02,"('z',)"\n""",
    "arrays as NumPy prints them": "customer,date,item_id\nann,2024-03-01,['x' 'y']\nann,2024-03-02,['z']\n",
}


@pytest.mark.parametrize("shop", SHOPS)
def test_shops_exports_need_no_option(tmp_path, shop):
    baskets = {}
    for user, item, _, basket in inter(run(tmp_path, SHOPS[shop])):
        baskets.setdefault((user, basket), set()).add(item)
    assert list(baskets.values()) == [{"x", "y"}, {"z"}]
    assert {user for user, _ in baskets} == {"ann"}


RETURNS = "user,item,qty,event_type\na,x,2,buy\na,x,-1,buy\na,y,(1),buy\na,z,1,Refund\na,w,1,remove_from_cart\n"


def test_returns_are_left_out_and_reported(tmp_path):
    summary = run(tmp_path, RETURNS)
    assert items(summary) == ["x"]
    assert [(drop.reason, drop.where) for drop in summary.events.dropped] == [
        ("a return, with a negative qty", "lines 3, 4"),
        ("a return, refund or cancellation, by event_type", "lines 5, 6"),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"keep_returns": True}, "xxyzw"),
        ({"quantity_column": "none"}, "xxy"),
        ({"where": "event_type=refund"}, "z"),
        ({"where": "event_type!=view"}, "x"),
    ],
)
def test_returns_count_when_asked_for(tmp_path, options, expected):
    assert items(run(tmp_path, RETURNS, **options)) == list(expected)


def test_a_status_of_something_else_is_no_return(tmp_path):
    assert items(run(tmp_path, "user,item,account_status,type\na,x,cancelled,Returning\n")) == ["x"]


def test_a_publishers_file_is_read_as_published(tmp_path):
    summary = run(tmp_path, "userId,movieId,timestamp,order,quantity\n1,2,5,1,-1\n1,3,5,1,1\n", format="movielens")
    assert inter(summary) == [("1", "2", 5), ("1", "3", 5)]
    assert config(summary).keys() == {"category_column", "title_column"}


def test_a_list_with_no_time_or_order_is_a_sequence(tmp_path):
    text = '{"session_id": "s", "item_id": ["b", "a", 7]}\n{"session_id": "t", "item_id": ["a"]}\n'
    summary = run(tmp_path, text, "sessions.jsonl")
    assert inter(summary) == [("s", "b", 1), ("s", "a", 2), ("s", "7", 3), ("t", "a", 4)]
    assert config(summary)["has_baskets"] is False


def test_each_row_with_a_list_and_a_time_is_a_basket(tmp_path):
    text = "user,date,sku\na,2024-03-01,x|y|x\na,2024-03-01,z\n"
    assert "'x|y|x' was read as one item. If it lists several, give --item_separator='|'" in str(run(tmp_path, text))
    assert inter(run(tmp_path, text, item_separator="|", drop_duplicates=True)) == [
        ("a", "x", MARCH, "row-2"),
        ("a", "y", MARCH, "row-2"),
        ("a", "z", MARCH, "row-3"),
    ]
    assert items(run(tmp_path, text.replace("sku", "items"), item_separator="none")) == ["x|y|x", "z"]


def test_an_orders_lines_may_be_objects(tmp_path):
    lines = [{"id": 1, "sku": "x", "quantity": 1}, {"id": 2, "sku": "y", "quantity": -1}]
    order = {"customer_id": "a", "order_id": 5, "created_at": "2024-03-01T00:00:00Z", "line_items": lines}
    assert inter(run(tmp_path, json.dumps(order), "orders.jsonl")) == [("a", "x", MARCH, "5")]


@pytest.mark.parametrize(
    ("column", "singles", "expected"),
    [("order", 38, True), ("order", 39, False), ("note", 4, True), ("note", 5, False)],
)
def test_a_dataset_has_baskets_from_one_event_in_twenty_or_without_orders_one_in_three(
    tmp_path, column, singles, expected
):
    text = f"user,item,time,{column}\na,x,0,0\na,y,0,0\n" + "".join(f"b,x,{n // 2},{n // 2}\n" for n in range(singles))
    summary = run(tmp_path, text)
    assert config(summary)["has_baskets"] is expected
    assert inter(summary)[0][:3] == ("a", "x", 0)


def test_the_config_remembers_how_the_file_was_read(tmp_path):
    options = {"user_column": "who", "time_format": "day_first", "where": ["shop=b"], "min_rating": 2}
    summary = run(tmp_path, "who\titem\tdate\tshop\tstars\na\tx\t1/2/24\tb\t3\n", **options, separator="tab", k_core=1)
    assert config(summary)["read_as"] == options | {"separator": "\t"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("order_id,item_id,product_id,user\n1,1,x,a\n1,2,y,a\n2,3,x,a\n", "--item_column='product_id'"),
        ("order_id,item_no,sku_id,user\n1,1,x,a\n1,2,y,a\n2,1,z,a\n", "--item_column='sku_id'"),
        ("InvoiceNo,sku\n1,x\n", r"has orders \('InvoiceNo'\), but no customer column.*--user_column"),
        ("user,item,transaction\na,x,purchase\n", "--order_column=none"),
        ("user,order_id,items\na,1,3\n", "does 'items' hold the items"),
        ("household_key,BASKET_ID,DAY,PRODUCT_ID,TRANS_TIME\na,1,1,x,1631\n", "--time_column='DAY'"),
        ('user,items\na,"[[1, 2], [3]]"\n', "line 2.*names no item"),
    ],
)
def test_what_is_in_doubt_is_asked(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, text)


def test_two_item_columns_that_agree_need_no_question(tmp_path):
    assert items(run(tmp_path, "order_id,item_id,sku,user\n1,1,x,a\n1,2,y,a\n2,1,x,a\n")) == ["1", "2", "1"]


def test_orders_that_last_for_days_are_pointed_out(tmp_path):
    summary = run(tmp_path, "user,order,item,date\na,1,x,2024-03-01\na,1,y,2024-04-01\n")
    assert "more than a day apart" in str(summary)


def test_an_object_in_place_of_a_customer_is_pointed_out(tmp_path):
    assert "whole JSON object" in str(run(tmp_path, '{"customer": {"id": 3}, "sku": "x"}', "orders.jsonl"))


def test_a_description_is_a_title_and_none_is_said(tmp_path):
    summary = run(tmp_path, "user,item,Description\na,x,Blue mug\n")
    assert (summary.folder / "shop.item").read_text().endswith("x\t\tBlue mug\n")
    assert "no titles" not in str(summary)
    assert "There are no titles" in str(run(tmp_path, "user,item\na,x\n"))


def test_a_best_seller_is_not_called_a_guest(tmp_path):
    account = str(run(tmp_path, "user,item\n" + "".join(f"u{n},milk\nu{n},i{n}\n" for n in range(20))))
    assert "The item 'milk' holds 50%" in account
    assert "guest" not in account.replace(str(tmp_path), "")


def test_rows_that_are_left_out_still_settle_day_or_month(tmp_path):
    assert inter(run(tmp_path, "user,item,date\na,x,01/03/2024 00:00\n,y,25/03/2024 9:00\n")) == [("a", "x", MARCH)]
