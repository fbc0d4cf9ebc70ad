"""Stock RecBole: its own Config, dataset, loaders and Trainer, with only the repairs that let it start."""

import sys
import time
from typing import Any

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.sequential_recommender import BERT4Rec, SASRec
from recbole.trainer import Trainer

from benchmarks.timing import Metered, seconds
from recbole_ext import compat as _compat  # noqa: F401

SETTINGS = {
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "train_neg_sample_args": None,
    "train_batch_size": 256,
    "metrics": ["Recall", "MRR", "NDCG", "Hit"],
    "topk": [5, 10, 20],
}


def train(model: str, validate: bool = False, debugging: bool = False, **options: Any) -> dict[str, float]:
    del sys.argv[1:]  # Config reads it
    torch.set_anomaly_enabled(debugging)  # importing RecBole's sequential models turns it on
    model_class = {"SASRec": SASRec, "BERT4Rec": BERT4Rec}[model]
    began = time.perf_counter()
    config = Config(model_class, config_dict=SETTINGS | options)
    loader, valid, _ = data_preparation(config, create_dataset(config))
    results = {"load": time.perf_counter() - began}
    trainer = Trainer(config, model_class(config, loader._dataset).to(config["device"]))
    batches = Metered(loader, lambda batch: int((batch["MASK_INDEX"] > 0).sum()) if model == "BERT4Rec" else len(batch))
    trainer._train_epoch(batches, 0)
    results |= {"rate": batches.rate, "epoch": len(loader._dataset) / batches.rate}
    if validate:
        results["validate"] = seconds(lambda: trainer.evaluate(valid, load_best_model=False))
    return results
