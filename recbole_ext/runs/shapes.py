"""What a run's JSON files have held in every format, so that a damaged one is known when it is read."""

from typing import Any


def _keys(names: str, shape: Any = object) -> dict[str, Any]:
    return dict.fromkeys(names.split(), shape)


# A type, a list of one shape, or keys with their shapes; `...` stands for every key.
_FIGURES = {...: int | float | None}
_PROTOCOL = "mask_seen repeat_share split order mode tie_order tied_share valid_cases valid_is_sample test_cases"
SHAPES: dict[str, Any] = {
    "fingerprint.json": _keys("data features", str),
    "curves.json": {"learning": [_keys("epoch loss")]},
    "routing.json": _keys("metric budget steps selector_auc")
    | _keys("policies groups", {...: dict})
    | {"learned_over_random": _keys("mean standard_error")},
    "metrics.json": _keys("model dataset recipe", str)
    | _keys("valid test test_unmasked timing", _FIGURES)
    | {
        "seed": int,
        "data": _keys("users items interactions categories", int) | {"hash": str},
        "protocol": _keys(f"{_PROTOCOL} events_without_history diversity refit") | {"valid_metric": str},
        "groups": {...: {...: {"cases": int}}},
    },
}


def fault_in(content: Any, shape: Any, place: str = "") -> str | None:
    """A clause on the first part of `content` that is missing or of another kind; None when all fits."""
    if not isinstance(content, type(shape) if isinstance(shape, dict | list) else shape):
        return f"'{place[:100]}' holds the wrong kind of value" if place else "it holds something else"
    if isinstance(shape, list):
        return next(filter(None, (fault_in(each, shape[0], place) for each in content)), None)
    if isinstance(shape, dict):
        for key, part in (dict.fromkeys(content, shape[...]) if ... in shape else shape).items():
            within = f"{place}.{key}".lstrip(".")
            if fault := fault_in(content[key], part, within) if key in content else f"'{within}' is missing":
                return fault
    return None
