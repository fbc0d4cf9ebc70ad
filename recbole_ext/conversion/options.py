"""The options of a conversion. Each is a keyword of `convert` and a flag of `recbole-ext convert`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from recbole_ext.conversion.columns import is_off
from recbole_ext.conversion.publishers import PUBLISHERS
from recbole_ext.errors import UserError, did_you_mean
from recbole_ext.validation import problem_in

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ConvertOptions(BaseModel):
    """How to read the files, and which rows to keep."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: str | None = Field(None, description=f"a publisher's format: {', '.join(PUBLISHERS)}")
    items_file: Path | None = Field(None, description="a file with one row for each item, for categories and titles")

    user_column: str | None = Field(None, description="the column of user ids")
    item_column: str | None = Field(None, description="the column of item ids")
    time_column: str | None = Field(None, description="the column of times; 'none' uses the order of the rows")
    order_column: str | None = Field(None, description="the column of order, invoice or basket ids, or 'none'")
    quantity_column: str | None = Field(None, description="the column that is negative for a return, or 'none'")
    rating_column: str | None = Field(None, description="the column that --min_rating looks at")
    category_column: str | None = Field(None, description="the column of categories, in either file, or 'none'")
    title_column: str | None = Field(None, description="the column of titles, in either file, or 'none'")
    items_id_column: str | None = Field(None, description="the column of item ids in the items file")
    columns: str | None = Field(None, description="names for a file with no header, such as user,item,rating,time")

    time_format: str | None = Field(
        None, description="day_first, month_first, s, ms, us, ns, serial (spreadsheet days) or a pattern like %d/%m/%Y"
    )
    row_order: Literal["auto", "oldest_first", "newest_first"] = Field(
        "auto", description="which way the file runs, which orders equal times: auto, oldest_first or newest_first"
    )
    separator: str | None = Field(None, description="between fields; comma, semicolon, tab and | are recognised")
    item_separator: str | None = Field(
        None, description="between the items in one cell; 'none' reads every cell as one id"
    )
    category_separator: str | None = Field(
        None, min_length=1, description="between one item's categories; |, > and ; are recognised"
    )
    encoding: str = Field("utf-8", description="of the text files, such as cp1252 or utf-16 (default: utf-8)")
    items_encoding: str | None = Field(None, description="of the items file, where it differs")
    sheet: str | None = Field(None, description="the sheet of events in a workbook")
    items_sheet: str | None = Field(None, description="the sheet of items in a workbook")
    literal_quotes: bool = Field(False, description="read quotation marks as ordinary text")
    skip_bad_rows: bool = Field(False, description="leave out and count unreadable rows, instead of stopping")

    min_rating: float | None = Field(None, description="keep rows rated at least this")
    where: tuple[str, ...] = Field(
        (), description="keep rows that meet a condition, such as 'event=buy|cart' or 'date>=2024-01-01'; repeatable"
    )
    keep_returns: bool = Field(False, description="count returns, refunds and cancellations as purchases")
    drop_duplicates: bool = Field(False, description="keep one of the rows that share user, item and time")
    k_core: int | None = Field(None, ge=1, description="keep users and items with at least this many rows")
    overwrite: bool = Field(False, description="replace a dataset of the same name")

    @field_validator("format")
    @classmethod
    def _known_format(cls, value: str | None) -> str | None:
        if value is None:
            return None
        for name in PUBLISHERS:
            if name.replace("-", "") == value.lower().replace("-", "").replace("_", ""):
                return name
        raise ValueError(
            f"the formats are {', '.join(PUBLISHERS)}; a file of your own needs none." + did_you_mean(value, PUBLISHERS)
        )

    @field_validator("where", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @field_validator("separator", "item_separator")
    @classmethod
    def _usable_separator(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None or (info.field_name == "item_separator" and is_off(value)):
            return value
        value = _SEPARATOR_NAMES.get(value.lower(), value)
        if not 1 <= len(value.encode()) <= 4 or any(char.isalnum() or char in '"\r\n' for char in value):
            raise ValueError("give one to four punctuation marks, 'tab' or 'space'")
        return value

    @field_validator("encoding", "items_encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode("utf-8" if value is None else value)
        except LookupError:
            raise ValueError("no such encoding; usual ones are utf-8, cp1252, latin-1 and utf-16") from None
        return value


def parse_options(given: dict[str, Any]) -> ConvertOptions:
    """Validate options; a mistake is reported under the name of its flag."""
    try:
        return ConvertOptions(**given)
    except ValidationError as error:
        (key, *_), reason, unknown = problem_in(error, ConvertOptions.model_fields)
        raise UserError(
            f"Unknown option: {reason}" if unknown else f"--{key}={str(given[str(key)])[:80]}: {reason}"
        ) from None
