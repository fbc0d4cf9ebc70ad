"""From the file of events to the table of interactions: `user_id`, `item_id`, `seconds`, `line`."""

from __future__ import annotations

from recbole_ext.conversion.account import counted
from recbole_ext.conversion.columns import ITEM, RATING, USER, Header, name_key
from recbole_ext.conversion.filters import Condition, drop_duplicates, keep_core
from recbole_ext.conversion.options import ConvertOptions
from recbole_ext.conversion.publishers import Publisher
from recbole_ext.conversion.rows import Rows
from recbole_ext.conversion.tables import Table
from recbole_ext.conversion.times import read_times, runs_newest_first

_NOUNS = {"user_id": "user", "item_id": "item"}


def event_columns(header: Header, options: ConvertOptions) -> dict[str, int]:
    """The positions of user, item and time. `clock` is a column Time beside a column Date."""
    columns = {
        "user_id": header.require(USER, options.user_column),
        "item_id": header.require(ITEM, options.item_column),
    }
    if (time := header.time(options.time_column)) is not None:
        columns["time"] = time
        name = name_key(header.names[time])
        if name.endswith("date") and (clock := header.named(name.removesuffix("date") + "time")) is not None:
            columns["clock"] = clock
    return columns


def read_events(
    table: Table, columns: dict[str, int], options: ConvertOptions, publisher: Publisher
) -> tuple[Rows, bool]:
    """The interactions that pass every check and filter, and whether the file runs newest first."""
    header, timed = table.header, "time" in columns
    table.rows.account.columns.update({_NOUNS.get(key, key): header.names[at] for key, at in columns.items()})
    columns = dict(columns)
    conditions = [(condition, _cell(columns, at)) for condition, at in _conditions(header, options, publisher)]

    rows = table.load(columns)
    rows.drop_headers(*(header.names[columns[key]] for key in _NOUNS))
    for key, noun in _NOUNS.items():
        rows.drop(f"no {noun}", f"{key} IS NULL")
        rows.restore_whole_ids(key)
    for condition, cell in conditions:
        if cell != "time":
            condition.apply(rows, cell)
    if publisher.histories:
        _unfold_histories(rows)

    newest_first = options.row_order == "newest_first"
    if timed:
        if "clock" in columns:
            _join_clock(rows)
        rows.drop("no time", "time IS NULL")
        rows.require_some()
        read_times(rows, options.time_format)
        newest_first = newest_first or (options.row_order == "auto" and runs_newest_first(rows))
        for condition, cell in conditions:
            if cell == "time":
                condition.apply_to_time(rows)
        if newest_first:
            rows.account.notes.append("The file runs newest first, so rows with equal times were reversed too.")
    else:
        _number_rows(rows, newest_first, publisher.histories)

    if options.drop_duplicates:
        drop_duplicates(rows, newest_first)
    if options.k_core:
        keep_core(rows, options.k_core)
    rows.require_some()
    return rows, newest_first


def time_order(newest_first: bool) -> str:
    """The SQL order of the events that `read_events` gives: oldest first, with ties in the file's direction."""
    return f"seconds, line {'DESC' if newest_first else 'ASC'}"


def _conditions(header: Header, options: ConvertOptions, publisher: Publisher) -> list[tuple[Condition, int]]:
    """Each condition with its column. The user's condition on a column replaces the publisher's."""
    own = [Condition.parse(text) for text in options.where]
    preset = [Condition.parse(text) for text in publisher.options.get("where", ())]
    taken = {name_key(condition.column) for condition in own}
    conditions = []
    for condition in own + [condition for condition in preset if name_key(condition.column) not in taken]:
        if (at := header.named(condition.column)) is None:
            raise header.lacks(condition.column, "where")
        conditions.append((condition, at))
    if options.min_rating is not None:
        at = header.require(RATING, options.rating_column)
        conditions.append((Condition(header.names[at], ">=", f"{options.min_rating:.15g}"), at))
    return conditions


def _cell(columns: dict[str, int], at: int) -> str:
    """The key under which the column at this position is loaded; it is added if it is new."""
    key = next((key for key, position in columns.items() if position == at), f"tested{at}")
    columns[key] = at
    return key


def _join_clock(rows: Rows) -> None:
    """Time completes Date where it is a time of day, and replaces it where it is a whole timestamp."""
    rows.rewrite(
        rf"""SELECT * EXCLUDE (clock) REPLACE (CASE
                 WHEN regexp_matches(clock, '^\d\d?:\d\d') AND NOT contains(time, ':') THEN time || ' ' || clock
                 WHEN regexp_matches(clock, '^\d{{9}}|\d[ T]\d\d?:\d\d') THEN clock ELSE time END AS time)
             FROM {rows.table}"""
    )


def _unfold_histories(rows: Rows) -> None:
    longest = f"SELECT arg_max(line, (length(item_id), -line)) FROM {rows.table} GROUP BY user_id"
    rows.drop("the user's history again", f"line NOT IN ({longest})")
    rows.rewrite(
        f"""SELECT line, user_id, unnest(history) AS item_id, generate_subscripts(history, 1) AS step
            FROM (SELECT line, user_id, string_split(item_id, ' ') AS history FROM {rows.table})"""
    )
    (count,) = rows.first(f"SELECT count(*) FROM {rows.table}")
    rows.account.notes.append(f"The histories hold {counted(count, 'event')}, one row each from here on.")


def _number_rows(rows: Rows, newest_first: bool, histories: bool) -> None:
    order = f"line {'DESC' if newest_first else 'ASC'}{', step' * histories}"
    rows.rewrite(f"SELECT *, (row_number() OVER (ORDER BY {order}))::DOUBLE AS seconds FROM {rows.table}")
    direction = "newest first" if newest_first else "oldest first (otherwise give --row_order=newest_first)"
    rows.account.notes.append(f"There is no time column, so row order is used, {direction}.")
