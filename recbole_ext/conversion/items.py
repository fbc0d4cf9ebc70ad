"""Categories and titles, from the items file or from the file of events."""

import html
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

from recbole_ext.conversion.account import counted
from recbole_ext.conversion.columns import (
    CATEGORY,
    LISTED_CATEGORY,
    LISTED_ITEM,
    LISTED_TITLE,
    TITLE,
    Header,
    is_off,
)
from recbole_ext.conversion.events import Events
from recbole_ext.conversion.lists import as_list
from recbole_ext.conversion.options import ConvertOptions
from recbole_ext.conversion.publishers import Publisher
from recbole_ext.conversion.rows import Rows
from recbole_ext.conversion.tables import Table
from recbole_ext.conversion.text import guess_separator
from recbole_ext.errors import UserError, quoted

_SEPARATORS = ("|", ">", ";")
_NO_CATEGORY = ("", "(no genres listed)")
_HTML_TAG = re.compile(r"</?[a-zA-Z][^>]*(>|$)")


@dataclass(frozen=True)
class Descriptions:
    """Every item of the interactions, and the listed ones that are new, with what is known of it."""

    items: list[str]
    categories: dict[str, list[str]]
    titles: dict[str, str]
    notes: list[str]


def describing_columns(
    events: Header, listing: Header | None, options: ConvertOptions, publisher: Publisher
) -> tuple[dict[str, int], dict[str, int]]:
    """The positions of `category` and `title` among the events and in the items file, which comes first."""
    in_events, in_listing = {}, {}
    for role, listed_role in ((CATEGORY, LISTED_CATEGORY), (TITLE, LISTED_TITLE)):
        given = getattr(options, role.option)
        if listing and (at := listing.find(listed_role, given)) is not None:
            in_listing[role.noun] = at
        elif (given or publisher.events_describe_items) and (at := events.find(role, given)) is not None:
            in_events[role.noun] = at
        elif given and not is_off(given):
            raise (listing or events).lacks(given, role.option)
    if listing and not in_listing:
        listing.require(LISTED_CATEGORY, None if is_off(options.category_column) else options.category_column)
    return in_events, in_listing


def read_listing(table: Table, columns: dict[str, int], events: Events, options: ConvertOptions) -> Rows:
    """The rows of the items file that describe an item of the interactions or, in a user's own file, a new item."""
    header, interactions = table.header, events.rows
    at = None if options.items_id_column else header.named(interactions.account.columns["item"])
    if at is None:
        at = header.require(LISTED_ITEM, options.items_id_column)
    table.rows.account.columns.update({key: header.names[place] for key, place in {"item": at, **columns}.items()})
    rows = table.load({"item_id": at, **columns})
    rows.drop("no item", "item_id IS NULL")
    rows.drop_headers("item")
    rows.restore_whole_ids("item_id")
    unused = f"item_id NOT IN (SELECT item_id FROM {interactions.table})"
    if not rows.first(f"SELECT 1 FROM {rows.table} WHERE NOT ({unused}) LIMIT 1"):
        listed, used = (str(each.first(f"SELECT min(item_id) FROM {each.table}")[0]) for each in (rows, interactions))
        raise UserError(
            f"{header.file} shares no item with {interactions.account.file}: its column '{header.names[at]}' has ids "
            f"like {listed[:60]!r}, and the events have ids like {used[:60]!r}. "
            "Name the right column with --items_id_column."
        )
    if options.format:  # a benchmark's candidates are the items of its interactions
        rows.drop("an item with no interaction", unused)
    else:
        rows.drop("an item whose events were all left out", f"{unused} AND item_id IN (FROM unfiltered)")
        blank = " AND ".join(f"coalesce({key}, '[]') = '[]'" for key in columns)
        rows.drop(f"an item with no event, and no {' or '.join(columns)}", f"{unused} AND {blank}")
        for condition in events.item_conditions:
            condition.apply(rows, "item_id")
    (count, distinct) = rows.first(f"SELECT count(*), count(DISTINCT item_id) FROM {rows.table}")
    if count > distinct:
        rows.account.notes.append(f"Merged {counted(count - distinct, 'row')} into an earlier one of the same item.")
    return rows


