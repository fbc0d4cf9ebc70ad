"""Fetching named datasets, from a server on the loopback interface."""

import gzip
import hashlib
import json
import shlex
import socket
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from recbole_ext.conversion import transfer
from recbole_ext.conversion.download import DatasetUnavailable, Source, fetch_dataset
from recbole_ext.conversion.options import parse_options
from recbole_ext.errors import UserError

CONFIGS = {
    file.name.removesuffix(".yaml"): yaml.safe_load(file.read_text("utf-8"))
    for file in files("recbole_ext.dataset_configs").iterdir()
    if file.name.endswith(".yaml")
}
BEAUTY = {
    "reviews_Beauty_5.json.gz": gzip.compress(b'{"reviewerID": "A", "asin": "01", "unixReviewTime": 1400000000}\n'),
    "meta_Beauty.json.gz": gzip.compress(b"{'asin': '01', 'title': 'Soap', 'categories': [['Beauty', 'Bath']]}\n"),
}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "RETRY", transfer.RETRY.new(backoff_factor=0))


@pytest.fixture
def mirror(tmp_path):
    folder, requests = tmp_path / "mirror", []
    folder.mkdir()
    for name, content in BEAUTY.items():
        (folder / name).write_bytes(content)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", folder=folder, requests=requests)
        server.shutdown()


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def fetch(name, data, url=None):
    fetch_dataset(name, data, CONFIGS[name]["source"], url)
    return (data / name / f"{name}.inter").read_text().splitlines()[1:]


def test_callers_at_once_share_one_download(mirror, data):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: fetch("amazon-beauty", data, mirror.url), range(3)))
    assert results == [["A\t01\t1400000000"]] * 3
    assert sorted(mirror.requests) == sorted(f"/{name}" for name in BEAUTY)
    assert (data / "amazon-beauty/amazon-beauty.item").read_text().endswith("01\tBath\tSoap\n")


def test_offline_it_says_which_files_go_where_and_the_next_try_works(mirror, data):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
    with pytest.raises(DatasetUnavailable, match="refused the connection") as error:
        fetch("amazon-beauty", data, url)
    for name in BEAUTY:
        assert f"{data / 'amazon-beauty' / name}  from {url}/{name}" in str(error.value)
    assert [path for path in data.iterdir() if path.is_dir()] == []
    assert len(fetch("amazon-beauty", data, mirror.url)) == 1


def test_a_silent_server_times_out(data, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT", 0.05)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(DatasetUnavailable, match="did not answer in time"),
    ):
        fetch("amazon-beauty", data, f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_a_missing_or_bad_download_does_not_block_the_next_try(mirror, data):
    meta = mirror.folder / "meta_Beauty.json.gz"
    meta.unlink()
    with pytest.raises(DatasetUnavailable, match="HTTP 404"):
        fetch("amazon-beauty", data, mirror.url)
    for content, cause in (
        ("<html>Please sign in</html>", "sent a web page"),
        ("?", r"meta_Beauty\.json\.gz is damaged"),
    ):
        meta.write_text(content)
        with pytest.raises(DatasetUnavailable, match=cause):
            fetch("amazon-beauty", data, mirror.url)
    meta.write_bytes(BEAUTY[meta.name])
    assert len(fetch("amazon-beauty", data, mirror.url)) == 1
    assert mirror.requests.count("/reviews_Beauty_5.json.gz") == 1  # the finished file was kept


def test_a_download_must_have_its_checksum_and_a_mirror_is_only_warned_of(mirror, data, capsys):
    source = CONFIGS["amazon-beauty"]["source"] | {"url": mirror.url}
    with pytest.raises(DatasetUnavailable, match="lacks the checksum sha256:e5925e"):
        fetch_dataset("a", data, source)
    assert list((data / "a").iterdir()) == []
    right = {name: f"md5:{hashlib.md5(content).hexdigest()}" for name, content in BEAUTY.items()}
    fetch_dataset("a", data, source | {"checksums": right})
    assert "Warning" not in capsys.readouterr().err
    fetch("amazon-beauty", data, mirror.url)
    assert capsys.readouterr().err.count("differs from the publisher's file") == 2


def test_the_users_own_files_are_used_and_kept(mirror, data):
    folder = data / "amazon-beauty"
    folder.mkdir(parents=True)
    (folder / "reviews_Beauty_5.json").write_text('{"reviewerID": "B", "asin": "01", "unixReviewTime": 1300000000}')
    (folder / "amazon-beauty.yaml").write_text("category_level: 1\n")
    assert fetch("amazon-beauty", data, mirror.url) == ["B\t01\t1300000000"]
    assert mirror.requests == ["/meta_Beauty.json.gz"]
    assert (folder / "amazon-beauty.yaml").read_text() == "category_level: 1\n"


def test_an_archive_is_downloaded_once(mirror, data):
    with zipfile.ZipFile(mirror.folder / "ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::7::5::978300760\n")
        archive.writestr("ml-1m/movies.dat", "7::Rain::Drama\n")
    assert fetch("ml-1m", data, mirror.url) == ["1\t7\t978300760"]
    assert mirror.requests == ["/ml-1m.zip"]


def test_a_dataset_that_users_download_themselves(data):
    with pytest.raises(DatasetUnavailable, match=r"yelp\.com/dataset") as error:
        fetch("yelp", data)
    command = shlex.split(str(error.value).splitlines()[-1])
    assert command[:3] == ["recbole-ext", "convert", "yelp_academic_dataset_review.json"]
    assert {"--format=yelp", "--where=date>=2019-01-01"} < set(command)


@pytest.mark.parametrize("form", ["files", "tar", "zip"])
def test_yelp_as_it_comes_up_to_the_last_day_of_2019(data, form):
    dates = ["2018-12-31 23:59:59", "2019-01-01 00:00:00", "2019-12-30 23:59:59", "2019-12-31 00:00:01"]
    reviews = [{"user_id": "u", "business_id": "b", "date": date} for date in dates]
    Path("yelp").mkdir()
    Path("yelp/yelp_academic_dataset_review.json").write_text("\n".join(map(json.dumps, reviews)))
    Path("yelp/yelp_academic_dataset_business.json").write_text('{"business_id": "b", "categories": "Bars"}')
    with tarfile.open("yelp_dataset.tar", "w:gz") as tar:  # it is compressed, despite its name
        tar.add("yelp", ".")
    with zipfile.ZipFile("Yelp-JSON.zip", "w") as archive:
        archive.writestr("__MACOSX/Yelp JSON/._yelp_dataset.tar", "\0\5")
        archive.write("yelp_dataset.tar", "Yelp JSON/yelp_dataset.tar")
    (data / "yelp").mkdir(parents=True)
    for path in Path().glob("yelp/*" if form == "files" else f"*.{form}"):
        path.rename(data / "yelp" / path.name)
    assert fetch("yelp", data) == ["u\tb\t1546300800", "u\tb\t1577750399"]


def test_a_misspelt_key_of_a_source_is_named(data):
    with pytest.raises(UserError, match=r"Dataset 'shop', source\.evnts: .*Did you mean 'events'"):
        fetch_dataset("shop", data, {"evnts": "orders.csv"})


@pytest.mark.parametrize("name", sorted(set(CONFIGS) - {"ml-100k"}))
def test_every_packaged_source_is_valid(name):
    source = Source(**CONFIGS[name]["source"])
    assert parse_options({"format": source.format, **source.options}).format == source.format
    assert (source.url or source.page).startswith("https://")
    assert set(source.checksums) <= {source.archive, *source.files}
