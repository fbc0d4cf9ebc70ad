"""What an entry takes from a result of `tune`, and what the tables say of that."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError, listing
from recbole_ext.runs.identity import identity
from recbole_ext.settings.keys import RunKeys, keys_for
from recbole_ext.settings.model_entries import RECBOLE, find_model
from recbole_ext.settings.resolve import Layer, Settings
from recbole_ext.settings.roles import Role
from recbole_ext.settings.values import read_yaml
from recbole_ext.user_code import name_of

BEST = "best.yaml"
_OF_DATA = {*read_yaml(RECBOLE / "properties" / "dataset" / "sample.yaml"), *RunKeys.model_fields, "encoding"}
_OF_TRACKING = {"log_wandb", "wandb_project", "metric_decimal_place", "loss_decimal_place", "repeatable"}
_OF_RUN = keys_for(Role.MACHINE | Role.RUN | Role.MEASURING) | _OF_TRACKING
# best.yaml holds every setting. These are left to the experiment, and a difference in some changes what was tuned for.
_LEFT = (_OF_DATA | _OF_RUN | keys_for(Role.PROTOCOL)) - keys_for(Role.RECIPE) | {"valid_metric"}
_OF_VALIDATION = _LEFT - _OF_RUN - {"retrain_with_valid"} | {"eval_args", "valid_metric"}


class Tuned:
    """The best settings of a study of `model`. `path` is its best.yaml, or its folder."""

    def __init__(self, path: Path, model: Any) -> None:
        self.path = path / BEST if path.is_dir() else path
        if not self.path.exists():
            raise UserError(
                f"{self.path} does not exist. `tuned` names the {BEST} that tune writes after its first complete "
                "trial, or that file's folder, relative to the experiment file."
            )
        self.saved = saved = read_yaml(self.path)
        if not all(isinstance(saved.get(key), str) for key in ("model", "dataset", "data_path", "recipe")):
            raise UserError(f"{self.path} is no result of tune, which holds every setting. Name a study's {BEST}.")
        if name_of(saved["model"]) != name_of(model):
            name = find_model(model).name  # it refuses a mistyped name
            raise UserError(f"{self.path} was tuned for {name_of(saved['model'])}. Tune {name} itself.")
        self.taken = {key: value for key, value in saved.items() if key not in _LEFT}

    @property
    def layer(self) -> Layer:
        return self.path, self.taken

    def mismatch(self, settings: Settings) -> str:
        """How the study's validation differs from that of a run with these settings, if it does."""
        values, saved = settings.values, self.saved
        if saved["dataset"] != values["dataset"]:
            return f"on another dataset, {saved['dataset']}"
        if keys := sorted(key for key in _OF_VALIDATION & saved.keys() if saved[key] != values.get(key)):
            return f"under another protocol, which differs in {listing(keys)}"
        there = replace(settings, values=values | {"data_path": saved["data_path"]})
        theirs, ours = (identity(each)["dataset's files"] for each in (there, settings))
        return "on other files of this dataset" if theirs and ours and theirs != ours else ""

    def note(self, settings: Settings, shared: list[Layer]) -> str:
        """For an entry with these `settings`. The `shared` layers are those that the result overrules."""
        values = settings.values
        if values["recipe"] != self.taken["recipe"] and settings.model.packed:
            raise UserError(
                f"{self.path} holds every setting of recipe={self.taken['recipe']}, so recipe={values['recipe']} "
                "would change nothing. Leave it out, or tune under that recipe."
            )
        changed = [key for key, value in self.taken.items() if values.get(key, value) != value]
        common = {key: value for _, layer in shared for key, value in layer.items()}
        overruled = [key for key, value in self.taken.items() if common.get(key, value) != value == values.get(key)]
        parts = [
            f"tuned by a search on validation {self.mismatch(settings)}".rstrip(),
            f"then given other values of {listing(changed)}" * bool(changed),
            f"it keeps the search's {listing(overruled)}, not the experiment's" * bool(overruled),
        ]
        return "; ".join(filter(None, parts)) + "."
