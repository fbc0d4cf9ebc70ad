import gzip
import json
import shlex
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import walks, write_dataset

from recbole_ext.cli import main


@pytest.fixture
def fails(capsys):
    """Run a command that must end with an error, and return its message."""

    def fails(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        output = capsys.readouterr()
        messages = [line for line in output.err.splitlines() if line.startswith("Error: ")]
        assert (stop.value.code, output.out, len(messages)) == (1, "", 1)
        return output.err[output.err.index("Error: ") :]

    return fails


def test_training_prints_the_results_and_then_the_folder(data_path, tmp_path, capsys):
    (tmp_path / "a.yaml").write_text("seed: 5\nepochs: 9")
    (tmp_path / "b.yaml").write_text("report: False")
    files = "--config_files=a.yaml --config_files b.yaml"
    main(shlex.split(f"-m DSFrameSASRec --dataset toy --data_path={data_path} --epochs 1 --hidden_size=16 {files}"))
    lines = capsys.readouterr().out.splitlines()
    metrics = json.loads(Path(lines[-1], "metrics.json").read_text())
    assert (metrics["seed"], metrics["timing"]["epochs"]) == (5, 1)
    assert lines[1] == "Leave-one-out, full ranking, seen items masked, ties in time in file order."
    figures = [f"{metrics[part]['ndcg@10']:.4f}" for part in ("test", "test_unmasked", "valid")]
    assert ["NDCG@10", *figures] in [line.split() for line in lines]

    main(["evaluate", lines[-1], "--budget", "1", "--output_dir=slow"])
    assert capsys.readouterr().out.splitlines()[-1] == "slow"
    assert json.loads(Path("slow/metrics.json").read_text())["test"]["slow_rate"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model=DSFrameSASRc", "Did you mean 'DSFrameSASRec'?"),
        ("--modle=Pop", "There is no setting named 'modle'"),
        ("--model=Pop --epoch=1", "Did you mean 'epochs'?"),
        ("--model=Pop --epochs", "epochs needs a number"),
        ("--model=Pop --seed=1 --seed=2", "given twice"),
        ("--model=Pop --topk=[5, 10]", "quotes around spaces"),
        ("--model=Pop --config_files=absent.yaml", "absent.yaml does not exist"),
        ("--model=Pop --dataset=bar", "Did you mean 'bare'?"),
        ("--model=Pop --ITEM_ID_FIELD=item", "Did you mean 'item_id'?"),
        ("--model=Pop --item_inter_num_interval='[500,inf)'", "Filtering leaves the dataset empty"),
        ("--model=DSFrameSASRec --budget=2", "budget='2' is not valid"),
        ("--model=Pop --metrics=CategoryEntropy", "CategoryEntropy needs item categories"),
        ("--model=Pop --diversity=0.5", "diversity=0.5 needs item categories"),
        ("--model=DDSRec", "DDSRec needs item categories"),
        ("--model=FastSASRec --hidden_size=10000000", "the limit is"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_no_run(tmp_path, fails, options, message):
    write_dataset(tmp_path / "dataset", "bare", walks(20, 20), None)
    error = fails(f"--dataset=bare {options}")
    assert message in error and error.count("\n") == 1
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recomend run", "Did you mean 'recommend'?"),
        ("recommend run", "--items --user --all_users --histories"),
        ("recommend run --user=1 --diversty=1", "Did you mean 'diversity'?"),
        ("recommend run --user=1", "run does not exist"),
        ("recommend run --user=1 --output=lists.xlsx", ".csv"),
        ("evaluate . --epochs=3", "evaluate cannot set 'epochs'"),
        ("resume .", "not a run's folder"),
        ("convert a.csv --name=a --user_colum=u", "Did you mean '--user_column'?"),
    ],
)
def test_mistakes_in_the_other_commands(fails, command, message):
    assert message in fails(command)


def test_a_nan_loss(data_path, fails):
    settings = "--learner=sgd --learning_rate=1e30 --train_batch_size=64 --hidden_size=8"
    assert "NaN or infinite" in fails(f"--model=SASRec --dataset=toy --data_path={data_path} {settings}")


def test_running_out_of_memory(data_path, fails, monkeypatch):
    def exhausted(*_):
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    monkeypatch.setattr("recbole_ext.training.stages.fit", exhausted)
    assert "out of memory. Lower train_batch_size" in fails(f"--model=Pop --dataset=toy --data_path={data_path}")


def test_help_and_mistyped_options_import_no_torch():
    program = """
import contextlib, sys
from recbole_ext.cli import COMMANDS, main
mistyped = ["--model=SASRec --dataset=ml-100k --epoch=1", "recommend run --all_users --budgt=1", "evaluate run --x=1"]
for command in ["--help", *mistyped, *(f"{name} --help" for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main(command.split())
print(sorted({"torch", "pandas", "recbole"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[]"
    assert done.stderr.count("Error: ") == 3


def test_a_failed_download_points_to_ml_100k_and_a_later_one_trains(tmp_path, fails, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (served := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        command = f"--model=Pop --dataset amazon-beauty --data_path=data --download_url={url} --report=False"
        error = fails(command)
        assert str(tmp_path / "data/amazon-beauty/reviews_Beauty_5.json.gz") in error
        assert error.endswith("  recbole-ext --model=Pop --data_path=data --report=False --dataset=ml-100k\n")

        reviews = [{"reviewerID": user, "asin": f"0{n}", "unixReviewTime": n} for user in "ABCDE" for n in range(6)]
        items = [{"asin": f"0{n}", "title": "Soap", "categories": [["Beauty", "Bath"]]} for n in range(6)]
        for name, lines in (("reviews_Beauty_5", map(json.dumps, reviews)), ("meta_Beauty", map(repr, items))):
            (served / f"{name}.json.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
        main(shlex.split(command))
        server.shutdown()
    assert "on amazon-beauty: 5 users, 6 items, 30 interactions" in capsys.readouterr().out
