"""Get lists from a saved model, for a history, a user, a file of histories or all users."""

from __future__ import annotations

import argparse
import csv
import sys
from pathlib import Path
from typing import Any

from recbole_ext.cli.shared import SERVING_OPTIONS, add_serving_arguments, given
from recbole_ext.errors import UserError
from recbole_ext.logs import logging_to_terminal
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import refuse_other_keys
from recbole_ext.settings.roles import Role

TAKES_SETTINGS = True
MACHINE, SERVING = keys_for(Role.MACHINE), keys_for(Role.SERVING)
WHOM = ("items", "user", "all_users", "histories")
# The options of `convert` that say how the files are written.
READING = {"user_column", "item_column", "time_column", "time_format", "columns", "row_order", "separator", "encoding"}
READING |= {"literal_quotes", "skip_bad_rows", "history_column", "order_column", "quantity_column", "item_separator"}
READING |= {"keep_returns", "sheet", "where"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--items", metavar="A,B,C", help="a history of item ids, oldest first")
    parser.add_argument("--user", metavar="ID", help="a user whom the run knows")
    parser.add_argument("--all_users", action="store_true", help="every user whom the run knows")
    parser.add_argument("--histories", metavar="FILE", help="a table with one event, or one whole history, in each row")
    parser.add_argument("--k", type=int, default=10, help="the length of each list (default: 10)")
    parser.add_argument("--output", metavar="FILE.csv", help="write the lists there instead of printing them")
    parser.add_argument("--allow", metavar="FILE", help="recommend only these items: one id on each line")
    parser.add_argument("--exclude", metavar="FILE", help="never recommend these items")
    add_serving_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if sum(getattr(args, name) not in (None, False) for name in WHOM) != 1:
        raise UserError(f"Say for whom, with one of --{' --'.join(WHOM)}.")
    options = given(args, *SERVING_OPTIONS)
    refuse_other_keys(options, MACHINE | SERVING | READING | {"k", "output", "allow", "exclude"}, "recommend")
    if args.output and Path(args.output).suffix.lower() != ".csv":
        raise UserError(f"--output={args.output} should name a .csv file.")
    from recbole_ext.conversion.requests import read_item_ids
    from recbole_ext.serving.recommender import COLUMNS, Recommender

    serving = {key: value for key, value in options.items() if key in SERVING}
    reading = {key: value for key, value in options.items() if key in READING}
    for key in ("allow", "exclude"):
        if getattr(args, key) is not None:
            serving[key] = read_item_ids(Path(getattr(args, key)).expanduser(), options.get("encoding", "utf-8"))
    with logging_to_terminal():
        recommender = Recommender.load(args.run, **{key: value for key, value in options.items() if key in MACHINE})
        requests: Any = None if args.user is None else [args.user]
        if args.items is not None:
            cells = next(csv.reader([args.items], skipinitialspace=True), [])
            requests = {"": [item.strip() for item in cells if item.strip()]}
        elif args.histories is not None:
            requests = recommender.read_histories(Path(args.histories).expanduser(), **reading)
        if args.output:
            recommender.export(args.output, requests, args.k, **serving)
            print(args.output)
        elif sys.stdout.isatty() and (args.items is not None or args.user is not None):
            from tabulate import tabulate

            rows = [row[1:] for row in recommender.rows(requests, args.k, **serving)]
            print(tabulate(rows, COLUMNS[1:], disable_numparse=True))
        else:
            recommender.export(sys.stdout, requests, args.k, **serving)
