import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import SMALL

from recbole_ext import train
from recbole_ext.comparison.dataset_results import DatasetResults
from recbole_ext.comparison.gains import score
from recbole_ext.comparison.report import write_comparison_report
from recbole_ext.report import page

LABEL = r"_<script>alert(1)</script> $\oops{$ 日本"
# The report allows no script, so a page around it does the looking.
PROBE = """<body><iframe src="report.html" width="1100" height="800"></iframe><script>
window.onload = () => {
  const report = frames[0].document;
  document.body.textContent = JSON.stringify({
    images: [...report.images].map(image => image.naturalWidth > 0 && image.width > 300),
    cells: [...report.querySelectorAll("td")].map(cell => cell.innerText),
    foreign: report.querySelectorAll("script, link, [src]:not([src^='data:'])").length,
    overflow: report.documentElement.scrollWidth > report.documentElement.clientWidth,
  });
};
</script>"""


@pytest.fixture(scope="module")
def runs(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    return [
        train(model, output_dir=folder / model, **toy | SMALL | {"report": True}) for model in ("Pop", "DSFrameSASRec")
    ]


def test_a_runs_report_has_its_results_and_figures(runs):
    text = (runs[1].path / "report.html").read_text()
    assert f"{runs[1].metrics['test']['ndcg@10']:.4f}" in text
    assert "Leave-one-out, full ranking" in text and "oracle" in text
    figures = [{path.stem for path in run.path.glob("figures/*") if path.read_bytes()[:4] == b"%PDF"} for run in runs]
    always = {"groups", "targets", "lengths", "diversity"}
    assert figures == [always, always | {"learning", "budget"}]


def test_a_failure_to_draw_loses_no_result(toy, monkeypatch, caplog):
    monkeypatch.setattr(page, "Figure", None)
    run = train("Pop", **toy | {"report": True})
    assert run.metrics["test"] and "report.html could not be drawn" in caplog.text


def test_a_comparison_in_a_browser(runs):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    assert chromium, "CI needs chromium on PATH"
    labelled = {"Pop": [runs[0]], LABEL: [runs[1]]}
    write_comparison_report(
        Path(), LABEL, [DatasetResults("toy", labelled, score("toy", labelled), [LABEL], ["ndcg@10"])]
    )
    Path("probe.html").write_text(PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={Path('profile').resolve()}"]
    flags += ["--allow-file-access-from-files", "--dump-dom"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *flags, Path("probe.html").resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    assert seen["images"] == [True] * 7 and len(list(Path("figures").glob("toy-*.pdf"))) == 7
    assert LABEL in seen["cells"] and f"{runs[1].metrics['test']['ndcg@10']:.4f}" in seen["cells"]
    assert not seen["foreign"] and not seen["overflow"]
