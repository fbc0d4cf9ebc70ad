"""From the file of events to the table of interactions.

Its columns are `user_id`, `item_id`, `seconds` and `basket`, and for equal times `turn` (the rank of the basket),
`line` and `step` (the place in a list).
"""

from dataclasses import dataclass, field

from recbole_ext.conversion import orders
from recbole_ext.conversion.columns import HISTORY, ORDER, QUANTITY, TIME, ColumnKind, is_off, name_key
from recbole_ext.conversion.event_columns import require_one_item_column
from recbole_ext.conversion.filters import Condition, drop_duplicates, find_conditions, keep_core, note_items
from recbole_ext.conversion.lists import has_lists, keep_longest_history, require_lists, unfold_lists
from recbole_ext.conversion.options import ConvertOptions
from recbole_ext.conversion.publishers import Publisher
from recbole_ext.conversion.returns import drop_returns, find_markers, spread_marker
from recbole_ext.conversion.rows import Rows
from recbole_ext.conversion.tables import Table
from recbole_ext.conversion.times import (
    format_fits,
    join_clock,
    note_days,
    put_untimed_last,
    read_times,
    runs_newest_first,
)
from recbole_ext.errors import UserError, quoted

_NOUNS = {"user_id": "user", "item_id": "item", "basket": "order"}
_UNLISTED = ("rival", "field")


@dataclass(frozen=True)
class Request:
    """What sets a file of histories apart from a file to train on. Its users stay, even with no event left."""

    fields: dict[str, ColumnKind] = field(default_factory=dict)
    """Further columns, which the objects in a list may hold too."""
    listed: bool = False
    """The item column holds lists, whatever its name."""
    one_row_each: bool = False
    """A list with no time or order is its user's whole history."""
    time_format: str | None = None
    """The training file's, which applies if it fits."""


@dataclass(frozen=True)
class Events:
    """The interactions that pass every check and filter."""

    rows: Rows
    timed: bool
    """`seconds` holds times, not positions."""
    file_order: str
    """The SQL order in which the file runs from oldest to newest."""
    users: list[str]
    """Those of a request, in the file's order."""
    item_conditions: list[Condition]

    @property
    def time_order(self) -> str:
        """The SQL order of the events: oldest first, with each basket's lines together."""
        return f"seconds, turn, {self.file_order}"


def read_events(
    table: Table, columns: dict[str, int], options: ConvertOptions, publisher: Publisher, request: Request | None = None
) -> Events:
    """Load the columns that `event_columns` chose, and any others, and turn their rows into interactions."""
    header, columns = table.header, dict(columns)
    named = {_NOUNS.get(key, key): header.names[at] for key, at in columns.items() if not key.startswith(_UNLISTED)}
    table.rows.account.columns.update(named)
    taken = [at for key, at in columns.items() if key in (*_NOUNS, "time")]
    markers = find_markers(header, taken) if options.format is None else []
    columns = {marker.cell: marker.position for marker in markers} | columns
    conditions = [(condition, _cell(columns, at)) for condition, at in find_conditions(header, options, publisher)]

    rows = table.load(columns)
    rows.drop_headers("user", "item")
    if "time" in columns:
        note_days(rows)
    if "basket" in columns:
        _complete_orders(rows, options)
        for marker in markers:
            spread_marker(rows, marker, marker.cell)
    rows.drop("no user", "user_id IS NULL")
    rows.restore_whole_ids("user_id")
    for condition, cell in conditions:
        if cell == "user_id":
            note_items(rows)
            condition.apply(rows, cell)
    users = _read_items(rows, options, publisher, request)
    note_items(rows)
    if "rival" in columns:
        require_one_item_column(rows, header.names[columns["rival"]])

    for condition, cell in conditions:
        if cell not in ("user_id", "time"):
            condition.apply(rows, cell)
    if not options.keep_returns:
        asked_for = {cell for condition, cell in conditions if condition.operator == "="}
        drop_returns(rows, [marker for marker in markers if marker.cell not in asked_for])

    timed = rows.has("time")
    on_time = [condition for condition, cell in conditions if cell == "time"]
    file_order = _read_order(rows, options, publisher, request, on_time)
    if options.drop_duplicates:
        drop_duplicates(rows, file_order)
    if options.k_core:
        keep_core(rows, options.k_core)
    if not users:
        rows.require_some()
    return Events(rows, timed, file_order, users, [condition for condition, cell in conditions if cell == "item_id"])


def _cell(columns: dict[str, int], at: int) -> str:
    """The key under which the column at this position is loaded; it is added if it is new."""
    key = next((key for key, position in columns.items() if position == at), f"tested{at}")
    columns[key] = at
    return key