def describe_items(
    events: Rows, listing: Rows | None, options: ConvertOptions, publisher: Publisher
) -> Descriptions | None:
    """What the files say of each item; None when they have neither categories nor titles."""
    sources = [rows for rows in (listing, events) if rows]
    cells, titles = _first_values(sources, "category"), _first_values(sources, "title")
    if cells is None and titles is None:
        return None
    every = " UNION ".join(f"SELECT DISTINCT item_id FROM {rows.table}" for rows in sources)
    items = [item for (item,) in events.db.execute(f"{every} ORDER BY 1").fetchall()]
    categories: dict[str, list[str]] = {}
    notes = []
    if cells is not None:
        lists = {cell: as_list(cell) for cell in set(cells.values())}
        texts = [cell for cell, parsed in lists.items() if parsed is None]
        unescaped = [html.unescape(text) for text in texts]
        separator = options.category_separator or guess_separator(unescaped, _SEPARATORS)
        tokens = {
            cell: _tokens(cell.split(separator) if parsed is None else parsed, publisher)
            for cell, parsed in lists.items()
        }
        categories = {item: tokens[cell] for item, cell in cells.items() if tokens[cell]}
        notes += [] if options.format else _unify_spellings(categories)
        parted = options.category_separator or any(separator in text for text in texts)
        if not parted and (example := min((text for text in texts if "," in text), default=None)):
            notes.append(
                f"{example[:100]!r} was read as one category. If commas part them, give --category_separator=','."
            )
        if missing := len(items) - len(categories):
            notes.append(f"No category for {counted(missing, 'item')}.")
    plain_titles = {item: _plain(title, publisher) for item, title in (titles or {}).items()}
    return Descriptions(items, categories, {item: title for item, title in plain_titles.items() if title}, notes)


def _unify_spellings(categories: dict[str, list[str]]) -> list[str]:
    """Give names that differ only in case, width or a final full stop their commonest spelling, and say so."""
    usual: dict[str, str] = {}
    spelt = {
        name: usual.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        for name, _ in Counter(name for _, names in sorted(categories.items()) for name in names).most_common()
    }
    if not (others := [name for name in spelt if spelt[name] != name]):
        return []
    categories |= {item: list(dict.fromkeys(spelt[name] for name in names)) for item, names in categories.items()}
    example = f"such as {quoted(others[0])} as {quoted(spelt[others[0]])}"
    return [f"Read {counted(len(others), 'category name')} as another that is spelt nearly alike, {example}."]


def _first_values(sources: list[Rows], key: str) -> dict[str, str] | None:
    """Each item's first value, from the file that has this column: first in the items file, or first in time."""
    for rows in sources:
        if key in rows.account.columns:
            order = "(seconds, line)" if rows is sources[-1] else "line"
            query = f"SELECT item_id, arg_min({key}, {order}) FROM {rows.table} WHERE {key} != '[]' GROUP BY item_id"
            return dict(rows.db.execute(query).fetchall())
    return None


def _tokens(names: list[Any], publisher: Publisher) -> list[str]:
    """One token for each distinct name in a path, or in a list of paths."""
    paths = names if all(isinstance(name, list) for name in names) else [names]
    start = 1 if publisher.amazon_text else 0
    plain = (_plain(str(name), publisher) for path in paths for name in path[start:] if name is not None)
    return list(dict.fromkeys(name.replace(" ", "_") for name in plain if name not in _NO_CATEGORY))


def _plain(text: str, publisher: Publisher) -> str:
    if publisher.amazon_text:
        text = html.unescape(_HTML_TAG.sub(" ", text))
    return " ".join(unicodedata.normalize("NFC", text).split())
