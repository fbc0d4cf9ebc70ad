"""Calendar dates, as people spell them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

_PLAIN = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%Y %b %d")
ORDERS = {
    "day_first": ("%d %m %Y", "%d %m %y"),
    "month_first": ("%m %d %Y", "%m %d %y"),
    "year_first": ("%y %m %d",),
}
_DECORATION = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bat$")


def readings(texts: Iterable[str], order: str | None) -> dict[str, dict[str, str]]:
    """The ISO date of each readable text, under the given order or else each order that reads the most texts.

    Orders that agree are listed once, so several entries mean that the texts are ambiguous.
    """
    dates: dict[str, dict[str, str]] = {name: {} for name in ([order] if order else ORDERS)}
    for text in texts:
        words = " ".join(re.findall(r"\d+|(?<![a-z])[a-z]{1,3}", _DECORATION.sub(" ", text.lower())))
        plain = _read(words, _PLAIN)
        for name, found in dates.items():
            # Unasked, only 24-01-31 may start with a short year; 24/01/31 and 24.01.31 do not.
            plausible = order or name != "year_first" or "-" in text
            if date := plain or (plausible and _read(words, ORDERS[name])):
                found[text] = date
    most = max(map(len, dates.values()))
    best: dict[str, dict[str, str]] = {}
    for name, found in dates.items():
        if len(found) == most and found not in best.values():
            best[name] = found
    return best


def _read(words: str, patterns: Iterable[str]) -> str | None:
    if words.count(" ") == 2:
        for pattern in patterns:
            with suppress(ValueError):
                return datetime.strptime(words, pattern).date().isoformat()
    return None
