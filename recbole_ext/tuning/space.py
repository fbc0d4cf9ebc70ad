"""A search space: for each setting, a list of choices or a range."""

import json
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from recbole_ext.comparison.experiment import find_yaml
from recbole_ext.errors import UserError, quoted
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.model_entries import PROPERTIES
from recbole_ext.settings.resolve import Settings
from recbole_ext.settings.roles import Role
from recbole_ext.settings.values import read_yaml

_FIXED = keys_for(Role.PROTOCOL | Role.MACHINE | Role.MEASURING | Role.RUN)
Point = dict[str, Any]  # Optuna's parameters, in which a choice is JSON text, so that it may be a list


class Space:
    """The space that `reference` names, or the model's own, without the keys that the user has `fixed`."""

    def __init__(self, reference: str | Path | None, settings: Settings, fixed: set[str]) -> None:
        files = (
            PROPERTIES / "search" / f"{each.name}.yaml" for each in settings.model.lineage if each.origin == "ours"
        )
        path = find_yaml(reference or next(filter(Path.is_file, files), "default"), "search")
        self.settings, self.present = settings, settings.values  # once the data is loaded, without `auto`
        self.declared = {key: value for key, value in _read(path).items() if key not in fixed}
        self.distributions: dict[str, BaseDistribution] = {}
        try:
            if not self.declared:
                raise UserError("no setting is left to search. Name another space with --space.")
            for key, value in self.declared.items():
                self.distributions[key] = _distribution(key, value)
                self._check(key, value if isinstance(value, list) else [value["low"], value["high"]])
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    def values(self, point: Point) -> dict[str, Any]:
        return {key: json.loads(value) if isinstance(value, str) else value for key, value in point.items()}

    def settings_at(self, point: Point) -> Settings:
        return self.settings.changed(self.values(point))

    def start(self) -> Point:
        """The present settings, as far as they lie in the space."""
        point: Point = {}
        for key, declared in self.declared.items():
            value = self.present.get(key)
            if isinstance(declared, list):
                if value in declared:
                    point[key] = json.dumps(declared[declared.index(value)])
            elif (
                "step" not in declared
                and isinstance(value, int | float)
                and declared["low"] <= value <= declared["high"]
            ):
                point[key] = value
        return point

    def grid(self, limit: int) -> list[Point]:
        """Every point, if the space has only choices and at most `limit` points; otherwise none."""
        axes = [getattr(distribution, "choices", ()) for distribution in self.distributions.values()]
        if prod(map(len, axes)) > limit:
            return []
        return [dict(zip(self.distributions, point, strict=True)) for point in product(*axes)]

    def _check(self, key: str, values: list[Any]) -> None:
        if key in _FIXED:
            raise UserError(f"{key} cannot be searched, because trials must be comparable. Set it as --{key}=...")
        for value in values:
            if key in self.settings.changed({key: value}).unused:
                raise UserError(f"{key} has no effect on {self.settings.model.name}. Remove it.")


def _read(path: Path, within: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A space, over the shipped ones that it `extends`."""
    if path.resolve() in within:
        raise UserError(f"{path} extends itself. Under `extends`, name a shipped space, such as FastSASRec.")
    own = read_yaml(path)
    names = own.pop("extends", [])
    files = dict.fromkeys(find_yaml(str(name), "search") for name in (names if isinstance(names, list) else [names]))
    bases = [_read(file, (*within, path.resolve())) for file in files]
    return {key: value for layer in (*bases, own) for key, value in layer.items()}


def _distribution(key: str, declared: Any) -> BaseDistribution:
    try:
        if isinstance(declared, list):
            return CategoricalDistribution(list(dict.fromkeys(map(json.dumps, declared))))
        whole = all(isinstance(declared.get(part, 1), int) for part in ("low", "high", "step"))
        return (IntDistribution if whole else FloatDistribution)(**declared)
    except AttributeError, TypeError, ValueError:
        raise UserError(
            f"{key[:80]}: {quoted(declared)} should be choices, as in [1, 2, 3], or a rising range, as in "
            "{low: 0.001, high: 0.1, log: True} (above 0) or {low: 0.0, high: 0.5, step: 0.1}."
        ) from None
