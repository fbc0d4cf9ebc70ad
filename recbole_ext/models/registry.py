"""From a model's entry in the catalog to its class."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

from recbole.utils import ModelType

from recbole_ext.errors import UserError, did_you_mean
from recbole_ext.settings.model_entries import ModelEntry


def load_class(entry: ModelEntry) -> Any:
    if entry.origin == "recbole":
        from recbole_ext.models.repairs import REPAIRED  # it imports all of RecBole's models, which takes a second

        if entry.name in REPAIRED:
            return REPAIRED[entry.name]
    try:
        module = _import_file(Path(entry.module)) if entry.origin == "user" else importlib.import_module(entry.module)
    except ImportError as error:
        raise UserError(f"{entry.name} cannot be imported: {error}.") from error
    model_class = getattr(module, entry.name, None)
    if not isinstance(model_class, type):
        raise UserError(f"{entry.module} has no class '{entry.name}'.{did_you_mean(entry.name, vars(module))}")
    if getattr(model_class, "type", None) not in (ModelType.SEQUENTIAL, ModelType.GENERAL, ModelType.TRADITIONAL):
        raise UserError(f"{entry.name} should be a subclass of RecBole's SequentialRecommender or GeneralRecommender.")
    return model_class


def _import_file(path: Path) -> ModuleType:
    """Import a user's file, which may import the files beside it, by their names or relatively."""
    package = ModuleType(f"recbole_ext_user_{zlib.crc32(bytes(path.parent)):x}")
    package.__path__ = [str(path.parent)]
    sys.modules.setdefault(package.__name__, package)
    spec = importlib.util.spec_from_file_location(f"{package.__name__}.{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    return module
