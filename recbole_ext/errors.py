"""The error that a user can mend, and the parts of its message."""

import reprlib
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from typing import Any

QUOTED = 80  # the most characters of a user's value that a message shows
_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxstring, _SHORT.maxother = 3, QUOTED, QUOTED


class UserError(ValueError):
    """A mistake in settings or input. The message names the cause and the cure; the command prints it alone."""


class DatasetUnavailable(UserError):
    """A dataset's files are not here and could not be downloaded."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that suggests the nearest known name; empty when none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name[:1000].lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """The known name of which this one is a slip: one letter away, or two in a long name, but for case and `_`."""
    slips = {}
    for candidate in known:
        given, real = (each.lower().replace("_", "").replace("-", "") for each in (name[:QUOTED], candidate))
        same = sum(block.size for block in SequenceMatcher(None, given, real).get_matching_blocks())
        if (count := max(len(given), len(real)) - same) <= (len(real) >= 4) + (len(real) >= 12):
            slips[candidate] = count
    return min(sorted(slips), key=slips.__getitem__, default=None)


def quoted(value: Any) -> str:
    """A user's value for a message: on one line, and cut off where it is long."""
    text = _SHORT.repr(value)
    return text if len(text) <= QUOTED else f"{text[: QUOTED - 3]}..."


def listing(names: Iterable[str], most: int = 30) -> str:
    """A user's names for a message, of which there may be any number."""
    shown = [name if len(name) <= QUOTED and name.isprintable() else quoted(name) for name in names]
    return ", ".join(shown[:most]) + f" and {len(shown) - most:,} more" * (len(shown) > most)
