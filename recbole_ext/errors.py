"""The error that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake in settings or input. The message names the cause and the cure; the command prints it alone."""


class DatasetUnavailable(UserError):
    """A dataset's files are not here and could not be downloaded."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that suggests the nearest known name; empty when none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
