"""What stands before the application: the token, the host's name, and the limits on bodies and on the queue."""

import asyncio
import json
import time
from collections.abc import Mapping
from hmac import compare_digest
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recbole_ext.serving.monitoring import Metrics
from recbole_ext.serving.server_options import TOKEN, ServerOptions, is_loopback

MAX_BODY, MAX_HELD = 2**20, 2**25  # bytes in one body, and in all that a process holds
PATIENCE = 10  # seconds for a body to arrive
OPEN = ("/health", "/docs", "/openapi.json")  # they tell nothing of users


def as_json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), status, headers, "application/json")


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return as_json({"detail": detail}, status, headers)


TOO_LARGE = refusal(413, f"A body holds at most {MAX_BODY:,} bytes. Send the latest events, or fewer ids.")
TOO_SLOW = refusal(408, f"The body did not arrive within {PATIENCE} seconds.", {"Connection": "close"})
BUSY = refusal(503, "The server has more requests than it can serve. Try again soon.", {"Retry-After": "1"})
NO_TOKEN = refusal(401, "Send the server's token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
ELSEWHERE = refusal(403, f"Without a token in {TOKEN}, the server answers only as localhost or a loopback address.")


class Guard:
    def __init__(self, app: ASGIApp, options: ServerOptions, metrics: Metrics) -> None:
        self.app, self.options, self.metrics = app, options, metrics
        self._n_requests = self._n_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        refused = self._stranger(scope["path"], headers)
        if (scope["method"], scope["path"]) != ("POST", "/recommend"):
            return await (refused or self.app)(scope, receive, send)

        async def counting(message: Message) -> None:
            if "status" in message:
                self.metrics.requests.labels(message["status"]).inc()
            await send(message)

        if int(headers.get(b"content-length", 0)) > MAX_BODY:
            refused = refused or TOO_LARGE
        if refused or self._n_requests >= self.options.max_queue:
            return await (refused or BUSY)(scope, receive, counting)
        body = bytearray()
        self._n_requests += 1
        try:
            await self._admit(scope, receive, counting, body)
        finally:
            self._n_requests -= 1
            self._n_bytes -= len(body)

    def _stranger(self, path: str, headers: dict[bytes, str]) -> Response | None:
        """Any web page can reach a loopback address under a name of its own, so without a token the name counts."""
        if self.options.token is None:
            host = headers.get(b"host", "localhost")
            return None if is_loopback(host[1:].partition("]")[0] if "[" in host else host.split(":")[0]) else ELSEWHERE
        scheme, _, token = headers.get(b"authorization", "").partition(" ")
        right = scheme.lower() == "bearer" and compare_digest(token.strip().encode(), self.options.token.encode())
        return None if right or path in OPEN else NO_TOKEN

    async def _admit(self, scope: Scope, receive: Receive, send: Send, body: bytearray) -> None:
        """Hand the application the whole body, as JSON whatever its stated type."""
        scope["arrived"], scope["headers"] = time.monotonic(), [(b"content-type", b"application/json")]
        try:
            refused = await asyncio.wait_for(self._read(Request(scope, receive), body), PATIENCE)
        except TimeoutError:
            refused = TOO_SLOW
        except ClientDisconnect:
            return

        async def whole() -> Message:
            return {"type": "http.request", "body": bytes(body)}

        await (refused or self.app)(scope, whole, send)

    async def _read(self, request: Request, body: bytearray) -> Response | None:
        async for chunk in request.stream():
            body += chunk
            self._n_bytes += len(chunk)
            if len(body) > MAX_BODY or self._n_bytes > MAX_HELD:
                return TOO_LARGE if len(body) > MAX_BODY else BUSY
        return None
