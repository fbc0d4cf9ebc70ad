"""Test a run's model again under other settings, without training.

It also takes --data_path, --topk, --metrics, --eval_args (for its mode) and the category and group settings.
"""

from __future__ import annotations

import argparse

from recbole_ext.cli.train import given, show
from recbole_ext.experiments.run import evaluate

TAKES_SETTINGS = True
SERVING_OPTIONS = {
    "routing": "learned, fast, slow, random, or (in evaluation only) oracle",
    "budget": "share of requests for the slow system, 0 to 1",
    "diversity": "strength of category-aware selection, 0 to 1",
    "mask_seen": "leave out the history's items: True, False or auto",
    "model": "a model of your own must be named again, as file.py:Class",
}


def add_serving_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder")
    for name, meaning in SERVING_OPTIONS.items():
        parser.add_argument(f"--{name}", help=meaning)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving_arguments(parser)
    parser.add_argument(
        "--output_dir", metavar="NEW", help="the folder for the results (default: a new one under runs/)"
    )


def run(args: argparse.Namespace) -> None:
    show(evaluate(args.run, **given(args, "output_dir", *SERVING_OPTIONS)))
