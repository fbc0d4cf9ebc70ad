"""Score next-order lists outside the product, on Online Retail and Ta-Feng, and print a Markdown table.

Each customer's last order day, or on Ta-Feng the last order, is kept out of the file that the models get.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tabulate import tabulate

from recbole_ext import Recommender, convert, train

K, MODELS = 10, ("DSFramePlus", "TIFUKNN", "PersonalTop", "RecentPop")


def order_ndcg(run: Path, truth: pd.Series) -> np.ndarray:
    """For each customer, whose next order is a set in `truth`."""
    frame = Recommender.load(run, threads=1).frame(truth.index, K)
    lists, gains = frame.groupby("user_id").item_id.agg(list), 1 / np.log2(np.arange(2, K + 2))
    return np.array(
        [gains @ np.isin(lists[user], [*order]) / gains[: len(order)].sum() for user, order in truth.items()]
    )


def online_retail(file: Path) -> tuple[pd.DataFrame, pd.Series]:
    lines = pd.read_csv(file, dtype=str, keep_default_na=False)
    days, bought = lines.InvoiceDate.str[:10], lines.CustomerID.str.match(r"\d") & (lines.Quantity.astype(int) > 0)
    of_customers = days[bought].groupby(lines.CustomerID[bought])
    held = days >= lines.CustomerID.map(of_customers.max()[of_customers.nunique() > 1]).fillna("9999")
    return lines[~held], lines[held & bought].groupby("CustomerID").StockCode.agg(set)


def ta_feng(file: Path) -> tuple[pd.DataFrame, pd.Series]:
    lines = pd.read_csv(file, dtype={"user_id": str, "item_id": str})
    held = lines.basket_no == lines.groupby("user_id").basket_no.transform("max")
    return lines[~held], lines[held].groupby("user_id").item_id.agg(set)


def scores(known: pd.DataFrame, truth: pd.Series) -> list[str]:
    with TemporaryDirectory() as scratch:
        convert(known, name="shop", data_path=scratch)
        runs = [
            train(name, "shop", data_path=scratch, output_dir=Path(scratch, name), refit=True, report=False, threads=1)
            for name in MODELS
        ]
        return [f"{order_ndcg(run.path, truth).mean():.4f}" for run in runs]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.orders", description=__doc__)
    parser.add_argument("online_retail", type=Path, help="as CSV, with dates as 2011-12-09 12:50")
    parser.add_argument("ta_feng", type=Path, help="as CSV, with the columns user_id, basket_no and item_id")
    args = parser.parse_args()
    shops = {"Online Retail": online_retail(args.online_retail), "Ta-Feng": ta_feng(args.ta_feng)}
    columns = {f"{name}, {len(truth):,} customers": scores(known, truth) for name, (known, truth) in shops.items()}
    print(tabulate({"Model": MODELS} | columns, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
