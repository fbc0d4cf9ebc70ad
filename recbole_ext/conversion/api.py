"""`convert`: from a file of events, and optionally a file of items, to a dataset."""

from pathlib import Path
from typing import Any

from recbole_ext.conversion.account import Summary
from recbole_ext.conversion.columns import is_off
from recbole_ext.conversion.event_columns import event_columns
from recbole_ext.conversion.events import read_events
from recbole_ext.conversion.items import describe_items, describing_columns, read_listing
from recbole_ext.conversion.options import ConvertOptions, parse_options
from recbole_ext.conversion.orders import count_baskets
from recbole_ext.conversion.output import dataset_files, publish, scratch_beside, write_dataset
from recbole_ext.conversion.publishers import find_publisher
from recbole_ext.conversion.remembered import to_remember
from recbole_ext.conversion.review import review_baskets, review_cells, review_ids, review_times
from recbole_ext.conversion.rows import connect
from recbole_ext.conversion.sources import TableSource, checked_source, layouts, open_table
from recbole_ext.errors import UserError


def convert(file: TableSource, *, name: str, data_path: str | Path, **options: Any) -> Summary:
    """Write the dataset `<data_path>/<name>/`, and return the account of what was read, dropped and kept.

    `options` are the fields of `ConvertOptions`; `file` and `items_file` may be pandas DataFrames. After a `UserError`,
    an existing dataset is as it was.
    """
    given = {key: value for key, value in options.items() if value is not None}
    items_file = given.pop("items_file", None)
    published = parse_options(given).format
    file, data_path = checked_source(file), Path(data_path).expanduser()
    items_file = None if items_file is None else checked_source(items_file)
    publisher = find_publisher(published, file)
    settings = parse_options(publisher.options | given)
    targets = dataset_files(data_path, name)
    _protect(targets, settings)

    with scratch_beside(data_path) as scratch, connect(scratch) as db:
        events_layout, items_layout = layouts(settings, publisher)
        table = open_table(db, "events", file, events_layout, scratch)
        used = event_columns(table.header, settings)
        items_table = open_table(db, "listing", items_file, items_layout, scratch) if items_file is not None else None
        in_events, in_listing = describing_columns(
            table.header, items_table.header if items_table else None, settings, publisher
        )

        events = read_events(table, used | in_events, settings, publisher)
        rows = events.rows
        listing = read_listing(items_table, in_listing, events, settings) if items_table else None
        descriptions = describe_items(rows, listing, settings, publisher)
        (users, user_notes), (items, item_notes) = review_ids(rows, "user"), review_ids(rows, "item")
        baskets = count_baskets(rows)
        notes = review_times(rows) if events.timed else []
        notes += user_notes + item_notes + (descriptions.notes if descriptions else [])
        config: dict[str, Any] = {}
        if not published:
            notes.insert(0, review_baskets(rows, baskets))
            notes += [] if settings.item_separator else review_cells(rows)
            if not (descriptions and descriptions.titles) and not is_off(settings.title_column):
                notes.append("There are no titles. To add them, give --title_column=NAME or an --items_file.")
            config = {"has_baskets": baskets.many, "baselines": True} | ({"new_items": True} if listing else {})
            if read_as := to_remember(settings):
                config["read_as"] = read_as
        summary = Summary(
            folder=data_path / name,
            events=rows.account,
            items_file=listing.account if listing else None,
            interactions=rows.first(f"SELECT count(*) FROM {rows.table}")[0],
            users=users,
            items=items,
            new_items=len(descriptions.items) - items if descriptions else 0,
            categories=len(set().union(*descriptions.categories.values())) if descriptions else 0,
            baskets=baskets.number,
            notes=notes,
        )

        finished = dataset_files(scratch, "finished")
        write_dataset(finished, events, descriptions, config)
        _protect(targets, settings)  # another conversion may have finished meanwhile
        publish(finished, targets)
    return summary


def _protect(targets: list[Path], options: ConvertOptions) -> None:
    existing = [path for path in targets if path.exists()]
    if existing and not options.overwrite:
        raise UserError(f"{existing[-1]} already exists. Choose another --name, or replace it with --overwrite.")
