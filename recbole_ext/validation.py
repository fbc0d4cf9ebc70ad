"""Pydantic's errors in our words."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import ValidationError

from recbole_ext.errors import did_you_mean


class Problem(NamedTuple):
    place: tuple[int | str, ...]  # the keys and positions that lead to it
    reason: str  # a clause, with its full stop
    unknown_key: bool


def problem_in(error: ValidationError, known: Iterable[str] = ()) -> Problem:
    """A misspelt key, with the nearest of the `known` ones; or else all that is wrong with the first bad value."""
    problems = error.errors()
    for problem in problems:
        if problem["type"] == "extra_forbidden":
            name = str(problem["loc"][-1])
            return Problem(problem["loc"], f"there is no key '{name}'.{did_you_mean(name, known)}", True)
    reasons = (
        f"'{problem['loc'][-1]}' is missing"
        if problem["type"] == "missing"
        else problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").removesuffix(".")
        for problem in problems
        if problem["input"] is problems[0]["input"]  # a union fails once for each of its members
    )
    reason = ", or ".join(dict.fromkeys(reasons))
    return Problem(problems[0]["loc"], reason if reason.endswith("?") else f"{reason}.", False)
