"""What a setting is for. Help texts, hashes and what each command accepts all follow from it."""

from dataclasses import dataclass
from enum import Flag, auto
from typing import Annotated, Any, Literal

from pydantic import BaseModel


class Role(Flag):
    """A setting without a role belongs to the model or its training."""

    MACHINE = auto()  # where and how a run is carried out; it leaves the results alone
    PROTOCOL = auto()  # decides the test cases or how they are measured, so the entries of a comparison share it
    MEASURING = auto()  # `evaluate` can change it
    SERVING = auto()  # turns a model's scores into lists; `evaluate` and `recommend` can change it
    RECIPE = auto()  # a control must share it, beside the settings in the control's own file
    RUN = auto()  # says which run this is, so `tune` does not search it
    FROM_DATA = auto()  # it may be `auto`, which becomes a value once the data is loaded
    UNUSED = auto()  # found in RecBole users' files, and without effect here


@dataclass(frozen=True)
class Setting:
    kind: Any
    role: Role
    meaning: str


def declared(*groups: type[BaseModel]) -> dict[str, Setting]:
    settings = {}
    for name, field in (pair for group in groups for pair in group.model_fields.items()):
        limits = [each for each in field.metadata if not isinstance(each, Role)]
        role = next((each for each in field.metadata if isinstance(each, Role)), Role(0))
        kind: Any = Annotated[(field.annotation, *limits)] if limits else field.annotation
        settings[name] = Setting(
            Literal["auto"] | kind if role & Role.FROM_DATA else kind, role, field.description or ""
        )
    return settings
