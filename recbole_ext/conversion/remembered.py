"""`read_as`: the options that a training file was read with, kept so that requests are read the same way."""

from collections.abc import Mapping
from typing import Any

from recbole_ext.conversion.columns import RATING, Header, is_off
from recbole_ext.conversion.filters import Condition
from recbole_ext.conversion.options import ConvertOptions, parse_options
from recbole_ext.errors import UserError

_COLUMNS = ("user_column", "item_column", "time_column", "order_column", "quantity_column", "rating_column")
_WRITING = ("columns", "time_format", "row_order", "separator", "item_separator", "encoding", "literal_quotes")
_COUNTING = ("skip_bad_rows", "min_rating", "where", "keep_returns", "drop_duplicates")
_REMEMBERED = {*_COLUMNS, *_WRITING, *_COUNTING}


def to_remember(options: ConvertOptions) -> dict[str, Any]:
    """The given options that say how the file of events is written and which of its rows count, as plain values."""
    return options.model_dump(mode="json", include=_REMEMBERED, exclude_defaults=True)


def recall(read_as: Mapping[str, Any] | None) -> dict[str, Any]:
    """Check a `read_as`, which a user may have edited."""
    try:
        return to_remember(parse_options(dict(read_as or {})))
    except UserError as error:
        raise UserError(f"The setting read_as holds options of convert, and one is wrong. {error}") from None


def fitting(remembered: Mapping[str, Any], header: Header) -> dict[str, Any]:
    """The remembered options, without those about a column that this file lacks."""
    kept = {
        key: value
        for key, value in remembered.items()
        if key not in _COLUMNS or is_off(value) or header.named(value) is not None
    }
    kept["where"] = [text for text in kept.get("where", ()) if header.named(Condition.parse(text).column) is not None]
    if header.find(RATING, remembered.get("rating_column")) is None:
        kept.pop("min_rating", None)
    return kept
