"""Running the application under uvicorn, in one process or in several."""

import gc
import logging
import os
import socket
from contextlib import suppress
from typing import Any

import uvicorn
from fastapi import FastAPI

from recbole_ext.errors import UserError
from recbole_ext.files import scratch_folder
from recbole_ext.host import own_process
from recbole_ext.serving.app import create_app
from recbole_ext.serving.monitoring import SHARED
from recbole_ext.serving.server_options import ServerOptions

OPTIONS = "RECBOLE_EXT_SERVER_OPTIONS"  # the variable that hands them to the workers
GRACE = 30  # seconds for the requests in flight after SIGTERM


def serve(options: ServerOptions) -> None:
    """Until SIGTERM or Ctrl-C."""
    _listening(options).close()  # a port that is taken shows before the model is loaded
    app = _application(options)
    settings: dict[str, Any] = {"ws": "none", "access_log": False, "log_level": "warning", "proxy_headers": False}
    settings["timeout_graceful_shutdown"] = GRACE
    with _listening(options) as listener, suppress(KeyboardInterrupt):  # uvicorn passes a signal on, once it is done
        host, port = f"[{options.host}]" if ":" in options.host else options.host, listener.getsockname()[1]
        print(f"Serving {options.run} on http://{host}:{port}, with the interface described at /docs.", flush=True)
        if options.workers == 1:
            return uvicorn.Server(uvicorn.Config(app, **settings)).run([listener])
        listener.close()
        del app
        gc.collect()
        with scratch_folder() as figures:
            os.environ.update({OPTIONS: options.model_dump_json(), SHARED: str(figures)})
            settings |= {"host": options.host, "port": port, "workers": options.workers}
            uvicorn.run(f"{__name__}:worker", factory=True, **settings)


def worker() -> FastAPI:
    own_process()
    return _application(ServerOptions.model_validate_json(os.environ[OPTIONS]))


def _application(options: ServerOptions) -> FastAPI:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("recbole_ext").setLevel(logging.INFO)
    gc.freeze()  # a full collection would otherwise walk all of torch's objects, and hold up every request
    return create_app(options)


def _listening(options: ServerOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UserError(f"Port {options.port} of {options.host}: {cause}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # which its connections inherit
    return listener
