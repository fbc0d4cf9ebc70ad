"""Compare `recbole-ext update` with training afresh on Online Retail, and print a Markdown table.

The file is cut four weeks before its end. Each model lists ten items for every customer known at the cut, and is
scored on that customer's first order day after it. The updates go on from a model that ends a week before the cut.
"""

import argparse
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tabulate import tabulate

from benchmarks.orders import order_ndcg
from recbole_ext import convert

SCORED_DAYS = 28
HEADER = ["Model", "CPU seconds", "To afresh", "NDCG@10, unmasked", "To afresh, with its 95% interval"]


class Shop:
    def __init__(self, file: Path, scratch: Path, weeks_back: int) -> None:
        self.lines, self.scratch = pd.read_csv(file, dtype=str, keep_default_na=False), scratch
        self.days = pd.to_datetime(self.lines.InvoiceDate.str[:10])
        self.cut = self.days.max() - pd.Timedelta(days=SCORED_DAYS + 7 * weeks_back)  # the last day that is known
        bought = self.lines.assign(day=self.days)[self.lines.CustomerID.str.match(r"\d")]
        bought = bought[bought.Quantity.astype(int) > 0]
        later = bought[(bought.day - self.cut).dt.days.between(1, SCORED_DAYS)]
        later = later[later.CustomerID.isin(bought.CustomerID[bought.day <= self.cut])]
        first = later[later.day == later.groupby("CustomerID").day.transform("min")]
        self.truth = first.groupby("CustomerID").StockCode.agg(set)

    def run(self, name: str, days_before_cut: int, *command: str) -> float:
        """The CPU seconds of a command on the lines up to that day."""
        known = self.lines[self.days <= self.cut - pd.Timedelta(days=days_before_cut)]
        convert(known, name="shop", data_path=self.scratch / "dataset", overwrite=True)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        words = [sys.executable, "-m", "recbole_ext", *command, f"--output_dir={name}", "--threads=1"]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
        subprocess.run(words, cwd=self.scratch, env=environment, stdout=subprocess.DEVNULL, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    def ndcg(self, name: str) -> np.ndarray:
        return order_ndcg(self.scratch / name, self.truth)


def measure(shop: Shop) -> Iterator[list[str]]:
    train = ("--model=DSFramePlus", "--dataset=shop", "--refit", "--report=False")
    full, afresh = shop.run("afresh", 0, *train), shop.ndcg("afresh")

    def row(label: str, name: str, seconds: float | None) -> list[str]:
        own = shop.ndcg(name)
        ratio = own.mean() / afresh.mean()
        margin = 1.96 * (own - ratio * afresh).std() / len(own) ** 0.5 / afresh.mean()
        cost = ["", ""] if seconds is None else [f"{seconds:.0f}", f"{seconds / full:.2f}"]
        return [label, *cost, f"{own.mean():.4f}", f"{ratio:.1%} ± {margin:.1%}"]

    yield [f"Trained afresh ({len(afresh):,} customers)", f"{full:.0f}", "", f"{afresh.mean():.4f}", ""]
    shop.run("day7", 7, *train)
    yield row("A week old, and not updated", "day7", None)
    yield row("One update with the week", "week", shop.run("week", 0, "update", "day7"))
    daily = [shop.run(f"day{day}", day, "update", f"day{day + 1}") for day in reversed(range(7))]
    yield row("Seven daily updates; the time is the longest one's", "day0", max(daily))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.updating", description=__doc__)
    parser.add_argument("file", type=Path, help="Online Retail as CSV, with dates as 2011-12-09 12:50")
    parser.add_argument("--weeks_back", type=int, default=0, help="cut earlier; 4 is where the settings were chosen")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        print(
            tabulate(measure(Shop(args.file, Path(scratch), args.weeks_back)), HEADER, "github", disable_numparse=True)
        )


if __name__ == "__main__":
    main()
