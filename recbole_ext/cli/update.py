"""Go on from a run with the dataset's new events, users and items, into a new folder."""

import argparse

from recbole_ext.cli.shared import given, show
from recbole_ext.runs.updating import update

TAKES_SETTINGS = True
WAY_ON = "The earlier run is as it was. Give the same command again."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder, or a link to it")
    parser.add_argument("--output_dir", metavar="NEW", help="the new run's folder (default: a new one under runs/)")
    parser.add_argument("--data_path", metavar="DIR", help="where the grown dataset is (default: where it was)")
    parser.add_argument("--model", metavar="FILE.py:CLASS", help="a model of your own must be named again")
    parser.epilog = "It also takes: --threads, --use_gpu, --gpu_id, --show_progress."


def run(args: argparse.Namespace) -> None:
    show(update(args.run, **given(args, "output_dir", "data_path", "model")))
