"""Rows that undo a purchase: returns, refunds, cancellations and removals."""

from collections.abc import Collection
from typing import NamedTuple

from recbole_ext.conversion.columns import Header, name_key
from recbole_ext.conversion.orders import fill_from_order
from recbole_ext.conversion.rows import Rows

_OF_ORDER = ("order", "invoice", "financial", "payment", "fulfillment", "fulfilment", "post")
_OF_LINE = (
    "",
    "line",
    "lineitem",
    "transaction",
    "event",
    "action",
    "activity",
    "behavior",
    "behaviour",
    "interaction",
)
_KINDS = {
    *(noun + end for noun in (*_OF_ORDER, *_OF_LINE, "document", "return", "refund") for end in ("status", "type")),
    *("event", "eventname", "action", "activity", "behavior", "behaviour", "interaction", "transaction", "kind"),
    *("state", "orderstate", "itemstatus"),
}
_UNDONE = ("returned", "refunded", "cancelled", "canceled")
_FLAGS = {form.format(word) for word in (*_UNDONE, "return", "refund") for form in ("{}", "is{}", "{}flag")}
_DATES = {word + end for word in _UNDONE for end in ("at", "on", "date")}

# A partly refunded order is not among these, because the file does not say which of its lines went back.
_UNDOING = (
    r"((wc|order|item|product|cart|sales?|full|fully) )?"
    r"(return(s|ed)?|refund(s|ed)?|cancel(l?ed|lation)?|void(ed)?|chargeback|credit (note|memo)|remov(e|ed|al){})"
    r"( (order|item|product|(by|from) .*)|from(cart|basket))?"
)
_NEGATIVE = r"^'?[-−–(] ?[\d.,]|\d ?-$"


class Marker(NamedTuple):
    """A column that may mark a row as undone."""

    name: str
    position: int

    @property
    def cell(self) -> str:
        """The key under which it is loaded."""
        return f"marker{self.position}"


def find_markers(header: Header, taken: Collection[int]) -> list[Marker]:
    """The columns of statuses, event types, flags and dates of cancellation."""
    names = _KINDS | _FLAGS | _DATES
    return [Marker(name, at) for at, name in enumerate(header.names) if name_key(name) in names and at not in taken]


def spread_marker(rows: Rows, marker: Marker, cell: str) -> None:
    """Give an order's status, which some shops write on its first line only, to its other lines."""
    once_each = not rows.first(f"SELECT 1 FROM {rows.table} GROUP BY user_id, basket HAVING count({cell}) != 1 LIMIT 1")
    key = name_key(marker.name)
    if key.startswith(_OF_ORDER) or key in ("cancelledat", "canceledat") or (key == "status" and once_each):
        fill_from_order(rows, cell)


def drop_returns(rows: Rows, markers: list[Marker]) -> None:
    """Leave out the rows that a marker or the column `quantity` shows not to be purchases."""
    before = len(rows.account.dropped)
    if rows.has("quantity"):
        name = rows.account.columns.get("quantity", "quantity")
        rows.drop(f"a return, with a negative {name}", "regexp_matches(quantity, ?)", _NEGATIVE)
        rows.drop(f"nothing bought, with a {name} of 0", "as_number(quantity) = 0")
    for marker in markers:
        words = rf"trim(regexp_replace(lower({marker.cell}), '[^\pL\d]+', ' ', 'g'))"
        if name_key(marker.name) in _KINDS:
            pattern = _UNDOING.format("|failed|declined" if rows.has("basket") else "")
        else:
            pattern = r"true|t|yes|y|1( 0)?" if name_key(marker.name) in _FLAGS else r".*[1-9].*"
        reason = f"a return, refund or cancellation, by {marker.name}"
        rows.drop(reason, f"regexp_full_match({words}, ?)", pattern)
    if len(rows.account.dropped) > before:
        rows.account.notes.append("Returns and cancellations are not purchases. To count them, give --keep_returns.")
