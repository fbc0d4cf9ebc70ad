"""What stock RecBole runs, runs here. RECBOLE_CASES=1000 tries that many cases, over all of its models."""

import os
import sys

import pandas as pd
import pytest
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.utils import get_dataloader
from recbole.trainer import Trainer
from recbole.utils import get_model
from recbole_cases import MODELS, Case

from recbole_ext import UserError, train

pytestmark = pytest.mark.filterwarnings("ignore")
QUICK = ["BPR", "GRU4Rec", "ItemKNN", "SASRecF", "Pop", "BERT4Rec", "NeuMF"]
DOCUMENTED = "No user has two training events"  # the only refusal in docs/recbole.md that these cases meet
N_CASES = int(os.environ.get("RECBOLE_CASES", 0))


def in_recbole(model, monkeypatch):
    """The number of interactions, after training and testing. Two files go as in its session example."""
    monkeypatch.setattr(sys, "argv", ["recbole"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    # RecBole needs pandas 2's meaning of agg.
    monkeypatch.setattr(pd.Series, "agg", lambda rows, how: rows.map(how) if how is len else how(list(rows)))
    config = Config(model, "d", ["mine.yaml"])
    dataset = create_dataset(config)
    size = len(dataset)
    if len(config["benchmark_filename"] or ()) == 2:
        parts = zip(("train", "test"), dataset.build(), strict=True)
        loaders = [get_dataloader(config, phase)(config, part, None) for phase, part in parts]
    else:
        loaders = data_preparation(config, dataset)
    trainer = Trainer(config, get_model(model)(config, loaders[0]._dataset))
    trainer.fit(*loaders[:2], verbose=False, saved=False)
    trainer.evaluate(loaders[-1], load_best_model=False)
    return size


def test_what_recbole_runs_runs_here(tmp_path, monkeypatch):
    """Whatever RecBole does, we end in results or in a UserError."""
    seeds, compared, differences = range(N_CASES or 28), 0, []
    for seed in seeds:
        (folder := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(folder)
        case = Case(seed, MODELS if N_CASES else QUICK)
        try:
            metrics, refusal = train(case.model, "d", "mine.yaml", report=False).metrics, None
        except UserError as error:
            metrics, refusal = None, error
        except Exception as error:
            differences.append(f"{seed}, {case.model}: {error!r}")
            continue
        try:
            with monkeypatch.context() as patch:
                size = in_recbole(case.model, patch)
        except Exception, SystemExit:
            continue
        compared += 1
        of_events = not (case.sequential and "benchmark_filename" in case.settings)
        if refusal:
            differences += [f"{seed}, {case.model}: {refusal}"] * (DOCUMENTED not in str(refusal))
        elif case.counts_agree and of_events and not metrics["protocol"]["baskets"]:
            ours = metrics["data"]["interactions"]
            differences += [f"{seed}, {case.model}: {ours} interactions, not {size}"] * (ours != size)
    print(f"RecBole ran {compared} of {len(seeds)} cases.", *differences, sep="\n")
    assert not differences
    assert compared > 0.6 * len(seeds)
