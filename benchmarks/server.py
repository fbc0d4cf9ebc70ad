"""Load `recbole-ext serve` over the loopback address, and print a Markdown table. Use a quiet Linux machine.

The server gets one core and the client another. Each request is a known user's history, as a list of items.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import uvloop
from tabulate import tabulate

from recbole_ext import Recommender
from recbole_ext.serving.server_options import TOKEN

HEADER = ["Load", "Lists a second", "p50, ms", "p99, ms", "Slow", "503", "Lost", "Server's CPU", "Its GB"]
N_USERS, MAX_CONNECTIONS = 5000, 900
_LENGTH = re.compile(rb"content-length: (\d+)")


class Load:
    """Requests over connections that stay open. At a given rate, latency counts from when a request was due."""

    def __init__(self, port: int, requests: list[bytes], n_connections: int, rate: float | None) -> None:
        self.port, self.requests, self.n_connections, self.rate = port, requests, n_connections, rate
        self.idle: deque[Connection] = deque()
        self.latencies: list[float] = []
        self.outcomes: Counter[str] = Counter()
        self.n_sent, self.end = 0, 0.0

    async def run(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        connections = [
            (await loop.create_connection(lambda: Connection(self), "127.0.0.1", self.port))[1]
            for _ in range(self.n_connections)
        ]
        began = time.perf_counter()
        self.end = began + seconds
        self.idle.extend(connections)
        while (now := time.perf_counter()) < self.end:
            while self.idle and (due := began + self.n_sent / self.rate if self.rate else now) <= now:
                connection = self.idle.pop()
                if not connection.transport.is_closing():  # the server closes one that is long idle
                    self.send(connection, due)
            await asyncio.sleep(0.001 if self.rate else max(0.001, self.end - now))
        while self.outcomes.total() < self.n_sent and time.perf_counter() < self.end + 30:
            await asyncio.sleep(0.001)
        for connection in connections:
            connection.transport.close()

    def send(self, connection: Connection, due: float) -> None:
        connection.due = due
        connection.transport.write(self.requests[self.n_sent % len(self.requests)])
        self.n_sent += 1

    def received(self, connection: Connection, response: bytes) -> None:
        now, status = time.perf_counter(), response[9:12].decode()
        self.outcomes["slow" if b'"source":"slow"' in response else status] += 1
        if status == "200":
            self.latencies.append(now - connection.due)
        if self.rate is None and now < self.end:
            self.send(connection, now)
        else:
            self.idle.append(connection)


class Connection(asyncio.Protocol):
    transport: Any

    def __init__(self, load: Load) -> None:
        self.load, self.due, self.buffer = load, 0.0, b""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, parted, body = self.buffer.partition(b"\r\n\r\n")
        if parted and len(body) == int(_LENGTH.findall(head)[0]):
            response, self.buffer = self.buffer, b""
            self.load.received(self, response)


class Server:
    def __init__(self, process: subprocess.Popen[str], requests: list[bytes], seconds: float) -> None:
        assert process.stdout is not None
        self.port = int(re.findall(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[0])
        self.process, self.requests, self.seconds = psutil.Process(process.pid), requests, seconds
        for _ in range(100):
            with suppress(OSError):
                if self.run_name:
                    break
            time.sleep(0.1)
        uvloop.run(Load(self.port, requests, 32, None).run(1))

    @property
    def run_name(self) -> str:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self.port}/health") as response:
            return json.load(response)["run"]

    def row(self, label: str, n_connections: int, rate: float | None = None) -> list[str]:
        load = Load(self.port, self.requests, n_connections, rate)
        cpu = sum(self.process.cpu_times()[:2])
        uvloop.run(load.run(self.seconds))
        elapsed, cpu = time.perf_counter() - load.end + self.seconds, sum(self.process.cpu_times()[:2]) - cpu
        n_lists, n_refused = len(load.latencies), load.outcomes["503"]
        return [
            label,
            f"{n_lists / elapsed:,.0f}",
            *(f"{1000 * each:.1f}" for each in np.quantile(load.latencies, [0.5, 0.99])),
            *(f"{share:.0%}" for share in (load.outcomes["slow"] / n_lists, n_refused / load.n_sent)),
            str(load.n_sent - n_lists - n_refused),
            f"{cpu / elapsed:.0%}",
            f"{self.process.memory_info().rss / 2**30:.2f}",
        ]


def requests_of(run: Path) -> list[bytes]:
    lister = Recommender.load(run).lister
    users = np.random.default_rng(0).permutation(lister.history_ends.nonzero()[0])[:N_USERS]
    histories, tokens = lister.histories_of(users), lister.dataset.item_tokens
    spans = zip(histories.begins, histories.ends, strict=True)
    bodies = (json.dumps({"items": tokens[lister.dataset.events.items[a:b]].tolist()}).encode() for a, b in spans)
    return [
        b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(b), b) for b in bodies
    ]


def measure(run: Path, seconds: float, scratch: Path) -> Iterator[list[str]]:
    requests, cores, link = requests_of(run), sorted(os.sched_getaffinity(0)), scratch / "latest"
    environment = {name: value for name, value in os.environ.items() if name != TOKEN}
    link.symlink_to(run.resolve())

    @contextmanager
    def serving(*options: str) -> Iterator[Server]:
        command = [sys.executable, "-m", "recbole_ext", "serve", str(link), "--port=0", *options]
        os.sched_setaffinity(0, cores[:1])  # which the server inherits
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
            try:
                os.sched_setaffinity(0, cores[-1:])
                yield Server(process, requests, seconds)
            finally:
                process.terminate()

    with serving("--max_batch=1") as server:
        yield server.row("32 connections, without batching (`--max_batch=1`)", 32)
    with serving() as server:
        yield server.row("1 connection", 1)
        yield (saturated := server.row("32 connections", 32))
        yield server.row("500 requests a second", 256, 500)
        (scratch / "next").mkdir()
        for file in run.resolve().glob("*.pt"):
            (scratch / "next" / file.name).symlink_to(file)
        (scratch / "link").symlink_to(scratch / "next")
        (scratch / "link").replace(link)
        row = server.row("500 requests a second, across a swap of the run", 256, 500)
        yield row if server.run_name == "next" else [f"{row[0]}, WHICH DID NOT END IN TIME", *row[1:]]
    capacity = float(saturated[1].replace(",", ""))
    with serving("--latency_target=25", "--max_queue=256") as server:
        for factor in (0.5, 1.2, 3, 3, 0.3):
            label = f"`--latency_target=25 --max_queue=256`, {factor * capacity:,.0f} requests a second"
            yield server.row(label, MAX_CONNECTIONS, factor * capacity)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.server", description=__doc__)
    parser.add_argument("run", type=Path, help="a finished run's folder")
    parser.add_argument("--seconds", type=float, default=10, help="of each load (default: 10)")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        print(tabulate(measure(args.run, args.seconds, Path(scratch)), HEADER, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
