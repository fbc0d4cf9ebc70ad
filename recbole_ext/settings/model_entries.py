"""The models that can be named, found without importing them."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from recbole_ext.errors import UserError, did_you_mean
from recbole_ext.settings.source import keys_in, library_bases, local_files
from recbole_ext.settings.values import read_yaml

_spec = find_spec("recbole")
assert _spec and _spec.origin
RECBOLE = Path(_spec.origin).parent
PROPERTIES = Path(str(resources.files("recbole_ext.properties")))
DATASET_CONFIGS = Path(str(resources.files("recbole_ext.dataset_configs")))

_KNOWLEDGE = "it needs a knowledge graph, and this runner loads interactions and their features only"
_OWN_TRAINER = "it needs RecBole's own multi-stage trainer, which this runner does not drive"
_FAMILY_REFUSALS = {
    "context_aware_recommender": "it predicts clicks from labelled rows, and this runner ranks next items",
    "exlib_recommender": "it predicts clicks from labelled rows, and this runner ranks next items",
    "knowledge_aware_recommender": _KNOWLEDGE,
}
_REFUSALS = {"GRU4RecKG": _KNOWLEDGE, "KSR": _KNOWLEDGE} | dict.fromkeys(
    ("S3Rec", "RaCT", "RecVAE", "NCL"), _OWN_TRAINER
)


@dataclass(frozen=True)
class ModelEntry:
    """Where a model's class and default settings are."""

    name: str
    origin: Literal["ours", "recbole", "user"]
    module: str  # a module's name; for a user's model, its file
    properties: Path

    @property
    def reference(self) -> str:
        """What `--model` takes."""
        return f"{self.module}:{self.name}" if self.origin == "user" else self.name

    @cached_property
    def _own(self) -> dict[str, Any]:
        return read_yaml(self.properties) if self.properties.is_file() else {}

    @cached_property
    def _lineage(self) -> list[ModelEntry]:
        """Itself, then the models that it `extends`, in the order of Python's base classes."""
        names = self._own.get("extends") or (self._models_built_on() if self.origin == "user" else [])
        parents = map(find_model, [names] if isinstance(names, str) else names)
        bases = [entry for parent in parents for entry in parent._lineage]
        return [self] + [entry for index, entry in enumerate(bases) if entry not in bases[index + 1 :]]

    def _models_built_on(self) -> list[str]:
        """The models that a user's class inherits from or else, as in RecBole, RecBole's model of the same name."""
        models = known_models()
        namesake = [self.name] if self.name in models and models[self.name].origin == "recbole" else []
        names = [name for name in library_bases(Path(self.module), self.name) if name in models] or namesake
        return [name for name in names if not _refusal(models[name])]

    @property
    def packed(self) -> bool:
        """Whether it is one of our models, or is built on one."""
        return any(entry.origin == "ours" for entry in self._lineage)

    @property
    def control(self) -> str | None:
        """The model against which a gain may be credited to this one."""
        return self._own.get("control")

    def defaults(self, recipe: str = "tuned") -> dict[str, Any]:
        """Default settings. A file's `paper` section holds what that recipe changes."""
        files = [entry._own for entry in reversed(self._lineage)]
        files += [file.get("paper", {}) for file in files if recipe == "paper"]
        values = {key: value for file in files for key, value in file.items()}
        return copy.deepcopy({key: values[key] for key in values if key not in ("extends", "control", "paper")})

    def keys_read(self) -> set[str]:
        """The keys that the model's source reads, which need no default."""
        files = local_files(Path(self.module)) if self.origin == "user" else []
        modules = [entry.module for entry in self._lineage if entry.origin == "recbole"]
        files += [RECBOLE.parent / f"{module.replace('.', '/')}.py" for module in modules]
        return {key for file in files for key in keys_in(file)}


@cache
def known_models() -> dict[str, ModelEntry]:
    """Our models and RecBole's, by name."""
    names = {path.stem.lower(): path.stem for path in (RECBOLE / "properties" / "model").glob("*.yaml")}
    names["random"] = "Random"  # the only one without a properties file
    entries = {}
    for file in sorted((RECBOLE / "model").glob("*_recommender/*.py")):
        if name := names.get(file.stem):
            module = f"recbole.model.{file.parent.name}.{file.stem}"
            entries[name] = ModelEntry(name, "recbole", module, RECBOLE / "properties" / "model" / f"{name}.yaml")
    for file in sorted((PROPERTIES / "model").glob("*.yaml")):
        entries[file.stem] = ModelEntry(file.stem, "ours", f"recbole_ext.models.{file.stem.lower()}", file)
    return entries


def find_model(reference: str) -> ModelEntry:
    """The model that `--model` names: ours, RecBole's, or `path/to/file.py:Class`."""
    if ".py" in reference:
        file, _, name = reference.rpartition(":")
        if not (file.endswith(".py") and name.isidentifier()):
            raise UserError(f"Name your own model as path/to/file.py:ClassName, not '{reference}'.")
        path = Path(file).expanduser().resolve()
        if not path.is_file():
            raise UserError(f"The model file {file} does not exist.")
        return ModelEntry(name, "user", str(path), path.with_name(f"{name}.yaml"))
    entry = known_models().get(reference)
    if entry is None:
        suggestion = did_you_mean(reference, known_models())
        raise UserError(f"There is no model named '{reference}'.{suggestion} Name your own as file.py:ClassName.")
    if reason := _refusal(entry):
        raise UserError(f"{entry.name} cannot run here: {reason}. Run it with RecBole itself.")
    return entry


def _refusal(entry: ModelEntry) -> str | None:
    return _REFUSALS.get(entry.name) or _FAMILY_REFUSALS.get(entry.module.split(".")[2])
