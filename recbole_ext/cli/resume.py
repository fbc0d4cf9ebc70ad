"""Go on with an interrupted run from its last complete epoch."""

import argparse

from recbole_ext.cli.shared import given, show
from recbole_ext.runs.api import resume

TAKES_SETTINGS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run's folder")
    parser.add_argument("--data_path", metavar="DIR", help="where the dataset is now, if it has moved")
    parser.add_argument("--model", metavar="FILE.py:CLASS", help="a model of your own must be named again")


def run(args: argparse.Namespace) -> None:
    show(resume(args.run, **given(args, "data_path", "model")))
