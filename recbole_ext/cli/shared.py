"""What several commands share: declaring and reading options, and printing a run."""

from __future__ import annotations

import argparse
import os
from typing import Any

from recbole_ext.runs.folder import Run

SERVING_OPTIONS = {
    "routing": "learned, fast, slow, random, or (in evaluation only) oracle",
    "budget": "share of requests for the slow system, 0 to 1",
    "diversity": "strength of category-aware selection, 0 to 1",
    "mask_seen": "leave out the history's items: True, False or auto",
    "model": "a model of your own must be named again, as file.py:Class",
}


def add_options(parser: argparse.ArgumentParser, options: dict[str, tuple[str, str]]) -> None:
    """`options` gives each name's form and meaning."""
    for name, (form, meaning) in options.items():
        parser.add_argument(
            f"--{name}", metavar=form, help=meaning, action="append" if name == "config_files" else "store"
        )


def add_serving_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder")
    for name, meaning in SERVING_OPTIONS.items():
        parser.add_argument(f"--{name}", help=meaning)


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The settings on the command line, with those of the named options that were given."""
    return args.settings | {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def show(finished: Run) -> None:
    """Print a run's results and, last, its folder. Under torchrun, the first process does."""
    from recbole_ext.runs.wording import summarise

    if os.environ.get("RANK", "0") == "0":
        print(f"{summarise(finished)}\n\n{finished.path}")
