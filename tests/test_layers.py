"""The package's parts depend on each other in one direction only."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import recbole_ext

PACKAGE = Path(recbole_ext.__file__).parent
# A part may import only those before it.
LAYERS = ["errors", "validation", "files", "logs", "k_core", "host", "compat", "user_code", "conversion", "metrics"]
LAYERS += ["settings", "nn", "data", "models", "ranking", "evaluation", "config", "storage", "serving", "training"]
LAYERS += ["report", "runs", "comparison", "tuning", "cli"]


def imports_of(part):
    files = list((PACKAGE / part).rglob("*.py")) or [PACKAGE / f"{part}.py"]
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
            yield from (start + alias.name.split(".") for alias in node.names)


def test_every_part_has_a_layer():
    assert {path.stem for path in PACKAGE.glob("[a-z]*") if path.name != "py.typed"} == set(LAYERS)


@pytest.mark.parametrize("part", LAYERS)
def test_imports_point_one_way(part):
    used = {name[1] for name in imports_of(part) if name[0] == "recbole_ext"}
    assert not used & set(LAYERS[LAYERS.index(part) + 1 :])


def test_the_mathematics_needs_no_recbole():
    assert "recbole" not in {name[0] for name in imports_of("nn")}


def test_the_source_patches_nothing_with_mocks():
    assert not [part for part in LAYERS for name in imports_of(part) if name[0] == "unittest"]


def test_serving_imports_no_training_code():
    program = "import sys; from recbole_ext import Recommender; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"recbole_ext.training", "recbole.trainer"} & set(modules) and "recbole_ext.serving" in modules
