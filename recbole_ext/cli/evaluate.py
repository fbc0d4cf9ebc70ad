"""Test a run's model again under other settings, without training.

It also takes --data_path, --topk, --metrics, --eval_args (for its mode) and the category and group settings.
"""

from __future__ import annotations

import argparse

from recbole_ext.cli.shared import SERVING_OPTIONS, add_serving_arguments, given, show
from recbole_ext.runs.api import evaluate

TAKES_SETTINGS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving_arguments(parser)
    parser.add_argument(
        "--output_dir", metavar="NEW", help="the folder for the results (default: a new one under runs/)"
    )


def run(args: argparse.Namespace) -> None:
    show(evaluate(args.run, **given(args, "output_dir", *SERVING_OPTIONS)))
