"""Time this package beside stock RecBole, and print Markdown tables. Use a quiet Linux machine."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from tabulate import tabulate

ROOT = Path(__file__).parents[1]
Rows = Iterator[list[str]]
ON_BEAUTY: dict[str, dict[str, Any]] = {
    "FastSASRec, exact softmax": {"model": "FastSASRec", "softmax_negatives": 0},
    "FastSASRec, called from Python": {"model": "FastSASRec", "command": False},
    "FastSASRec, bfloat16": {"model": "FastSASRec", "precision": "bfloat16"},
    **{name: {"model": name} for name in ("DSFrameSASRec", "DDSRec", "DSFramePlus", "ReaRecERL", "ReaRecPRL", "TEDDY")},
}
WHOLE = ("FastSASRec", "DSFrameSASRec", "DDSRec", "DSFramePlus", "FastBERT4Rec", "DSFrameBERT4Rec")
DEFAULT_RUN = ["Events", "Users", "Items", "Epochs", "CPU time", "Peak GB", "Peak GB of `recommend`"]
RATES = ["Targets a second", "To stock", "Peak GB"]


class Benchmark:
    """Each section yields its table's header, then its rows. Every measurement runs in a fresh process."""

    def __init__(self, data_path: Path, scratch: Path, peer: str | None) -> None:
        self.scratch, self.peer_python = scratch, peer
        self.beauty: dict[str, Any] = {"dataset": "amazon-beauty", "data_path": str(data_path.resolve())}

    def process(
        self, *command: str, threads: int | None = 1, status: int = 0, python: str = sys.executable
    ) -> tuple[str, dict[str, float]]:
        environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
        environment |= {"PYTHONPATH": str(ROOT)} | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
        with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
            began = time.perf_counter()
            child = subprocess.Popen(
                [python, "-m", *command], stdout=output, stderr=errors, cwd=self.scratch, env=environment
            )
            _, ended, usage = os.wait4(child.pid, 0)
            cost = {"wall": time.perf_counter() - began, "peak": usage.ru_maxrss / 2**20}
            cost["cpu"] = usage.ru_utime + usage.ru_stime
            output.seek(0)
            errors.seek(0)
            if os.waitstatus_to_exitcode(ended) != status:
                sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
            return output.read(), cost

    def probe(
        self, function: str, threads: int = 1, python: str = sys.executable, **arguments: Any
    ) -> dict[str, float]:
        printed, cost = self.process(
            "benchmarks.probe", function, json.dumps(arguments), threads=threads, python=python
        )
        return json.loads(printed.splitlines()[-1]) | cost

    def command(self, label: str, *words: str, status: int = 0, **options: Any) -> list[str]:
        flags = (f"--{key}={value}" for key, value in options.items())
        cost = self.process("recbole_ext", *words, *flags, threads=2, status=status)[1]
        return [label, f"{cost['wall']:.2f} s", f"{cost['peak']:.2f}"]

    @cached_property
    def stock(self) -> dict[str, float]:
        return self.probe("stock.train", model="SASRec", validate=True, **self.beauty)

    @cached_property
    def control(self) -> dict[str, float]:
        return self.probe("ours.train", model="FastSASRec", validate=True, **self.beauty)

    @staticmethod
    def rate(label: str, measured: dict[str, float], stock: dict[str, float]) -> list[str]:
        return [
            label,
            f"{measured['rate']:,.0f}",
            f"{measured['rate'] / stock['rate']:.1f}x",
            f"{measured['peak']:.2f}",
        ]

    def whole_commands(self) -> Rows:
        yield [
            "The default command on amazon-beauty",
            "Epochs",
            "CPU time",
            "In stock epochs",
            "NDCG@10, masked",
            "Peak GB",
        ]
        yield [
            "One epoch of stock SASRec",
            "1",
            f"{self.stock['epoch']:.0f} s",
            "1.00",
            "",
            f"{self.stock['peak']:.2f}",
        ]
        for name in WHOLE:
            options = self.beauty | {"model": name, "precision": "float32"}
            printed, cost = self.process("recbole_ext", *(f"--{key}={value}" for key, value in options.items()))
            metrics = json.loads((self.scratch / printed.splitlines()[-1] / "metrics.json").read_text())
            share, ndcg = cost["cpu"] / self.stock["epoch"], metrics["test"]["ndcg@10"]
            yield [
                name,
                str(metrics["timing"]["epochs"]),
                f"{cost['cpu']:.0f} s",
                f"{share:.2f}",
                f"{ndcg:.4f}",
                f"{cost['peak']:.2f}",
            ]

    def peer(self) -> Rows:
        yield ["Size and feed-forward size", "RePlay, targets a second", "FastSASRec", "Ratio"]
        for hidden, inner in ((96, 128), (64, 256)) if self.peer_python else ():
            sizes: dict[str, Any] = {"hidden_size": hidden, "inner_size": inner, "n_layers": 2, "n_heads": 2}
            sizes |= self.beauty
            rest: dict[str, Any] = {"window": 50, "negatives": 2048, "batch_targets": 2048, "dropout": 0.35}
            theirs = self.probe("peer.train", python=str(self.peer_python), **sizes | rest)["rate"]
            ours = self.probe("ours.train", model="FastSASRec", **sizes)["rate"]
            yield [f"{hidden} and {inner}", f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.1f}x"]

    def contention(self) -> Rows:
        yield ["The default command on ml-100k", "Default threads", "`--threads=1`", "Ratio"]
        for label, n_loops in (("On idle cores", 0), ("With one core taken by a busy loop", 1)):
            loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(n_loops)]
            try:
                command = ("recbole_ext", "--model=DSFrameSASRec", "--dataset=ml-100k")
                default, one = (
                    self.process(*command, *more, threads=None)[1]["wall"] for more in ([], ["--threads=1"])
                )
            finally:
                for loop in loops:
                    loop.kill()
            yield [label, f"{default:.0f} s", f"{one:.0f} s", f"{default / one:.2f}x"]

    def training(self) -> Rows:
        yield ["Training on amazon-beauty", *RATES]
        yield self.rate("Stock SASRec", self.stock, self.stock)
        yield self.rate("FastSASRec", self.control, self.stock)
        for label, options in ON_BEAUTY.items():
            yield self.rate(label, self.probe("ours.train", **self.beauty, **options), self.stock)
        stock = self.probe("stock.train", model="BERT4Rec", **self.beauty)
        yield self.rate("Stock BERT4Rec", stock, stock)
        for name in ("FastBERT4Rec", "DSFrameBERT4Rec"):
            yield self.rate(name, self.probe("ours.train", model=name, **self.beauty), stock)

    def recbole_class(self) -> Rows:
        yield ["RecBole's SASRec class on amazon-beauty", *RATES]
        yield self.rate("Stock", self.stock, self.stock)
        as_shipped = self.probe("stock.train", model="SASRec", debugging=True, **self.beauty)
        yield self.rate("Stock, with the anomaly detection that its imports turn on", as_shipped, self.stock)
        ours = self.probe("ours.train", model="SASRec", train_batch_size=256, **self.beauty)
        yield self.rate("`--model=SASRec`", ours, self.stock)

    def long_histories(self) -> Rows:
        yield ["Training on ml-100k", *RATES]
        for window in (50, 200):
            data: dict[str, Any] = {"dataset": "ml-100k", "MAX_ITEM_LIST_LENGTH": window}
            stock = self.probe("stock.train", model="SASRec", **data)
            yield self.rate(f"Stock SASRec, window {window}", stock, stock)
            yield self.rate(f"FastSASRec, window {window}", self.probe("ours.train", model="FastSASRec", **data), stock)

    def stages(self) -> Rows:
        yield ["Seconds on amazon-beauty", "Stock SASRec", "FastSASRec", "Ratio"]
        for label, key in (("Loading and preparing", "load"), ("Full-ranking validation", "validate")):
            yield [
                label,
                f"{self.stock[key]:.2f}",
                f"{self.control[key]:.2f}",
                f"{self.stock[key] / self.control[key]:.1f}x",
            ]
        plain, dial = self.control["validate"], self.control["validate_with_dial"]
        yield ["Validation with diversity=0.3", "", f"{dial:.2f}", f"{dial / plain - 1:+.0%} on validation"]

    def commands(self) -> Rows:
        yield ["Two threads, on amazon-beauty", "Time or rate", "Peak GB"]
        yield self.command("`--help`", "--help")
        yield self.command("A mistyped option", status=1, model="FastSASRec", epocs=1, **self.beauty)
        for name, budgets in (("DSFrameSASRec", [0.4]), ("DSFramePlus", [0, 0.2, 1])):
            yield self.command(
                f"{name}: a whole run of one epoch", model=name, epochs=1, output_dir=name, **self.beauty
            )
            yield self.command(f"{name}: `evaluate`", "evaluate", name)
            yield self.command(f"{name}: `recommend --all_users`", "recommend", name, "--all_users", output="all.csv")
            for budget in budgets:
                served, label = self.probe("ours.serve", threads=2, run=name, budget=budget), f"{name}, budget {budget}"
                yield [f"{label}: a warm request in Python, median", f"{1000 * served['request']:.2f} ms", ""]
                yield [f"{label}: export in Python", f"{served['export']:,.0f} users a second", f"{served['peak']:.2f}"]
        for label, n_events in (("100,000", 10**5), ("10 million", 10**7)):
            self.probe(
                "generate.write_events", path="export.csv", n_events=n_events, n_items=n_events // 50, atomic=False
            )
            yield self.command(f"`convert` of {label} generated rows", "convert", "export.csv", name=f"rows{n_events}")

    def scale(self) -> Rows:
        yield [
            "FastSASRec on generated data",
            "Targets a second",
            "Time a target, to Beauty's",
            "Load",
            "Validation",
            "Peak GB",
        ]
        for name, n_events, n_items in (("10x", 2 * 10**6, 10**5), ("100x", 2 * 10**7, 5 * 10**5)):
            self.probe(
                "generate.write_events",
                path=f"dataset/{name}/{name}.inter",
                n_events=n_events,
                n_items=n_items,
                atomic=True,
            )
            result = self.probe("ours.train", model="FastSASRec", dataset=name, validate=True)
            times = (f"{result[key]:.0f} s" for key in ("load", "validate"))
            slowdown = f"{self.control['rate'] / result['rate']:.2f}x"
            yield [
                f"{n_events:,} events, {n_items:,} items",
                f"{result['rate']:,.0f}",
                slowdown,
                *times,
                f"{result['peak']:.2f}",
            ]

    def default_run(self, n_events: int, n_items: int, n_users: int = 0) -> list[str]:
        name = f"events{n_events}-users{n_users}"
        sizes: dict[str, Any] = {"n_events": n_events, "n_items": n_items, "n_users": n_users}
        self.probe("generate.write_events", path=f"dataset/{name}/{name}.inter", atomic=True, **sizes)
        run = self.process("recbole_ext", "--model=DSFramePlus", f"--dataset={name}", f"--output_dir={name}")[1]
        served = self.process("recbole_ext", "recommend", name, "--user=0")[1]
        metrics = json.loads((self.scratch / name / "metrics.json").read_text())
        counts = (f"{each:,}" for each in (n_events, metrics["data"]["users"], n_items, metrics["timing"]["epochs"]))
        return [*counts, f"{run['cpu']:.0f} s", f"{run['peak']:.2f}", f"{served['peak']:.2f}"]

    def long_users(self) -> Rows:
        yield DEFAULT_RUN
        for n_events, n_users in ((50_000, 1), (200_000, 1), (200_000, 20)):
            yield self.default_run(n_events, 10_000, n_users)

    def large_run(self) -> Rows:
        yield DEFAULT_RUN
        yield self.default_run(2 * 10**6, 10**5)


SECTIONS = ["whole_commands", "peer", "contention", "training", "recbole_class", "long_histories", "stages"]
SECTIONS += ["commands", "scale", "long_users", "large_run"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--data_path", type=Path, default=Path("dataset"), help="the folder that holds amazon-beauty")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="the sections to run")
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of an environment that has RePlay 0.22")
    args = parser.parse_args()
    if not (args.data_path / "amazon-beauty" / "amazon-beauty.inter").is_file():
        parser.error(
            f"{args.data_path} has no amazon-beauty. `recbole-ext --model=Pop --dataset=amazon-beauty` gets it."
        )
    with TemporaryDirectory() as scratch:
        benchmark = Benchmark(args.data_path, Path(scratch), args.peer and os.path.abspath(args.peer))
        for section in args.only:
            header, *rows = getattr(benchmark, section)()
            print(tabulate(rows, header, "github", disable_numparse=True), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
