"""Pydantic's errors in our words."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic import ValidationError

from recbole_ext.errors import did_you_mean, quoted

# What a value should be, by the type of pydantic's error or else by that type's first word.
_EXPECTED = {
    "greater_than": "above {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "below {lt}",
    "less_than_equal": "at most {le}",
    "literal_error": "{expected}",
    "finite_number": "a finite number",
    "too_short": "of length at least {min_length}",
    "too_long": "of length at most {max_length}",
    "string_too_short": "text that is not empty",
    "none_required": "None",
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "string": "text",
    "path": "a path",
    **dict.fromkeys(("list", "tuple", "set"), "a list, as in [a, b]"),
    **dict.fromkeys(("dict", "model"), "a mapping, as in {{key: value}}"),
}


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
            return Problem(problem["loc"], f"there is no key {quoted(name)}.{did_you_mean(name, known)}", True)
    first = problems[0]
    if first["type"].endswith("_type"):  # a union fails once for each member, and the one that fitted says most
        first = max(problems, key=lambda each: len(each["loc"]))
    same = [each for each in problems if each["input"] is first["input"]]
    reason = ", or ".join(dict.fromkeys(map(_reason, same))).replace(", or it should be ", ", or ")
    reason = reason.replace("a whole number, or a number", "a number")
    return Problem(first["loc"], reason if reason.endswith("?") else f"{reason}.", False)


def _reason(problem: Any) -> str:
    kind, context = problem["type"], problem.get("ctx", {})
    if kind == "missing":
        return f"'{problem['loc'][-1]}' is missing"
    if kind == "value_error":  # from a check of our own
        return str(context["error"]).removesuffix(".")
    expected = _EXPECTED.get(kind) or _EXPECTED.get(kind.partition("_")[0], "as the docs describe it")
    numbers = {name: f"{value:,.15g}" for name, value in context.items() if isinstance(value, int | float)}
    return f"it should be {expected.format_map(context | numbers)}"
