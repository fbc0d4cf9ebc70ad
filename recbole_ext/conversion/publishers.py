"""Publishers' formats, as presets of the options plus the few things that no option says."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Publisher:
    """What is known of a publisher's files."""

    options: dict[str, Any] = field(default_factory=dict)
    """Defaults that the user's own options replace."""
    items_columns: str | None = None
    """Column names of an items file that has no header."""
    items_are_literals: bool = False
    """Each line of the items file is a Python literal."""
    events_describe_items: bool = False
    """Categories and titles may come from the file of events. A review's title is not its item's."""
    amazon_text: bool = False
    """Category paths start with the shop's root, and text holds HTML."""
    histories: bool = False
    """The item column holds the user's whole history, oldest first, repeated in each of the user's rows."""
    untimed_last: bool = False
    """A row with no time is kept, after its user's other rows."""


OWN_FILE = Publisher(events_describe_items=True)


def _published(user: str, item: str, time: str, **others: Any) -> dict[str, Any]:
    return {"user_column": user, "item_column": item, "time_column": time, "row_order": "oldest_first", **others}


_AMAZON_REVIEWS = _published("reviewerID", "asin", "unixReviewTime")

PUBLISHERS = {
    "amazon-2014": Publisher(_AMAZON_REVIEWS, items_are_literals=True, amazon_text=True),
    "amazon-2018": Publisher(_AMAZON_REVIEWS, amazon_text=True),
    "amazon-2023": Publisher(_published("user_id", "parent_asin", "timestamp", time_format="ms"), amazon_text=True),
    "yelp": Publisher(_published("user_id", "business_id", "date", category_separator=",")),
    "kuairec": Publisher(_published("user_id", "video_id", "timestamp", where=("watch_ratio>=2",)), untimed_last=True),
    "tenrec": Publisher(
        _published("user_id", "item_id", "none", category_column="category_first"), events_describe_items=True
    ),
    "mind": Publisher(
        _published(
            "user", "history", "none", columns="impression,user,time,history,shown", separator="\t", literal_quotes=True
        ),
        items_columns="id,category,subcategory,title,abstract,url,title_entities,abstract_entities",
        histories=True,
    ),
    "movielens": Publisher(_published("userId", "movieId", "timestamp")),
}

_MOVIELENS_DAT = Publisher(
    PUBLISHERS["movielens"].options
    | {"columns": "userId,movieId,rating,timestamp", "separator": "::", "literal_quotes": True, "encoding": "latin-1"},
    items_columns="movieId,title,genres",
)


def find_publisher(name: str | None, file: object) -> Publisher:
    """The publisher for a `--format`. MovieLens has two layouts, told apart by the file's extension."""
    if name is None:
        return OWN_FILE
    is_dat = isinstance(file, Path) and ".dat" in file.suffixes
    return _MOVIELENS_DAT if name == "movielens" and is_dat else PUBLISHERS[name]
