"""The options of `serve`. Nothing here imports torch."""

from ipaddress import ip_address
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbole_ext.errors import UserError
from recbole_ext.serving.queries import MAX_K
from recbole_ext.validation import problem_in

TOKEN, MIN_TOKEN = "RECBOLE_EXT_TOKEN", 16


class ServerOptions(BaseModel):
    """A field with a description is a flag of the command."""

    model_config = ConfigDict(allow_inf_nan=False)

    run: Path
    host: str = Field("127.0.0.1", description=f"the address; any but a loopback one needs a token in {TOKEN}")
    port: int = Field(8000, ge=0, le=65535, description="the port; 0 takes a free one")
    workers: int = Field(1, ge=1, le=256, description="processes, each with its own copy of the model")
    k: int = Field(10, ge=1, le=MAX_K, description="the length of a list, unless a request gives it")
    latency_target: float | None = Field(None, gt=0, description="milliseconds, above which the budget is lowered")
    max_batch: int = Field(64, ge=1, le=4096, description="requests that are scored together")
    max_queue: int = Field(1024, ge=1, le=100_000, description="requests in a process at once; one more gets 503")
    token: str | None = Field(None, repr=False)
    reasons: bool = False
    new_items: Path | None = None
    allow: Path | None = None
    exclude: Path | None = None
    categories: list[str] | None = None
    encoding: str = Field("utf-8", description="of the files of items")
    settings: dict[str, Any] = {}  # of the machine and for serving

    @classmethod
    def checked(cls, **given: Any) -> ServerOptions:
        try:
            options = cls(**given)
        except ValidationError as error:
            (key, *_), reason, _ = problem_in(error)
            raise UserError(f"--{key}={given[str(key)]}: {reason}") from None
        token = options.token
        cure = (
            f"Put a secret in the variable {TOKEN}; `python -c 'import secrets; print(secrets.token_hex())'` makes one."
        )
        if token is None and not is_loopback(options.host):
            raise UserError(f"--host={options.host} needs a token, because lists reveal what customers bought. {cure}")
        if token is not None and (len(token) < MIN_TOKEN or not all("!" <= char <= "~" for char in token)):
            raise UserError(f"A token needs at least {MIN_TOKEN} ASCII characters, and no space. {cure}")
        return options


def is_loopback(host: str) -> bool:
    """No name is looked up, because what it stands for can change."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
