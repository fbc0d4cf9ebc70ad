"""Bringing what an earlier release stored up to date. Nothing here imports torch."""

from __future__ import annotations

import math
from typing import Any

FORMAT_VERSION = 2


def current_settings(values: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:  # the default batch size was written as a number, and shrank on small data all the same
        shrinking = values.get("train_batch_size") == 2048 and values.get("recipe") == "tuned"
        values = values | ({"train_batch_size": "auto"} if shrinking else {})
    return values


def current_content(content: dict[str, Any], kind: str) -> dict[str, Any]:
    """Of a model, histories or checkpoint file."""
    version = content["format_version"]
    if version == 1 and kind == "model":
        content["settings"] = current_settings(content["settings"], version)
        content["dataset"]["dated"] = False
        if content["settings"].get("budget", "auto") != "auto":  # validation never chose one
            content["weights"]["calibration.chosen_budget"].fill_(math.nan)
    elif version == 1 and kind == "histories":
        content |= {"times": None, "declared": {}}
    elif version == 1 and kind == "checkpoint":
        content["progress"]["seconds"] = sum(epoch["seconds"] for epoch in content["progress"]["curve"])
    return content | {"format_version": FORMAT_VERSION}
