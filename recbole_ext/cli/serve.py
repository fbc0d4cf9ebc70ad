"""Answer requests for lists over HTTP.

RUN may be a link to the latest run. The server follows it, and its files, without dropping a request.
"""

import argparse
import os

from recbole_ext.cli.shared import (
    NEW_ITEMS,
    RULE_OPTIONS,
    SERVING_OPTIONS,
    add_options,
    add_serving_arguments,
    given,
    require_extra,
    rules_given,
)
from recbole_ext.serving.server_options import TOKEN, ServerOptions
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import refuse_other_keys
from recbole_ext.settings.roles import Role

TAKES_SETTINGS = True
WAY_ON = "The server had not started."
OPTIONS = NEW_ITEMS | {
    key: ("VALUE", f"{field.description} (default: {field.default})")
    for key, field in ServerOptions.model_fields.items()
    if field.description
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, OPTIONS | RULE_OPTIONS)
    parser.add_argument("--reasons", action="store_true", help="give reasons, unless a request says otherwise")
    add_serving_arguments(parser)
    parser.epilog = "It also takes: --use_gpu, --gpu_id, and --threads (default: 1 in each process)."


def run(args: argparse.Namespace) -> None:
    settings = given(args, *SERVING_OPTIONS)
    refuse_other_keys(settings, keys_for(Role.MACHINE | Role.SERVING) | {*OPTIONS, *RULE_OPTIONS}, "serve")
    own = {key: value for key in ("run", "reasons", *OPTIONS) if (value := getattr(args, key)) is not None}
    options = ServerOptions.checked(**own, **rules_given(args), token=os.environ.get(TOKEN), settings=settings)
    require_extra("serve", "fastapi", "uvicorn", "prometheus_client")
    from recbole_ext.serving.server import serve

    serve(options)
