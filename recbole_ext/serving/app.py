"""The HTTP interface."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST

from recbole_ext import __version__
from recbole_ext.errors import UserError
from recbole_ext.serving.batching import Batcher
from recbole_ext.serving.guard import Guard, as_json, refusal
from recbole_ext.serving.latest import Latest
from recbole_ext.serving.monitoring import Metrics
from recbole_ext.serving.queries import Health, Query, Refusal, Reply
from recbole_ext.serving.server_options import ServerOptions
from recbole_ext.validation import problem_in

_REFUSALS = {400: "The body is no JSON", 401: "The token is missing or wrong", 413: "The body is too large"}
_REFUSALS |= {422: "The request cannot be served as it is", 503: "The queue is full"}


def create_app(options: ServerOptions) -> FastAPI:
    """It loads the run at once, so that a broken one is refused before anything listens."""
    latest, metrics = Latest(options), Metrics()
    batcher = Batcher(latest, metrics)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(batcher.run()), asyncio.create_task(latest.follow(metrics))]
        yield
        for task in tasks:
            task.cancel()

    app = FastAPI(title="recbole-ext", version=__version__, lifespan=lifespan, redoc_url=None)
    app.add_middleware(Guard, options=options, metrics=metrics)
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_exception_handler(400, lambda *_: refusal(400, "The body is no JSON in UTF-8, or is nested too deeply."))
    refusals: dict[Any, Any] = {status: {"model": Refusal, "description": text} for status, text in _REFUSALS.items()}
    secured: Any = {"security": [{"token": []}]} if options.token else None

    @app.post("/recommend", response_model=Reply, responses=refusals, openapi_extra=secured)
    async def recommend(query: Query, request: Request) -> Response:
        """The list that `recbole-ext recommend` gives."""
        outcome = await batcher.submit(query, request.scope["arrived"])
        if isinstance(outcome, UserError):
            return refusal(422, str(outcome))
        if isinstance(outcome, Exception):
            return refusal(500, "The model failed on this request. The server's log says where.")
        return as_json(outcome)

    @app.get("/health")
    async def health() -> Health:
        """Readiness, with the name of the run's folder."""
        served = latest.served
        return Health(status="ok", run=served.name, model=served.lister.config["model"], stale=latest.stale)

    @app.get("/metrics", response_class=Response, openapi_extra=secured)
    async def figures() -> Response:
        """In Prometheus's text format."""
        batcher.refresh()
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


async def _malformed(request: Request, error: Any) -> Response:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return refusal(400, f"The body is no JSON: {first['ctx']['error']} at character {first['loc'][1]}.")
    if first["loc"] == ("body",) and first["type"] != "value_error":
        return refusal(422, 'The body should be a JSON object, such as {"items": ["a", "b"]} or {"user": "ann"}.')
    (_, *place), reason, unknown_key = problem_in(error, Query.model_fields)
    where = "".join(f"[{step}]" if isinstance(step, int) else step * (not at) for at, step in enumerate(place))
    return refusal(422, f"{'The request' if unknown_key or not where else where} is not valid: {reason}"[:500])
