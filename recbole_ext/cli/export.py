"""Write a run's fast path as an ONNX file, or as vectors for a vector database."""

import argparse

from recbole_ext.cli.shared import NEW_ITEMS, SERVING_OPTIONS, add_options, given, require_extra
from recbole_ext.logs import logging_to_terminal
from recbole_ext.runs.exporting import OPTIONS, export

TAKES_SETTINGS = True
WAY_ON = "Give the same command again."
FLAGS = NEW_ITEMS | {key: value for key, value in SERVING_OPTIONS.items() if key in OPTIONS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a finished run's folder")
    parser.add_argument("--format", required=True, metavar="onnx|vectors", help="what to write")
    parser.add_argument("--output", required=True, metavar="PATH", help="the .onnx file, or the folder for the vectors")
    parser.add_argument("--k", type=int, default=10, help="the length of the ONNX graph's lists (default: 10)")
    add_options(parser, FLAGS)
    parser.epilog = "It also takes: --threads, and --encoding for the file of new items."


def run(args: argparse.Namespace) -> None:
    if args.format == "onnx":
        require_extra("onnx", "onnx", "onnxscript")
    with logging_to_terminal():
        print(export(args.run, args.format, args.output, args.k, **given(args, *FLAGS)))
    print(args.output)
