"""`serve`, over real connections on the loopback address."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from support import SMALL

from recbole_ext import Recommender, UserError, train
from recbole_ext.cli import main
from recbole_ext.serving import guard, latest, server
from recbole_ext.serving.app import create_app
from recbole_ext.serving.budget import Governor
from recbole_ext.serving.served import Served
from recbole_ext.serving.server_options import TOKEN, ServerOptions

SECRET = "0123456789abcdef"


@pytest.fixture(scope="module")
def runs(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    train("DSFrameSASRec", **toy | SMALL | {"epochs": 1}, budget=0.5, output_dir=folder / "monday")
    train("PersonalTop", **toy, output_dir=folder / "tuesday")
    return folder


@pytest.fixture(scope="module")
def recommender(runs):
    return Recommender.load(runs / "monday")


class Client:
    def __init__(self, port):
        self.port = port

    def call(self, path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        return response.status, text if path == "/metrics" else json.loads(text)

    def items(self, **query):
        status, reply = self.call("/recommend", query)
        assert status == 200, reply
        return [entry["item_id"] for entry in reply["items"]]

    def figure(self, name, **labels):
        samples = (
            each for family in text_string_to_metric_families(self.call("/metrics")[1]) for each in family.samples
        )
        return sum(each.value for each in samples if (each.name, each.labels) == (f"recbole_ext_{name}", labels))

    def begun(self):
        """A connection whose request the server has begun to read, and that lacks its last byte, `}`."""
        connection = socket.create_connection(("127.0.0.1", self.port), 60)
        connection.sendall(b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n")
        connection.sendall(b"Content-Length: 15\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b'{"user":"u001"')
        return connection


@contextmanager
def serving(run, **options):
    running = uvicorn.Server(uvicorn.Config(create_app(ServerOptions(run=run, **options)), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client, thread = Client(listener.getsockname()[1]), threading.Thread(target=running.run, args=[[listener]])
        thread.start()
        try:
            yield client
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def client(runs):
    with serving(runs / "monday") as client:
        yield client


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("It never happened.")


def test_200_users_get_the_lists_of_recommend(client, recommender):
    def query(n):
        more = [{}, {"k": 3, "exclude": ["i007"]}, {"diversity": 0.5, "k": 1 + n % 13}, {"categories": ["c1", "c4"]}]
        return more[n % 4] | ({"budget": 1} if n % 7 == 0 else {})

    users, before = recommender.users, client.figure("lists_total", source="slow")
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda n: client.call("/recommend", {"user": users[n]} | query(n))[1], range(200)))
    for n, reply in enumerate(replies):
        expected = recommender.recommend_for_user(users[n], **query(n))
        assert reply["items"] == [
            {"item_id": e.item_id, "score": pytest.approx(e.score, abs=1e-4), "title": e.title, "source": e.source}
            for e in expected
        ]
    n_slow = sum(reply["items"][0]["source"] == "slow" for reply in replies)
    assert client.figure("lists_total", source="slow") - before == n_slow > 0
    assert 0 < client.figure("slow_rate") < 1 and client.figure("request_latency_seconds_count") >= 200


def test_each_kind_of_request_and_nothing_of_it_in_the_log(client, recommender, caplog):
    caplog.set_level("DEBUG", "recbole_ext")
    events = [{"item_id": "i002", "time": "2024-01-02", "basket": 7}, {"item_id": "i001", "time": 1e9}]
    reply = client.call("/recommend", {"items": [*events, "secret"], "reasons": True})[1]
    got = client.items(items=events), client.items(similar_to="i001"), client.items(user="secret")
    assert not [record for record in caplog.records if record.name.startswith("recbole_ext")]
    assert reply["unknown"] == ["secret"] and {entry["reason"] for entry in reply["items"]} >= {"i001"}
    expected = recommender.recommend(["i001", "i002"]), recommender.similar_to("i001"), recommender.recommend([])
    assert list(got) == [each.items for each in expected]
    assert client.call("/health")[1] == {"status": "ok", "run": "monday", "model": "DSFrameSASRec", "stale": False}
    assert {"items", "user", "budget"} < client.call("/openapi.json")[1]["components"]["schemas"]["Query"][
        "properties"
    ].keys()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"items": [', 400, "no JSON"),
        (b'{"user": "\xff"}', 400, "no JSON"),
        ("[" * 100_000, 400, "no JSON"),
        ("[]", 422, "a JSON object"),
        ("", 422, "a JSON object"),
        ({}, 422, "say for whom"),
        ({"user": "a", "items": []}, 422, "say for whom"),
        ({"items": "a"}, 422, "items is not valid: it should be a list"),
        ({"items": ["a", ["b"]]}, 422, "items[1] is not valid"),
        ({"items": [{"time": 1}]}, 422, "'item_id' is missing"),
        ({"items": [{"item_id": "i001", "time": "noon"}]}, 422, "2024-01-31"),
        ({"items": ["a"] * 10_001}, 422, "at most 10,000"),
        ({"user": "\ud800"}, 422, "user is not valid"),
        ({"user": "a", "k": 1001}, 422, "at most 1,000"),
        ({"user": "a", "k": True}, 422, "k is not valid"),
        ({"user": "a", "budget": float("nan")}, 422, "budget is not valid"),
        ({"user": "a", "bugdet": 1}, 422, "Did you mean 'budget'"),
        ({"user": "u001", "routing": "oracle"}, 422, "only in evaluation"),
        ({"user": "a", "category_shrink": 0}, 422, "does not apply"),
        ({"user": "a", "allow": "stock.csv"}, 422, "a list"),
        ({"user": "a" * 2**20}, 413, "at most 1,048,576 bytes"),
        ([b" " * 2**19] * 3, 413, "at most 1,048,576 bytes"),  # in chunks, with no stated length
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_request_gets_its_cause(client, body, status, cause):
    got, reply = client.call("/recommend", body)
    assert got == status and cause in reply["detail"] and len(reply["detail"]) < 300


def test_the_token_and_the_hosts_name(runs, client):
    assert client.call("/recommend", {"user": "u001"}, Host="shop.example")[0] == 403
    assert client.call("/health", Host="[::1]:8000")[0] == 200
    with serving(runs / "tuesday", token=SECRET) as locked:
        for headers in ({}, {"Authorization": f"Bearer {SECRET}0"}, {"Authorization": "Bearer é"}):
            assert locked.call("/recommend", {"user": "u001"}, **headers)[0] == 401
        assert (locked.call("/metrics")[0], locked.call("/health")[0]) == (401, 200)
        assert locked.call("/recommend", {"user": "u001"}, Authorization=f"Bearer {SECRET}")[0] == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_another_address_needs_a_token(host, monkeypatch, capsys):
    monkeypatch.delenv(TOKEN, raising=False)
    monkeypatch.setattr(server, "serve", lambda options: pytest.fail("It went on to listen."))
    with pytest.raises(SystemExit):
        main(["serve", "run", f"--host={host}"])
    assert "needs a token" in capsys.readouterr().err
    assert ServerOptions.checked(run="run", host=host, token=SECRET).host == host
    with pytest.raises(UserError, match="at least 16"):
        ServerOptions.checked(run="run", host=host, token="")


def test_a_crowd_is_batched_then_gets_less_budget_and_then_503(runs, monkeypatch):
    gate, sizes, reply = threading.Semaphore(0), [], Served.reply

    def held(served, queries, share):
        sizes.append((len(queries), share))
        gate.acquire()
        return reply(served, queries, share)

    monkeypatch.setattr(Served, "reply", held)
    monkeypatch.setattr("recbole_ext.serving.budget.STEP", 1)
    monkeypatch.setattr("recbole_ext.serving.budget.RECOVERY", 1e9)
    query = {"user": "u001", "budget": 1}
    with serving(runs / "monday", max_queue=9) as client, ThreadPoolExecutor(9) as pool:
        try:
            first = pool.submit(client.call, "/recommend", query)
            until(lambda: sizes)
            others = [pool.submit(client.call, "/recommend", query) for _ in range(8)]
            until(lambda: client.figure("queue_length") == 8)
            assert (client.call("/recommend", query)[0], client.call("/health")[0]) == (503, 200)
        finally:
            gate.release(100)
        assert [each.result()[1]["items"][0]["source"] for each in (first, *others)] == ["slow"] + ["fast"] * 8
        assert sizes == [(1, 1), (8, 0)] and client.figure("requests_total", status="503") == 1


def test_the_budget_falls_above_the_target_and_rises_well_below_it():
    governor, clock = Governor(50, 1000), iter(range(10**4))

    def after(seconds, latency):
        for _ in range(round(100 * seconds)):
            governor.observe(next(clock) / 100, latency)
        return governor.share

    assert (after(1, 0.04), after(0.05, 0.06), after(1, 0.06), after(5, 0.04)) == (1, 0.75, 0, 0)
    assert (after(2, 0.01), after(3, 0.01)) == (pytest.approx(0.5), 1)


def test_a_failure_is_one_requests_own(client, monkeypatch, caplog):
    from recbole_ext.serving import lists

    monkeypatch.setattr(lists, "joined", lambda histories, device: {}[str(histories)])
    assert client.call("/recommend", {"items": ["i001", "secret"]})[0] == 500 and client.items(user="u001")
    assert "KeyError" in caplog.text and "secret" not in caplog.text


def test_a_body_that_never_ends_gives_up_its_place(client, monkeypatch):
    monkeypatch.setattr(guard, "PATIENCE", 0.05)
    with client.begun() as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_a_swap_under_load_loses_no_request_and_a_broken_run_is_passed_over(runs, monkeypatch, caplog):
    def point_at(folder):
        Path("next").symlink_to(folder)
        Path("next").replace("latest")

    def ask():
        while not done.wait(0.005):
            answers.append(client.items(user="u001"))

    monkeypatch.setattr(latest, "INTERVAL", 0.02)
    monkeypatch.setattr(latest.gc, "collect", lambda: None)
    old, new = (Recommender.load(runs / day).recommend_for_user("u001", 11).items for day in ("monday", "tuesday"))
    broken = shutil.copytree(runs / "monday", Path("broken"))
    os.truncate(broken / "model.pt", 1000)
    point_at(runs / "monday")
    Path("exclude.txt").touch()
    answers, done = [], threading.Event()
    with serving(Path("latest").absolute(), exclude="exclude.txt") as client, ThreadPoolExecutor(3) as pool:
        load = [pool.submit(ask) for _ in range(3)]
        try:
            point_at(broken)
            until(lambda: client.call("/health")[1]["stale"] and answers)
            assert client.items(user="u001") == old[:10] and "Still serving monday" in caplog.text
            point_at(runs / "tuesday")
            until(lambda: answers[-1] == new[:10])
        finally:
            done.set()
        assert [each.result() for each in load] == [None] * 3
        assert {*map(tuple, answers)} == {tuple(old[:10]), tuple(new[:10])}
        assert client.call("/health")[1] == {"status": "ok", "run": "tuesday", "model": "PersonalTop", "stale": False}
        Path("exclude.txt").write_text(new[0])
        until(lambda: client.items(user="u001") == new[1:])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_sigterm_finishes_the_requests_in_flight(runs):
    def listening():
        with suppress(ConnectionError):
            return client.call("/health")

    command = [sys.executable, "-m", "recbole_ext", "serve", runs / "tuesday", "--port=0", "--k=2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client(int(process.stdout.readline().split("127.0.0.1:")[1].split(",")[0]))
            until(listening)
            with client.begun() as connection:
                process.send_signal(signal.SIGTERM)
                until(lambda: not listening())
                connection.sendall(b"}")
                response = connection.makefile("rb").read()
            assert response.startswith(b"HTTP/1.1 200") and response.count(b"item_id") == 2
            assert process.communicate(timeout=60)[1] == "" and process.returncode == 0
        finally:
            process.kill()
