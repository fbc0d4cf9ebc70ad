"""Ids as callers hand them over: as text, as numbers, or in an array, a tensor or a Series."""

import logging
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Any

import pandas as pd

from recbole_ext.errors import UserError, listing, quoted
from recbole_ext.files import unguarded

log = logging.getLogger(__name__)
Ids = Iterable[str | int]
_WHOLE = re.compile(r"-?\d+\.0")


class Numbering:
    """The model's number for each of its users or items."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self._numbers = {token: number for number, token in enumerate(tokens) if number}

    def __getitem__(self, token: str) -> int:
        """0 for an unknown one."""
        return self._numbers.get(token) or self._numbers.get(respelt(token), 0)

    def split(self, ids: Ids) -> tuple[list[int], list[str]]:
        """The numbers of the known ids, and the unknown ids."""
        tokens = [as_id(each) for each in listed(ids)]
        numbers = [self[token] for token in tokens]
        return [*filter(None, numbers)], [token for token, number in zip(tokens, numbers, strict=True) if not number]


def respelt(token: str) -> str:
    """An id as it was before it passed through floating point, or was guarded against a spreadsheet."""
    return token[:-2] if _WHOLE.fullmatch(token) else unguarded(token)


def as_id(value: Any) -> str:
    if isinstance(value, str):
        return value
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, bool | bytes | None) or pd.api.types.is_list_like(value):
        raise UserError(f"{quoted(value)} is no id. Give each id as text or a number, and several histories as a dict.")
    if isinstance(value, float) and abs(value) >= 2**53:
        raise UserError(f"The id {value} has lost its last digits in floating point. Read the ids as text.")
    return str(value)


def listed(ids: Any, limit: int | None = None) -> list[Any]:
    """The first `limit` entries, without the missing ones."""
    if isinstance(ids, str | bytes | Real | Mapping | pd.DataFrame) or not pd.api.types.is_list_like(ids):
        given = f"the text {quoted(ids)}" if isinstance(ids, str) else f"one {type(ids).__name__}"
        raise UserError(f"Give ids as a list, not as {given}.")
    entries = ids[:limit].tolist() if hasattr(ids, "tolist") else islice(ids, limit)
    return [each for each in entries if not is_missing(each)]


def is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def report_unknown(unknown: list[str], what: str) -> None:
    if distinct := list(dict.fromkeys(unknown)):
        log.warning("%s: %s.", what, listing(map(quoted, distinct), 10))
