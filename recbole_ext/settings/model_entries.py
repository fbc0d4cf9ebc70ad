"""The models that can be named, and the files of defaults that each inherits. Only a user's model is imported."""

import copy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from recbole_ext.errors import UserError, did_you_mean, quoted
from recbole_ext.settings.recbole_models import Needs, needs_of
from recbole_ext.settings.values import read_yaml
from recbole_ext.user_code import UserCode, file_of, is_reference

_spec = find_spec("recbole")
assert _spec and _spec.origin
RECBOLE = Path(_spec.origin).parent
PROPERTIES = Path(str(resources.files("recbole_ext.properties")))
DATASET_CONFIGS = Path(str(resources.files("recbole_ext.dataset_configs")))
_ABOUT_THE_MODEL = (
    "extends",
    "control",
    "control_keys",
    "paper",
    "packed",
)  # the keys of its file that are no settings


@dataclass(frozen=True, eq=False)
class ModelEntry:
    """A model's class, and its own defaults: those in `properties`, over the class's `default_settings`."""

    name: str
    origin: Literal["ours", "recbole", "user"]
    module: str
    properties: Path | None
    declared: dict[str, Any] = field(default_factory=dict)
    code: UserCode | None = None
    bases: tuple[ModelEntry, ...] = ()  # of a user's class, in Python's order

    @property
    def reference(self) -> str:
        """What `--model` takes."""
        return self.code.reference if self.code else self.name

    @cached_property
    def own(self) -> dict[str, Any]:
        return self.declared | (read_yaml(self.properties) if self.properties and self.properties.is_file() else {})

    @cached_property
    def lineage(self) -> list[ModelEntry]:
        """The entries whose defaults count, the strongest first: a user's own classes, and then what they extend."""
        classes = [self, *self.bases]
        entries = [each for each in classes if each.origin == "user" or each is self]
        for each in classes:
            names = each.own.get("extends", []) if each in entries else []
            parents = map(each.related, [names] if isinstance(names, str) else names)
            entries += [entry for parent in parents for entry in parent.lineage]
            entries += [] if each.origin == "user" or each is self else each.lineage
        namesake = known_models().get(self.name)  # as in RecBole, a copy of its model gets that model's defaults
        if namesake and namesake.origin == "recbole" and all(each.origin == "user" for each in entries):
            entries.append(namesake)
        return [entry for index, entry in enumerate(entries) if entry not in entries[index + 1 :]]

    @property
    def packed(self) -> bool:
        """Whether it is one of our trained models, or is built on one."""
        return any(each.origin == "ours" and each.own.get("packed", True) for each in (self, *self.bases))

    @property
    def ours(self) -> bool:
        return any(each.origin == "ours" for each in (self, *self.bases))

    @property
    def own_code(self) -> bool:
        """Whether the user's classes define any method. An empty subclass does not."""
        classes = [kind for kind in (self.code.value.__mro__ if self.code else ()) if not _in_library(kind)]
        return any(hasattr(value, "__get__") for kind in classes for value in vars(kind).values())

    @property
    def stock(self) -> bool:
        """Whether it runs RecBole's code alone."""
        return not (self.own_code or self.ours)

    @cached_property
    def needs(self) -> Needs:
        """Those of the RecBole model that it is built on. Code of its own may depend on padding, or on the user."""
        needs = next((needs_of(each.module) for each in self.lineage if each.origin == "recbole"), Needs())
        return needs if self.stock else replace(needs, padding_free=False, any_history=False, refusal=None)

    @property
    def control(self) -> ModelEntry | None:
        """The model against which a gain may be credited to this one."""
        entry = next((each for each in (self, *self.bases) if "control" in each.own), None)
        return entry.related(entry.own["control"]) if entry and entry.own["control"] else None

    def about(self, key: str, default: Any = None) -> Any:
        return next((each.own[key] for each in self.lineage if key in each.own), default)

    def related(self, name: Any) -> ModelEntry:
        """The model that this one's file names: a known one, a class beside it, or `file.py:Class`."""
        if isinstance(name, str) and self.properties and name not in known_models():
            beside = f"{self.properties.parent / name}" if is_reference(name) else f"{self.module}:{name}"
            name = beside if Path(beside.rpartition(":")[0]).is_file() else name
        try:
            return find_model(name)
        except UserError as error:
            raise UserError(f"{self.properties or self.name}: {error}") from None

    def defaults(self, recipe: str = "tuned", origins: tuple[str, ...] = ("ours", "recbole", "user")) -> dict[str, Any]:
        """Default settings. A file's `paper` section holds what that recipe changes."""
        files = [entry.own for entry in reversed(self.lineage) if entry.origin in origins]
        files += [file.get("paper") or {} for file in files if recipe == "paper"]
        values = {key: value for file in files for key, value in file.items()}
        return copy.deepcopy({key: values[key] for key in values if key not in _ABOUT_THE_MODEL})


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


def find_model(given: Any) -> ModelEntry:
    """The model that `--model` names: ours, RecBole's, or `path/to/file.py:Class`. In Python it may be a class."""
    if isinstance(given, str) and not is_reference(given):
        entry = known_models().get(given)
        if entry is None:
            suggestion = did_you_mean(given, known_models())
            raise UserError(f"There is no model named {quoted(given)}.{suggestion} Name your own as file.py:ClassName.")
    else:
        code = UserCode.of(given)
        kind = getattr(getattr(code.value, "type", None), "name", None)
        if not isinstance(code.value, type) or kind not in ("SEQUENTIAL", "GENERAL", "TRADITIONAL"):
            raise UserError(
                f"{code.reference} should be a subclass of RecBole's SequentialRecommender or GeneralRecommender."
            )
        entry = entry_of_class(code.value, code)
    if entry.needs.refusal:
        raise UserError(f"{entry.name} cannot run here: {entry.needs.refusal}. Run it with RecBole itself.")
    return entry


def entry_of_class(model_class: type, code: UserCode | None = None) -> ModelEntry:
    entry, *bases = (_entry_alone(kind) for kind in model_class.__mro__)
    if entry is not None and known_models().get(entry.name) is entry:
        return entry
    entry = entry or ModelEntry(model_class.__name__, "user", model_class.__module__, None)
    return replace(entry, code=code or UserCode.of(model_class), bases=tuple(filter(None, bases)))


def _entry_alone(kind: type) -> ModelEntry | None:
    """None for a class of a library that brings no defaults."""
    known, declared = known_models().get(kind.__name__), vars(kind).get("default_settings", {})
    if known and known.module == kind.__module__:
        return known
    if _in_library(kind):
        return ModelEntry(kind.__name__, "ours", kind.__module__, None, declared) if declared else None
    file = file_of(kind)
    return ModelEntry(kind.__name__, "user", str(file), file and file.with_name(f"{kind.__name__}.yaml"), declared)


def _in_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("recbole", "recbole_ext", "torch", "builtins")
