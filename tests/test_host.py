"""Python as notebooks use it: classes in place of names, and a process that is left as it was found."""

import logging
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from support import SMALL

from recbole_ext import Recommender, train
from recbole_ext.models.fastsasrec import FastSASRec


def state():
    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    switches = torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic, torch.is_anomaly_enabled()
    logger = logging.getLogger("recbole_ext")
    return generators, switches, torch.get_num_threads(), dict(os.environ), list(sys.path), logger.level, sys.stdout


def test_training_and_loading_leave_the_process_as_it_was(toy, monkeypatch):
    monkeypatch.setattr("recbole_ext.host.ctypes", None)  # the allocator is not touched
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    torch.set_anomaly_enabled(True)
    before = state()
    run = train("DSFrameSASRec", **toy | SMALL, threads=2)
    assert state() == before
    Recommender.load(run.path).recommend(["i001"])
    assert state() == before


def test_two_threads_get_the_results_and_logs_that_each_would_have_alone(toy):
    def trained(seed):
        return train(FastSASRec, **toy | SMALL, seed=seed)

    with ThreadPoolExecutor(2) as threads:
        runs = list(threads.map(trained, (1, 2)))
    assert [run.metrics["test"] for run in runs] == [trained(seed).metrics["test"] for seed in (1, 2)]
    assert [(run.path / "train.log").read_text().count("Epoch 1:") for run in runs] == [1, 1]
    assert runs[0].settings["model"] == "FastSASRec"
    assert f"{runs[0].metrics['test']['ndcg@10']:.4f}" in repr(runs[0]) == str(runs[0])


NOTEBOOK = """
import recbole_ext
from recbole_ext.models.fastsasrec import FastSASRec

SIGN = 1

class Mine(FastSASRec):
    default_settings = {"hidden_size": 16}

    def scores(self, encoding):
        return SIGN * super().scores(encoding)

def Top(lists):
    return lists.hits[:, 0]

def compared():
    return recbole_ext.compare(models=[Mine], metrics=[Top], **TOY).sections[0].runs["Mine"][0]

run, first = recbole_ext.train(Mine, metrics=[Top], **TOY), compared()
assert first.metrics["test"] == run.metrics["test"] and "top@10" in run.metrics["test"]
assert compared() == first
assert len(recbole_ext.Recommender.load(first.path, model=Mine).recommend(["i001"])) == 10
assert recbole_ext.tune(Mine, trials=1, **TOY).value == run.metrics["valid"]["ndcg@10"]
SIGN = -1
assert compared().metrics["test"]["ndcg@10"] < run.metrics["test"]["ndcg@10"]
print("done")
"""


def test_a_class_and_a_function_without_a_file(toy):
    done = subprocess.run([sys.executable, "-c", f"TOY = {toy!r}{NOTEBOOK}"], capture_output=True, text=True)
    assert done.stdout == "done\n", done.stderr
