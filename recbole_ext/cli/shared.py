"""What several commands share: declaring and reading options, and printing a run."""

import argparse
import csv
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.runs.folder import Run
from recbole_ext.settings.keys import SETTINGS
from recbole_ext.settings.roles import Role

SERVING_OPTIONS = {
    key: ("VALUE", setting.meaning)
    for key, setting in SETTINGS.items()
    if setting.role & Role.SERVING or key == "model"
}
NEW_ITEMS = {"new_items": ("FILE", "a table of ids, titles and categories, whose new items can be recommended too")}
RULE_OPTIONS = {
    "allow": ("FILE", "recommend only these items: one id on each line, or a table; a user column means for that user"),
    "exclude": ("FILE", "never recommend these items, in the same form"),
    "categories": ("A,B", "recommend only items in any of these categories"),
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


def rules_given(args: argparse.Namespace) -> dict[str, Any]:
    """The options of `RULE_OPTIONS` that were given, as `Recommender` takes them."""
    values = {key: value for key in RULE_OPTIONS if (value := getattr(args, key)) is not None}
    return {key: split_commas(value) if key == "categories" else Path(value) for key, value in values.items()}


def split_commas(text: str) -> list[str]:
    """Quotation marks keep a comma within its entry."""
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise UserError(f"This needs {missing[0]}. In this project's folder, run: pip install -e '.[{extra}]'")


def show(finished: Run) -> None:
    """Print a run's results and, last, its folder. Under torchrun, the first process does."""
    if os.environ.get("RANK", "0") == "0":
        print(finished)