def _complete_orders(rows: Rows, options: ConvertOptions) -> None:
    """Some shops write the customer and the time on an order's first line only."""
    if not options.order_column:
        orders.require_order_ids(rows)
    rows.restore_whole_ids("basket")
    orders.fill_customers(rows)
    for cell in filter(rows.has, ("time", "clock")):
        orders.fill_from_order(rows, cell)


def _read_items(rows: Rows, options: ConvertOptions, publisher: Publisher, request: Request | None) -> list[str]:
    """Leave one item in each row. Returns the users of a request, among them those with an empty list."""
    named, separator = rows.account.columns, options.item_separator
    by_name = name_key(named["item"]) in HISTORY.names and options.format is None
    parted = not is_off(separator) and bool(separator or by_name or (request and request.listed))
    listed = parted or (options.format is None and not separator and has_lists(rows))
    if not listed:
        rows.drop("no item", "item_id IS NULL")
    users = []
    if request:
        if listed and request.one_row_each and not {"time", "order"} & named.keys():
            _require_one_row_each(rows)
        query = f"SELECT user_id FROM {rows.table} GROUP BY user_id ORDER BY min(line)"
        users = [user for (user,) in rows.db.execute(query).fetchall()]
    elif parted and not (separator or options.item_column):
        require_lists(rows)

    rows.add("step", "INTEGER")
    if publisher.histories:
        rows.restore_whole_ids("item_id")
        keep_longest_history(rows)
        return users
    if listed:
        if "time" in named and "order" not in named and not is_off(options.order_column):
            rows.rewrite(f"SELECT *, 'row-' || line AS basket FROM {rows.table}")
        roles = {"time": TIME, "basket": ORDER, "quantity": QUANTITY}
        roles = {key: role for key, role in roles.items() if not is_off(getattr(options, role.option))}
        rows.drop("no item", "item_id IS NULL OR item_id = '[]'")
        unfold_lists(rows, roles | (request.fields if request else {}), separator, parted)
        rows.drop("no item", "item_id IS NULL")
    rows.restore_whole_ids("item_id")
    return users


def _require_one_row_each(rows: Rows) -> None:
    again = f"SELECT line, user_id FROM {rows.table} QUALIFY line > min(line) OVER (PARTITION BY user_id) ORDER BY line"
    if second := rows.first(f"{again} LIMIT 1"):
        raise UserError(
            f"{rows.account.file}, {rows.unit} {second[0]}: the user {quoted(second[1])} has a history already. Give "
            f"each user one row, or each row a date or an order. To join a user's rows in the file's order, say "
            f"--item_column='{rows.account.columns['item']}'."
        )


def _read_order(
    rows: Rows, options: ConvertOptions, publisher: Publisher, request: Request | None, conditions: list[Condition]
) -> str:
    """Fill `seconds` and `turn`, and return the SQL order of the file."""
    timed, ordered, notes = rows.has("time"), orders.has_orders(rows), rows.account.notes
    newest_first = options.row_order == "newest_first"
    if timed:
        in_column = "time" in rows.account.columns
        if rows.has("clock"):
            join_clock(rows)
        if (
            in_column or not request
        ) and not publisher.untimed_last:  # in a history, an entry with no time still has its place
            rows.drop("no time", "time IS NULL")
        usual = request.time_format if request and format_fits(rows, request.time_format) else None
        read_times(rows, options.time_format or usual)
        if publisher.untimed_last:
            put_untimed_last(rows)
        if ordered:
            orders.share_times(rows)
        newest_first = newest_first or (options.row_order == "auto" and in_column and runs_newest_first(rows))
        for condition in conditions:
            condition.apply_to_time(rows)
        if newest_first:
            notes.append("The file runs newest first, so rows with equal times were reversed too.")

    file_order = f"line {'DESC' if newest_first else 'ASC'}, step"
    for cell, kind in (("seconds", "DOUBLE"), ("basket", "VARCHAR"), ("turn", "BIGINT")):
        rows.add(cell, kind)
    by_number = ordered and orders.rank_orders(rows, file_order)
    if not timed:
        position = "turn" if ordered else f"row_number() OVER (ORDER BY {file_order})"
        rows.rewrite(f"SELECT * REPLACE (({position})::DOUBLE AS seconds) FROM {rows.table}")
        direction = "newest first" if newest_first else "oldest first (otherwise give --row_order=newest_first)"
        used = "the order numbers are used, lowest first" if by_number else f"row order is used, {direction}"
        notes.append(f"There is no time column, so {used}.")
    return file_order
