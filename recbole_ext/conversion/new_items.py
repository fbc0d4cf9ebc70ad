"""A table of newly listed items, read as `convert` reads an items file."""

from dataclasses import replace

from recbole_ext.conversion.columns import LISTED_CATEGORY, LISTED_ITEM, LISTED_TITLE
from recbole_ext.conversion.items import Descriptions, describe_items
from recbole_ext.conversion.options import parse_options
from recbole_ext.conversion.publishers import OWN_FILE
from recbole_ext.conversion.rows import connect
from recbole_ext.conversion.sources import TableSource, checked_source, layouts, open_table
from recbole_ext.errors import UserError
from recbole_ext.files import scratch_folder


def read_new_items(source: TableSource, encoding: str = "utf-8", id_column: str | None = None) -> Descriptions:
    """`id_column` is the training file's name for the items, which serves beside the usual ones."""
    options = parse_options({"encoding": encoding})
    layout = replace(layouts(options, OWN_FILE)[1], encoding_option="encoding")
    with scratch_folder() as scratch, connect(scratch) as db:
        table = open_table(db, "listing", checked_source(source), layout, scratch)
        header = table.header
        item = header.find(LISTED_ITEM, id_column if id_column and header.named(id_column) is not None else None)
        found = {
            kind.noun: at for kind in (LISTED_TITLE, LISTED_CATEGORY) if (at := header.find(kind, None)) is not None
        }
        if item is None or not found:
            raise UserError(f"{header.file} needs the columns item_id, and title or categories. {header.listing()}")
        table.rows.account.columns.update({key: header.names[at] for key, at in found.items()})
        rows = table.load({"item_id": item, **found})
        rows.drop("no item", "item_id IS NULL")
        rows.restore_whole_ids("item_id")
        rows.add("seconds", "DOUBLE")
        described = describe_items(rows, None, options, OWN_FILE)
    assert described is not None
    return described
