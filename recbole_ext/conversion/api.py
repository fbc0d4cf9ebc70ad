"""`convert`: from a file of events, and optionally a file of items, to a dataset."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_ext.conversion import columns
from recbole_ext.conversion.account import Summary
from recbole_ext.conversion.events import event_columns, read_events
from recbole_ext.conversion.items import describe_items, describing_columns, read_listing
from recbole_ext.conversion.options import ConvertOptions, parse_options
from recbole_ext.conversion.output import dataset_files, publish, scratch_folder, write_dataset
from recbole_ext.conversion.publishers import Publisher, find_publisher
from recbole_ext.conversion.review import review_ids, review_times
from recbole_ext.conversion.rows import connect
from recbole_ext.conversion.tables import SEPARATORS, Layout, open_table
from recbole_ext.errors import UserError


def convert(file: str | Path, *, name: str, data_path: str | Path, **options: Any) -> Summary:
    """Write the dataset `<data_path>/<name>/`, and return the account of what was read, dropped and kept.

    `options` are the fields of `ConvertOptions`. After a `UserError`, an existing dataset is as it was.
    """
    file, data_path = Path(file).expanduser(), Path(data_path).expanduser()
    given = {key: value for key, value in options.items() if value is not None}
    publisher = find_publisher(parse_options(given).format, file)
    settings = parse_options(publisher.options | given)
    items_file = settings.items_file and settings.items_file.expanduser()
    for path in filter(None, (file, items_file)):
        if path.is_dir() or not path.exists():
            raise UserError(f"{path} is a folder; name the file in it." if path.is_dir() else f"No such file: {path}")
    targets = dataset_files(data_path, name)
    _protect(targets, settings)

    with scratch_folder(data_path) as scratch, connect(scratch) as db:
        events_layout, items_layout = layouts(settings, publisher)
        table = open_table(db, "events", file, events_layout, scratch)
        used = event_columns(table.header, settings)
        items_table = open_table(db, "listing", items_file, items_layout, scratch) if items_file else None
        in_events, in_listing = describing_columns(
            table.header, items_table.header if items_table else None, settings, publisher
        )

        events, newest_first = read_events(table, used | in_events, settings, publisher)
        listing = read_listing(items_table, in_listing, events, settings) if items_table else None
        descriptions = describe_items(events, listing, settings, publisher)
        (users, user_notes), (items, item_notes) = review_ids(events, "user"), review_ids(events, "item")
        time_notes = review_times(events) if "time" in used else []
        summary = Summary(
            folder=data_path / name,
            events=events.account,
            items_file=listing.account if listing else None,
            interactions=events.first(f"SELECT count(*) FROM {events.table}")[0],
            users=users,
            items=items,
            categories=len(set().union(*descriptions.categories.values())) if descriptions else 0,
            notes=time_notes + user_notes + item_notes + (descriptions.notes if descriptions else []),
        )

        finished = dataset_files(scratch, "finished")
        write_dataset(finished, events, newest_first, descriptions)
        _protect(targets, settings)  # another conversion may have finished meanwhile
        publish(finished, targets)
    return summary


def _protect(targets: list[Path], options: ConvertOptions) -> None:
    existing = [path for path in targets if path.exists()]
    if existing and not options.overwrite:
        raise UserError(f"{existing[-1]} already exists. Choose another --name, or replace it with --overwrite.")


def layouts(options: ConvertOptions, publisher: Publisher) -> tuple[Layout, Layout]:
    """How the file of events and the items file are written."""
    named = [value for key, value in options if key.endswith("_column")]
    events = Layout(
        encoding=options.encoding,
        encoding_option="encoding",
        separators=(options.separator,) if options.separator else SEPARATORS,
        quoted=not options.literal_quotes,
        known_names=columns.known_keys((columns.USER, columns.ITEM, columns.TIME), named),
        columns=options.columns,
        skip_bad_rows=options.skip_bad_rows,
    )
    items = replace(
        events,
        encoding=options.items_encoding or options.encoding,
        encoding_option="items_encoding",
        separators=events.separators if publisher.items_columns else events.separators + SEPARATORS,
        known_names=columns.known_keys((columns.LISTED_ITEM, columns.LISTED_CATEGORY, columns.LISTED_TITLE), named),
        columns=publisher.items_columns,
        literals=publisher.items_are_literals,
    )
    return events, items
