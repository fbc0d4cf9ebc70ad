"""Test a run's model again under other settings, without training."""

import argparse
from textwrap import fill

from recbole_ext.cli.shared import SERVING_OPTIONS, add_serving_arguments, given, show
from recbole_ext.runs.api import evaluate
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.roles import Role

TAKES_SETTINGS = True
WAY_ON = "The run is as it was."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving_arguments(parser)
    parser.epilog = fill(f"It also takes: --data_path, --{', --'.join(sorted(keys_for(Role.MEASURING)))}.")
    parser.add_argument(
        "--output_dir", metavar="NEW", help="the folder for the results (default: a new one under runs/)"
    )


def run(args: argparse.Namespace) -> None:
    show(evaluate(args.run, **given(args, "output_dir", *SERVING_OPTIONS)))
