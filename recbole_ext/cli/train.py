"""Train a model and test it; this is what runs when no command is named.

  recbole-ext --model=DSFrameSASRec --dataset=ml-100k

Any setting can be given as --key=value, as in --epochs=20 or --seed=1; docs/settings.md lists them.
"""

import argparse

from recbole_ext.cli.shared import given, show
from recbole_ext.runs.api import train

TAKES_SETTINGS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", "-m", help="ours (DSFrameSASRec, DDSRec, ...), RecBole's, or file.py:Class")
    parser.add_argument("--dataset", "-d", help="a folder of atomic files under data_path, or a known name")
    parser.add_argument("--data_path", metavar="DIR", help="where datasets live (default: dataset)")
    parser.add_argument(
        "--config_files", action="append", metavar='"A.yaml B.yaml"', help="settings; later files overrule earlier ones"
    )
    parser.add_argument("--output_dir", metavar="RUN", help="the run's folder (default: a new one under runs/)")
    parser.add_argument(
        "--refit", nargs="?", const=True, metavar="True|False", help="then train on every event, for serving"
    )


def run(args: argparse.Namespace) -> None:
    show(train(**given(args, "model", "dataset", "data_path", "config_files", "output_dir", "refit")))
