"""A command and the system around it: signals, leftovers of killed processes, pipes, GPUs and refusals."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import psutil
import pytest

from recbole_ext.cli import main
from recbole_ext.comparison import pool, worker
from recbole_ext.conversion import api
from recbole_ext.files import scratch_folder, write_text
from recbole_ext.settings.resolve import resolve
from recbole_ext.training.loop import Training

CONVERT = ["convert", "log.csv", "--name=shop", "--data_path=data"]


@pytest.fixture(autouse=True)
def log_file(in_scratch_folder):
    Path("log.csv").write_text("user,item,time\nann,λ,1\nann,b,2\n", "utf-8")


def terminate(*_):
    signal.raise_signal(signal.SIGTERM)


def stopped(command, capsys):
    """The last line of a command that SIGTERM ends."""
    with pytest.raises(SystemExit) as stop:
        main(command)
    assert stop.value.code == 143 and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    return capsys.readouterr().err.splitlines()[-1]


def test_convert_leaves_nothing_even_if_duckdb_takes_the_interruption(monkeypatch, capsys):
    def interrupted_query(*_):
        assert list(Path("data").glob(".convert-*/"))
        try:
            terminate()
        except KeyboardInterrupt as stop:
            terminate()  # a second one at once changes nothing
            raise duckdb.InterruptException("Query interrupted") from stop

    monkeypatch.setattr(api, "count_baskets", interrupted_query)
    assert stopped(CONVERT, capsys) == "Interrupted. Give the same command again to convert from the start."
    assert os.listdir("data") == []


def test_training_names_its_folder_only_once_there_is_one(data_path, monkeypatch, capsys):
    command = ["--model=FastSASRec", "--dataset=toy", f"--data_path={data_path}", "--output_dir=my run"]
    monkeypatch.setattr(Training, "train_epoch", terminate)
    assert stopped(command, capsys) == "Interrupted. Go on with: recbole-ext resume 'my run'"
    monkeypatch.setattr("recbole_ext.runs.execution.prepare", terminate)
    assert stopped([*command[:-1], "--output_dir=other"], capsys) == "Interrupted. Training had not begun."


def test_tune_gives_its_trial_back_and_needs_no_symbolic_link(data_path, monkeypatch, capsys):
    command = ["tune", "--model=FastSASRec", "--dataset=toy", f"--data_path={data_path}", "--output_dir=study"]
    monkeypatch.delattr(os, "symlink")
    monkeypatch.setattr(Training, "train_epoch", terminate)
    assert "same command goes on with the study" in stopped(command, capsys)
    assert '"stopped 0":"again"' in Path("study/study.log").read_text().replace('": "', '":"')


@pytest.mark.parametrize("entries", [["--models=Pop,BPR", "--jobs=2"], ["two.yaml"]])  # the second stops in preflight
def test_compare_ends_its_children(data_path, monkeypatch, capsys, entries):
    Path("two.yaml").write_text("entries: [Pop, BPR]")
    children, start = [], worker.start
    monkeypatch.setattr(
        worker, "start", lambda *given, **named: children.append(start(*given, **named)) or children[-1]
    )
    monkeypatch.setattr(pool.time, "sleep", terminate)
    monkeypatch.setattr(subprocess.Popen, "communicate", terminate)
    assert "same command" in stopped(["compare", *entries, "--dataset=toy", f"--data_path={data_path}"], capsys)
    assert children and [child.poll() for child in children] == [-signal.SIGKILL] * len(children)


def test_the_next_run_clears_what_a_killed_one_left_and_spares_a_live_one():
    program = """
import os, pathlib, signal
from recbole_ext.files import atomic_path, scratch_folder
with scratch_folder(pathlib.Path("data"), ".convert-") as folder, atomic_path(pathlib.Path("lists.csv")) as part:
    (folder / "events").write_text("private"), part.write_text("private")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    subprocess.run([sys.executable, "-c", program])
    assert len([*Path("data").glob(".convert-*/events"), *Path().glob(".lists.csv.*.part")]) == 2
    (live := Path(f".lists.csv.{psutil.Process().ppid()}.part")).touch()
    with scratch_folder(Path("data"), ".convert-") as busy:
        main(CONVERT)
        assert busy.is_dir() and busy.stat().st_mode & 0o077 == 0
    write_text(Path("lists.csv"), "")
    assert (os.listdir("data"), list(Path().glob(".*.part"))) == (["shop"], [live])


def test_a_pipe_that_is_not_utf_8_gets_escapes(monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    main([*CONVERT[:2], "--name=λé"])
    assert b"--dataset=\\u03bb\xe9" in pipe.buffer.getvalue()


@pytest.mark.parametrize(
    ("settings", "taken", "chosen"),
    [
        ({}, [], 0),
        ({}, [0, 2, 0, 1], 1),
        ({"gpu_id": "2,1"}, [2], 1),
        ({"gpu_id": 2}, [2], 2),
        ({"gpu_id": ""}, [], None),
        ({"use_gpu": False}, [], None),
    ],
)
def test_runs_at_once_take_the_freest_gpu(toy, monkeypatch, settings, taken, chosen):
    monkeypatch.setattr(pool, "_visible_gpus", lambda: 3)
    assert pool._freest_gpu(resolve(toy | settings | {"model": "Pop"}), taken) == chosen


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convert", "This command needs FILE, --name."),
        ("convert log.csv --name", "--name needs a value."),
        ("convert log.csv --name=a --data_path=log.csv", "A file is where a folder is needed"),
        ("tune --model=BPR --dataset=ml-100k --trials=1000000", "at most 100,000"),
        ("tune --model=BPR --dataset=ml-100k --space=own.yaml", "own.yaml extends itself"),
    ],
)
def test_a_refusal_is_in_our_words(capsys, arguments, message):
    Path("own.yaml").write_text("extends: own.yaml")
    with pytest.raises(SystemExit, match="1"):
        main(arguments.split())
    assert message in capsys.readouterr().err
