"""What it costs a run when requests have no times: its test cases, served with and without them."""

import argparse
from pathlib import Path

import numpy as np

from recbole_ext import Recommender
from recbole_ext.data.events import TEST


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.untimed", description=__doc__)
    parser.add_argument("run", type=Path, help="a run on dated events, without baskets and without a refit")
    recommender = Recommender.load(parser.parse_args().run)
    dataset = recommender.lister.dataset
    events, cases = dataset.events, dataset.events.cases(TEST)
    if dataset.has_baskets or not dataset.dated or not len(cases):
        parser.error("the run needs test cases of single, dated events")
    assert events.times is not None
    items, targets = dataset.item_tokens[events.items], dataset.item_tokens[cases.targets]
    timed = [{"item_id": item, "time": time} for item, time in zip(items, events.times, strict=True)]
    masking = "masked" if recommender.lister.options().policy.mask_seen else "unmasked"
    for label, entries in (("With times", timed), ("Without", items)):
        spans = enumerate(zip(cases.histories.begins, cases.histories.ends, strict=True))
        lists = recommender.frame({str(case): entries[begin:end] for case, (begin, end) in spans}, 10)
        ranks = lists["rank"][lists.item_id == targets[lists.user_id.astype(int)]]
        print(f"{label}: test NDCG@10 {(1 / np.log2(1 + ranks)).sum() / len(cases):.4f}, {masking}")


if __name__ == "__main__":
    main()
