"""Get lists from a saved model, for a history, a user, a file of histories, all users, or an item."""

import argparse
import io
import sys
from pathlib import Path
from textwrap import fill
from typing import Any

from recbole_ext.cli.shared import (
    NEW_ITEMS,
    RULE_OPTIONS,
    SERVING_OPTIONS,
    add_options,
    add_serving_arguments,
    given,
    rules_given,
    split_commas,
)
from recbole_ext.conversion.options import ConvertOptions
from recbole_ext.errors import UserError
from recbole_ext.logs import logging_to_terminal
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import refuse_other_keys
from recbole_ext.settings.roles import Role

TAKES_SETTINGS = True
WAY_ON = "No file was written."
MACHINE, SERVING = keys_for(Role.MACHINE), keys_for(Role.SERVING)
WHOM = ("items", "user", "all_users", "histories", "similar_to")
# The options of `convert` that say how a file of histories is written, and which of its rows count.
_WRITING = "user_column item_column time_column order_column quantity_column columns time_format row_order separator"
_COUNTING = "item_separator encoding sheet literal_quotes skip_bad_rows keep_returns where"
READING = {"history_column": "the column that holds whole histories"}
READING |= {key: str(ConvertOptions.model_fields[key].description) for key in f"{_WRITING} {_COUNTING}".split()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--items", metavar="A,B,C", help="a history of item ids, oldest first")
    parser.add_argument("--user", metavar="ID", help="a user of the run; any other gets the most popular items")
    parser.add_argument("--all_users", action="store_true", help="every user whom the run knows")
    parser.add_argument("--histories", metavar="FILE", help="a table with one event, or one whole history, in each row")
    parser.add_argument("--similar_to", metavar="ID", help="the items that are most like this one")
    parser.add_argument("--k", type=int, default=10, help="the length of each list (default: 10)")
    parser.add_argument("--output", metavar="FILE", help="write a .csv, .parquet or .jsonl file instead of printing")
    parser.add_argument("--reasons", action="store_true", help="add the history's item that did most for each entry")
    add_options(parser, RULE_OPTIONS | NEW_ITEMS)
    add_serving_arguments(parser)
    for key, meaning in READING.items():
        field = ConvertOptions.model_fields.get(key)
        form: dict[str, Any] = {"nargs": "?", "const": "True"} if field and field.annotation is bool else {}
        action = "append" if key == "where" else "store"
        meaning = f"with --histories: {meaning}".replace("%", "%%")
        parser.add_argument(f"--{key}", metavar="VALUE", help=meaning, action=action, **form)
    parser.epilog = fill(f"It also takes: --{', --'.join(sorted(MACHINE - SERVING_OPTIONS.keys()))}.")


def run(args: argparse.Namespace) -> None:
    if sum(getattr(args, name) not in (None, False) for name in WHOM) != 1:
        raise UserError(f"Say for whom, with one of --{' --'.join(WHOM)}.")
    options = given(args, *SERVING_OPTIONS, *READING, *NEW_ITEMS)
    refuse_other_keys(
        options, MACHINE | SERVING | {"k", "output", "reasons", *NEW_ITEMS, *WHOM, *RULE_OPTIONS, *READING}, "recommend"
    )
    from recbole_ext.serving.tables import checked_output

    output = args.output and checked_output(args.output)
    from recbole_ext.serving.recommender import Recommender, SimilarTo

    serving = {key: options[key] for key in options.keys() & (SERVING | {"encoding"})} | rules_given(args)
    serving["reasons"] = args.reasons
    with logging_to_terminal():
        loading = options.keys() & {*MACHINE, *NEW_ITEMS, "encoding"}
        recommender = Recommender.load(args.run, **{key: options[key] for key in loading})
        requests: Any = None if args.user is None else [args.user]
        if args.items is not None:
            requests = {"": split_commas(args.items)}
        elif args.similar_to is not None:
            requests = SimilarTo(args.similar_to)
        elif args.histories is not None:
            reading = {key: options[key] for key in options.keys() & READING}
            requests = recommender.read_histories(Path(args.histories), **reading)
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():  # a pipe gets what a file would
            sys.stdout.reconfigure(encoding="utf-8")
        if output:
            recommender.export(output, requests, args.k, **serving)
            print(args.output)
        elif sys.stdout.isatty() and not args.all_users and args.histories is None:
            from tabulate import tabulate

            table = recommender.frame(requests, args.k, **serving).drop(columns="user_id")
            print(tabulate(table.to_dict("list"), "keys", disable_numparse=True))
        else:
            recommender.export(sys.stdout, requests, args.k, **serving)
