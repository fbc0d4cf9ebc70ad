"""Orders: the rows that share `user_id` and `basket` happen together, whatever their order in the file."""

from typing import NamedTuple

from recbole_ext.conversion.account import counted
from recbole_ext.conversion.rows import Rows
from recbole_ext.errors import UserError

MIN_SHARED, MIN_TIED = 0.05, 1 / 3
"""A dataset has baskets when this share of its events have another item in theirs. Where only equal times tell of
baskets it takes more, because some events of any log coincide."""
SECONDS_TEXT = (
    "CASE WHEN seconds = floor(seconds) AND abs(seconds) < 1e18 THEN seconds::BIGINT::VARCHAR ELSE seconds::VARCHAR END"
)
BASKET_ID = f"coalesce(basket, 'at-' || {SECONDS_TEXT})"
"""A row's order or, with none, its time. It tells apart the baskets of one user."""

_DAY_SECONDS = 86_400


class Baskets(NamedTuple):
    """How many baskets there are, and the share of events that have another item in theirs."""

    number: int
    shared: float
    many: bool


def has_orders(rows: Rows) -> bool:
    """Whether any row names its order."""
    return rows.has("basket") and bool(rows.first(f"SELECT 1 FROM {rows.table} WHERE basket IS NOT NULL LIMIT 1"))


def require_order_ids(rows: Rows) -> None:
    """Stop when the column that was taken for the order holds kinds of events, as one called Transaction may."""
    kinds = "purchase|buy|sale|return|refund|view|yes|no|true|false"
    if found := rows.first(f"SELECT basket FROM {rows.table} WHERE regexp_full_match(lower(basket), ?) LIMIT 1", kinds):
        name = rows.account.columns["order"]
        raise UserError(
            f"{rows.account.file}: is '{name}' the order of each row? It holds {found[0]!r}. "
            f"Say --order_column=none, or name the column of orders with --order_column=NAME."
        )


def fill_from_order(rows: Rows, cell: str, order: tuple[str, ...] = ("user_id", "basket")) -> int:
    """Fill a column's empty cells from the other lines of their order, and count them."""
    keys = ", ".join(order)
    return rows.first(
        f"""UPDATE {rows.table} AS own SET {cell} = known.value
            FROM (SELECT {keys}, arg_min({cell}, line) AS value FROM {rows.table} GROUP BY {keys}) AS known
            WHERE own.{cell} IS NULL AND known.value IS NOT NULL
              AND {" AND ".join(f"own.{key} = known.{key}" for key in order)}"""
    )[0]


def fill_customers(rows: Rows) -> None:
    """Give an order's customer to its lines that have none, unless customers share order numbers."""
    shared = f"SELECT 1 FROM {rows.table} WHERE basket IS NOT NULL GROUP BY basket HAVING min(user_id) != max(user_id)"
    if not rows.first(f"{shared} LIMIT 1") and (count := fill_from_order(rows, "user_id", ("basket",))):
        rows.account.notes.append(f"Took the user of {counted(count, 'row')} from another line of the same order.")


def share_times(rows: Rows) -> None:
    """Give every line of an order its earliest time."""
    (long,) = rows.first(
        f"""SELECT count(*) FROM (SELECT 1 FROM {rows.table} WHERE basket IS NOT NULL GROUP BY user_id, basket
                                  HAVING max(seconds) - min(seconds) > {_DAY_SECONDS})"""
    )
    if long and (name := rows.account.columns.get("order")):
        rows.account.notes.append(
            f"The lines of {counted(long, 'order')} are more than a day apart, and took the earliest time. "
            f"If {name} does not name orders, give --order_column=none."
        )
    rows.rewrite(
        f"""SELECT * REPLACE (CASE WHEN basket IS NULL THEN seconds
                                   ELSE min(seconds) OVER (PARTITION BY user_id, basket) END AS seconds)
            FROM {rows.table}"""
    )


def rank_orders(rows: Rows, file_order: str) -> bool:
    """Number the baskets in `turn`, which orders those that time does not. Returns whether order numbers did it.

    Otherwise, as when the orders come from inside a list, it is their first appearance in `file_order`.
    """
    other = f"SELECT 1 FROM {rows.table} WHERE NOT regexp_full_match(basket, '#?\\d{{1,38}}') LIMIT 1"
    numeric = "order" in rows.account.columns and not rows.first(other)
    own = "ltrim(basket, '#')::HUGEINT" if numeric else "NULL::HUGEINT"
    rows.rewrite(
        f"""WITH placed AS (SELECT *, row_number() OVER (ORDER BY {file_order}) AS place FROM {rows.table}),
            keyed AS (SELECT *,
                -- A line with neither order nor time follows the user's order above it.
                CASE WHEN seconds IS NOT NULL THEN {own}
                     ELSE last_value({own} IGNORE NULLS) OVER (PARTITION BY user_id ORDER BY place) END AS serial,
                min(place) OVER (PARTITION BY user_id, coalesce({BASKET_ID}, 'line-' || place)) AS opened
                FROM placed)
            SELECT * EXCLUDE (place, serial, opened)
                     REPLACE (dense_rank() OVER (ORDER BY serial NULLS FIRST, opened) AS turn) FROM keyed"""
    )
    return numeric


def count_baskets(rows: Rows) -> Baskets:
    """Count the orders or, for rows with none, each user's distinct times."""
    number, shared = rows.first(
        f"""SELECT count(*), coalesce(sum(size) FILTER (mixed), 0) / sum(size)
            FROM (SELECT count(*) AS size, min(item_id) != max(item_id) AS mixed
                  FROM {rows.table} GROUP BY user_id, basket, seconds)"""
    )
    return Baskets(number, shared, shared >= (MIN_SHARED if has_orders(rows) else MIN_TIED))
