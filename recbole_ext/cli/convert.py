"""Turn a CSV, TSV, JSON Lines, Parquet or Excel file into a dataset."""

import argparse
import shlex
from typing import Any

from recbole_ext.conversion.options import ConvertOptions

WAY_ON = "Give the same command again to convert from the start."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """One flag for each field of `ConvertOptions`."""
    parser.add_argument("file", metavar="FILE", help="events or orders: a user, items and, if known, a time")
    parser.add_argument("--name", required=True, help="the dataset's name, for --dataset")
    parser.add_argument("--data_path", default="dataset", metavar="DIR", help="where datasets live (default: dataset)")
    for key, field in ConvertOptions.model_fields.items():
        form: dict[str, Any] = {"metavar": key.rpartition("_")[2].upper()}
        if field.annotation is bool:
            form = {"nargs": "?", "const": True, "metavar": "True|False"}
        elif isinstance(field.default, tuple):
            form = {"action": "append", "metavar": "CONDITION"}
        parser.add_argument(f"--{key}", help=str(field.description).replace("%", "%%"), **form)


def run(args: argparse.Namespace) -> None:
    """Convert, then print the account and the command that trains on the result."""
    from recbole_ext.conversion.api import convert

    options = {key: getattr(args, key) for key in ConvertOptions.model_fields}
    print(convert(args.file, name=args.name, data_path=args.data_path, **options))
    train = ["recbole-ext", "--model=DSFramePlus", f"--dataset={args.name}", f"--data_path={args.data_path}"]
    print(f"Train on it with: {shlex.join(train)}")
