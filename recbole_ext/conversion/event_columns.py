"""The columns that are read from a file of events."""

from recbole_ext.conversion.columns import (
    HISTORY,
    ITEM,
    NUMBERED_ORDER,
    ORDER,
    QUANTITY,
    USER,
    Header,
    is_off,
    name_key,
)
from recbole_ext.conversion.options import ConvertOptions
from recbole_ext.conversion.rows import Rows
from recbole_ext.errors import UserError


def event_columns(header: Header, options: ConvertOptions) -> dict[str, int]:
    """The positions of `user_id`, `item_id` and, where the file has them, `time`, `basket` and `quantity`.

    `clock` is a column Time beside a column Date, and `rival` is a second column that may be the item.
    """
    own = options.format is None
    user = _user(header, options)
    item = header.find(ITEM, options.item_column)
    if item is None and own and not options.item_column:
        item = header.find(HISTORY, None)
    columns = {"user_id": user, "item_id": header.require(ITEM, options.item_column) if item is None else item}
    rest = header.without(columns.values())

    ordered = own and rest.find(ORDER, options.order_column) is not None
    if (time := header.time(options.time_column, ordered)) is not None:
        columns["time"] = time
        name = name_key(header.names[time])
        if name.endswith("date") and (clock := header.named(name.removesuffix("date") + "time")) is not None:
            columns["clock"] = clock

    order = NUMBERED_ORDER if time is None else ORDER
    for key, role, given in (("basket", order, options.order_column), ("quantity", QUANTITY, options.quantity_column)):
        if given and not is_off(given):
            columns[key] = header.require(role, given)
        elif own and (at := rest.find(role, given)) is not None:
            columns[key] = at
    # Shopify heads its order numbers with Name.
    shopify = own and not options.order_column and header.named("Lineitem name") is not None
    if shopify and (at := rest.named("Name")) is not None:
        columns["basket"] = at

    may_count_lines = not options.item_column and name_key(header.names[columns["item_id"]]).startswith("item")
    if own and may_count_lines and (rival := rest.find(ITEM, None)) is not None:
        columns["rival"] = rival
    return columns


def require_one_item_column(rows: Rows, rival: str) -> None:
    """Stop when the column taken for the item may number the lines of orders, and `rival` hold the products."""
    lines, items, rivals, pairs = rows.first(
        f"""SELECT count(*), count(DISTINCT item_id), count(DISTINCT rival), count(DISTINCT (item_id, rival))
            FROM {rows.table} WHERE item_id IS NOT NULL AND rival IS NOT NULL"""
    )
    if pairs > 1.05 * min(items, rivals) and (rows.has("basket") or items == lines):
        taken = rows.account.columns["item"]
        raise UserError(
            f"{rows.account.file}: which column holds the product, '{taken}' or '{rival}'? They differ, and one may "
            f"number the lines of orders. Say --item_column='{rival}' or --item_column='{taken}'."
        )


def _user(header: Header, options: ConvertOptions) -> int:
    unnamed = not options.user_column and header.find(USER, None) is None
    if unnamed and (order := header.find(ORDER, options.order_column)) is not None:
        raise UserError(
            f"{header.file} has orders ('{header.names[order]}'), but no customer column was recognised, and a history "
            f"is one customer's orders. {header.listing()} Name the column with --user_column=NAME or, if the "
            "customers are in another table, join it to this one first."
        )
    return header.require(USER, options.user_column)
