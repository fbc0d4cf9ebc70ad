"""What the server takes and gives, and the limits of a request."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator, with_config

from recbole_ext.settings.keys import SETTINGS, keys_for
from recbole_ext.settings.roles import Role

MAX_K, MAX_EVENTS, MAX_CATEGORIES = 1000, 10_000, 1000
SERVING = sorted(keys_for(Role.SERVING))
Text = Annotated[str, Field(max_length=1000)]
Id = Text | int | float


@with_config(ConfigDict(extra="allow", strict=True))
class Event(TypedDict):
    """Other keys are the columns that a model of your own reads."""

    item_id: Id
    time: NotRequired[Annotated[Text | float | None, Field(description="seconds since 1970, or ISO text")]]
    basket: NotRequired[Id | None]


if TYPE_CHECKING:
    _Settings = BaseModel
else:
    _Settings = create_model(
        "Settings",
        **{key: (SETTINGS[key].kind | None, Field(None, description=SETTINGS[key].meaning)) for key in SERVING},
    )


class Query(_Settings):
    """Give one of `items`, `user` and `similar_to`. An option that is left out is the server's."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        json_schema_extra={"examples": [{"items": ["a", "b"], "k": 10}]},
    )

    items: Annotated[list[Id | Event], Field(max_length=MAX_EVENTS, fail_fast=True)] | None = Field(
        None, description="a history, oldest first"
    )
    user: Id | None = Field(None, description="a user of the run; any other gets the most popular items")
    similar_to: Id | None = Field(None, description="an item, for the items that are most like it")
    k: int | None = Field(None, ge=1, le=MAX_K, description="the length of the list")
    allow: Annotated[list[Id], Field(fail_fast=True)] | None = Field(None, description="list only these items")
    exclude: Annotated[list[Id], Field(fail_fast=True)] | None = Field(None, description="never list these items")
    categories: Text | Annotated[list[Id], Field(max_length=MAX_CATEGORIES, fail_fast=True)] | None = Field(
        None, description="list only items in any of these categories"
    )
    reasons: bool | None = Field(None, description="name the history's item that did most for each entry")

    @model_validator(mode="after")
    def _says_for_whom(self) -> Self:
        if [self.items, self.user, self.similar_to].count(None) != 2:
            raise ValueError("say for whom, with one of items, user and similar_to")
        return self

    @property
    def settings(self) -> tuple[tuple[str, Any], ...]:
        return tuple((key, value) for key in (*SERVING, "reasons") if (value := getattr(self, key)) is not None)


class Entry(TypedDict):
    item_id: str
    score: float
    title: str
    source: Literal["fast", "slow", "similar", "popular"]
    reason: NotRequired[Annotated[str, Field(description="on request; empty where no item of the history helps")]]


class Reply(TypedDict):
    items: list[Entry]
    unknown: Annotated[
        list[str], Field(description="the items of the history or of similar_to that the model does not know")
    ]


class Health(TypedDict):
    status: Literal["ok"]
    run: str
    model: str
    stale: Annotated[bool, Field(description="a newer run or file could not be loaded; the log says why")]


class Refusal(TypedDict):
    detail: str
