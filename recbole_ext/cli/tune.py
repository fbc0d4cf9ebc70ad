"""Search for a model's best settings, on the validation cases alone.

  recbole-ext tune --model=DSFrameSASRec --dataset=ml-100k --trials=20 --output_dir=tuned

Any other --key=value is fixed for every trial. The same command resumes the study, or joins it as another worker.
"""

import argparse

from recbole_ext.cli.shared import add_options, given
from recbole_ext.tuning.api import tune

TAKES_SETTINGS = True
WAY_ON = "The same command goes on with the study, and keeps its finished trials."
OPTIONS = {
    "model": ("M", "ours, RecBole's or file.py:Class"),
    "dataset": ("D", "a folder of atomic files under data_path, or a known name"),
    "trials": ("N", "the study's total, over all workers and calls (default: 20)"),
    "space": (
        "FILE.yaml",
        "a search space, or the name of a shipped one, such as dsframe-paper (default: the model's)",
    ),
    "output_dir": ("DIR", "the folder for the study and best.yaml (default: runs/tune-MODEL-DATASET)"),
    "storage": ("URL", "a database for the study, for machines that share no folder"),
    "pruning": ("True|False", "stop a trial that falls below the median of the earlier ones (default: True)"),
    "config_files": ('"A.yaml B.yaml"', "the settings to start from"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, OPTIONS)


def run(args: argparse.Namespace) -> None:
    tuning = tune(**given(args, *OPTIONS))
    print(f"{tuning}\n\n{tuning.config.parent}")
