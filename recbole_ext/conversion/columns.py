"""Which column holds what."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from recbole_ext.errors import UserError, did_you_mean, listing, quoted

MAX_COLUMNS = 20_000
"""More than a spreadsheet has."""


@dataclass(frozen=True)
class ColumnKind:
    """Something that a column can hold, the option that names the column, and its usual names, best first."""

    noun: str
    option: str
    names: tuple[str, ...]


def _id_names(*nouns: str) -> tuple[str, ...]:
    return tuple(noun + ending for ending in ("id", "no", "nr", "number", "code", "") for noun in nouns)


_USERS = _id_names("user", "customer", "reviewer", "client", "member", "visitor", "buyer", "account")
_ITEMS = _id_names("item", "product", "movie", "article", "video", "business", "news", "book", "track", "song", "game")
_MOMENTS = ("event", "order", "purchase", "invoice", "transaction", "review", "created")
_TIMES = tuple(noun + ending for ending in ("timestamp", "datetime", "time", "date") for noun in _MOMENTS)

_LAST_USERS = ("householdkey", "householdid", "shopperid", "custid", "customerkey", "customeruser", "customeruserid")
_EMAILS = ("customeremail", "email", "emailaddress", "billingemail", "emailbilling", "buyeremail")
# Where there is a customer_unique_id, as in Olist's tables, customer_id is new for each order.
USER = ColumnKind(
    "user", "user_column", ("customeruniqueid", *_USERS, "uid", "username", "sessionid", *_LAST_USERS, *_EMAILS)
)
_LAST_ITEMS = ("iid", "lineitemsku", "productsku", "itemsku", "variantsku", "skuid", "upc", "ean", "gtin", "barcode")
ITEM = ColumnKind(
    "item", "item_column", (*_ITEMS[:11], "parentasin", "asin", "sku", "stockcode", "isbn", *_ITEMS[11:], *_LAST_ITEMS)
)
_LISTS = ("history", "items", "itemids", "itemidlist", "itemlist", "sequence", "products", "productids", "productlist")
HISTORY = ColumnKind("history", "history_column", (*_LISTS, "skus", "lineitems", "orderitems", "basket", "cart"))
_LAST_TIMES = ("orderpurchasetimestamp", "ordercreatedat", "orderedat", "placedat", "datecreated", "receiptdate")
TIME = ColumnKind(
    "time",
    "time_column",
    (
        "timestamp",
        "datetime",
        "unixreviewtime",
        "unixtime",
        "ts",
        *_TIMES,
        "createdat",
        "purchasedat",
        "date",
        "time",
        *_LAST_TIMES,
    ),
)
_ORDERS = ("order", "invoice", "basket", "receipt", "transaction")
_NUMBERS = ("number", "no", "nr", "num")
_CODES = ("id", "code", "ref", "reference", "key", "name")
ORDER = ColumnKind(
    "order", "order_column", tuple(noun + end for noun in _ORDERS for end in ("id", *_NUMBERS, *_CODES, ""))
)
# With no times, order_number is the likelier to count upwards.
NUMBERED_ORDER = ColumnKind(
    "order", "order_column", tuple(noun + end for noun in _ORDERS for end in (*_NUMBERS, *_CODES, ""))
)
_QUANTITY_FORMS = (
    "{}",
    "lineitem{}",
    "line{}",
    "item{}",
    "product{}",
    "order{}",
    "{}ordered",
    "{}sold",
    "net{}",
    "{}refund",
)
QUANTITY = ColumnKind(
    "quantity",
    "quantity_column",
    (*(form.format(word) for form in _QUANTITY_FORMS for word in ("quantity", "qty")), "units"),
)
RATING = ColumnKind("rating", "rating_column", ("rating", "overall", "stars", "score"))
CATEGORY = ColumnKind(
    "category",
    "category_column",
    (
        "categories",
        "category",
        "genres",
        "genre",
        "categoryname",
        "productcategory",
        "itemcategory",
        "categoryid",
        "productcategoryname",
    ),
)
_TITLES = ("title", "movietitle", "producttitle", "itemtitle", "productname", "itemname", "lineitemname")
_DESCRIPTIONS = ("productdescription", "itemdescription", "description")
TITLE = ColumnKind("title", "title_column", (*_TITLES, *_DESCRIPTIONS))

# In a file of items, plainer names are safe too.
LISTED_ITEM = ColumnKind("item", "items_id_column", (*ITEM.names, "id"))
LISTED_CATEGORY = ColumnKind("category", "category_column", (*CATEGORY.names, "tags", "class", "feat"))
LISTED_TITLE = ColumnKind("title", "title_column", (*_TITLES, "name", *_DESCRIPTIONS))

_TIME_WORD = re.compile(r"(?i:(?<![a-z])(date|time|timestamp|datetime)(?![a-z]))|[a-z](Date|Time|At)\b|[_ ](?i:at)$")


def name_key(name: str) -> str:
    """A name without case, spacing, punctuation or a RecBole type, so that `User ID` is `user_id:token`."""
    plain = re.sub(r":(token|float)(_seq)?$", "", unicodedata.normalize("NFKC", name).strip())
    return re.sub(r"[\W_]", "", plain.casefold()) or plain


def known_keys(roles: Iterable[ColumnKind], given: Iterable[str | None]) -> set[str]:
    """The names that mark a row as the header."""
    return {name for role in roles for name in role.names} | {name_key(name) for name in given if name}


def is_off(given: str | None) -> bool:
    """Whether an option says that there is no such column."""
    return given is not None and given.lower() == "none"


@dataclass(frozen=True)
class Header:
    """A file's column names."""

    file: str
    names: Sequence[str]

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise UserError(
                f"{self.file} has more than {MAX_COLUMNS:,} columns. Save one record a line, with only the columns "
                "that are needed: the user, the item and the time."
            )

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(name_key, self.names))

    def named(self, name: str) -> int | None:
        """The position of the column of this name, however it is spelt."""
        if self.names.count(name) == 1:
            return self.names.index(name)
        key = name_key(name)
        matches = [index for index, own in enumerate(self._keys) if own == key]
        if len(matches) > 1:
            places = " and ".join(str(index + 1) for index in matches[:2])
            raise UserError(
                f"{self.file}: columns {places} are both called {quoted(self.names[matches[0]])}. Rename one."
            )
        return matches[0] if matches else None

    def without(self, taken: Collection[int]) -> Header:
        """This header with some columns unnamed, so that they are not found again."""
        return Header(self.file, ["" if at in taken else name for at, name in enumerate(self.names)])

    def find(self, role: ColumnKind, given: str | None) -> int | None:
        """The column that an option names or, without one, that has a usual name."""
        if is_off(given):
            return None
        positions = (self.named(name) for name in ([given] if given else role.names))
        return next((position for position in positions if position is not None), None)

    def require(self, role: ColumnKind, given: str | None) -> int:
        """As `find`, but the column must be there."""
        position = self.find(role, given)
        if position is not None:
            return position
        if given:
            raise self.lacks(given, role.option)
        hint = " If the file has no header, name its columns with --columns=user,item,..." if role is USER else ""
        raise UserError(
            f"{self.file}: no {role.noun} column was recognised. {self.listing()} Name it with --{role.option}=NAME."
            f"{hint}{' If the fields are not told apart, give --separator.' if len(self.names) == 1 else ''}"
        )

    def time(self, given: str | None, of_orders: bool) -> int | None:
        """The time column. Row order stands in only when no column looks like one."""
        if given and not is_off(given):
            return self.require(TIME, given)
        position = self.find(TIME, given)
        likely = [name for name in self.names if of_orders and name_key(name) == "day"]
        likely += [name for name in self.names if len(name) < 100 and _TIME_WORD.search(name)]
        if position is None and likely and not given:
            raise UserError(
                f"{self.file}: is '{likely[0]}' the time of each event? {self.listing()} "
                f"Say --time_column='{likely[0]}', or --time_column=none to use the order of the rows."
            )
        return position

    def lacks_field(self, name: str) -> UserError:
        """The error for a column that a model reads."""
        return UserError(
            f"{self.file} has no column '{name}', which the model reads for each event. Add it to the file."
            f"{did_you_mean(name, self.names)} {self.listing()}"
        )

    def lacks(self, name: str, option: str) -> UserError:
        """The error for an option that names no column."""
        return UserError(
            f"{self.file} has no column {quoted(name)} (--{option}).{did_you_mean(name, self.names)} {self.listing()}"
        )

    def listing(self) -> str:
        """The sentence that lists the columns."""
        return f"Its columns are: {listing(self.names, 60)}."
