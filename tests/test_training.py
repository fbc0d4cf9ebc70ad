import subprocess
import sys
from pathlib import Path

import torch
from support import EVERY_TARGET, NO_DROPOUT, SMALL, build

from recbole_ext import evaluate
from recbole_ext.nn.head import ItemTable
from recbole_ext.runs.folder import Run
from recbole_ext.training.loop import Training
from recbole_ext.training.updates import RowAdamW, Updater


def test_row_steps_equal_adamw_on_each_row_and_the_lazy_average_is_exact():
    torch.manual_seed(0)
    table, other = ItemTable(6, 3, 1.0), torch.nn.Parameter(torch.zeros(1))
    rows = [row.detach().clone().requires_grad_() for row in table.weight]
    reference, average = torch.optim.AdamW(rows, 0.1, weight_decay=0.2), table.weight.detach().clone()
    updater = Updater(torch.optim.SGD([other], 0.1), [RowAdamW(table, 0.1, 0.2)], 0.8, None)
    for step in range(1, 60):
        read, wanted = torch.randint(5, (3,)), torch.randn(3, 3)
        (table(read) - wanted).square().sum().backward()
        updater.step()
        (torch.stack([rows[row] for row in read]) - wanted).square().sum().backward()
        reference.step()
        reference.zero_grad()
        average.lerp_(torch.stack(rows).detach(), 1 - min(0.8, step / (step + 9)))
    with updater.averaged():
        torch.testing.assert_close(table.weight, average)
    torch.testing.assert_close(table.weight, torch.stack(rows))


def test_training_stops_early_and_ends_with_the_best_averaged_weights(toy):
    evaluator = build("FastSASRec", toy, SMALL, schedule="constant", epochs=200, stopping_step=1, learning_rate=0.05)
    progress = Training(evaluator.adapter).run(evaluator)
    scores = [epoch["valid"] for epoch in progress.curve]
    assert len(scores) == progress.best_epoch + 2 < 200
    assert evaluator.validate()["ndcg@10"] == max(scores) == scores[progress.best_epoch - 1]


# One step of plain SGD on the whole data, so that the change of each weight is its gradient.
ONE_STEP = SMALL | NO_DROPOUT | {"learner": "sgd", "learning_rate": 1.0, "weight_average": 0, "weight_decay": 0}
ONE_STEP |= {"schedule": "constant"}
ONE_STEP |= {"train_batch_size": 10**5, "softmax_negatives": 20, "initializer_range": 0.2} | EVERY_TARGET
STEPS = {
    "DSFrameSASRec": ONE_STEP,
    "DDSRec": ONE_STEP,
    "SASRec": ONE_STEP,
    "FastSASRec": ONE_STEP | {"learner": "adamw", "learning_rate": 1e-4, "sparse_table": True},
}


def step(name, data):
    evaluator = build(name, data, STEPS[name])
    before = torch.cat([weight.detach().flatten() for weight in evaluator.model.parameters()])
    Training(evaluator.adapter).train_epoch(1)
    return torch.cat([weight.detach().flatten() for weight in evaluator.model.parameters()]) - before


WORKER = """
import sys, torch
sys.path.insert(0, {tests!r})
from test_training import STEPS, step
from recbole_ext import train
for name in ("DSFrameSASRec", "DSFramePlus"):
    train(name, **{toy!r}, hidden_size=16, rescorer_epochs=1, eval_batch_size=32, use_gpu=False)
steps = {{name: step(name, {toy!r} | {{"use_gpu": False}}) for name in STEPS}}
torch.save(steps, f"steps{{torch.distributed.get_rank()}}.pt")
"""


def test_two_processes_equal_one(toy, tmp_path):
    Path("worker.py").write_text(WORKER.format(tests=str(Path(__file__).parent), toy=toy))
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--local_addr=127.0.0.1"]
    launch += ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "worker.py"]
    subprocess.run(launch, check=True, timeout=200)
    first, second = (torch.load(f"steps{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    for name, gradient in first.items():
        expected = step(name, toy | {"use_gpu": False})
        assert (gradient - expected).norm() < (0.02 if name == "FastSASRec" else 1e-4) * expected.norm()

    folders = sorted(Path("runs").iterdir())
    assert len(folders) == 2
    for folder in folders:
        together, alone = Run(folder).metrics, evaluate(folder).metrics
        for part in ("valid", "test", "test_unmasked", "groups"):
            assert together[part] == alone[part]


def test_default_settings_learn_from_small_data(data_path):
    evaluator = build("FastSASRec", SMALL, dataset="toy", data_path=str(data_path), epochs=12)
    Training(evaluator.adapter).run(evaluator)
    assert evaluator.validate()["hit@5"] > 0.7


def test_the_anomaly_detection_that_recbole_turns_on_is_turned_off(toy):
    torch.set_anomaly_enabled(True)
    build("SASRec", toy)
    assert not torch.is_anomaly_enabled()
