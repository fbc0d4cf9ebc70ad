"""What several commands share: declaring and reading options, and printing a run."""

from __future__ import annotations

import argparse
import os
from typing import Any

from recbole_ext.runs.folder import Run
from recbole_ext.settings.keys import SETTINGS
from recbole_ext.settings.roles import Role

SERVING_OPTIONS = {
    key: ("VALUE", setting.meaning)
    for key, setting in SETTINGS.items()
    if setting.role & Role.SERVING or key == "model"
}


def add_options(parser: argparse.ArgumentParser, options: dict[str, tuple[str, str]]) -> None:
    """`options` gives each name's form and meaning."""
    for name, (form, meaning) in options.items():
        parser.add_argument(
            f"--{name}", metavar=form, help=meaning, action="append" if name == "config_files" else "store"
        )


def add_serving_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder")
    add_options(parser, SERVING_OPTIONS)


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The settings on the command line, with those of the named options that were given."""
    return args.settings | {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def show(finished: Run) -> None:
    """Print a run's results and, last, its folder. Under torchrun, the first process does."""
    if os.environ.get("RANK", "0") == "0":
        print(finished)
