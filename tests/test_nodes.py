"""Two nodes with a working folder each, started as torchrun starts them, around one store that outlives them."""

import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import pytest
from support import walks, write_dataset
from torch.distributed import TCPStore

from recbole_ext.cli import main
from recbole_ext.training.loop import Training

TRAIN = "--model=FastSASRec --dataset=toy --epochs=3 --hidden_size=8 --train_batch_size=64 --report=False --gpu_id="


def node(folder, rank, port, command, fatal_epoch):
    os.chdir(folder)
    os.environ.update(RANK=str(rank), LOCAL_RANK="0", WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    os.environ.update(TORCHELASTIC_USE_AGENT_STORE="True", GLOO_SOCKET_IFNAME="lo")
    train_epoch = Training.train_epoch
    Training.train_epoch = lambda training, epoch: (
        signal.raise_signal(signal.SIGKILL) if epoch == fatal_epoch else train_epoch(training, epoch)
    )
    with open("../" + folder.name + ".log", "w", buffering=1) as sys.stderr:
        main(command.split())


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface")
def test_a_run_ends_as_one_left_alone_after_a_node_is_killed(tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["recbole_ext.runs.execution", "torch._dynamo"])
    store = TCPStore("127.0.0.1", 0, is_master=True)

    def launch(command, folders="ab", fatal_epoch=None):
        nodes = [
            context.Process(target=node, args=(tmp_path / name, rank, store.port, command, rank and fatal_epoch))
            for rank, name in enumerate(folders)
        ]
        for each in nodes:
            each.start()
        for each in nodes:
            each.join(120)
            each.kill()
        return [each.exitcode for each in nodes]

    for name in "abc":
        write_dataset(tmp_path / name / "dataset", "toy", walks(20 + (name == "c"), 20))
    assert launch(f"{TRAIN} --output_dir=whole") == [0, 0]
    assert launch(f"{TRAIN} --output_dir=run", fatal_epoch=3) == [1, -signal.SIGKILL]
    assert "Error: Another process of this run has stopped" in Path("a.log").read_text()
    assert os.listdir("b") == ["dataset"]

    assert launch("resume run --data_path=dataset", "ac") == [1, 1]
    assert "Process 1 differs from the first in: data" in Path("c.log").read_text()
    assert launch(f"{TRAIN} --output_dir=run", "ba") == [0, 0]  # the restart has ranked them the other way
    assert "Resuming after epoch 2" in Path("b.log").read_text()
    assert Path("b/run/lists.csv").read_text() == Path("a/whole/lists.csv").read_text()

    assert launch("evaluate whole --data_path=dataset --output_dir=again") == [0, 0]
    first, again = (json.loads(Path("a", name, "metrics.json").read_text())["test"] for name in ("whole", "again"))
    assert first == again
